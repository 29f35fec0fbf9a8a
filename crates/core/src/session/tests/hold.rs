use std::time::Duration;

use super::fixture::{SessionFixture, create_owner};
use crate::agent::capacity::SlotState;
use crate::agent::{AgentCommand, AgentEvent, StartFailure, StopReason};
use crate::command::QueueRemoval;
use crate::error::Code;
use crate::provider::{ErrorReport, FailureKind, HoldCommand, ProviderFailure, login_required_error};
use crate::request::Action;
use crate::session::Input;

const HOUR: Duration = Duration::from_secs(3600);
const CONTINUE: &str = "Continue";

impl SessionFixture {
    /// A running turn, and the prompts `first` and `second` behind it.
    pub(super) fn with_queue() -> Self {
        let mut fixture = Self::new();
        fixture.start_turn();
        ["first", "second"].into_iter().for_each(|text| fixture.send_action(Action::Prompt(text.into())));
        fixture
    }

    pub(super) fn send_action(&mut self, action: Action) {
        self.send_request(&create_owner(), action).unwrap();
        self.advance_time(Duration::from_secs(1));
    }

    pub(super) fn fail_turn(&mut self, kind: FailureKind, text: &str) {
        let report = ErrorReport { text, ..ErrorReport::default() };
        let failure = ProviderFailure::new(kind, &self.session.spec.agent, None, &report);
        self.send_event(AgentEvent::Done(Ok(StopReason::ProviderFailed(failure))));
        self.supply_agents();
    }

    fn supply_agents(&mut self) {
        if self.session.needs_available_agents() {
            self.send_input(Input::AvailableAgents(["agent", "other", "third"].map(Into::into).into()));
        }
        self.advance_time(Duration::from_secs(1));
        if self.session.get_handoff_query().is_some() {
            self.send_input(Input::Handoff(String::new()));
        }
    }

    /// Finishes every turn, and returns the first word of each prompt that the agent has received.
    pub(super) fn drain_queue(&mut self) -> Vec<String> {
        while self.session.data.turn.is_some() {
            self.advance_time(Duration::from_secs(1));
            self.finish_turn();
        }
        let prompts = self.commands.iter().filter_map(|command| match command {
            AgentCommand::Submit { content, .. } => content.text.split_whitespace().next().map(str::to_owned),
            _ => None,
        });
        prompts.collect()
    }

    fn count_stops(&self) -> usize {
        self.commands.iter().filter(|command| matches!(command, AgentCommand::Close(_))).count()
    }

    fn list_last_buttons(&self) -> Vec<&str> {
        let offer = self.list_messages().into_iter().rfind(|message| message.text.contains("held")).unwrap();
        offer.buttons.iter().map(|button| button.label.as_str()).collect()
    }
}

#[test]
fn usage_limit_holds_the_queue_and_the_wait_continues_once() {
    let mut fixture = SessionFixture::with_queue();
    fixture.fail_turn(FailureKind::UsageLimit, "Try again in 2 hours.");
    assert_eq!(
        fixture.list_last_buttons(),
        ["Wait for the reset", "Continue with other", "Continue with third", "Retry now"]
    );
    assert_eq!((fixture.count_prompts(), fixture.count_stops()), (1, 0));
    assert!(matches!(fixture.session.slot_state(), Some(SlotState::Idle(_))));

    fixture.send_action(Action::Hold(HoldCommand::Wait(None)));
    fixture.send_action(Action::Hold(HoldCommand::Wait(None)));
    fixture.send_action(Action::Prompt("third".into()));
    fixture.advance_time(HOUR);
    assert!(!fixture.session.has_process() && !fixture.session.is_inactive());
    assert_eq!(
        (fixture.count_prompts(), fixture.wake_at),
        (1, fixture.session.profile.hold.as_ref().unwrap().resumes_at)
    );

    fixture.advance_time(HOUR + Duration::from_secs(5));
    assert_eq!(fixture.drain_queue(), ["work", CONTINUE, "first", "second", "third"]);
    assert!(fixture.session.data.hold == Default::default() && !fixture.session.is_held());
}

#[test]
fn limit_that_persists_fails_no_queued_prompt() {
    let mut fixture = SessionFixture::with_queue();
    fixture.fail_turn(FailureKind::UsageLimit, "");
    for action in [Action::Prompt("third".into()), Action::Hold(HoldCommand::Retry)] {
        fixture.send_action(action);
        fixture.fail_turn(FailureKind::UsageLimit, "");
    }
    fixture.advance_time(HOUR * 48);
    assert_eq!(fixture.session.queue.len(), 3);
    fixture.send_action(Action::Hold(HoldCommand::Retry));
    assert_eq!(fixture.drain_queue(), ["work", CONTINUE, CONTINUE, CONTINUE, "first", "second", "third"]);
}

#[test]
fn message_after_a_limit_with_an_empty_queue_is_sent_alone() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.fail_turn(FailureKind::UsageLimit, "");
    assert_eq!(fixture.list_last_buttons()[0], "Wait 1h");
    fixture.send_action(Action::Prompt("next".into()));
    assert_eq!(fixture.drain_queue(), ["work", "next"]);
    assert_eq!(fixture.list_last_buttons(), [""; 0]);
}

#[test]
fn clearing_the_queue_or_closing_ends_the_wait() {
    for action in [Action::Queue(Some(QueueRemoval::All)), Action::Close] {
        let mut fixture = SessionFixture::with_queue();
        fixture.fail_turn(FailureKind::UsageLimit, "");
        let error = fixture.send_request(&create_owner(), Action::Hold(HoldCommand::Wait(Some(HOUR * 9999))));
        assert_eq!(error.unwrap_err().code, Code::InvalidCommand);
        fixture.send_action(Action::Hold(HoldCommand::Wait(Some(HOUR))));
        fixture.send_action(action);
        fixture.advance_time(HOUR * 2);
        assert_eq!((fixture.count_prompts(), fixture.list_last_buttons().len()), (1, 0));
        assert!(fixture.send_request(&create_owner(), Action::Hold(HoldCommand::Retry)).is_err());
    }
}

#[test]
fn transient_error_is_retried_three_times_and_then_waits_for_a_user() {
    let mut fixture = SessionFixture::with_queue();
    for _ in 0..4 {
        fixture.fail_turn(FailureKind::Overloaded, "");
        fixture.advance_time(Duration::from_secs(500));
    }
    assert_eq!((fixture.count_prompts(), fixture.session.queue.len(), fixture.count_stops()), (4, 2, 0));
    assert_eq!(fixture.session.profile.hold.as_ref().unwrap().resumes_at, None);
}

#[test]
fn error_of_one_prompt_lets_the_queue_continue() {
    for kind in [FailureKind::Refusal, FailureKind::InvalidRequest] {
        let mut fixture = SessionFixture::with_queue();
        fixture.fail_turn(kind, "");
        assert_eq!(fixture.drain_queue(), ["work", "first", "second"]);
        assert_eq!(fixture.count_stops(), 0);
    }
}

#[test]
fn full_context_is_compacted_or_cleared_ahead_of_the_queue() {
    let mut fixture = SessionFixture::with_queue();
    fixture.fail_turn(FailureKind::ContextLength, "");
    fixture.send_action(Action::Prompt("/compact".into()));
    assert_eq!(fixture.drain_queue(), ["work", "/compact", CONTINUE, "first", "second"]);

    let mut fixture = SessionFixture::with_queue();
    fixture.fail_turn(FailureKind::ContextLength, "");
    fixture.send_action(Action::New);
    fixture.send_action(Action::Hold(HoldCommand::Retry));
    assert_eq!(fixture.drain_queue(), ["work", "first", "second"]);
}

#[test]
fn lapsed_login_keeps_the_queue_through_a_failed_start() {
    let mut fixture = SessionFixture::with_queue();
    fixture.fail_turn(FailureKind::Authentication, "");
    assert!(!fixture.session.has_process());

    fixture.agent_responds = false;
    fixture.send_action(Action::Hold(HoldCommand::Retry));
    fixture.agent_responds = true;
    let error = login_required_error(Code::SessionInitFailed, &"agent".into(), None);
    fixture.send_event(AgentEvent::StartFailed(StartFailure { error, is_retryable: false }));
    fixture.supply_agents();
    assert_eq!(fixture.session.queue.len(), 2);

    fixture.send_action(Action::Hold(HoldCommand::Retry));
    assert_eq!(fixture.drain_queue(), ["work", "work", "first", "second"]);
}

/// Each agent has the next as its fallback, and the last has the first.
fn create_fixture_with_fallbacks(names: &[&str]) -> SessionFixture {
    let mut fixture = SessionFixture::with_queue();
    for (name, fallback) in names.iter().zip(names.iter().cycle().skip(1)) {
        fixture.config.agents.entry((*name).into()).or_default().fallback = Some((*fallback).into());
    }
    fixture
}

#[test]
fn fallback_continues_unasked_and_does_not_return_to_a_limited_agent() {
    let mut fixture = create_fixture_with_fallbacks(&["agent", "missing", "other"]);
    fixture.fail_turn(FailureKind::UsageLimit, "Try again in 2 hours.");
    assert_eq!((fixture.session.spec.agent.as_str(), fixture.count_prompts()), ("other", 2));
    assert!(fixture.list_messages().iter().any(|message| message.text.contains("The fallback `missing` is unknown")));

    fixture.finish_turn();
    fixture.advance_time(Duration::from_secs(1));
    fixture.fail_turn(FailureKind::UsageLimit, "");
    assert_eq!(fixture.session.spec.agent.as_str(), "other");
    assert_eq!(fixture.list_last_buttons(), ["Wait 1h", "Continue with third", "Retry now"]);
}

#[test]
fn agents_that_are_both_limited_do_not_loop() {
    let mut fixture = create_fixture_with_fallbacks(&["agent", "other"]);
    fixture.fail_turn(FailureKind::UsageLimit, "");
    fixture.fail_turn(FailureKind::Billing, "");
    fixture.advance_time(HOUR * 48);
    assert_eq!((fixture.count_prompts(), fixture.session.queue.len(), fixture.session.is_held()), (2, 2, true));
}

#[test]
fn queue_is_held_again_if_the_chosen_agent_fails() {
    let mut fixture = SessionFixture::with_queue();
    fixture.fail_turn(FailureKind::UsageLimit, "");
    fixture.send_action(Action::SwitchAgent("other".into()));
    fixture.supply_agents();
    fixture.fail_turn(FailureKind::Authentication, "");
    assert_eq!((fixture.session.spec.agent.as_str(), fixture.count_prompts()), ("agent", 2));
    assert_eq!((fixture.session.queue.len(), fixture.list_last_buttons()[0]), (2, "Wait 1h"));
}
