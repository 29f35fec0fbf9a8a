//! Puts the hand-off before the first prompt of an agent that lacks the conversation. Its text is never stored: it is
//! built from the log when that prompt is about to be sent.

use super::context::Context;
use super::participants::is_agent_command;
use super::state::{Session, Turn, TurnState};
use super::stored::BackgroundJob;
use super::stored_handoff::{NativeFork, SavedContext};
use crate::agent::StartMode;
use crate::chat::attachment::PromptContent;
use crate::chat::conversation::Destination;
use crate::event::{Event, LogPosition, UndoOutcome};

impl Session {
    /// If `Some`, the caller commits, and then responds with the hand-off for that position in
    /// [`Input::Handoff`](super::Input::Handoff).
    pub fn get_handoff_query(&self) -> Option<LogPosition> {
        // The last turn's changes are part of it.
        let is_snapshot_pending =
            || self.data.jobs.iter().any(|job| matches!(job, BackgroundJob::SnapshotAfter { .. }));
        let is_unverified = self.data.handoff.native_fork == Some(NativeFork::Unverified);
        (self.is_handoff_missing() && !is_unverified && !is_snapshot_pending() && !self.is_home_offline())
            .then(|| LogPosition::at_seq(&self.key, self.seq))
    }

    /// The waiting turn cannot be sent without it.
    pub(super) fn is_handoff_missing(&self) -> bool {
        let Some(Turn { run, state: TurnState::Waiting { prompt }, .. }) = &self.data.turn else { return false };
        let handoff = &self.data.handoff;
        let lacks_text = || handoff.text.as_ref().is_none_or(|(text_run, _)| text_run != run);
        handoff.native_fork == Some(NativeFork::Unverified)
            || (handoff.is_needed && !is_agent_command(&prompt.text) && lacks_text())
    }

    pub(super) fn set_handoff_text(&mut self, text: String) {
        self.data.handoff.text = self.data.turn.as_ref().map(|turn| (turn.run.clone(), text));
    }

    /// Returns the content to send for the waiting turn, whose prompt is `prompt`.
    pub(super) fn prepend_handoff(&mut self, mut prompt: PromptContent) -> PromptContent {
        let (run, handoff) = (self.data.turn.as_ref().map(|turn| &turn.run), &mut self.data.handoff);
        let text = handoff.text.take().filter(|(text_run, _)| handoff.is_needed && Some(text_run) == run);
        (handoff.is_sent, handoff.rewind) = (text.is_some(), None);
        if let Some((_, text)) = text.filter(|(_, text)| !text.is_empty()) {
            let record = Some(text).filter(|_| self.data.handoff.native_fork != Some(NativeFork::Verified));
            let sections: String =
                record.into_iter().chain(self.format_fork_note()).map(|text| text + "\n\n").collect();
            prompt.text = format!("{sections}## The new request, to act on now\n{}", prompt.text);
            // The agent would name the conversation after the hand-off.
            self.data.has_user_title |= self.profile.title.is_some() || self.data.may_rename;
        }
        prompt
    }

    /// The agent has acted on the last prompt. One that fails earlier may not have kept it.
    pub(super) fn confirm_handoff(&mut self) {
        let handoff = &mut self.data.handoff;
        if std::mem::take(&mut handoff.is_sent) {
            (handoff.is_needed, handoff.native_fork) = (false, None);
        }
        self.confirm_switch();
    }

    /// A user has chosen the agent's next context, so it gets no hand-off, and nothing restores the previous one.
    pub(super) fn cancel_handoff(&mut self) {
        let handoff = &mut self.data.handoff;
        (handoff.is_needed, handoff.native_fork, handoff.rewind) = (false, None, None);
        self.discard_previous_context();
    }

    /// The backend replaces the context that it had before the last rewind.
    pub(super) fn forget_rewound_context(&mut self) {
        if let Some(rewind) = &mut self.data.handoff.rewind {
            rewind.previous_context = None;
        }
    }

    /// Stops the agent. The next one starts without a context, and gets the hand-off.
    pub(super) fn replace_context(&mut self, cx: &mut Context) -> SavedContext {
        let data = &self.data;
        let can_resume =
            data.capabilities.is_none_or(|capabilities| capabilities.resume) && data.handoff.native_fork.is_none();
        let saved_context = SavedContext {
            start_mode: if can_resume { data.start_mode } else { StartMode::Fresh },
            resume_session_id: data.resume_session_id.clone(),
            needs_handoff: data.handoff.is_needed || !can_resume,
            next_prompt_note: data.next_prompt_note.clone(),
            cost: data.cost.clone(),
            usage: self.profile.usage.clone(),
        };
        self.discard_context(StartMode::Fresh, cx);
        let handoff = &mut self.data.handoff;
        (handoff.is_needed, handoff.is_sent, handoff.native_fork) = (true, false, None);
        saved_context
    }

    /// The backend must have the context that `saved_context` describes.
    pub(super) fn restore_context(&mut self, saved_context: SavedContext) {
        let SavedContext { start_mode, resume_session_id, needs_handoff, next_prompt_note, cost, usage } =
            saved_context;
        let data = &mut self.data;
        (data.start_mode, data.resume_session_id, data.next_prompt_note) =
            (start_mode, resume_session_id, next_prompt_note);
        (data.handoff.is_needed, data.handoff.is_sent, data.cost, self.profile.usage) =
            (needs_handoff, false, cost, usage);
    }

    /// Posts the result of a switch or a rewind, which belongs to no turn.
    pub(super) fn post_result(
        &mut self,
        text: &str,
        undo: Option<UndoOutcome>,
        reply_to: Option<Destination>,
        cx: &mut Context,
    ) {
        self.record_event(None, Event::Notice { text: text.into(), undo }, cx);
        if let Some(destination) = self.thread_destination().or(reply_to) {
            self.post_text(&destination, "result", text, cx);
        }
        cx.effects.commit_now = true;
    }
}
