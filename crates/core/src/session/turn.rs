//! One run, from its start to its single outcome.

use std::time::Duration;

use super::context::Context;
use super::renderer::{OutcomeNotice, Phase, TurnRenderer};
use super::state::{ChunkBoundary, Lifecycle, ProcessState, QuietPeriod, Session, Turn, TurnState};
use crate::access::policy::{self, Operation};
use crate::agent::{AgentCommand, Output, StopReason, SubmitMode};
use crate::chat::conversation::Destination;
use crate::effects::{MetricEvent, Write};
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::provider::FailureKind;
use crate::run::Prompt;
use crate::text::{PrintableStream, RedactorState};
use crate::time::format_duration;

/// Agents may send a few chunks after they report completion. The next prompt waits for this long without output.
const QUIET_PERIOD: Duration = Duration::from_millis(200);
/// The maximum total wait for the quiet period.
const MAX_QUIET_PERIOD_WAIT: Duration = Duration::from_secs(10);

impl Turn {
    pub(super) fn destination(&self) -> Option<Destination> {
        self.renderer.as_ref().map(|renderer| renderer.destination().clone())
    }

    pub(super) fn has_reached_agent(&self) -> bool {
        !matches!(self.state, TurnState::Waiting { .. })
    }

    /// Chunks are concatenated unchanged, except where that would join two of the agent's messages into one word.
    fn join_chunk(&mut self, chunk: String) -> String {
        let needs_separator =
            self.chunk_boundary == ChunkBoundary::Interrupted && !chunk.starts_with(char::is_whitespace);
        self.chunk_boundary =
            if chunk.ends_with(char::is_whitespace) { ChunkBoundary::AfterSpace } else { ChunkBoundary::AfterWord };
        if needs_separator { format!("\n\n{chunk}") } else { chunk }
    }

    pub(super) fn interrupt(&mut self) {
        if self.chunk_boundary == ChunkBoundary::AfterWord {
            self.chunk_boundary = ChunkBoundary::Interrupted;
        }
    }
}

pub(super) fn turn_interrupted_error(reason: &str) -> UserError {
    let fix = "It is not retried, because it may have changed files. Send a message to continue.";
    UserError::new(Code::TurnFailed, format!("The turn was interrupted: {reason}."), fix)
}

impl Session {
    pub(super) fn get_prompt_destination(&self, prompt: &Prompt) -> Option<Destination> {
        if self.binding.is_some() { self.thread_destination() } else { prompt.reply_to.clone() }
    }

    /// The turn that the agent's output belongs to.
    pub(super) fn output_turn_mut(&mut self) -> Option<&mut Turn> {
        self.data.turn.as_mut().filter(|turn| turn.has_reached_agent()).or(self.data.previous_turn.as_mut())
    }

    pub(super) fn mark_turn_unobserved(&mut self) {
        if let Some(turn) = self.data.turn.as_mut().filter(|turn| turn.has_reached_agent()) {
            turn.unobserved_since.get_or_insert(turn.last_output_at);
        }
    }

    pub(super) fn begin_next_turn(&mut self, cx: &mut Context) {
        let blocked = self.data.turn.is_some()
            || self.is_thread_pending()
            || self.is_undo_pending()
            || self.is_switching()
            || self.is_commit_due()
            || self.is_check_pending()
            || self.is_held()
            || cx.is_stopping;
        let Some(next) = self.queue.front().filter(|next| !blocked && !next.needs_refetch) else { return };
        if policy::check_enabled(cx.config, Operation::Dispatch).is_err()
            || next.not_before.is_some_and(|not_before| !cx.check_deadline(not_before))
        {
            return;
        }
        if !self.check_next_run_budget(cx) {
            return;
        }
        let Some(run) = self.queue.pop_front() else { return };
        if self.data.lifecycle == Lifecycle::LastRunFailed {
            self.data.lifecycle = Lifecycle::Active;
        }
        cx.write(Write::RunStarted(run.id.clone()));
        cx.record_metric(MetricEvent::QueueWait(cx.now.since(run.queued_at)));
        cx.effects.commit_now = true;
        self.record_event(Some(&run.id), Event::RunStarted, cx);
        run.set_queued_reaction(false, cx);
        let mut attachments = run.prompt.attachments.clone();
        attachments.append_paragraph(self.data.publication.context.as_deref().unwrap_or_default());
        attachments.append_paragraph(self.data.next_prompt_note.as_deref().unwrap_or_default());
        self.append_participants(&run.prompt, &mut attachments, cx);
        self.data.turn = Some(Turn {
            renderer: self
                .get_prompt_destination(&run.prompt)
                .map(|destination| TurnRenderer::new(destination, &run, cx)),
            run: run.id,
            requester: run.prompt.requester,
            state: TurnState::Waiting { prompt: attachments.build_content(&run.prompt.text) },
            started_at: cx.now,
            files_sent: 0,
            exceeded_timeout: None,
            last_output_at: cx.now,
            unobserved_since: None,
            chunk_boundary: ChunkBoundary::Start,
            text_redaction: RedactorState::default(),
            thought_redaction: RedactorState::default(),
            printable: PrintableStream::default(),
            admin_grant: None,
            allowed_by: None,
            withdrawn_count: 0,
        });
    }

    pub(super) fn advance_turn(&mut self, cx: &mut Context) {
        self.post_deferred_notices(cx);
        if let Some(renderer) = self.get_late_overflow() {
            renderer.close_idle_overflows(cx);
        }
        let ready = matches!(self.data.process, ProcessState::Ready(_));
        if let (Some(turn), Some(timeout)) = (&mut self.data.turn, self.profile.options.timeout)
            && !matches!(turn.state, TurnState::Cancelling { .. })
            && cx.check_deadline(turn.started_at + timeout)
        {
            turn.exceeded_timeout = Some(timeout);
            self.cancel_turn(cx);
        }
        let is_held = self.is_switching() || self.is_handoff_missing();
        match self.data.turn.as_ref().map(|turn| &turn.state) {
            Some(TurnState::Waiting { .. })
                if ready && !is_held && self.data.option_queue.is_empty() && self.is_quiet_period_over(cx) =>
            {
                self.submit_prompt(cx)
            }
            Some(&TurnState::Cancelling { deadline }) if ready && cx.check_deadline(deadline) => {
                self.stop_agent(None, cx)
            }
            _ => {}
        }
    }

    /// Call it after every step that may open or resolve an approval.
    pub(super) fn advance_turn_status(&mut self, cx: &mut Context) {
        self.advance_control_message(cx);
        let ready = matches!(self.data.process, ProcessState::Ready(_));
        let is_awaiting_approval = self.has_pending_agent_request() || self.has_pending_host_approval();
        let Some(Turn { renderer: Some(renderer), state, last_output_at, .. }) = &mut self.data.turn else { return };
        let phase = match state {
            TurnState::Cancelling { .. } => Phase::Cancelling,
            TurnState::Waiting { .. } if !ready => Phase::Starting,
            _ if is_awaiting_approval => Phase::AwaitingApproval,
            _ => Phase::Working,
        };
        renderer.update_status(phase, *last_output_at, cx);
    }

    /// After this, no late output is appended to the previous turn.
    pub(super) fn clear_previous_turn(&mut self, cx: &mut Context) {
        if let Some(renderer) = self.get_late_overflow() {
            renderer.finish_text(cx);
        }
        self.flush_renderers(cx);
        self.data.previous_turn = None;
    }

    fn submit_prompt(&mut self, cx: &mut Context) {
        self.data.notices.start_turn();
        self.clear_previous_turn(cx);
        let Some(turn) = &mut self.data.turn else { return };
        if let TurnState::Waiting { prompt } = &mut turn.state {
            let prompt = std::mem::take(prompt);
            let (run, content) = (turn.run.clone(), prompt.clone());
            (turn.state, turn.last_output_at, turn.unobserved_since) = (TurnState::Sent { prompt }, cx.now, None);
            let content = self.prepend_handoff(content);
            cx.send_command(AgentCommand::Submit { run, mode: SubmitMode::Prompt, content });
            (self.data.quiet_period, self.data.next_prompt_note, self.data.publication.context) = (None, None, None);
            self.data.asides.remove_quoted();
            self.queue_before_snapshot(cx);
        }
    }

    pub(super) fn start_quiet_period(&mut self, cx: &Context) {
        self.data.quiet_period = Some(QuietPeriod { since: cx.now, last_output_at: cx.now });
    }

    pub(super) fn is_quiet_period_over(&self, cx: &mut Context) -> bool {
        self.data.quiet_period.is_none_or(|quiet_period| {
            cx.check_deadline(
                (quiet_period.last_output_at + QUIET_PERIOD).min(quiet_period.since + MAX_QUIET_PERIOD_WAIT),
            )
        })
    }

    pub(super) fn handle_output(&mut self, mut output: Output, cx: &mut Context) {
        if let Output::Notice { severity, text } = &output {
            return self.handle_agent_notice(*severity, text, cx);
        }
        if let Some(quiet_period) = self.data.quiet_period.as_mut().filter(|_| !matches!(output, Output::Usage(_))) {
            quiet_period.last_output_at = cx.now;
        }
        if matches!(output, Output::Tool { .. }) && self.data.turn.as_ref().is_some_and(Turn::has_reached_agent) {
            self.confirm_handoff();
        }
        if let Output::Usage(usage) = &mut output {
            self.record_usage(usage, cx);
        }
        let Some(turn) = self.output_turn_mut() else { return };
        turn.last_output_at = cx.now;
        if matches!(turn.state, TurnState::Sent { .. }) && !matches!(output, Output::Usage(_) | Output::Hidden) {
            turn.state = TurnState::Working;
        }
        let event = match output {
            Output::Text(chunk) if chunk.is_empty() => return,
            Output::Text(chunk) => {
                cx.effects.commit_now |= turn.chunk_boundary == ChunkBoundary::Start;
                Event::Text { text: turn.join_chunk(chunk) }
            }
            Output::Thought(text) => Event::Thought { text },
            Output::Tool { tool, first } => {
                if first {
                    turn.interrupt();
                    if let Some(renderer) = &mut turn.renderer {
                        renderer.count_tool();
                    }
                }
                Event::Tool { tool }
            }
            Output::SubagentText { parent, text, is_thought } => {
                let run = turn.run.clone();
                return self.record_subagent_text(&run, parent, text, is_thought, cx);
            }
            Output::File { name, bytes } => return self.post_embedded_file(name, bytes, cx),
            Output::Plan(steps) => Event::Plan { steps },
            Output::Usage(usage) => Event::Usage { usage },
            Output::MessageBoundary => return turn.interrupt(),
            Output::Notice { .. } | Output::Hidden => return,
        };
        let displayed = match &event {
            Event::Text { text } => Event::Text { text: turn.printable.escape_chunk(text) },
            event => event.clone(),
        };
        let run = turn.run.clone();
        self.record_event(Some(&run), event, cx);
        self.with_renderer(cx, |renderer, cx| renderer.render_event(&displayed, cx));
    }

    /// Later text goes in a new message, below whatever is about to be posted.
    pub(super) fn end_answer_message(&mut self, cx: &mut Context) {
        if let Some(turn) = self.output_turn_mut() {
            turn.interrupt();
        }
        self.with_renderer(cx, TurnRenderer::end_message);
    }

    fn with_renderer(&mut self, cx: &mut Context, render: impl FnOnce(&mut TurnRenderer, &mut Context)) {
        let seq = self.seq;
        if let Some(renderer) = self.output_turn_mut().and_then(|turn| turn.renderer.as_mut()) {
            render(renderer.at_seq(seq), cx);
        }
    }

    pub(super) fn flush_renderers(&mut self, cx: &mut Context) {
        let turns = [&mut self.data.previous_turn, &mut self.data.turn];
        for renderer in turns.into_iter().flatten().filter_map(|turn| turn.renderer.as_mut()) {
            renderer.at_seq(self.seq).flush(cx);
        }
    }

    /// The session records the cancellation itself: agents report it in several ways, or not at all.
    pub(super) fn cancel_turn(&mut self, cx: &mut Context) {
        let Some(turn) = &mut self.data.turn else { return };
        match turn.state {
            TurnState::Waiting { .. } => self.end_turn(Outcome::Cancelled, cx),
            TurnState::Sent { .. } | TurnState::Working => {
                turn.state = TurnState::Cancelling { deadline: cx.now + cx.stop_timeout() };
                cx.send_command(AgentCommand::Cancel { run: turn.run.clone() });
                self.cancel_pending_approvals(cx);
            }
            TurnState::Cancelling { .. } | TurnState::Ended => {}
        }
    }

    pub(super) fn handle_turn_done(&mut self, result: Result<StopReason, UserError>, cx: &mut Context) {
        let result = self.settle_handoff(result);
        let Some(turn) = self.data.turn.as_ref().filter(|turn| turn.has_reached_agent()) else { return };
        let has_answer = turn.chunk_boundary != ChunkBoundary::Start;
        let is_truncated_or_denied = matches!(result, Ok(StopReason::Truncated(_) | StopReason::Denied));
        // An agent reads its login when it starts. After an error of its own, its state is unknown.
        let needs_restart = match &result {
            Ok(StopReason::ProviderFailed(failure)) => failure.kind == FailureKind::Authentication,
            result => result.is_err(),
        };
        let outcome = match result {
            _ if matches!(turn.state, TurnState::Cancelling { .. }) => Outcome::Cancelled,
            Ok(StopReason::Cancelled) => Outcome::Cancelled,
            Ok(StopReason::Finished | StopReason::Denied) => Outcome::Completed,
            Ok(StopReason::Truncated(reason)) => {
                self.flush_renderers(cx);
                self.post_info(reason, cx);
                Outcome::Completed
            }
            Ok(StopReason::ProviderFailed(failure)) => {
                self.hold_queue(&failure, cx);
                Outcome::Failed { error: failure.error }
            }
            Err(error) => Outcome::Failed { error },
        };
        if !has_answer && outcome != Outcome::Cancelled {
            self.post_repeated_notice(cx);
        }
        if outcome == Outcome::Completed {
            self.clear_provider_failures(cx);
        }
        let restart = needs_restart && outcome != Outcome::Cancelled;
        self.data.failure_count = 0;
        let incomplete = is_truncated_or_denied && outcome == Outcome::Completed;
        self.finish_turn(outcome, incomplete, OutcomeNotice::Post, cx);
        self.start_quiet_period(cx);
        if restart && matches!(self.data.process, ProcessState::Ready(capabilities) if capabilities.resume) {
            self.stop_agent(None, cx);
        }
    }

    pub(super) fn end_turn(&mut self, outcome: Outcome, cx: &mut Context) {
        self.finish_turn(outcome, false, OutcomeNotice::Post, cx);
    }

    /// For a caller that posts the outcome itself.
    pub(super) fn end_turn_without_notice(&mut self, outcome: Outcome, cx: &mut Context) {
        self.finish_turn(outcome, false, OutcomeNotice::Skip, cx);
    }

    fn finish_turn(&mut self, outcome: Outcome, incomplete: bool, notice: OutcomeNotice, cx: &mut Context) {
        let Some(mut turn) = self.data.turn.take() else { return };
        self.finish_turn_spending(&turn, cx);
        self.clear_host_answers(cx);
        let outcome = match (turn.exceeded_timeout, outcome) {
            (Some(timeout), Outcome::Cancelled) => {
                let cause = format!("The turn was stopped at its timeout of {}.", format_duration(timeout));
                let fix = "Send a message to continue. `/acp timeout` changes the limit.";
                Outcome::Failed { error: UserError::new(Code::TurnFailed, cause, fix) }
            }
            (_, outcome) => outcome,
        };
        cx.record_metric(MetricEvent::TurnTime(cx.now.since(turn.started_at)));
        if let Outcome::Failed { error } = &outcome {
            self.last_error = Some(error.clone());
            if self.data.lifecycle == Lifecycle::Active {
                self.data.lifecycle = Lifecycle::LastRunFailed;
            }
        }
        self.record_run_end(&turn.run, outcome.clone(), incomplete, cx);
        let notified_user =
            turn.renderer.as_mut().and_then(|renderer| renderer.at_seq(self.seq).finish(&outcome, notice, cx));
        if turn.has_reached_agent() {
            self.queue_after_snapshot(&turn, notified_user, cx);
            self.data.previous_turn = Some(Turn { state: TurnState::Ended, ..turn });
        }
    }
}
