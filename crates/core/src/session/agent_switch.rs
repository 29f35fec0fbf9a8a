//! Replaces a session's agent. The next agent starts only once the previous one has exited, and if it fails, the
//! session gets the previous one back, with its context and its options.

use std::mem::{replace, take};

use super::context::Context;
use super::cost::CostCounter;
use super::state::{Lifecycle, ProcessState, Session, Turn, TurnState};
use super::stored::OptionQueue;
use super::stored_handoff::{AgentSwitch, PreviousAgent, SwitchPhase, SwitchRevert};
use crate::access::policy::session_busy_error;
use crate::agent::profile::{AgentOptions, MODE};
use crate::agent::strictness::PLAN_MODE;
use crate::agent::{AgentCapabilities, AgentCommand, StartMode, StopReason};
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::id::AgentId;
use crate::request::{Principal, Reply, RequestContext};
use crate::text;
use crate::view::render;

impl Session {
    /// No prompt is sent meanwhile.
    pub(super) fn is_switching(&self) -> bool {
        self.get_switch_phase().is_some_and(|phase| *phase != SwitchPhase::Unconfirmed)
    }

    /// The caller then has that agent's login checked at its start, so that no prompt is lost to a missing one.
    pub fn is_next_agent_starting(&self) -> bool {
        self.get_switch_phase() == Some(&SwitchPhase::Starting)
    }

    fn get_switch_phase(&self) -> Option<&SwitchPhase> {
        self.data.handoff.switch.as_ref().map(|switch| &switch.phase)
    }

    fn set_switch_phase(&mut self, phase: SwitchPhase) {
        if let Some(switch) = &mut self.data.handoff.switch {
            switch.phase = phase;
        }
    }

    pub(super) fn handle_switch_request(
        &mut self,
        request: &RequestContext,
        agent: AgentId,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let name = format_agent(&agent);
        self.begin_switch(agent, &request.requester, SwitchRevert::OnFirstTurnFailure, cx)?;
        if let Some(switch) = &mut self.data.handoff.switch {
            switch.reply_to = request.origin.as_ref().map(|origin| origin.destination.clone());
        }
        Ok(Reply::from_text(match self.data.turn.as_ref().is_some_and(Turn::has_reached_agent) {
            true => format!("{name} takes over when the running turn has ended. `/acp cancel` ends it now."),
            false => format!("Starting {name}…"),
        }))
    }

    /// On an error, nothing has changed.
    pub(super) fn begin_switch(
        &mut self,
        agent: AgentId,
        requester: &Principal,
        revert: SwitchRevert,
        cx: &mut Context,
    ) -> Result<(), UserError> {
        self.require_settled_context()?;
        if self.data.lifecycle != Lifecycle::Active && self.data.lifecycle != Lifecycle::LastRunFailed {
            return Err(session_busy_error(&self.key, "Changing the agent"));
        }
        if agent == self.spec.agent {
            let cause = format!("This session already uses the agent {}.", text::format_inline_code(agent.as_str()));
            return Err(UserError::new(Code::InvalidCommand, cause, "Name another agent. `/new` clears its context."));
        }
        let mut limits = self.profile.admin_limits.settings.iter();
        let dropped_limit = limits.find(|(key, limit)| limit.restricts && !is_plan_mode(key, &limit.value));
        if let Some((key, limit)) = dropped_limit.filter(|_| !requester.admin) {
            let (option, value) = (text::escape_markdown(key), text::format_inline_code(&limit.value));
            let cause = format!("An admin set the {option} to {value}, and another agent would not have that limit.");
            return Err(UserError::new(Code::PolicyRejected, cause, "Ask an admin to change the agent."));
        }
        let (requester, phase) = (requester.clone(), SwitchPhase::Stopping);
        let switch = AgentSwitch { agent, requester, reply_to: None, revert, phase, previous: None };
        (self.data.handoff.switch, cx.effects.commit_now) = (Some(Box::new(switch)), true);
        Ok(())
    }

    /// Fails while a switch or a rewind is replacing the agent's context.
    pub(super) fn require_settled_context(&self) -> Result<(), UserError> {
        let activity = match self.is_switching() {
            true => "changing its agent",
            false if self.is_rewind_pending() => "being rewound",
            false => return Ok(()),
        };
        let cause = format!("Session `{}` is {activity}.", self.key);
        Err(UserError::new(Code::SessionBusy, cause, "Try again when that has finished."))
    }

    pub(super) fn advance_switch(&mut self, cx: &mut Context) {
        if self.is_closed() {
            self.data.handoff.switch = None;
        }
        if !matches!(self.get_switch_phase(), Some(SwitchPhase::Stopping | SwitchPhase::Reverting(_)))
            || self.data.turn.as_ref().is_some_and(Turn::has_reached_agent)
            || !self.is_quiet_period_over(cx)
        {
            return;
        }
        self.stop_agent(None, cx);
        if self.data.process != ProcessState::Stopped {
            return;
        }
        let Some(mut switch) = self.data.handoff.switch.take() else { return };
        match (switch.phase.clone(), switch.previous.take()) {
            (SwitchPhase::Reverting(error), Some(previous)) => {
                self.restore_previous_agent(*switch, previous, error, cx)
            }
            _ => {
                (switch.previous, switch.phase) = (Some(self.replace_agent(&switch.agent, cx)), SwitchPhase::Starting);
                self.data.handoff.switch = Some(switch);
            }
        }
    }

    /// Of the agent's options, only plan mode applies to the next one, since it keeps an agent from changing files.
    fn replace_agent(&mut self, agent: &AgentId, cx: &mut Context) -> PreviousAgent {
        let previous = PreviousAgent {
            agent: replace(&mut self.spec.agent, agent.clone()),
            context: self.replace_context(cx),
            capabilities: self.data.capabilities.take(),
            sandbox: self.profile.sandbox.take(),
            agent_options: self.agent_options.clone(),
            settings: self.profile.options.settings.clone(),
            original_settings: take(&mut self.data.option_queue).originals,
            setting_limits: self.profile.admin_limits.settings.clone(),
        };
        self.profile.options.settings.retain(|key, value| is_plan_mode(key, value));
        self.profile.admin_limits.settings.retain(|key, limit| is_plan_mode(key, &limit.value));
        self.set_agent_options(AgentOptions::default(), cx);
        self.data.next_prompt_note.clone_from(&previous.context.next_prompt_note);
        // What the counter has learned about how an agent reports its cost does not hold for the next one.
        self.data.cost = CostCounter::default();
        self.data.cost.reset_context_usage(&mut self.profile.usage);
        cx.send_command(AgentCommand::SaveContext);
        previous
    }

    /// Call it when an agent is ready, since only then are its capabilities, its modes and its proxy known.
    pub(super) fn check_next_agent(&self, capabilities: AgentCapabilities, cx: &Context) -> Result<(), UserError> {
        if !self.is_next_agent_starting() {
            return Ok(());
        }
        self.check_default_permissions(capabilities, cx)?;
        let modes = self.agent_options.find_setting(MODE).map_or(&[][..], |setting| &setting.values);
        if self.profile.options.settings.contains_key(MODE) && modes.iter().all(|mode| mode.value != PLAN_MODE) {
            let agent = text::format_inline_code(self.spec.agent.as_str());
            let cause = format!("The session is in the mode `{PLAN_MODE}`, which the agent {agent} does not have.");
            return Err(UserError::new(Code::InvalidRuntimeOption, cause, "Leave it with `/acp set-mode` first."));
        }
        Ok(())
    }

    /// Call it when an agent is ready.
    pub(super) fn finish_switch(&mut self, cx: &mut Context) {
        let Some(AgentSwitch {
            agent,
            requester,
            reply_to,
            revert,
            phase: SwitchPhase::Starting,
            previous: Some(previous),
        }) = self.data.handoff.switch.as_deref()
        else {
            return;
        };
        let (next_name, previous_name) = (format_agent(agent), format_agent(&previous.agent));
        let mut text = format!(
            "🔀 {next_name} has taken over from {previous_name}, with the same files. It gets the conversation so far with \
             its first prompt."
        );
        if previous.settings.keys().any(|key| !self.profile.options.settings.contains_key(key)) {
            text += &format!(" The model and the options that were chosen for {previous_name} do not apply to it.");
        }
        let (from, agent, requester) = (previous.agent.clone(), agent.clone(), requester.name.clone());
        let (reply_to, revert) = (reply_to.clone(), *revert);
        self.record_event(None, Event::AgentSwitched { from, agent, requester }, cx);
        self.post_result(&text, None, reply_to, cx);
        self.set_switch_phase(SwitchPhase::Unconfirmed);
        self.data.failure_count = 0;
        if revert == SwitchRevert::OnStartFailure {
            self.confirm_switch();
        }
    }

    /// After this, the session does not go back to the previous agent by itself.
    pub(super) fn confirm_switch(&mut self) {
        self.data.handoff.switch.take_if(|switch| switch.phase == SwitchPhase::Unconfirmed);
    }

    /// The conversation was reset or rewound, so the previous agent's context no longer matches it.
    pub(super) fn discard_previous_context(&mut self) {
        if let Some(previous) = self.data.handoff.switch.as_mut().and_then(|switch| switch.previous.as_mut()) {
            let context = &mut previous.context;
            (context.start_mode, context.resume_session_id, context.needs_handoff) = (StartMode::Fresh, None, true);
            context.cost.reset_context_usage(&mut context.usage);
        }
    }

    /// Returns `true` if `error` is that of the next agent's start. The runs then wait for the previous agent.
    pub(super) fn abort_switch(&mut self, error: &UserError) -> bool {
        let is_aborted = self.is_next_agent_starting();
        if is_aborted {
            self.set_switch_phase(SwitchPhase::Reverting(error.clone()));
        }
        is_aborted
    }

    /// Call it with the result of a turn, before that turn ends. A provider error that reverts a switch becomes a plain
    /// one, since the previous agent does not have it, and the queue need not be held.
    pub(super) fn settle_handoff(&mut self, result: Result<StopReason, UserError>) -> Result<StopReason, UserError> {
        let is_running = |turn: &Turn| matches!(turn.state, TurnState::Sent { .. } | TurnState::Working);
        if !self.data.turn.as_ref().is_some_and(is_running) {
            return result;
        }
        let is_unconfirmed = self.get_switch_phase() == Some(&SwitchPhase::Unconfirmed);
        let error = match result {
            Ok(StopReason::ProviderFailed(failure)) if is_unconfirmed && !failure.kind.is_transient() => failure.error,
            Err(error) if is_unconfirmed => error,
            Ok(StopReason::ProviderFailed(_) | StopReason::Cancelled) | Err(_) => return result,
            Ok(_) => {
                self.confirm_handoff();
                return result;
            }
        };
        let (cause, fix) = ("Its first turn failed.", "That prompt is not repeated: resend it if you need it.");
        self.set_switch_phase(SwitchPhase::Reverting(UserError::new(error.code, cause, fix)));
        Err(error)
    }

    fn restore_previous_agent(
        &mut self,
        switch: AgentSwitch,
        previous: PreviousAgent,
        error: UserError,
        cx: &mut Context,
    ) {
        let [next_name, previous_name] = [&switch.agent, &previous.agent].map(format_agent);
        self.clear_previous_turn(cx);
        self.restore_context(previous.context);
        self.set_agent_options(previous.agent_options, cx);
        (self.spec.agent, self.data.capabilities, self.profile.sandbox) =
            (previous.agent, previous.capabilities, previous.sandbox);
        (self.profile.options.settings, self.profile.admin_limits.settings) =
            (previous.settings, previous.setting_limits);
        self.data.option_queue = OptionQueue { originals: previous.original_settings, ..OptionQueue::default() };
        self.data.failure_count = 0;
        cx.send_command(AgentCommand::RestoreContext);

        let cause =
            format!("{next_name} could not take over, so the session stays with {previous_name}. {}", error.cause);
        let error = UserError { cause, ..error };
        let text = render::format_error(&error);
        self.record_event(None, Event::SwitchFailed { agent: switch.agent, error }, cx);
        self.post_result(&text, None, switch.reply_to, cx);
    }
}

fn is_plan_mode(key: &str, value: &str) -> bool {
    (key, value) == (MODE, PLAN_MODE)
}

fn format_agent(agent: &AgentId) -> String {
    format!("**{}**", text::escape_markdown(agent.as_str()))
}
