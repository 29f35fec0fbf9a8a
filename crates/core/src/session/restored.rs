//! A session restored from a backup. The gateway kept running after the backup, so the unfinished work may have
//! completed, and the next run and approval numbers may have been used.

use super::context::Context;
use super::lifecycle::CloseNotice;
use super::state::{Lifecycle, ProcessState, Session};
use crate::chat::conversation::Destination;
use crate::command::Mode;
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::view::render;

impl Session {
    /// Aborts all unfinished work, and edits no posted message. The agent must have exited. Returns the number of
    /// aborted runs.
    pub fn reset_after_restore(&mut self, cx: &mut Context) -> usize {
        if self.has_process() && !self.is_closed() {
            self.record_event(None, Event::AgentEnded, cx);
        }
        let data = &mut self.data;
        (data.process, data.failure_count, data.quiet_period, data.previous_turn) =
            (ProcessState::Stopped, 0, None, None);
        (data.listing, data.before_snapshot, data.network) = Default::default();
        data.steers.clear();
        data.pending_approvals.iter_mut().for_each(|pending| pending.posted = None);
        self.resolve_all_approvals(cx);
        let aborted_count = self.abort_runs(cx);
        if self.is_thread_pending() || matches!(self.data.lifecycle, Lifecycle::InitFailed(_)) {
            self.close(CloseNotice::Silent, cx);
        }
        self.cancel_jobs();
        self.clear_pull_request_tasks();
        self.reset_delegations_after_restore(cx);
        self.skip_used_numbers(cx);
        aborted_count
    }

    /// Defer the notices until a gateway starts: it treats outbox entries that exist at startup as possibly delivered.
    pub(super) fn post_restore_notices(&mut self, cx: &mut Context) {
        for (index, destination) in std::mem::take(&mut self.data.pending_restore_notices).iter().enumerate() {
            self.post_text(destination, &format!("restored-{index}"), &render::format_error(&restored_error()), cx);
        }
    }

    fn abort_runs(&mut self, cx: &mut Context) -> usize {
        let active = self.data.turn.take().map(|turn| (turn.destination(), turn.run));
        let queued =
            std::mem::take(&mut self.queue).into_iter().map(|run| (self.get_prompt_destination(&run.prompt), run.id));
        let runs: Vec<(Option<Destination>, _)> = active.into_iter().chain(queued).collect();
        for (destination, run) in &runs {
            self.end_run(run, Outcome::Failed { error: restored_error() }, cx);
            self.last_error = Some(restored_error());
            let pending_notices = &mut self.data.pending_restore_notices;
            pending_notices.extend(destination.clone().filter(|destination| !pending_notices.contains(destination)));
        }
        runs.len()
    }

    /// Buttons in the thread refer to runs and approvals by number. The time in milliseconds exceeds every number
    /// issued so far, even if this backup was restored before.
    fn skip_used_numbers(&mut self, cx: &Context) {
        let (data, unused) = (&mut self.data, cx.now.millis().unsigned_abs());
        data.approval_count = data.approval_count.max(unused);
        // For a oneshot, the count also says whether it has had its run.
        if self.spec.mode != Mode::Oneshot {
            data.run_count = data.run_count.max(unused);
        }
    }
}

fn restored_error() -> UserError {
    UserError::new(
        Code::TurnFailed,
        "The gateway was restored from a backup in which this session had unfinished prompts.",
        "Prompts sent before the restore will not run. Resend any that you need.",
    )
}
