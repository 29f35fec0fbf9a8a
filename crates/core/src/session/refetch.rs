//! Fetches a queued prompt's messages again if an edit or a deletion may have been missed. If that fails, the prompt
//! is held until a retry succeeds or its author decides.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::state::{ApprovalKind, PendingApproval, Session};
use crate::chat::conversation::ConversationRef;
use crate::event::{ApprovalPayload, Outcome};
use crate::id::{AccountId, RunId};
use crate::run::piece::{Piece, Revision};
use crate::text;

const RETRY_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefetchRequest {
    pub run: RunId,
    #[serde(rename = "place")]
    pub conversation: ConversationRef,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RefetchResult {
    pub revisions: Vec<Revision>,
    /// Why a message could not be fetched.
    pub error: Option<String>,
}

impl Session {
    /// What must be fetched before the next run can start.
    pub fn get_refetch_request(&self) -> Option<RefetchRequest> {
        let is_due = self.data.turn.is_none() && self.data.refetch_retry_at.is_none();
        let run = self.queue.front().filter(|run| run.needs_refetch && is_due)?;
        let conversation = run.prompt.reply_to.as_ref().filter(|_| !self.is_home_offline())?.conversation.clone();
        Some(RefetchRequest { run: run.id.clone(), conversation, pieces: run.prompt.pieces.clone() })
    }

    /// Marks the queued prompts that were typed on `account`, or on any account if it is `None`.
    pub(super) fn mark_for_refetch(&mut self, account: Option<&AccountId>) {
        for run in self.queue.iter_mut().filter(|run| !run.prompt.pieces.is_empty()) {
            let origin = run.prompt.reply_to.as_ref().map(|destination| &destination.conversation.account);
            run.needs_refetch |= origin.is_some() && (account.is_none() || account == origin);
        }
    }

    pub(super) fn finish_refetch(&mut self, request: &RefetchRequest, result: RefetchResult, cx: &mut Context) {
        // A revision that arrived during the fetch may be newer than `result`.
        let is_current = self.get_refetch_request().as_ref() == Some(request);
        let Some(run) = self.queue.front_mut().filter(|_| is_current) else { return };
        run.needs_refetch = result.error.is_some();
        for (message, text) in result.revisions {
            self.apply_message_edit(&request.conversation, &message, text, cx);
        }
        let (Some(error), Some(run)) = (result.error, self.queue.front().filter(|run| run.id == request.run)) else {
            return;
        };
        self.data.refetch_retry_at = Some(cx.now + RETRY_INTERVAL);
        let (kind, prompt) = (ApprovalKind::UnverifiedRun(run.id.clone()), run.prompt.clone());
        if !self.data.pending_approvals.iter().any(|pending| pending.kind == kind) {
            // The prompt is not quoted, because its author may have deleted it.
            let title = "The next queued prompt could not be checked for edits made during the outage. It is held while the check is retried.";
            let payload = ApprovalPayload::Input(text::printable(&cx.redact(&error)).into_owned());
            self.request_confirmation(title, payload, kind, &prompt, cx);
        }
    }

    /// Withdraws the confirmation of each run that is no longer held, and ends the delay before a retry.
    pub(super) fn advance_refetch(&mut self, cx: &mut Context) {
        let held_runs: Vec<_> = self.queue.iter().filter(|run| run.needs_refetch).map(|run| run.id.clone()).collect();
        let is_obsolete = |pending: &mut PendingApproval| matches!(&pending.kind, ApprovalKind::UnverifiedRun(run) if !held_runs.contains(run));
        self.cancel_approvals(is_obsolete, cx);
        self.data.refetch_retry_at.take_if(|retry_at| held_runs.is_empty() || cx.check_deadline(*retry_at));
    }

    /// Lets a held run start as it was received if `is_confirmed`, and otherwise drops it.
    pub(super) fn release_unverified_run(&mut self, id: &RunId, is_confirmed: bool, cx: &mut Context) {
        let Some(index) = self.queue.iter().position(|run| run.id == *id) else { return };
        self.data.refetch_retry_at = None;
        self.queue[index].needs_refetch = false;
        if !is_confirmed && let Some(run) = self.queue.remove(index) {
            self.end_queued_run(&run, Outcome::Cancelled, cx);
            if let Some(destination) = self.get_prompt_destination(&run.prompt) {
                self.post_text(&destination, "cancelled", "⏹️ Cancelled before it started.", cx);
            }
        }
    }
}
