use std::time::Duration;

use super::{
    NOW, create_api_request, create_channel_request, create_direct_request, create_thread_request, create_user,
};
use crate::command::NewSchedule;
use crate::config::Account;
use crate::error::Code;
use crate::plan::schedule::{Occurrence, authorize_author, change_schedule, create_schedule, decide_occurrence};
use crate::request::{Principal, RequestContext};
use crate::schedule::{Change, MAX_SCHEDULES, Schedule, ScheduleTarget};

fn build_command(when: &str) -> NewSchedule {
    NewSchedule { when: when.into(), zone: None, new_thread: None, agent: None, prompt: "report".into() }
}

fn create(request: &RequestContext, command: NewSchedule, is_bound: bool, count: usize) -> Result<Schedule, Code> {
    let destination = request.origin.clone().map(|origin| (origin.destination, origin.conversation));
    create_schedule(request, command, is_bound.then_some(&"session".into()), destination, count, NOW)
        .map_err(|error| error.code)
}

fn create_in_thread(when: &str) -> Schedule {
    create(&create_thread_request("general"), build_command(when), true, 0).unwrap()
}

#[test]
fn a_schedule_targets_the_bound_session_or_else_a_new_thread_in_the_channel() {
    assert_eq!(create_in_thread("1h").target, ScheduleTarget::Session("session".into()));
    for (request, command, is_bound) in [
        (create_channel_request("general"), build_command("1h"), false),
        (create_thread_request("general"), build_command("1h"), false),
        (create_thread_request("general"), NewSchedule { new_thread: Some(true), ..build_command("1h") }, true),
        (create_thread_request("general"), NewSchedule { agent: Some("codex".into()), ..build_command("1h") }, true),
    ] {
        let (agent, schedule) = (command.agent.clone(), create(&request, command, is_bound, 0).unwrap());
        assert_eq!(schedule.target, ScheduleTarget::NewThread { agent });
        assert_eq!(schedule.destination.unwrap().0.conversation.conversation_id, "general".into());
    }
}

#[test]
fn a_schedule_needs_a_prompt_a_target_and_capacity() {
    let request = create_channel_request("general");
    let for_session = NewSchedule { new_thread: Some(false), ..build_command("1h") };
    assert_eq!(
        create(&request, NewSchedule { prompt: " ".into(), ..build_command("1h") }, false, 0),
        Err(Code::InvalidCommand)
    );
    assert_eq!(create(&request, for_session, false, 0), Err(Code::SessionNotFound));
    assert_eq!(create(&create_direct_request(), build_command("1h"), false, 0), Err(Code::InvalidCommand));
    assert!(create(&request, build_command("1h"), false, MAX_SCHEDULES - 1).is_ok());
    assert_eq!(create(&request, build_command("1h"), false, MAX_SCHEDULES), Err(Code::LimitReached));
}

#[test]
fn only_its_author_or_an_admin_changes_a_schedule() {
    let delete = |requester, schedule| {
        change_schedule(&requester, &"id".into(), schedule, Change::Delete, NOW)
            .map(|(_, changed)| changed)
            .map_err(|error| error.code)
    };
    assert_eq!(delete(create_user("bob"), Some(create_in_thread("1h"))), Ok(None));
    assert_eq!(delete(Principal { admin: true, ..create_user("alice") }, Some(create_in_thread("1h"))), Ok(None));
    assert_eq!(delete(create_user("carol"), Some(create_in_thread("1h"))), Err(Code::PolicyRejected));
    assert_eq!(delete(create_user("bob"), None), Err(Code::InvalidCommand));
}

#[test]
fn the_author_is_authorized_against_the_current_allowlists() {
    let account = Account { allow_roles: vec!["staff".into()], ..Account::new("chat".into()) };
    let schedule = Schedule { author: Principal { admin: true, ..create_user("bob") }, ..create_in_thread("1h") };
    assert_eq!(authorize_author(&account, &schedule, vec!["staff".into()]), Ok(create_user("bob")));
    assert_eq!(authorize_author(&account, &schedule, Vec::new()).unwrap_err().code, Code::PolicyRejected);
    let from_api = create(&create_api_request(), build_command("1h"), true, 0).unwrap();
    assert_eq!(authorize_author(&account, &from_api, Vec::new()), Ok(Principal::operator()));
}

#[test]
fn an_occurrence_from_before_a_restore_does_not_run() {
    let decide = |when, restored_at| decide_occurrence(&create_in_thread(when), NOW, restored_at);
    assert_eq!(
        [decide("1h", None), decide("1h", Some(NOW - Duration::from_secs(1)))],
        [Occurrence::Run, Occurrence::Run]
    );
    assert_eq!(decide("@daily", Some(NOW)), Occurrence::Skip);
    assert!(matches!(decide("1h", Some(NOW)), Occurrence::Reject(_)));
}
