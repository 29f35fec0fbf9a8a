//! Holds the queue after a provider error that would fail every queued prompt. When the hold ends, a short prompt first
//! continues the interrupted turn, so that an error which persists fails that prompt and none of a user's.

use std::time::Duration;

use super::context::Context;
use super::state::{Session, TurnState};
use super::stored::{InterruptedTurn, OfferState};
use crate::chat::conversation::{Content, Destination};
use crate::command::Mode;
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Event, Outcome};
use crate::id::AgentId;
use crate::provider::{FailureKind, Hold, HoldCommand, ProviderFailure, find_reset_time};
use crate::request::Reply;
use crate::run::Prompt;
use crate::time::{Timestamp, format_duration};
use crate::view::RequestResult;

/// The waits after consecutive transient errors. After the last, the queue waits for a user.
const RETRY_DELAYS: [Duration; 3] = [Duration::from_secs(30), Duration::from_secs(120), Duration::from_secs(480)];
const MAX_UNSEEN_PROMPT_BYTES: usize = 16 << 10;

impl Session {
    pub(super) fn is_held(&self) -> bool {
        self.profile.hold.is_some()
    }

    /// A fallback may yet continue the held queue.
    pub(super) fn is_offer_pending(&self) -> bool {
        self.is_held() && !matches!(self.data.hold.offer, OfferState::Posted { .. })
    }

    /// Call it just before the running turn ends with `failure`.
    pub(super) fn hold_queue(&mut self, failure: &ProviderFailure, cx: &mut Context) {
        let (reason, detail) = (failure.kind, failure.error.detail.as_deref().unwrap_or_default());
        let Some(turn) = self.data.turn.as_ref().filter(|_| reason.affects_next_prompt()) else { return };
        // A reviewer or a contender reports the error. A fallback would put another agent's work under its name.
        let is_assigned = self.profile.role.is_some() && !self.is_taken_over();
        // A parent is told that its child's first turn failed, and must not find that turn continued.
        let is_reported = self.profile.parent_link.is_some() && turn.run.number() == "1";
        if is_assigned || (self.queue.is_empty() && (is_reported || !reason.is_quota())) {
            return;
        }
        // An agent that is logged out keeps no record of the prompt.
        let unseen_prompt = match &turn.state {
            TurnState::Waiting { prompt } | TurnState::Sent { prompt } if reason == FailureKind::Authentication => {
                Some(prompt.format_with_paths()).filter(|text| text.len() <= MAX_UNSEEN_PROMPT_BYTES)
            }
            _ => None,
        };
        let resets_at = failure.resets_at.or_else(|| find_reset_time(detail, cx.now));
        let resets_at = resets_at.filter(|time| time.since(cx.now) <= Hold::MAX_WAIT).map(|time| time.max(cx.now));
        let (agent, run, state) = (self.spec.agent.clone(), turn.run.clone(), &mut self.data.hold);
        state.interrupted =
            Some(InterruptedTurn { requester: turn.requester.clone(), destination: turn.destination(), unseen_prompt });
        (state.offer, state.continuation, state.suspended) = (OfferState::AwaitingAgents, None, None);
        if reason.is_quota() {
            state.tried_agents.insert(agent.clone());
            state.reset_times.extend(resets_at.map(|time| (agent.clone(), time)));
        }
        self.profile.hold = Some(Hold { reason, agent, run, resets_at, resumes_at: None, alternatives: Vec::new() });
    }

    /// A turn has completed, so the provider works.
    pub(super) fn clear_provider_failures(&mut self, cx: &Context) {
        let state = &mut self.data.hold;
        (state.retry_count, state.suspended) = (0, None);
        state.tried_agents.clear();
        state.reset_times.retain(|agent, time| *agent != self.spec.agent && *time > cx.now);
    }

    /// If `true`, the caller responds with [`Input::AvailableAgents`](super::Input::AvailableAgents).
    pub fn needs_available_agents(&self) -> bool {
        self.is_held() && self.data.hold.offer == OfferState::AwaitingAgents && !self.is_home_offline()
    }

    pub(super) fn set_available_agents(&mut self, mut agents: Vec<AgentId>, cx: &mut Context) {
        let (Some(hold), state) = (&mut self.profile.hold, &mut self.data.hold) else { return };
        let is_limited = |agent: &AgentId| state.reset_times.get(agent).is_some_and(|time| *time > cx.now);
        agents.retain(|agent| *agent != hold.agent && !is_limited(agent));
        (hold.alternatives, state.offer) = (agents, OfferState::Pending);
        let delay = RETRY_DELAYS.get(state.retry_count).filter(|_| hold.reason.is_transient());
        if let Some(resumes_at) = delay.map(|delay| (cx.now + *delay).max(hold.resets_at.unwrap_or(cx.now))) {
            state.retry_count += 1;
            self.begin_wait(resumes_at, cx);
        }
    }

    pub(super) fn handle_hold_command(&mut self, command: HoldCommand, cx: &mut Context) -> Result<Reply, UserError> {
        let Some(hold) = &self.profile.hold else {
            let cause = "The queue is not held: no usage limit or other provider error has stopped it.";
            return Err(UserError::new(Code::InvalidCommand, cause, "Send a message to continue."));
        };
        let text = match command {
            HoldCommand::Wait(Some(duration)) if duration > Hold::MAX_WAIT => {
                let cause = format!("The wait exceeds the limit of {}.", format_duration(Hold::MAX_WAIT));
                return Err(UserError::new(Code::InvalidCommand, cause, "Use a shorter duration."));
            }
            HoldCommand::Wait(duration) => {
                let default_time = hold.resumes_at.unwrap_or_else(|| hold.compute_resume_time(cx.now));
                self.begin_wait(duration.map_or(default_time, |duration| cx.now + duration), cx);
                self.profile.hold.as_ref().map(|hold| hold.format_timing(cx.now)).unwrap_or_default()
            }
            HoldCommand::Retry => {
                self.enqueue_continuation(cx);
                "Trying again.".into()
            }
        };
        let run = self.data.hold.continuation.clone();
        if command == HoldCommand::Retry {
            self.retry_now(cx);
        }
        Ok(Reply { result: RequestResult { run, text, ..RequestResult::default() }, ..Reply::default() })
    }

    /// A command of the agent's own, such as `/compact` or `/model`, may be what ends the error.
    pub(super) fn is_remedy_prompt(&self, text: &str) -> bool {
        let is_curable = |hold: &Hold| matches!(hold.reason, FailureKind::ContextLength | FailureKind::UnknownModel);
        self.profile.hold.as_ref().is_some_and(is_curable) && text.trim_start().starts_with('/')
    }

    /// Call it once a new prompt is queued. That ends the hold, unless the session waits for a set time.
    pub(super) fn retry_for_prompt(&mut self, cx: &mut Context) {
        if self.profile.hold.as_ref().is_some_and(|hold| hold.resumes_at.is_none()) && !self.is_fallback_pending() {
            if self.queue.len() > 1 {
                self.enqueue_continuation(cx);
            }
            self.retry_now(cx);
        }
    }

    fn is_fallback_pending(&self) -> bool {
        self.is_offer_pending() || self.is_switching()
    }

    /// The agent's context no longer ends with the interrupted turn.
    pub(super) fn drop_continuation(&mut self, cx: &mut Context) {
        self.data.hold.interrupted = None;
        let continuation = self.data.hold.continuation.take();
        let index = self.queue.iter().position(|run| Some(&run.id) == continuation.as_ref());
        if let Some(run) = index.and_then(|index| self.queue.remove(index)) {
            self.end_queued_run(&run, Outcome::Cancelled, cx);
        }
    }

    pub(super) fn advance_hold(&mut self, cx: &mut Context) {
        self.restore_suspended_hold();
        let Some(hold) = self.profile.hold.clone() else { return };
        let is_wait_cancelled = hold.resumes_at.is_some() && self.queue.is_empty();
        if self.is_closed() || is_wait_cancelled {
            self.end_hold("⏹️ The queue is no longer held.", cx);
        } else if self.is_switching() {
            // The hold lasts until the next agent is ready.
        } else if hold.agent != self.spec.agent {
            self.continue_with_next_agent(hold, cx);
        } else if hold.resumes_at.is_some_and(|resumes_at| cx.check_deadline(resumes_at)) {
            self.data.hold.tried_agents.clear();
            self.end_hold("▶️ The wait is over, and the session continues.", cx);
        } else if self.data.hold.offer == OfferState::AwaitingAgents || self.begin_fallback(&hold, cx) {
            // There is nothing to offer yet.
        } else if self.spec.mode == Mode::Oneshot && self.queue.is_empty() {
            self.end_hold("", cx);
        } else {
            self.post_offer(&hold, cx);
        }
    }

    /// The continuation is queued now, so that it runs once and can be cancelled like any prompt.
    fn begin_wait(&mut self, resumes_at: Timestamp, cx: &mut Context) {
        self.enqueue_continuation(cx);
        if let Some(hold) = &mut self.profile.hold {
            hold.resumes_at = Some(resumes_at);
        }
    }

    fn retry_now(&mut self, cx: &mut Context) {
        self.data.hold.tried_agents.clear();
        self.data.hold.retry_count = 0;
        self.end_hold("▶️ The queue was held, and continues.", cx);
    }

    /// The continuation belongs to the user whose turn was interrupted, so it has no more rights than that turn.
    pub(super) fn enqueue_continuation(&mut self, cx: &mut Context) {
        let (Some(hold), Some(interrupted)) = (&self.profile.hold, self.data.hold.interrupted.clone()) else { return };
        if self.data.hold.continuation.is_some() {
            return;
        }
        let format_instruction = || {
            format!(
                "Continue the previous turn, which was stopped by {}. Do not repeat work that is already done.",
                hold.reason.describe()
            )
        };
        let prompt = Prompt {
            text: interrupted.unseen_prompt.unwrap_or_else(format_instruction),
            attachments: Default::default(),
            requester: interrupted.requester,
            reply_to: interrupted.destination,
            message: None,
            idempotency_key: format!("{}/continuation", hold.run),
            pieces: Vec::new(),
        };
        self.data.hold.continuation = Some(self.enqueue(prompt, true, false, cx));
    }

    /// `outcome` replaces the offer, if that was posted.
    pub(super) fn end_hold(&mut self, outcome: &str, cx: &mut Context) {
        let Some(hold) = self.profile.hold.take() else { return };
        if let OfferState::Posted { destination, .. } = std::mem::take(&mut self.data.hold.offer) {
            if !self.is_closed() {
                self.record_event(None, Event::from_notice(outcome), cx);
            }
            self.write_offer(&hold, destination.as_ref(), &Content::text(outcome), cx);
        }
        (self.data.hold.interrupted, self.data.hold.continuation) = (None, None);
        cx.effects.commit_now = true;
    }

    /// Posts the offer, and edits it whenever the queue's length or the wait changes.
    fn post_offer(&mut self, hold: &Hold, cx: &mut Context) {
        let state = &self.data.hold;
        let queued_count = self.queue.iter().filter(|run| Some(&run.id) != state.continuation.as_ref()).count();
        let (destination, is_new) = match &state.offer {
            OfferState::Posted { queued_count: shown_count, resumes_at, .. }
                if (*shown_count, *resumes_at) == (queued_count, hold.resumes_at) =>
            {
                return;
            }
            OfferState::Posted { destination, resumes_at, .. } => (destination.clone(), *resumes_at != hold.resumes_at),
            OfferState::AwaitingAgents | OfferState::Pending => {
                let turn_destination = state.interrupted.as_ref().and_then(|turn| turn.destination.clone());
                (self.thread_destination().or(turn_destination), true)
            }
        };
        let content = hold.render_offer(queued_count, cx.now);
        if is_new {
            self.record_event(None, Event::from_notice(&content.text), cx);
        }
        self.write_offer(hold, destination.as_ref(), &content, cx);
        self.data.hold.offer = OfferState::Posted { destination, queued_count, resumes_at: hold.resumes_at };
        cx.effects.commit_now = true;
    }

    fn write_offer(&self, hold: &Hold, destination: Option<&Destination>, content: &Content, cx: &mut Context) {
        let Some(Destination { conversation, format }) = destination else { return };
        let content = Content { text: format.rewrite_command_prefix(&content.text).to_string(), ..content.clone() };
        let entry = OutboxEntry::new(format!("{}/hold", hold.run), conversation, content);
        cx.write(Write::Outbox(OutboxEntry { source: Some(self.build_source(None)), ..entry }));
    }
}
