//! What the thread and the API are told about the pull request.

use crate::chat::conversation::{Button, Content, Destination};
use crate::command::compose_command;
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::UserError;
use crate::event::Event;
use crate::pull_request::{RequestProgress, TrackedState};
use crate::session::context::Context;
use crate::session::state::Session;
use crate::view::render;

impl Session {
    pub(super) fn format_pull_request_state(&self) -> String {
        let parts = self.profile.pull_request.as_ref().zip(self.data.publication.target.as_ref());
        parts.map(|(tracked, target)| tracked.format_state(target)).unwrap_or_default()
    }

    /// Posts the one message that shows the pull request's state, or edits it.
    pub(super) fn post_pull_request_state(&self, cx: &mut Context) {
        let button = match self.profile.pull_request.as_ref().map(|tracked| tracked.state) {
            Some(TrackedState::Draft) => self.build_pull_request_button("Ready for review", "pr", "ready"),
            _ => None,
        };
        let buttons = button.into_iter().collect();
        self.write_state_message(Content { buttons, ..Content::text(self.format_pull_request_state()) }, cx);
    }

    pub(super) fn post_final_pull_request_state(&self, cx: &mut Context) {
        let Some(tracked) = &self.profile.pull_request else { return };
        let text = format!("{}\n**Watch** off, because the session is closed.", tracked.format_heading());
        self.write_state_message(Content::text(text), cx);
    }

    fn write_state_message(&self, content: Content, cx: &mut Context) {
        let Some((tracked, destination)) = self.profile.pull_request.as_ref().zip(self.get_report_destination()) else {
            return;
        };
        let conversation = &destination.conversation;
        for (index, piece) in content.split(destination.format).into_iter().enumerate() {
            let key = format!("{}/pull-request/{}/{}/{index}", self.key, tracked.number, conversation.conversation_id);
            let entry = OutboxEntry::new(key, conversation, piece);
            cx.write(Write::Outbox(OutboxEntry { source: Some(self.build_source(None)), ..entry }));
        }
        cx.effects.commit_now = true;
    }

    /// The button names the session, since its thread may later be bound to another.
    pub(super) fn build_pull_request_button(&self, label: &str, command: &str, action: &str) -> Option<Button> {
        Button::try_new(
            label,
            compose_command(&["acp", command], &[("action", action), ("session", self.key.as_str())]),
        )
    }

    pub(super) fn record_pull_request_notice(&mut self, text: &str, cx: &mut Context) {
        self.record_event(None, Event::from_notice(text), cx);
        cx.effects.commit_now = true;
    }

    pub(super) fn post_pull_request_notice(&mut self, text: &str, cx: &mut Context) {
        self.record_pull_request_notice(text, cx);
        if let Some(destination) = self.get_report_destination() {
            self.post_text(&destination, "pull-request", text, cx);
        }
    }

    pub(super) fn post_pull_request_error(&mut self, error: &UserError, cx: &mut Context) {
        self.post_pull_request_notice(&render::format_error(error), cx);
    }

    fn get_report_destination(&self) -> Option<Destination> {
        if self.binding.is_some() { self.thread_destination() } else { self.data.publication.reply_to.clone() }
    }

    /// For a command that needs no task. It does not hide the progress of one that is pending.
    pub(super) fn set_request_progress(&mut self, progress: RequestProgress) {
        if self.data.publication.tasks.iter().all(|task| task.is_automatic) {
            self.profile.pull_request_progress = Some(progress);
        }
    }

    /// Call it after the task is removed. Of several pending commands, the first failure is kept.
    pub(super) fn finish_request_progress(&mut self, progress: RequestProgress) {
        match progress {
            _ if matches!(self.profile.pull_request_progress, Some(RequestProgress::Failed(_))) => {}
            RequestProgress::Failed(_) => self.profile.pull_request_progress = Some(progress),
            _ => self.set_request_progress(progress),
        }
    }
}
