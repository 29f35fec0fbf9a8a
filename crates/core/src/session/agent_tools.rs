//! The MCP tools that a session's agent can call: sending a file, and spawning a child session that reports its result.

use super::context::Context;
use super::state::Session;
use super::stored::BackgroundJob;
use crate::agent::profile::ParentLink;
use crate::chat::binding::Binding;
use crate::chat::conversation::{Content, format_file_label};
use crate::config::Tools;
use crate::delivery::{OutboxEntry, Priority, StoredFile};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::id::RunId;
use crate::request::{Principal, Reply, RequestContext};
use crate::text;

const MAX_CAPTION_UNITS: usize = 500;
const MAX_FILES_PER_TURN: usize = 20;

impl Session {
    /// The gateway has stored `file`, and has checked it for secrets.
    pub(super) fn send_file(
        &mut self,
        path: String,
        file: StoredFile,
        caption: &str,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        // The blob is kept only if an outbox row refers to it.
        cx.write(Write::ReleaseBlob(file.blob_id.clone()));
        let turn = self.data.turn.as_mut().ok_or_else(no_active_turn_error)?;
        if turn.files_sent >= MAX_FILES_PER_TURN {
            let cause = format!("This turn has reached its limit of {MAX_FILES_PER_TURN} files.");
            return Err(UserError::new(
                Code::LimitReached,
                cause,
                "Send the remaining files as one archive in a later turn.",
            ));
        }
        if text::length(caption) > MAX_CAPTION_UNITS {
            let cause = format!("The file was not sent: its caption exceeds {MAX_CAPTION_UNITS} characters.");
            return Err(UserError::new(
                Code::LimitReached,
                cause,
                "Shorten the caption, and put the rest in your answer.",
            ));
        }
        turn.files_sent += 1;
        let (run, destination) = (turn.run.clone(), turn.destination());
        self.flush_output(cx);
        self.end_answer_message(cx);
        self.record_event(Some(&run), Event::File { path, bytes: file.byte_count, id: Some(file.blob_id.clone()) }, cx);
        if let Some(destination) = destination {
            let caption = text::escape_markdown(caption);
            let content = Content::text(format!("{} {caption}", format_file_label(&file.name)).trim_end());
            let entry =
                OutboxEntry::new(format!("{}/{}/file/0", self.key, self.seq.0), &destination.conversation, content);
            let source = Some(self.build_source(None));
            cx.write(Write::Outbox(OutboxEntry { file: Some(file), priority: Priority::Normal, source, ..entry }));
        }
        Ok(Reply::from_text("The file is queued for delivery to the user."))
    }

    /// Returns the requester, binding and parent link for a new child session, if the limits allow one. `child_count`
    /// were spawned before.
    pub fn authorize_child_spawn(
        &self,
        child_count: usize,
        limits: &Tools,
    ) -> Result<(Principal, &Binding, ParentLink), UserError> {
        let turn = self.data.turn.as_ref().ok_or_else(no_active_turn_error)?;
        let depth = self.profile.parent_link.as_ref().map_or(0, |parent_link| parent_link.depth) + 1;
        let limit_error = |reason: &str, key: &str, limit: usize| {
            let cause = format!("This session has reached its limit on {reason} (`acp.tools.{key}` is {limit}).");
            Err(UserError::new(Code::LimitReached, cause, "Do the task in this session."))
        };
        if depth > limits.max_depth {
            return limit_error("nesting depth", "maxDepth", limits.max_depth);
        }
        if child_count >= limits.max_children {
            return limit_error("child sessions", "maxChildren", limits.max_children);
        }
        let is_in_channel = |binding: &&Binding| {
            binding.destination().is_some_and(|destination| destination.conversation.conversation_id != binding.channel)
        };
        let binding = self.binding.as_ref().filter(is_in_channel).ok_or_else(|| {
            let cause =
                "A child session needs a new thread, and this conversation is not in a channel that supports threads.";
            UserError::new(Code::UnsupportedControl, cause, "Do the task in this session.")
        })?;
        Ok((turn.requester.clone(), binding, ParentLink { parent: self.key.clone(), depth }))
    }

    /// Only the first run was requested by the parent.
    pub(super) fn report_to_parent(&mut self, run: &RunId, outcome: &Outcome) {
        if self.profile.parent_link.is_none() || *run != RunId::new(&self.key, 1) {
            return;
        }
        let mut outcome_text = match outcome {
            Outcome::Completed => "has finished.".to_owned(),
            Outcome::Cancelled => "was cancelled.".to_owned(),
            Outcome::Failed { error } => format!("has failed: {error}"),
        };
        outcome_text.extend(
            self.worktree().map(|worktree| format!(" It worked in {}, on branch {}.", worktree.path, worktree.branch)),
        );
        self.data.jobs.push_back(BackgroundJob::ReportToParent { run: run.clone(), outcome_text });
    }

    /// The report is queued even if the queue is full, since nobody could resend it.
    pub(super) fn handle_child_report(
        &mut self,
        request: &RequestContext,
        text: String,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let headline = format!(
            "📨 {}",
            text::escape_markdown(&text::truncate(text.lines().next().unwrap_or_default(), MAX_CAPTION_UNITS))
        );
        self.enqueue(request.build_prompt(text), false, false, cx);
        Ok(self.post_and_reply(request, &headline, cx))
    }
}

pub fn no_active_turn_error() -> UserError {
    UserError::new(Code::PolicyRejected, "This tool works only during a turn.", "Wait for the next prompt.")
}
