//! Continues a held queue with another agent: one that a user chose, or the limited agent's `fallback`.

use super::context::Context;
use super::state::Session;
use super::stored::OfferState;
use super::stored_handoff::SwitchRevert;
use crate::error::{Code, UserError};
use crate::provider::Hold;

impl Session {
    /// Follows the chain of fallbacks to the first agent that has not been tried since a turn last completed, so agents
    /// that name each other cannot loop. Returns `true` if a switch has begun.
    pub(super) fn begin_fallback(&mut self, hold: &Hold, cx: &mut Context) -> bool {
        let is_due = hold.reason.is_quota() && self.data.hold.offer == OfferState::Pending;
        let Some(interrupted) = self.data.hold.interrupted.clone().filter(|_| is_due) else { return false };
        let agents = &cx.config.agents;
        let chain = std::iter::successors(Some(&hold.agent), |agent| agents.get(*agent)?.fallback.as_ref());
        for agent in chain.skip(1).take(agents.len()).cloned().collect::<Vec<_>>() {
            let state = &mut self.data.hold;
            let is_limited = state.reset_times.get(&agent).is_some_and(|time| *time > cx.now);
            if !state.tried_agents.insert(agent.clone()) || is_limited {
                continue;
            }
            let result = match hold.alternatives.contains(&agent) {
                true => self.begin_switch(agent.clone(), &interrupted.requester, SwitchRevert::OnStartFailure, cx),
                false => Err(UserError::new(
                    Code::InvalidConfig,
                    format!("The fallback `{agent}` is unknown, not installed or not in `acp.allowedAgents`."),
                    format!("Correct `acp.agents.{}.fallback`.", hold.agent),
                )),
            };
            match result {
                Ok(()) => {
                    self.post_info(format!("Continuing with the fallback agent `{agent}`."), cx);
                    return true;
                }
                Err(error) => self.post_error(error, cx),
            }
        }
        false
    }

    /// The session has a new agent, to which `hold` does not apply.
    pub(super) fn continue_with_next_agent(&mut self, hold: Hold, cx: &mut Context) {
        self.enqueue_continuation(cx);
        let state = &mut self.data.hold;
        let run = state.continuation.clone().unwrap_or_else(|| hold.run.clone());
        state.suspended = Some((Hold { run, resumes_at: None, ..hold }, state.interrupted.clone()));
        self.end_hold(&format!("▶️ The queue was held, and continues with `{}`.", self.spec.agent), cx);
    }

    /// Holds the queue again if the session is back with the limited agent, and no turn has completed since it left.
    pub(super) fn restore_suspended_hold(&mut self) {
        let can_hold = !self.is_held() && self.data.turn.is_none() && !self.is_switching();
        let state = &mut self.data.hold;
        let Some((hold, interrupted)) = state.suspended.take_if(|(hold, _)| can_hold && hold.agent == self.spec.agent)
        else {
            return;
        };
        (state.interrupted, state.offer) = (interrupted, OfferState::Pending);
        self.profile.hold = Some(hold);
    }
}
