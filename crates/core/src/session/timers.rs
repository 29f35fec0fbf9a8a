//! Keeps a session's timeouts and delays at their length when the wall clock is set. They are stored as wall-clock
//! times, since they outlive the gateway.

use super::context::Context;
use super::renderer::TurnRenderer;
use super::state::{ProcessState, QuietPeriod, Session, TurnState};
use crate::effects::Write;
use crate::time::{ClockStep, Timestamp};

impl Session {
    /// Shifts every timer by `step`. Call it before the next transition.
    pub fn shift_timers(&mut self, step: ClockStep, cx: &mut Context) {
        let data = &mut self.data;
        let mut times: Vec<&mut Timestamp> = vec![&mut data.decided_at];
        match &mut data.process {
            ProcessState::BackingOff { until: deadline }
            | ProcessState::Starting { deadline }
            | ProcessState::Stopping { deadline, .. } => times.push(deadline),
            ProcessState::Stopped | ProcessState::Ready(_) => {}
        }
        for turn in [&mut data.turn, &mut data.previous_turn].into_iter().flatten() {
            times.extend([&mut turn.started_at, &mut turn.last_output_at]);
            times.extend(&mut turn.unobserved_since);
            times.extend(turn.renderer.iter_mut().flat_map(TurnRenderer::list_times_mut));
            if let TurnState::Cancelling { deadline } = &mut turn.state {
                times.push(deadline);
            }
        }
        if let Some(QuietPeriod { since, last_output_at }) = &mut data.quiet_period {
            times.extend([since, last_output_at]);
        }
        times.extend(data.pending_approvals.iter_mut().map(|pending| &mut pending.expires_at));
        times.extend(data.listing.as_mut().and_then(|listing| listing.deadline.as_mut()));
        times.extend(
            [&mut data.option_queue.deadline, &mut data.disconnected_since, &mut cx.effects.wake_at]
                .into_iter()
                .flatten(),
        );
        times.extend([&mut data.background_exit_at, &mut data.refetch_retry_at].into_iter().flatten());
        times.extend(&mut data.network.grants_read_at);
        times.extend(data.publication.list_times_mut());
        for time in times {
            *time = step.apply(*time);
        }
        for run in &mut self.queue {
            (run.queued_at, run.not_before) = (step.apply(run.queued_at), run.not_before.map(|time| step.apply(time)));
            if run.not_before.is_some() {
                cx.write(Write::RunEdited(run.clone()));
            }
        }
        // A suspended machine looks like a step forward, and the time that it slept counts towards expiry.
        if step.is_backward() {
            self.data.active_at = step.apply(self.data.active_at);
            if let Some(mut binding) = self.binding.clone() {
                binding.bound_at = step.apply(binding.bound_at);
                self.set_binding(Some(binding), cx);
            }
        }
        cx.effects.dirty = true;
    }

    /// Handles a step that the caller could not measure, as when it happened while no gateway ran.
    pub(super) fn detect_backward_step(&mut self, cx: &mut Context) {
        self.data.decided_at = self.data.decided_at.max(self.data.active_at);
        if cx.now < self.data.decided_at {
            self.shift_timers(ClockStep::between(self.data.decided_at, cx.now), cx);
        }
        self.data.decided_at = cx.now;
    }
}
