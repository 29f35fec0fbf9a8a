//! Timers while the wall clock is set back or forward.

use std::time::Duration;

use super::fixture::{SessionFixture, create_owner, create_permission};
use crate::agent::AgentEvent;
use crate::agent::profile::MODEL;
use crate::agent::strictness::TimeoutKind;
use crate::command::OptionChange;
use crate::request::Action;
use crate::session::Input;
use crate::time::{ClockStep, Timestamp};

const DAY_MILLIS: i64 = 86_400_000;

/// Sets the clock as the actor reports it.
fn step_clock(fixture: &mut SessionFixture, millis: i64) {
    let after = Timestamp::from_millis(fixture.now.millis() + millis);
    let step = ClockStep::between(std::mem::replace(&mut fixture.now, after), after);
    fixture.run_transition(|session, cx| session.shift_timers(step, cx));
}

/// Sessions that each wait for a different timer.
fn create_waiting_sessions() -> Vec<(&'static str, SessionFixture)> {
    let create = |name, prepare: fn(&mut SessionFixture)| {
        let mut fixture = SessionFixture::new();
        prepare(&mut fixture);
        (name, fixture)
    };
    vec![
        create("quiet period", |fixture| {
            fixture.start_turn();
            fixture.finish_turn();
            fixture.send_request(&create_owner(), Action::Prompt("next".into())).unwrap();
        }),
        create("startup", |fixture| {
            fixture.send_request(&create_owner(), Action::Sleep).unwrap();
            fixture.agent_responds = false;
            fixture.start_turn();
        }),
        create("stop", |fixture| {
            fixture.agent_responds = false;
            fixture.send_request(&create_owner(), Action::Sleep).unwrap();
        }),
        create("cancel", |fixture| {
            fixture.start_turn();
            fixture.send_request(&create_owner(), Action::Cancel(None)).unwrap();
        }),
        create("turn timeout", |fixture| {
            let timeout = OptionChange::Timeout(TimeoutKind::Turn, Some(Duration::from_secs(90)));
            fixture.send_request(&create_owner(), Action::SetOption(timeout)).unwrap();
            fixture.start_turn();
        }),
        create("approval", |fixture| {
            fixture.start_turn();
            fixture.send_event(AgentEvent::Approval(create_permission("make")));
        }),
        create("option", |fixture| {
            // A step forward counts as idle time.
            fixture.config.runtime.sleep_after_minutes.0 = None;
            fixture.agent_responds = false;
            fixture.set_option(&create_owner(), MODEL, "large").unwrap();
        }),
        create("reconnect", |fixture| {
            fixture.start_turn();
            fixture.send_event(AgentEvent::Disconnected);
        }),
    ]
}

/// Runs the timers, and returns the time until the agent gets its next command.
fn measure_time_to_next_command(fixture: &mut SessionFixture) -> Duration {
    let (start, command_count) = (fixture.now, fixture.commands.len());
    fixture.send_input(Input::Tick);
    while fixture.commands.len() == command_count {
        fixture.advance_time(fixture.wake_at.unwrap().since(fixture.now));
    }
    fixture.now.since(start)
}

#[test]
fn a_measured_step_changes_the_length_of_no_timer() {
    for millis in [-12_000, -DAY_MILLIS, DAY_MILLIS] {
        for ((name, mut stepped), (_, mut steady)) in
            create_waiting_sessions().into_iter().zip(create_waiting_sessions())
        {
            step_clock(&mut stepped, millis);
            let expected = measure_time_to_next_command(&mut steady);
            assert_eq!(measure_time_to_next_command(&mut stepped), expected, "{name}, {millis} ms");
        }
    }
}

#[test]
fn an_unmeasured_step_back_lengthens_no_timer() {
    for ((name, mut stepped), (_, mut steady)) in create_waiting_sessions().into_iter().zip(create_waiting_sessions()) {
        stepped.now = stepped.now - Duration::from_secs(3600);
        assert_eq!(measure_time_to_next_command(&mut stepped), measure_time_to_next_command(&mut steady), "{name}");
    }
}

#[test]
fn a_prompt_after_a_step_back_is_sent_at_once() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.finish_turn();
    fixture.now = fixture.now + Duration::from_secs(1);
    step_clock(&mut fixture, -12_000);

    fixture.send_request(&create_owner(), Action::Prompt("next".into())).unwrap();

    assert_eq!(fixture.count_prompts(), 2);
}

#[test]
fn a_step_back_does_not_postpone_idle_sleep() {
    let (mut stepped, mut steady) = (SessionFixture::new(), SessionFixture::new());
    step_clock(&mut stepped, -DAY_MILLIS);
    assert_eq!(measure_time_to_next_command(&mut stepped), measure_time_to_next_command(&mut steady));
}

#[test]
fn a_step_changes_neither_the_status_updates_nor_the_reported_duration() {
    for millis in [-DAY_MILLIS, DAY_MILLIS] {
        let mut fixture = SessionFixture::new();
        fixture.start_turn();
        step_clock(&mut fixture, millis);

        fixture.advance_time(Duration::from_secs(9));
        fixture.finish_turn();

        let texts: Vec<_> = fixture.list_messages().iter().map(|message| message.text.as_str()).collect();
        assert!(texts.contains(&"⏳ Working · 10s") && texts.contains(&"Worked for 10s"), "{texts:?}");
    }
}
