//! A session's title, which the agent sets until a user chooses one.

use super::context::Context;
use super::state::Session;
use crate::chat::conversation::ConversationAction;
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::request::{Reply, RequestContext};
use crate::text;

pub(super) const MAX_TITLE_UNITS: usize = 80;

impl Session {
    pub(super) fn set_title(&mut self, title: &str, cx: &mut Context) {
        let title = text::truncate(&collapse_whitespace(title), MAX_TITLE_UNITS).into_owned();
        if title.is_empty()
            || self.data.has_user_title
            || self.profile.title.replace(title.clone()).as_ref() == Some(&title)
        {
            return;
        }
        if self.data.may_rename {
            self.rename_thread(ConversationAction::Rename(title), cx);
        }
    }

    pub(super) fn rename(
        &mut self,
        request: &RequestContext,
        title: &str,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let title = collapse_whitespace(&text::printable(&cx.redact(strip_quotes(title.trim()))));
        let length = text::length(&title);
        if !(1..=MAX_TITLE_UNITS).contains(&length) {
            let cause = format!("The title has {length} characters; expected 1 to {MAX_TITLE_UNITS}.");
            return Err(UserError::new(Code::InvalidCommand, cause, "Choose another title."));
        }
        let text = format!("Session `{}` is now titled **{}**.", self.key, text::escape_markdown(&title));
        self.record_event(
            None,
            Event::OptionChanged { text: text.clone(), requester: request.requester.name.clone() },
            cx,
        );
        (self.profile.title, self.data.has_user_title) = (Some(title.clone()), true);
        let reply = self.post_and_reply(request, &text, cx);
        self.rename_thread(ConversationAction::ForceRename(title), cx);
        Ok(reply)
    }

    /// The entry's key makes it replace a pending rename.
    pub(super) fn rename_thread(&self, action: ConversationAction, cx: &mut Context) {
        if let Some(thread) = self.thread_destination() {
            let key = format!("{}/title/{}", self.key, thread.conversation.conversation_id);
            cx.write(Write::Outbox(OutboxEntry::action(key, &thread.conversation, action)));
        }
    }
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Removes a pair of quotes that encloses all of `text`.
fn strip_quotes(text: &str) -> &str {
    const QUOTES: [char; 3] = ['"', '“', '”'];
    let inner = text.strip_prefix(QUOTES).and_then(|rest| rest.strip_suffix(QUOTES));
    inner.filter(|inner| !inner.contains(QUOTES)).unwrap_or(text)
}
