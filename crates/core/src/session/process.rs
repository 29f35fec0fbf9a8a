//! Starts and stops the agent, and handles its exit. A prompt that may have reached one process is never sent to
//! another.

use std::time::Duration;

use super::context::Context;
use super::state::{Lifecycle, ProcessState, Session, TurnState};
use super::stored::NetworkState;
use super::turn::turn_interrupted_error;
use crate::access::policy::{self, Operation};
use crate::agent::{AgentCapabilities, AgentCommand, AgentExit, StartFailure, StartMode, StopMode};
use crate::effects::MetricEvent;
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::provider::{FailureKind, ProviderFailure, is_login_error};
use crate::text;
use crate::time::{Timestamp, backoff, format_duration};

/// Consecutive failed attempts that the agent caused, before the error is reported.
const MAX_START_ATTEMPTS: u32 = 3;
/// Consecutive failed attempts of any cause.
const MAX_TOTAL_ATTEMPTS: u32 = 8;
const INITIAL_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(15);

impl Session {
    /// The id of the agent-side session that the next start resumes.
    pub fn get_pending_resume_id(&self) -> Option<&str> {
        self.data.resume_session_id.as_deref()
    }

    /// If `true`, the caller acquires a slot and responds with [`Input::SlotGranted`](super::Input::SlotGranted).
    pub fn should_start_agent(&self) -> bool {
        let expected = self.data.prewarm_requested && !self.is_closed();
        let can_start =
            self.data.process == ProcessState::Stopped && !self.is_worktree_pending() && !self.is_home_offline();
        can_start && (self.needs_agent() || expected)
    }

    fn needs_agent(&self) -> bool {
        self.is_next_agent_starting()
            || self.data.lifecycle == Lifecycle::Creating
            || self.data.turn.is_some()
            || self.data.listing.is_some()
    }

    /// No request is pending yet, so a failed start is not reported.
    pub(super) fn request_prewarm(&mut self, cx: &Context) {
        // The user may be typing `/acp undo`, which restores the context that a start would replace.
        let can_resume =
            self.data.capabilities.is_some_and(|capabilities| capabilities.resume) && !self.has_rewind_to_undo();
        let is_stopped_and_healthy =
            self.data.process == ProcessState::Stopped && self.data.lifecycle == Lifecycle::Active;
        self.data.prewarm_requested =
            can_resume && is_stopped_and_healthy && policy::check_enabled(cx.config, Operation::Dispatch).is_ok();
    }

    pub(super) fn start_agent(&mut self, slot: Result<(), UserError>, cx: &mut Context) {
        self.data.prewarm_requested = false;
        match slot {
            Ok(()) => {
                self.data.process = ProcessState::Starting { deadline: cx.now + cx.startup_timeout() };
                self.data.network = NetworkState::default();
                self.forget_rewound_context();
                self.request_native_fork(cx);
                if let Some(session_id) = self.data.resume_session_id.take() {
                    cx.send_command(AgentCommand::SetResumeId(session_id));
                }
                cx.send_command(AgentCommand::Start(self.data.start_mode));
            }
            Err(error) => self.fail_pending_runs(error, cx),
        }
    }

    pub(super) fn handle_agent_ready(&mut self, capabilities: AgentCapabilities, replayed: bool, cx: &mut Context) {
        if !matches!(self.data.process, ProcessState::Starting { .. }) {
            return;
        }
        if self.data.lifecycle == Lifecycle::Creating
            && let Err(error) =
                self.check_default_permissions(capabilities, cx).and_then(|()| self.resolve_initial_model(capabilities))
        {
            return self.abort_start(StartFailure { error, is_retryable: false }, cx);
        }
        if let Err(error) = self.check_next_agent(capabilities, cx) {
            return self.abort_start(StartFailure { error, is_retryable: false }, cx);
        }
        (self.data.process, self.data.start_mode) = (ProcessState::Ready(capabilities), StartMode::Resume);
        if self.data.lifecycle == Lifecycle::Creating {
            self.data.lifecycle = Lifecycle::Active;
            cx.record_metric(MetricEvent::Spawn(Ok(())));
        }
        (self.data.quiet_period, self.data.capabilities) = (None, Some(capabilities));
        if let Some(listing) = &mut self.data.listing {
            listing.deadline = None;
        }
        self.reapply_options();
        if replayed {
            self.start_quiet_period(cx);
        }
        self.record_event(None, Event::AgentReady, cx);
        self.finish_switch(cx);
    }

    pub(super) fn abort_start(&mut self, failure: StartFailure, cx: &mut Context) {
        if matches!(self.data.process, ProcessState::Starting { .. }) {
            self.stop_agent(Some(failure), cx);
        }
    }

    pub(super) fn suspend_if_idle(&mut self, cx: &mut Context) {
        if self.is_idle() {
            self.stop_agent(None, cx);
        }
    }

    /// Cancels the turn without waiting for the agent's acknowledgement, and stops the agent.
    pub(super) fn stop_now(&mut self, cx: &mut Context) {
        self.cancel_turn(cx);
        self.end_turn(Outcome::Cancelled, cx);
        self.data.listing = None;
        self.stop_agent(None, cx);
    }

    pub(super) fn stop_agent(&mut self, failure: Option<StartFailure>, cx: &mut Context) {
        match self.data.process {
            ProcessState::Starting { .. } | ProcessState::Ready(_) => {
                self.cancel_pending_approvals(cx);
                self.data.process = ProcessState::Stopping { deadline: compute_kill_deadline(cx), failure };
                cx.send_command(AgentCommand::Close(StopMode::Graceful));
            }
            ProcessState::BackingOff { .. } => self.data.process = ProcessState::Stopped,
            ProcessState::Stopped | ProcessState::Stopping { .. } => {}
        }
    }

    pub(super) fn handle_agent_exit(&mut self, exit: AgentExit, cx: &mut Context) {
        let previous_state = std::mem::take(&mut self.data.process);
        (self.data.disconnected_since, self.data.quiet_period) = (None, None);
        (self.data.has_background_process, self.data.background_exit_at) = (false, None);
        self.data.network = NetworkState::default();
        if self.is_closed() || matches!(previous_state, ProcessState::Stopped | ProcessState::BackingOff { .. }) {
            return;
        }
        self.record_event(None, Event::AgentEnded, cx);
        self.cancel_pending_approvals(cx);
        self.data.steers.clear();
        let agent = text::format_inline_code(self.spec.agent.as_str());
        let with_stderr_tail = |error: UserError| match error.detail {
            Some(_) => error,
            None => error.with_detail(&exit.stderr),
        };
        match previous_state {
            ProcessState::Stopping { failure: Some(failure), .. } => {
                self.handle_start_failure(with_stderr_tail(failure.error), failure.is_retryable, false, cx);
            }
            ProcessState::Starting { .. } => {
                let cause = format!("The agent {agent} {} while it was starting.", exit.description);
                let error =
                    with_stderr_tail(UserError::new(Code::SessionInitFailed, cause, self.format_manual_check_hint()));
                self.handle_start_failure(error, true, exit.is_external_cause, cx);
            }
            _ => {
                let error =
                    with_stderr_tail(turn_interrupted_error(&format!("the agent {agent} {}", exit.description)));
                self.handle_exit_during_turn(error, exit.prompt_unsent, cx);
            }
        }
    }

    fn handle_exit_during_turn(&mut self, error: UserError, prompt_unsent: bool, cx: &mut Context) {
        let Some(turn) = &mut self.data.turn else { return };
        match &mut turn.state {
            TurnState::Cancelling { .. } => return self.end_turn(Outcome::Cancelled, cx),
            TurnState::Waiting { .. } if self.data.failure_count < MAX_TOTAL_ATTEMPTS => {}
            TurnState::Sent { prompt } if prompt_unsent && self.data.failure_count < MAX_TOTAL_ATTEMPTS => {
                turn.state = TurnState::Waiting { prompt: std::mem::take(prompt) };
            }
            _ => self.end_turn(Outcome::Failed { error }, cx),
        }
        self.back_off(cx);
    }

    fn handle_start_failure(
        &mut self,
        error: UserError,
        is_retryable: bool,
        is_external_cause: bool,
        cx: &mut Context,
    ) {
        let max_attempts = match (is_external_cause, is_retryable) {
            (true, _) => MAX_TOTAL_ATTEMPTS,
            // A user is waiting for a spawn, so its failure is reported without retries.
            (false, true) if self.data.lifecycle != Lifecycle::Creating => MAX_START_ATTEMPTS,
            (false, _) => 1,
        };
        if self.data.failure_count + 1 < max_attempts { self.back_off(cx) } else { self.fail_pending_runs(error, cx) }
    }

    /// The first restart is immediate.
    fn back_off(&mut self, cx: &Context) {
        if self.data.failure_count > 0 {
            let until = cx.now + backoff(self.data.failure_count, INITIAL_BACKOFF, MAX_BACKOFF);
            self.data.process = ProcessState::BackingOff { until };
        }
        self.data.failure_count += 1;
    }

    /// Queued runs would fail the same way, so they all end with one message.
    pub(super) fn fail_pending_runs(&mut self, mut error: UserError, cx: &mut Context) {
        self.data.failure_count = 0;
        if self.abort_switch(&error) {
            return;
        }
        if self.data.lifecycle == Lifecycle::Creating {
            self.data.lifecycle = Lifecycle::InitFailed(error);
            return;
        }
        if self.data.listing.is_some() {
            self.handle_session_list(Err(error.to_string()), cx);
        }
        if self.data.turn.is_none() {
            return;
        }
        if is_login_error(&error) {
            let failure = ProviderFailure { kind: FailureKind::Authentication, resets_at: None, error };
            self.hold_queue(&failure, cx);
            return self.end_turn(Outcome::Failed { error: failure.error }, cx);
        }
        if !self.queue.is_empty() {
            error.fix += &format!(" {} also did not run.", text::format_count(self.queue.len(), "queued prompt"));
        }
        let outcome = Outcome::Failed { error };
        self.end_turn(outcome.clone(), cx);
        self.clear_queue(&outcome, cx);
    }

    pub(super) fn on_disconnected(&mut self, cx: &Context) {
        if self.has_process() {
            self.data.disconnected_since.get_or_insert(cx.now);
            self.mark_turn_unobserved();
        }
    }

    /// Returns `true` while the agent's output from the disconnected period has not been read.
    pub(super) fn check_reconnecting(&mut self, cx: &mut Context) -> bool {
        let Some(since) = self.data.disconnected_since else { return false };
        let timeout = Duration::from_millis(cx.config.control_plane.recovery.reconcile_running_after_ms.get());
        if cx.check_deadline(since + timeout) {
            cx.send_command(AgentCommand::Close(StopMode::Kill));
            self.data.disconnected_since = Some(cx.now);
            cx.check_deadline(cx.now + timeout);
        }
        true
    }

    /// Restarts the deadlines, since commands sent before the disconnect may have reached the agent only now.
    pub(super) fn on_reconnected(&mut self, cx: &mut Context) {
        if self.data.disconnected_since.take().is_none() {
            return;
        }
        if let Some(turn) = &mut self.data.turn {
            turn.unobserved_since = None;
        }
        match &mut self.data.process {
            ProcessState::Starting { deadline } => *deadline = cx.now + cx.startup_timeout(),
            ProcessState::Stopping { deadline, .. } => *deadline = compute_kill_deadline(cx),
            _ => {}
        }
        if let Some(TurnState::Cancelling { deadline }) = self.data.turn.as_mut().map(|turn| &mut turn.state) {
            *deadline = cx.now + cx.stop_timeout();
        }
        if let Some(deadline) = &mut self.data.option_queue.deadline {
            *deadline = cx.now + cx.startup_timeout();
        }
    }

    pub(super) fn check_process_timers(&mut self, cx: &mut Context) {
        let sleep_at = cx.config.runtime.sleep_after_minutes.0.map(|after| self.get_idle_since() + after);
        match self.data.process {
            ProcessState::BackingOff { until } if !self.needs_agent() || cx.check_deadline(until) => {
                self.data.process = ProcessState::Stopped;
            }
            ProcessState::Starting { deadline } if cx.check_deadline(deadline) => {
                let (agent, waited) =
                    (text::format_inline_code(self.spec.agent.as_str()), format_duration(cx.startup_timeout()));
                let cause = format!("The agent {agent} was not ready after {waited}.");
                let fix = format!(
                    "{} If it is only slow, raise `acp.runtime.startupTimeoutMs`.",
                    self.format_manual_check_hint()
                );
                let error = UserError::new(Code::SessionInitFailed, cause, fix);
                self.stop_agent(Some(StartFailure { error, is_retryable: true }), cx);
            }
            // An agent that cannot resume would lose its context, so it is stopped only by eviction.
            ProcessState::Ready(capabilities)
                if capabilities.resume && self.is_idle() && sleep_at.is_some_and(|at| cx.check_deadline(at)) =>
            {
                self.stop_agent(None, cx);
            }
            _ => {}
        }
        if let ProcessState::Stopping { deadline, .. } = &mut self.data.process
            && cx.check_deadline(*deadline)
        {
            cx.send_command(AgentCommand::Close(StopMode::Kill));
            *deadline = compute_kill_deadline(cx);
            cx.check_deadline(*deadline);
        }
    }

    fn format_manual_check_hint(&self) -> String {
        format!(
            "Check that the command in `acp.agents.{}` starts an ACP agent when you run it manually.",
            self.spec.agent
        )
    }
}

/// The backend escalates by itself within the stop timeout; past this, it is the backend that is stuck.
fn compute_kill_deadline(cx: &Context) -> Timestamp {
    cx.now + cx.stop_timeout() * 2
}
