//! Platform differences in text: the length limit, the command prefix and the supported code fences.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::fence::{Fence, advance_fence};
use super::quote::break_backtick_runs;

/// The first word of every command.
const COMMANDS: [&str; 6] = ["acp", "focus", "new", "reset", "session", "unfocus"];
const PLAIN_FENCE: &str = "```";

/// What text must look like to fit a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    /// In UTF-16 units.
    pub max_len: usize,
    /// The platform's clients reserve `/`, so users are told to type `!acp`.
    #[serde(default)]
    #[serde(rename = "slash_is_taken")]
    pub uses_bang_prefix: bool,
    #[serde(default, skip_serializing_if = "NativeFeatures::is_empty")]
    pub native: NativeFeatures,
}

/// The optional features of a platform. Core uses each only where the adapter declares it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NativeFeatures {
    /// Pipe tables stay Markdown, and the adapter renders them. Otherwise they become code blocks.
    pub tables: bool,
    /// A thread shows its session's activity. It is created without a title, and gets one by a rename.
    pub thread_activity: bool,
    /// Only a thread's members see it in their list of threads.
    pub thread_members: bool,
}

impl NativeFeatures {
    pub const NONE: Self = Self { tables: false, thread_activity: false, thread_members: false };

    fn is_empty(&self) -> bool {
        *self == Self::NONE
    }
}

impl Format {
    pub const fn with_max_len(max_len: usize) -> Self {
        Self { max_len, uses_bang_prefix: false, native: NativeFeatures::NONE }
    }

    /// Rewrites each command in the inline code of threadbound's own `text` to this platform's prefix.
    pub fn rewrite_command_prefix(self, text: &str) -> Cow<'_, str> {
        if !self.uses_bang_prefix {
            return text.into();
        }
        let mut fence = None;
        let rewrite_line = |line: &str| match advance_fence(&mut fence, line, usize::MAX) || fence.is_some() {
            true => line.to_owned(),
            false => replace_slash_prefix(line),
        };
        text.split_inclusive('\n').map(rewrite_line).collect::<String>().into()
    }
}

fn replace_slash_prefix(line: &str) -> String {
    let mut pieces = line.split("`/");
    let mut output = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let opens_code = output.is_empty() || output.ends_with([' ', '(', '*']);
        output += match piece.split([' ', '`']).next().filter(|word| opens_code && COMMANDS.contains(word)) {
            Some("acp") => "`!",
            Some(_) => "`!acp ",
            None => "`/",
        };
        output += piece;
    }
    output
}

/// For a platform that supports only fences of three backticks, and ends a block at any three. Returns `text` unchanged
/// if the result would exceed `max_len`.
pub fn with_plain_fences(text: &str, max_len: usize) -> Cow<'_, str> {
    let (mut fence, mut output) = (None::<Fence>, String::new());
    for line in text.split_inclusive('\n') {
        let before = fence.clone();
        match (advance_fence(&mut fence, line, usize::MAX), before.as_ref().or(fence.as_ref())) {
            (true, Some(block)) => output += &block.replace_delimiter(line, PLAIN_FENCE),
            (false, Some(_)) => output += &break_backtick_runs(line, PLAIN_FENCE.len() - 1),
            (_, None) => output += line,
        }
    }
    if super::length(&output) <= max_len { output.into() } else { text.into() }
}
