//! The orders in which a race's commands, spawns and reports can meet, and a reviewer's denied requests.

use std::time::Duration;

use super::fixture::{SessionFixture, create_owner, create_permission};
use crate::agent::profile::{Checkout, Permissions, Profile};
use crate::agent::{AgentEvent, Output};
use crate::delegation::{
    ContenderResult, ContenderStatus, DelegationCommand, DelegationMessage, Dismissal, RaceState, Report,
    ReportContent, Role, RoleKind,
};
use crate::error::{Code, UserError};
use crate::request::{Action, Principal, Reply};
use crate::session::{DelegationRequest, DelegationResult, Input, JobRequest, JobResult};

fn start_race() -> SessionFixture {
    let profile = Profile { checkout: Some(Checkout::default()), ..Profile::default() };
    let mut fixture = SessionFixture::spawn("default", profile, None);
    let command = DelegationCommand::StartRace { agents: vec!["a".into(), "b".into()], prompt: "fix".into() };
    send_command(&mut fixture, command, None).unwrap();
    fixture
}

fn send_command(
    fixture: &mut SessionFixture,
    command: DelegationCommand,
    number: Option<u64>,
) -> Result<Reply, UserError> {
    fixture.send_request(&create_owner(), Action::Delegate { command, number })
}

fn finish_spawn(fixture: &mut SessionFixture, child: &str) {
    fixture.send_input(Input::JobFinished(Ok(JobResult::Delegation(DelegationResult::Spawned(child.into())))));
}

fn send_report(fixture: &mut SessionFixture, index: usize, child: &str) {
    let result = ContenderResult { status: ContenderStatus::Passed, ..ContenderResult::default() };
    let report = Report { number: 1, child: child.into(), content: ReportContent::Result { index, result } };
    let action = Action::DelegationMessage(Box::new(DelegationMessage::Report(report)));
    fixture.send_request(&Principal::operator(), action).unwrap();
}

/// Finishes every job, and returns the dismissals among them.
fn drain_dismissals(fixture: &mut SessionFixture) -> Vec<(String, Dismissal)> {
    let mut dismissals = Vec::new();
    while let Some(job) = fixture.session.get_job_request() {
        if let JobRequest::Delegation(request) = job
            && let DelegationRequest::Send { target, message: DelegationMessage::Dismiss(dismissal), .. } = *request
        {
            dismissals.push((target.to_string(), dismissal));
        }
        fixture.send_input(Input::JobFinished(Ok(JobResult::Done)));
    }
    dismissals
}

fn get_state(fixture: &SessionFixture) -> RaceState {
    fixture.session.profile.race.as_ref().unwrap().state
}

#[test]
fn contender_that_was_being_spawned_at_a_stop_is_discarded_and_the_next_never_starts() {
    let mut fixture = start_race();
    fixture.send_request(&create_owner(), Action::Cancel(None)).unwrap();
    finish_spawn(&mut fixture, "first");
    assert_eq!(fixture.session.data.jobs.len(), 1);
    assert_eq!(drain_dismissals(&mut fixture), [("first".to_owned(), Dismissal::Discard)]);
    assert_eq!(get_state(&fixture), RaceState::Discarded);
}

#[test]
fn others_are_discarded_only_once_the_kept_contender_has_the_thread() {
    let mut fixture = start_race();
    // A report can overtake the result of its spawn.
    send_report(&mut fixture, 0, "first");
    finish_spawn(&mut fixture, "first");
    finish_spawn(&mut fixture, "second");
    let keep_first = || DelegationCommand::KeepContender("a".into());
    assert!(send_command(&mut fixture, keep_first(), Some(2)).unwrap_err().cause.contains("no longer"));
    let stranger = Principal { identity: Some(("chat".into(), "other".into())), ..create_owner() };
    let error = fixture.send_request(&stranger, Action::Delegate { command: keep_first(), number: None }).unwrap_err();
    assert_eq!(error.code, Code::PolicyRejected);

    send_command(&mut fixture, keep_first(), Some(1)).unwrap();
    fixture.send_input(Input::JobFinished(Err(UserError::new(Code::SessionBusy, "Busy.", "Wait."))));
    assert_eq!((get_state(&fixture), drain_dismissals(&mut fixture)), (RaceState::Running, Vec::new()));

    send_command(&mut fixture, keep_first(), Some(1)).unwrap();
    assert_eq!(drain_dismissals(&mut fixture), [("second".to_owned(), Dismissal::Discard)]);
    assert_eq!(get_state(&fixture), RaceState::Kept);
}

#[test]
fn contender_that_cannot_start_fails_alone_and_a_close_keeps_the_other_result() {
    let mut fixture = start_race();
    fixture.send_input(Input::JobFinished(Err(UserError::new(Code::LimitReached, "No slot is free.", "Wait."))));
    finish_spawn(&mut fixture, "second");
    send_report(&mut fixture, 1, "second");
    let table = fixture.list_messages().pop().unwrap().clone();
    assert!(table.text.contains("No slot is free."), "{}", table.text);
    assert_eq!(table.buttons.iter().map(|button| &button.label).collect::<Vec<_>>(), ["Keep b", "Discard all"]);

    fixture.send_request(&create_owner(), Action::Close).unwrap();
    assert_eq!(drain_dismissals(&mut fixture), [("second".to_owned(), Dismissal::Close)]);
}

#[test]
fn reviewer_that_stops_at_a_denial_is_asked_to_go_on() {
    for (final_text, expected_prompt_count, has_findings) in [("A bug.", 2, true), ("", 4, false)] {
        let mut fixture = SessionFixture::new();
        let role = Role { kind: RoleKind::Reviewer, parent: "parent".into(), reviewed_worktree: None };
        (fixture.session.profile.role, fixture.session.profile.options.permissions) = (Some(role), Permissions::Deny);
        fixture.start_turn();
        fixture.session.data.delegation.assignment = Some(Default::default());
        for text in ["", final_text, "", ""].into_iter().take(expected_prompt_count) {
            fixture.send_event(AgentEvent::Approval(create_permission("make")));
            fixture.send_event(AgentEvent::Output(Output::Text(text.into())));
            fixture.finish_turn();
            fixture.advance_time(Duration::from_secs(1));
        }

        assert_eq!(fixture.count_prompts(), expected_prompt_count);
        let Some(JobRequest::Delegation(request)) = fixture.session.get_job_request() else {
            panic!("no job is queued")
        };
        let DelegationRequest::Report(plan) = *request else { panic!("the job is no report") };
        assert_eq!(matches!(plan.report.content, ReportContent::Findings(_)), has_findings);
    }
}
