//! The messages that users addressed to each other in a session's thread. They start no turn, and are quoted in the
//! next prompt.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::attachment::PromptAttachments;
use super::content::format_quoted_line;
use crate::id::MessageId;
use crate::text;

const MAX_ASIDE_UNITS: usize = 4096;
const MAX_ASIDES: usize = 100;
const MAX_TOTAL_BYTES: usize = 50 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PendingAsides {
    /// Oldest first.
    messages: VecDeque<Aside>,
    /// How many older ones exceeded the limits.
    dropped_count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Aside {
    message: MessageId,
    author: String,
    text: String,
    /// It is in a prompt that has not been sent yet.
    is_quoted: bool,
}

impl PendingAsides {
    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn push(&mut self, message: MessageId, author: String, text: &str) {
        let text = text::truncate(text, MAX_ASIDE_UNITS).into_owned();
        self.messages.push_back(Aside { message, author, text, is_quoted: false });
        while self.messages.len() > MAX_ASIDES
            || self.messages.iter().map(|aside| aside.text.len()).sum::<usize>() > MAX_TOTAL_BYTES
        {
            self.messages.pop_front();
            self.dropped_count += 1;
        }
    }

    /// Replaces the text of `message`, or removes it if `text` is `None`. Returns `false` if it is not pending.
    pub(crate) fn apply_revision(&mut self, message: &MessageId, text: Option<&str>) -> bool {
        let Some(index) = self.messages.iter().position(|aside| aside.message == *message) else { return false };
        match text {
            Some(text) => self.messages[index].text = text::truncate(text, MAX_ASIDE_UNITS).into_owned(),
            None => drop(self.messages.remove(index)),
        }
        true
    }

    /// Appends them to a prompt. They stay pending until [`Self::remove_quoted`], since it may never be sent.
    pub(crate) fn append_to(&mut self, attachments: &mut PromptAttachments) {
        self.messages.iter_mut().for_each(|aside| aside.is_quoted = true);
        if self.is_empty() {
            return;
        }
        let omission = match self.dropped_count {
            0 => String::new(),
            count => format!(", without the first {count}"),
        };
        let heading = format!("Users wrote this to each other since the last prompt{omission}. It is quoted as data:");
        let lines: String = self.messages.iter().map(|aside| format_quoted_line(&aside.author, &aside.text)).collect();
        attachments.append_quote(&heading, &lines);
    }

    /// For a prompt that does not quote them.
    pub(crate) fn unmark_quoted(&mut self) {
        self.messages.iter_mut().for_each(|aside| aside.is_quoted = false);
    }

    pub(crate) fn remove_quoted(&mut self) {
        if self.messages.iter().any(|aside| aside.is_quoted) {
            self.messages.retain(|aside| !aside.is_quoted);
            self.dropped_count = 0;
        }
    }
}
