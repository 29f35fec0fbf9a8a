//! Detects the lines that open and close a code block, and formats the lines that close and reopen it at a split.

use serde::{Deserialize, Serialize};

use super::measure::length;
use super::quote::is_language;

const MIN_DELIMITER_LENGTH: usize = 3;
/// A line indented further than this past its opening fence is code, whatever it looks like.
const MAX_CLOSING_INDENT: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fence {
    /// Such as `~~~`.
    #[serde(rename = "marks")]
    delimiter: String,
    indent: String,
    language: String,
}

impl Fence {
    /// A fence too long to be repeated in every message of `max_len` is treated as plain text.
    pub(super) fn parse_opening(line: &str, max_len: usize) -> Option<Self> {
        let body = strip_bullet(line.trim_start_matches([' ', '\t']));
        let delimiter_char = body.chars().next().filter(|delimiter_char| matches!(delimiter_char, '`' | '~'))?;
        let info = body.trim_start_matches(delimiter_char);
        let delimiter = &body[..body.len() - info.len()];
        let is_inline = info.contains(delimiter_char);
        let is_too_long = line.len() - info.len() > max_len / 4 || length(line.trim_end()) > max_len / 2;
        if delimiter.len() < MIN_DELIMITER_LENGTH || is_inline || is_too_long {
            return None;
        }
        let language = info.trim().split([' ', ',', ':']).next().filter(|word| is_language(word));
        Some(Self {
            delimiter: delimiter.to_owned(),
            indent: line[..line.len() - body.len()].replace(|c| c != '\t', " "),
            language: language.unwrap_or_default().to_owned(),
        })
    }

    pub(super) fn is_closed_by(&self, line: &str) -> bool {
        let indent = line.len() - line.trim_start().len();
        indent <= self.indent.len() + MAX_CLOSING_INDENT
            && line.trim().len() >= self.delimiter.len()
            && self.may_close(line)
    }

    /// Whether an unfinished line holds nothing but what a closing fence would.
    pub(super) fn may_close(&self, line: &str) -> bool {
        line.trim().bytes().all(|byte| self.delimiter.as_bytes().first() == Some(&byte))
    }

    /// Returns this block's opening or closing `line` with another `delimiter`.
    pub(super) fn replace_delimiter(&self, line: &str, delimiter: &str) -> String {
        let (before, after) = line.split_once(&self.delimiter).unwrap_or((line, ""));
        [before, delimiter, after.trim_start_matches(|delimiter_char| self.delimiter.starts_with(delimiter_char))]
            .concat()
    }

    /// Not indented, since the enclosing list is in an earlier message.
    pub(super) fn format_reopening(&self) -> String {
        format!("{}{}\n", self.delimiter, self.language)
    }

    pub(super) fn reopening_len(&self) -> usize {
        self.delimiter.len() + self.language.len() + 1
    }

    pub(super) fn format_closing(&self) -> String {
        format!("{}{}", self.indent, self.delimiter)
    }

    /// With the line break before it.
    pub(super) fn closing_len(&self) -> usize {
        1 + self.indent.len() + self.delimiter.len()
    }
}

/// Updates `fence` for `line`. Returns `true` if the line opened or closed a block.
pub(super) fn advance_fence(fence: &mut Option<Fence>, line: &str, max_len: usize) -> bool {
    match fence {
        Some(_) => fence.take_if(|open| open.is_closed_by(line)).is_some(),
        None => {
            *fence = Fence::parse_opening(line, max_len);
            fence.is_some()
        }
    }
}

fn strip_bullet(line: &str) -> &str {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let bullets: &[char] = if unnumbered.len() < line.len() { &['.', ')'] } else { &['-', '*', '+'] };
    unnumbered
        .strip_prefix(bullets)
        .filter(|item| item.starts_with(' '))
        .map_or(line, |item| item.trim_start_matches(' '))
}
