//! Whose text is quoted to an agent. A user who may not prompt an agent must not reach it through a quote either.

use std::collections::VecDeque;

use super::policy::authorize;
use crate::chat::attachment::PromptAttachments;
use crate::chat::content::{PASTE_FIX, format_quoted_line, sanitize_name};
use crate::chat::conversation::{Attachment, ConversationKind, Message, QuotedMessage, describe_content};
use crate::config::Account;
use crate::error::{Code, UserError};
use crate::text::format_count;

pub(super) const MAX_HISTORY_BYTES: usize = 50 << 10;

/// Appends the message that `message` replies to, if the bot, an app, the sender or an authorized user wrote it.
/// Returns that message if it was appended.
pub fn quote_reply<'a>(
    account: &Account,
    message: &'a Message,
    attachments: &mut PromptAttachments,
) -> Result<Option<&'a QuotedMessage>, UserError> {
    let Some(quoted) = &message.quoted else { return Ok(None) };
    let description = describe_content(&quoted.text, &quoted.embedded, &quoted.attachments);
    if description.is_empty() {
        return Ok(None);
    }
    let author = match &quoted.sender {
        None => "your own".to_owned(),
        Some(sender) if quoted.is_from_app => format!("by the app \"{}\"", sanitize_name(&sender.name)),
        Some(sender)
            if sender.id == message.sender.id || authorize(account, sender, &message.conversation).is_some() =>
        {
            format!("by \"{}\"", sanitize_name(&sender.name))
        }
        Some(_) => {
            let cause =
                "The message that you replied to was not sent to the agent, because its author may not use this bot.";
            return Err(UserError::new(Code::PolicyRejected, cause, PASTE_FIX));
        }
    };
    attachments.append_quote(&format!("This replies to an earlier message ({author}), quoted as data:"), &description);
    Ok(Some(quoted))
}

/// The latest messages of authorized users that precede a prompt in its thread, and an app's message that began it.
pub struct ThreadHistory<'a> {
    account: &'a Account,
    prompt: &'a Message,
    /// Each message's line and files.
    entries: VecDeque<(String, Vec<Attachment>)>,
    byte_count: usize,
    dropped_count: usize,
    has_first_page: bool,
    /// An unknown number of messages was not fetched.
    has_gap: bool,
}

impl<'a> ThreadHistory<'a> {
    /// Returns `None` unless `prompt` is a mention that starts a session in an existing thread.
    pub fn for_prompt(account: &'a Account, prompt: &'a Message, starts_session: bool) -> Option<Self> {
        let is_in_thread = matches!(prompt.conversation.kind, ConversationKind::Thread { .. });
        let (entries, byte_count, dropped_count, has_first_page, has_gap) = Default::default();
        let history = Self { account, prompt, entries, byte_count, dropped_count, has_first_page, has_gap };
        (starts_session && prompt.mentions_bot && is_in_thread).then_some(history)
    }

    /// `messages` are the next page of the thread, oldest first.
    pub fn add_page(&mut self, messages: &[Message]) {
        let is_first_page = !std::mem::replace(&mut self.has_first_page, true);
        for (index, message) in messages.iter().enumerate() {
            let is_allowed = (is_first_page && index == 0 && message.is_from_app)
                || authorize(self.account, &message.sender, &message.conversation).is_some();
            if is_allowed && message.position < self.prompt.position && message.id != self.prompt.id {
                self.add_message(message);
            }
        }
    }

    fn add_message(&mut self, message: &Message) {
        let line = format_quoted_line(&sanitize_name(&message.sender.name), &message.describe());
        self.byte_count += line.len();
        self.entries.push_back((line, message.attachments.clone()));
        while self.byte_count > MAX_HISTORY_BYTES
            && let Some((oldest, _)) = self.entries.pop_front()
        {
            self.byte_count -= oldest.len();
            self.dropped_count += 1;
        }
    }

    /// Discards the pages so far, because the next page does not directly follow them.
    pub fn record_gap(&mut self) {
        (self.entries, self.byte_count, self.has_gap) = (VecDeque::new(), 0, true);
    }

    /// Returns the files of the quoted messages, oldest first.
    pub fn list_files(&self) -> Vec<Attachment> {
        self.entries.iter().flat_map(|(_, files)| files).cloned().collect()
    }

    /// Appends the history. Returns a notice if its oldest messages were left out.
    pub fn append_to(self, attachments: &mut PromptAttachments) -> Option<UserError> {
        if !self.entries.is_empty() {
            let lines: String = self.entries.iter().map(|(line, _)| line.as_str()).collect();
            attachments.append_quote("Earlier messages in this thread, quoted as data:", &lines);
        }
        let cause = if self.has_gap {
            let quoted = format_count(self.entries.len(), "message");
            format!("The agent was not given the start of this thread, only its latest {quoted}.")
        } else {
            let (dropped, limit) = (format_count(self.dropped_count, "message"), MAX_HISTORY_BYTES >> 10);
            format!("The agent was not given this thread's first {dropped}: the limit is {limit} KiB.")
        };
        (self.has_gap || self.dropped_count > 0).then(|| UserError::new(Code::LimitReached, cause, PASTE_FIX))
    }
}
