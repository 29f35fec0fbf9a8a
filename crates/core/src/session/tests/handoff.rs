//! Switching agent, rewinding and forking.

use std::time::Duration;

use super::fixture::{SessionFixture, create_admin, create_owner};
use crate::agent::profile::{ForkOrigin, MODE, MODEL, Profile};
use crate::agent::{AgentCommand, AgentEvent, StartFailure, StartMode};
use crate::error::{Code, UserError};
use crate::event::LogPosition;
use crate::id::Seq;
use crate::request::Action;
use crate::session::{Input, JobResult};

const HANDOFF: &str = "the conversation so far";

impl SessionFixture {
    /// Lets the quiet period pass, and does what the actor would.
    fn run_pending_work(&mut self) {
        for _ in 0..3 {
            self.advance_time(Duration::from_secs(1));
            if self.session.get_job_request().is_some() {
                self.send_input(Input::JobFinished(Ok(JobResult::Done)));
            }
            if self.session.get_handoff_query().is_some() {
                self.send_input(Input::Handoff(HANDOFF.into()));
            }
        }
    }

    fn run_request(&mut self, action: Action) {
        self.send_request(&create_owner(), action).unwrap();
        self.run_pending_work();
    }

    /// The last line of each prompt that was sent, and whether it had the hand-off.
    fn list_sent_prompts(&self) -> Vec<(&str, bool)> {
        let prompts = self.commands.iter().filter_map(|command| match command {
            AgentCommand::Submit { content, .. } => Some(content.text.as_str()),
            _ => None,
        });
        prompts
            .map(|text| {
                (text.lines().rfind(|line| !line.is_empty() && !line.starts_with('(')).unwrap(), text.contains(HANDOFF))
            })
            .collect()
    }

    fn get_last_start(&self) -> &AgentCommand {
        self.commands.iter().rfind(|command| matches!(command, AgentCommand::Start(_))).unwrap()
    }
}

fn create_switch_action() -> Action {
    Action::SwitchAgent("other".into())
}

fn create_login_error() -> UserError {
    UserError::new(Code::SessionInitFailed, "No login.", "Log in.")
}

#[test]
fn switch_waits_for_the_turn_and_keeps_the_queue_in_order() {
    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_owner(), MODEL, "large").unwrap();
    fixture.start_turn();
    for action in [Action::Prompt("two".into()), create_switch_action(), Action::Prompt("three".into())] {
        fixture.run_request(action);
    }
    assert_eq!(fixture.session.spec.agent.as_str(), "agent");
    assert_eq!(fixture.send_request(&create_owner(), create_switch_action()).unwrap_err().code, Code::SessionBusy);

    for _ in 0..3 {
        fixture.finish_turn();
        fixture.run_pending_work();
    }

    assert_eq!(fixture.list_sent_prompts(), [("work", false), ("two", true), ("three", false)]);
    assert_eq!((fixture.session.spec.agent.as_str(), fixture.get_setting(MODEL)), ("other", "small"));
    assert_eq!(*fixture.get_last_start(), AgentCommand::Start(StartMode::Fresh));
}

#[test]
fn agent_that_fails_its_start_or_its_first_turn_is_replaced_by_the_previous_one() {
    for fails_at_start in [true, false] {
        let mut fixture = SessionFixture::new();
        fixture.set_option(&create_owner(), MODEL, "large").unwrap();
        fixture.run_request(Action::Sleep);
        let (profile, agent_options) = (fixture.session.profile.clone(), fixture.session.agent_options.clone());

        fixture.agent_responds = !fails_at_start;
        fixture.run_request(create_switch_action());
        fixture.agent_responds = true;
        if fails_at_start {
            fixture
                .send_event(AgentEvent::StartFailed(StartFailure { error: create_login_error(), is_retryable: false }));
        } else {
            fixture.run_request(Action::Prompt("lost".into()));
            fixture.send_event(AgentEvent::Done(Err(create_login_error())));
        }
        fixture.run_pending_work();

        assert_eq!(fixture.session.spec.agent.as_str(), "agent");
        assert_eq!(
            (&fixture.session.profile.options, &fixture.session.agent_options),
            (&profile.options, &agent_options)
        );
        assert_eq!(fixture.commands.last(), Some(&AgentCommand::RestoreContext));
        assert!(fixture.list_messages().iter().any(|message| message.text.contains("No login.")));
        fixture.run_request(Action::Prompt("next".into()));
        assert_eq!(fixture.list_sent_prompts().last(), Some(&("next", false)));
        assert_eq!(*fixture.get_last_start(), AgentCommand::Start(StartMode::Resume));
    }
}

#[test]
fn switch_does_not_escape_an_admins_limit() {
    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_admin(), "sandbox", "on").unwrap();
    assert_eq!(fixture.send_request(&create_owner(), create_switch_action()).unwrap_err().code, Code::PolicyRejected);

    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_admin(), MODE, "plan").unwrap();
    fixture.run_request(create_switch_action());
    assert_eq!((fixture.session.spec.agent.as_str(), fixture.get_setting(MODE)), ("other", "plan"));
    assert_eq!(fixture.set_option(&create_owner(), MODE, "default").unwrap_err().code, Code::PolicyRejected);
}

#[test]
fn undo_of_a_rewind_restores_the_agents_own_context() {
    for (undo_count, start_mode) in [(0, StartMode::Fresh), (1, StartMode::Resume), (2, StartMode::Fresh)] {
        let mut fixture = SessionFixture::new();
        fixture.start_turn();
        let position = LogPosition { run: Some("session.1".into()), ..LogPosition::at_seq(&"session".into(), Seq(1)) };
        let build_rewind = |keeps_files| Action::Rewind { position: position.clone(), keeps_files };
        assert_eq!(fixture.send_request(&create_owner(), build_rewind(true)).unwrap_err().code, Code::SessionBusy);
        fixture.finish_turn();
        assert_eq!(
            fixture.send_request(&create_owner(), build_rewind(false)).unwrap_err().code,
            Code::UnsupportedControl
        );

        fixture.run_request(build_rewind(true));
        fixture.send_input(Input::Typing);
        (0..undo_count).for_each(|_| fixture.run_request(Action::Undo(None)));
        fixture.run_request(Action::Prompt("next".into()));

        assert_eq!(*fixture.get_last_start(), AgentCommand::Start(start_mode));
        assert_eq!(fixture.list_sent_prompts()[1], ("next", start_mode == StartMode::Fresh));
    }
}

#[test]
fn agents_own_fork_is_used_unless_the_original_had_a_later_turn() {
    for has_source_changed in [false, true] {
        let (position, directory) = (LogPosition::at_seq(&"original".into(), Seq(9)), "/original".into());
        let forked_from = Some(ForkOrigin { position, directory, agent_session: Some("id".into()) });
        let mut fixture = SessionFixture::spawn("default", Profile { forked_from, ..Profile::default() }, None);
        assert_eq!(fixture.commands[0], AgentCommand::SetForkId("id".into()));
        fixture.send_event(AgentEvent::ContextForked);
        fixture.run_request(Action::Prompt("next".into()));
        assert_eq!((fixture.count_prompts(), fixture.session.get_fork_query().is_some()), (0, true));

        fixture.send_input(Input::ForkSourceChanged(has_source_changed));
        fixture.run_pending_work();

        assert_eq!(fixture.list_sent_prompts(), [("next", has_source_changed)]);
    }
}
