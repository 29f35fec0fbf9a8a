//! Listing, editing and removing queued prompts.

use super::context::Context;
use super::queue::MAX_PROMPT_BYTES;
use super::state::Session;
use crate::chat::conversation::{Button, Content, ConversationAction, ConversationRef};
use crate::command::{QueueRemoval, format_stop_command};
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::id::MessageId;
use crate::request::{Reply, RequestContext};
use crate::run::Run;
use crate::text;

const MAX_LINE_UNITS: usize = 80;
const MAX_BUTTONS: usize = 10;

impl Run {
    pub(super) fn set_queued_reaction(&self, present: bool, cx: &mut Context) {
        if let (true, Some(destination), Some(message)) =
            (self.has_queued_reaction, &self.prompt.reply_to, self.prompt.message.clone())
        {
            let action = ConversationAction::QueuedReaction { message, present };
            cx.write(Write::Outbox(OutboxEntry::action(
                format!("{}/mark", self.id),
                &destination.conversation,
                action,
            )));
        }
    }
}

impl Session {
    pub(super) fn end_queued_run(&mut self, run: &Run, outcome: Outcome, cx: &mut Context) {
        run.set_queued_reaction(false, cx);
        self.end_run(&run.id, outcome, cx);
    }

    pub(super) fn list_queue(&self, cx: &Context) -> Reply {
        if self.queue.is_empty() {
            return Reply::from_text("The queue is empty.");
        }
        let format_line = |(run, number): (&Run, usize)| {
            let preview = cx.redact(&run.prompt.attachments.build_content(&run.prompt.text).format_with_paths());
            let preview = text::escape_markdown(&text::truncate(&preview, MAX_LINE_UNITS));
            format!("{number}. {preview} · {}\n", text::escape_markdown(&run.prompt.requester.name))
        };
        let lines: String = self.queue.iter().zip(1..).map(format_line).collect();
        let buttons = self.queue.iter().zip(1..=MAX_BUTTONS);
        let buttons = buttons
            .filter_map(|(run, number)| Button::try_new(&format!("Drop {number}"), format_stop_command(&run.id)));
        let text =
            format!("**Queue**\n{lines}\n`/acp queue drop N` drops one prompt, and `/acp queue clear` drops all.");
        Reply::from_content(Content { buttons: buttons.collect(), ..Content::text(text) })
    }

    pub(super) fn remove_queued(
        &mut self,
        request: &RequestContext,
        removal: QueueRemoval,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let QueueRemoval::One(number) = removal else {
            let is_owner = self.is_owner_or_admin(&request.requester);
            let may_remove = |run: &Run| is_owner || request.requester.is_owner_or_admin(&run.prompt.requester.id());
            let (dropped, kept) = std::mem::take(&mut self.queue).into_iter().partition(may_remove);
            self.queue = kept;
            dropped.iter().for_each(|run| self.end_queued_run(run, Outcome::Cancelled, cx));
            let text = format!("⏹️ Dropped {}.", text::format_count(dropped.len(), "queued prompt"));
            return Ok(if dropped.is_empty() {
                Reply::from_text(text)
            } else {
                self.post_and_reply(request, &text, cx)
            });
        };
        let number = number.or((self.queue.len() == 1).then_some(1));
        let run = number.and_then(|number| self.queue.get(number - 1)).map(|run| run.id.clone()).ok_or_else(|| {
            let cause =
                format!("Invalid queue position: the queue has {}.", text::format_count(self.queue.len(), "prompt"));
            UserError::new(Code::InvalidCommand, cause, "Use a number that `/acp queue` lists.")
        })?;
        self.cancel(request, Some(run), cx)
    }

    /// Applies only to a queued prompt: one that has started is unchanged.
    pub(super) fn apply_message_edit(
        &mut self,
        conversation: &ConversationRef,
        message: &MessageId,
        new_text: Option<String>,
        cx: &mut Context,
    ) {
        let contains_message = |run: &Run| {
            run.prompt.contains_message(message)
                && run.prompt.reply_to.as_ref().is_some_and(|destination| destination.conversation == *conversation)
        };
        let Some(index) = self.queue.iter().position(contains_message) else { return };
        let run = &mut self.queue[index];
        match run.prompt.apply_revision(message, new_text).filter(|prompt| prompt.text.len() <= MAX_PROMPT_BYTES) {
            Some(prompt) if prompt == run.prompt => {}
            Some(prompt) => {
                run.prompt = prompt;
                let run = run.clone();
                let text = cx.redact(&run.prompt.attachments.build_content(&run.prompt.text).format_with_paths());
                self.record_event(Some(&run.id), Event::RunEdited { text }, cx);
                cx.write(Write::RunEdited(run));
            }
            None => {
                let Some(run) = self.queue.remove(index) else { return };
                self.end_queued_run(&run, Outcome::Cancelled, cx);
                if let Some(destination) = self.get_prompt_destination(&run.prompt) {
                    self.post_text(&destination, "withdrawn", "⏹️ A queued prompt was withdrawn.", cx);
                }
            }
        }
    }
}
