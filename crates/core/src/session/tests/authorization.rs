//! An admin's restrictions, and modes that the agent changes by itself.

use std::time::Duration;

use super::fixture::{SessionFixture, create_admin, create_owner, create_permission, create_setting};
use crate::agent::AgentEvent;
use crate::agent::profile::{MODE, MODEL, Profile};
use crate::agent::strictness::TimeoutKind;
use crate::command::OptionChange;
use crate::error::{Code, UserError};
use crate::request::{Action, Principal, Reply};

const RESET: Action = Action::SetOption(OptionChange::Reset);

#[track_caller]
fn assert_rejected(result: Result<Reply, UserError>) {
    assert_eq!(result.map_err(|error| error.code), Err(Code::PolicyRejected));
}

fn spawn_in_mode(mode: &str) -> SessionFixture {
    SessionFixture::spawn(mode, Profile::default(), None)
}

fn spawn_child(parent: &SessionFixture, initial_mode: &str) -> SessionFixture {
    let mut profile = Profile::default();
    profile.inherit(&parent.session.profile);
    SessionFixture::spawn(initial_mode, profile, None)
}

fn report_mode(fixture: &mut SessionFixture, mode: &str) {
    fixture.send_event(AgentEvent::SettingChanged { key: MODE.into(), value: mode.into() });
}

fn answer_approval(fixture: &mut SessionFixture, requester: &Principal, choice: usize) -> Result<Reply, UserError> {
    fixture.send_event(AgentEvent::Approval(create_permission("make")));
    fixture.pick_choice(requester, choice)
}

#[test]
fn the_owner_cannot_undo_an_admins_mode_by_any_route() {
    for (original, tightened) in [("auto", "default"), ("auto", "custom"), ("custom", "default"), ("default", "plan")] {
        let (mut fixture, owner) = (spawn_in_mode(original), create_owner());
        fixture.send_request(&owner, Action::Sleep).unwrap();
        fixture.set_option(&create_admin(), MODE, tightened).unwrap();

        assert_rejected(fixture.set_option(&owner, MODE, original));
        assert_rejected(fixture.send_request(&owner, RESET));
        fixture.send_request(&owner, Action::New).unwrap();
        fixture.start_turn();
        assert_eq!(fixture.get_setting(MODE), tightened);
        report_mode(&mut fixture, original);
        assert_eq!(fixture.get_setting(MODE), tightened);

        let mut child = spawn_child(&fixture, original);
        assert_rejected(child.set_option(&owner, MODE, original));
        assert_rejected(child.send_request(&owner, RESET));
        assert_eq!(child.get_setting(MODE), tightened);
        child.send_request(&create_admin(), RESET).unwrap();
        assert_eq!(child.get_setting(MODE), original);
    }
}

#[test]
fn the_owner_cannot_trade_an_admins_plan_mode_or_approve_the_plan() {
    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_admin(), MODE, "plan").unwrap();
    assert_rejected(fixture.set_option(&create_owner(), MODE, "ask"));
    fixture.start_turn();
    assert_rejected(answer_approval(&mut fixture, &create_owner(), 1));

    fixture.pick_choice(&create_admin(), 1).unwrap();
    report_mode(&mut fixture, "default");

    fixture.restart_agent();
    assert_eq!(fixture.get_setting(MODE), "default");
    answer_approval(&mut fixture, &create_owner(), 1).unwrap();
}

#[test]
fn leaving_the_owners_plan_mode_returns_to_the_admins_mode() {
    let mut fixture = spawn_in_mode("auto");
    fixture.set_option(&create_admin(), MODE, "default").unwrap();
    fixture.set_option(&create_owner(), MODE, "plan").unwrap();
    fixture.start_turn();
    answer_approval(&mut fixture, &create_owner(), 1).unwrap();
    report_mode(&mut fixture, "default");

    fixture.restart_agent();

    assert_eq!(fixture.get_setting(MODE), "default");
}

#[test]
fn an_admins_option_survives_a_reset_by_the_owner_and_reaches_a_child() {
    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_admin(), "sandbox", "on").unwrap();

    assert_rejected(fixture.send_request(&create_owner(), RESET));
    assert_eq!(spawn_child(&fixture, "default").get_setting("sandbox"), "on");
}

#[test]
fn the_owner_may_undo_what_an_admin_loosened_and_a_child_does_not_inherit_it() {
    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_admin(), MODE, "auto").unwrap();
    fixture.set_option(&create_admin(), MODEL, "large").unwrap();
    assert_eq!(spawn_child(&fixture, "default").get_setting(MODE), "default");

    fixture.send_request(&create_owner(), RESET).unwrap();

    assert_eq!((fixture.get_setting(MODE), fixture.get_setting(MODEL)), ("default", "small"));
}

#[test]
fn the_owner_may_only_shorten_an_admins_time_limit() {
    for kind in [TimeoutKind::Turn, TimeoutKind::Ttl, TimeoutKind::Idle, TimeoutKind::MaxAge] {
        let set_timeout =
            |hours: Option<u64>| Action::SetOption(OptionChange::Timeout(kind, hours.map(Duration::from_hours)));
        let (mut fixture, owner) = (SessionFixture::new(), create_owner());
        fixture.send_request(&create_admin(), set_timeout(Some(2))).unwrap();

        assert_rejected(fixture.send_request(&owner, set_timeout(None)));
        assert_rejected(fixture.send_request(&owner, set_timeout(Some(3))));
        assert_rejected(spawn_child(&fixture, "default").send_request(&owner, set_timeout(None)));
        fixture.send_request(&owner, set_timeout(Some(1))).unwrap();
        match kind {
            TimeoutKind::Turn => assert_rejected(fixture.send_request(&owner, RESET)),
            TimeoutKind::Idle | TimeoutKind::MaxAge => assert_rejected(fixture.send_request(&owner, Action::Unfocus)),
            TimeoutKind::Ttl => {}
        }
    }
}

#[test]
fn the_owner_cannot_leave_the_subdirectory_that_an_admin_chose() {
    let (mut fixture, owner) = (SessionFixture::new(), create_owner());
    let move_to = |cwd: &str| Action::SetOption(OptionChange::Cwd(cwd.into()));
    fixture.send_request(&create_admin(), move_to("/work/docs")).unwrap();

    assert_rejected(fixture.send_request(&owner, move_to("/work")));
    assert_rejected(fixture.send_request(&owner, RESET));
    fixture.send_request(&owner, move_to("/work/docs/api")).unwrap();
}

#[test]
fn a_mode_that_an_admin_allowed_is_restored_after_sleep_until_it_is_reset() {
    let as_option = AgentEvent::Settings(vec![create_setting(MODE, "acceptEdits", &["default", "acceptEdits"])]);
    for report in [AgentEvent::SettingChanged { key: MODE.into(), value: "acceptEdits".into() }, as_option] {
        let mut fixture = SessionFixture::new();
        fixture.start_turn();
        answer_approval(&mut fixture, &create_admin(), 2).unwrap();
        fixture.send_event(report);

        fixture.restart_agent();

        assert_eq!(fixture.get_setting(MODE), "acceptEdits");
        assert_eq!(spawn_child(&fixture, "default").get_setting(MODE), "default");
        fixture.send_request(&create_owner(), RESET).unwrap();
        assert_eq!(fixture.get_setting(MODE), "default");
    }
}

#[test]
fn plan_mode_and_a_mode_that_no_admin_allowed_are_not_restored() {
    for (requester, choice, mode) in
        [(create_admin(), 2, "plan"), (create_admin(), 1, "auto"), (create_owner(), 1, "auto")]
    {
        let mut fixture = SessionFixture::new();
        fixture.start_turn();
        answer_approval(&mut fixture, &requester, choice).unwrap();
        report_mode(&mut fixture, mode);

        fixture.restart_agent();

        assert_eq!(fixture.get_setting(MODE), "default", "{mode} after choice {choice} by {}", requester.name);
    }
}

#[test]
fn reset_restores_the_original_value_although_an_earlier_reset_is_pending() {
    for model_between_resets in [None, Some("large")] {
        let mut fixture = SessionFixture::new();
        fixture.agent_responds = false;
        fixture.set_option(&create_owner(), MODEL, "large").unwrap();
        fixture.send_event(AgentEvent::SettingChanged { key: MODEL.into(), value: "large".into() });
        fixture.send_request(&create_owner(), RESET).unwrap();
        if let Some(model) = model_between_resets {
            fixture.set_option(&create_owner(), MODEL, model).unwrap();
        }
        fixture.send_request(&create_owner(), RESET).unwrap();

        fixture.agent_responds = true;
        fixture.send_event(AgentEvent::Configured(Ok(())));

        assert_eq!(fixture.get_setting(MODEL), "small");
    }
}
