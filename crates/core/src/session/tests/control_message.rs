//! A turn's approvals in its control message, and the answers and rules that resolve them.

use std::time::Duration;

use super::fixture::{SessionFixture, create_admin, create_owner, create_permission};
use crate::agent::profile::{MODE, Permissions, Profile};
use crate::agent::{AgentCommand, AgentEvent, ApprovalRequest, ShellCommand, SubmitMode};
use crate::chat::conversation::Content;
use crate::command::ApprovalDecision;
use crate::config::Project;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::id::ApprovalId;
use crate::request::shown::ShownApproval;
use crate::request::{Action, InputKind, Principal, Reply};

fn create_guest() -> Principal {
    Principal { identity: Some(("chat".into(), "guest".into())), name: "guest".into(), admin: false }
}

fn build_id(number: u64) -> ApprovalId {
    ApprovalId::new(&"session".into(), number)
}

/// `shown` is an approval's number, and for how many milliseconds it has been visible.
fn send_from_chat(
    fixture: &mut SessionFixture,
    user: &Principal,
    input_kind: InputKind,
    action: Action,
    (number, millis): (u64, u64),
) -> Result<Reply, UserError> {
    let mut request = fixture.create_request(user);
    let origin = request.origin.as_mut().unwrap();
    let shown = ShownApproval { id: build_id(number), visible_for: Duration::from_millis(millis) };
    (origin.message, origin.input_kind, origin.shown_approvals) = ("1".into(), input_kind, Some(vec![shown]));
    fixture.run_transition(|session, cx| session.handle_request(&request, action, cx))
}

fn send_text(
    fixture: &mut SessionFixture,
    user: &Principal,
    text: &str,
    shown_number: u64,
) -> Result<Reply, UserError> {
    send_from_chat(fixture, user, InputKind::Typed, Action::Prompt(text.into()), (shown_number, 100))
}

fn click_allow(fixture: &mut SessionFixture, number: u64, visible_millis: u64) -> Result<Reply, UserError> {
    let action = Action::Answer { approval: Some(build_id(number)), decision: ApprovalDecision::Choose(1) };
    send_from_chat(fixture, &create_owner(), InputKind::Interaction, action, (number, visible_millis))
}

fn request_approval(fixture: &mut SessionFixture, command: &str) {
    fixture.send_event(AgentEvent::Approval(ApprovalRequest { request: command.into(), ..create_permission(command) }));
}

fn start_turn_with_approvals(user: &Principal, commands: &[&str]) -> SessionFixture {
    let mut fixture = SessionFixture::new();
    send_text(&mut fixture, user, "work", 0).unwrap();
    fixture.advance_time(Duration::from_secs(1));
    commands.iter().for_each(|command| request_approval(&mut fixture, command));
    fixture
}

fn get_control_message(fixture: &SessionFixture) -> &Content {
    fixture.list_messages().into_iter().rfind(|message| message.placement.is_some()).unwrap()
}

fn list_labels(fixture: &SessionFixture) -> Vec<&str> {
    get_control_message(fixture).buttons.iter().map(|button| button.label.as_str()).collect()
}

/// Each as `REQUEST=CHOICE`.
fn list_answers(fixture: &SessionFixture) -> Vec<String> {
    let format_answer = |command: &AgentCommand| match command {
        AgentCommand::Answer { request, choice } => {
            Some(format!("{request}={}", choice.as_deref().unwrap_or_default()))
        }
        _ => None,
    };
    fixture.commands.iter().filter_map(format_answer).collect()
}

#[test]
fn twenty_approvals_are_one_message_without_a_mention() {
    let mut fixture = start_turn_with_approvals(&create_owner(), &[]);
    let write_count = fixture.writes.len();
    for number in 1..=20 {
        request_approval(&mut fixture, &format!("make step{number}"));
        assert!(get_control_message(&fixture).text.ends_with(&format!("make step{number}\n```")));
        fixture.advance_time(Duration::from_secs(2));
        click_allow(&mut fixture, number, 2000).unwrap();
    }
    fixture.send_event(AgentEvent::Output(crate::agent::Output::Text("Done".into())));
    fixture.finish_turn();

    let entries = fixture.writes[write_count..].iter().filter_map(|write| match write {
        Write::Outbox(entry) => Some((entry.key.as_str(), entry.get_content()?)),
        _ => None,
    });
    let revisions: Vec<&Content> =
        entries.filter(|(key, _)| *key != "session.1/0").map(|(_, content)| content).collect();
    let (last, live) = revisions.split_last().unwrap();
    assert_eq!(live.len(), 20, "each approval takes one edit");
    assert!(live.iter().all(|content| content.notify.is_none() && content.placement == Some(0)));
    assert!(last.buttons.is_empty() && last.text.contains("15 earlier approvals"), "{last:?}");
    assert!(last.text.ends_with("✅ **once** · owner · `make step20`"), "{last:?}");
}

#[test]
fn a_click_just_after_a_replacement_is_refused() {
    let mut fixture = start_turn_with_approvals(&create_owner(), &["first", "second"]);
    assert!(get_control_message(&fixture).text.contains("1 request queued"));
    click_allow(&mut fixture, 1, 0).unwrap();

    assert_eq!(click_allow(&mut fixture, 2, 499).unwrap_err().code, Code::ApprovalExpired);
    assert_eq!(list_answers(&fixture), ["first=once"]);
    click_allow(&mut fixture, 2, 500).unwrap();
    assert_eq!(list_answers(&fixture), ["first=once", "second=once"]);
}

#[test]
fn a_typed_answer_applies_only_to_a_visible_approval_of_a_user_who_may_answer() {
    let (mut fixture, owner) = (start_turn_with_approvals(&create_owner(), &["first", "second"]), create_owner());
    send_text(&mut fixture, &create_guest(), "yes", 1).unwrap();
    assert_eq!((list_answers(&fixture).len(), fixture.session.queue.len()), (0, 1));

    send_text(&mut fixture, &owner, "Yes!", 1).unwrap();
    assert_eq!(send_text(&mut fixture, &owner, "yes", 1).unwrap_err().code, Code::ApprovalExpired);
    send_text(&mut fixture, &owner, "no, use pnpm", 2).unwrap();

    assert_eq!((list_answers(&fixture).join(" "), fixture.session.queue.len()), ("first=once second=no".into(), 1));
    let Some(AgentCommand::Submit { mode: SubmitMode::Steer, content, .. }) = fixture.commands.last() else {
        panic!("the reason was not sent: {:?}", fixture.commands);
    };
    assert!(content.format_with_paths().ends_with("Reason: use pnpm"));
}

#[test]
fn the_requester_is_mentioned_once_they_have_been_inactive_for_a_minute() {
    let mut fixture = start_turn_with_approvals(&create_owner(), &["first"]);
    fixture.advance_time(Duration::from_secs(58));
    assert_eq!(get_control_message(&fixture).notify, None);

    fixture.advance_time(Duration::from_secs(1));
    let message = get_control_message(&fixture);
    assert_eq!((message.notify.clone(), message.placement), (Some("owner".into()), Some(1)));

    click_allow(&mut fixture, 1, 1000).unwrap();
    request_approval(&mut fixture, "second");
    assert_eq!(get_control_message(&fixture).notify, None);
}

#[test]
fn a_user_is_offered_only_the_choices_that_they_may_select() {
    let cases = [
        (create_admin(), &["once", "always", "no", "Allow for this turn", "Stop"][..]),
        (create_owner(), &["once", "no", "Allow for this turn", "Stop"]),
        (create_guest(), &["once", "no", "Stop"]),
    ];
    for (user, expected) in cases {
        let fixture = start_turn_with_approvals(&user, &["make"]);
        assert_eq!(list_labels(&fixture), expected);
        assert_eq!(get_control_message(&fixture).text.contains("other sessions"), user.admin);
    }

    let mut fixture = SessionFixture::new();
    fixture.set_option(&create_admin(), MODE, "plan").unwrap();
    fixture.start_turn();
    request_approval(&mut fixture, "make");
    assert_eq!(list_labels(&fixture), ["no", "Stop"]);
    assert!(get_control_message(&fixture).text.contains("Only an admin may allow"));
}

#[test]
fn the_owner_allows_the_rest_of_one_turn() {
    let mut fixture = start_turn_with_approvals(&create_guest(), &["first", "queued"]);
    let allow_turn = || Action::Answer { approval: None, decision: ApprovalDecision::AllowTurn };
    assert_eq!(fixture.send_request(&create_guest(), allow_turn()).unwrap_err().code, Code::PolicyRejected);

    fixture.send_request(&create_owner(), allow_turn()).unwrap();
    request_approval(&mut fixture, "later");
    fixture.finish_turn();
    fixture.start_turn();
    request_approval(&mut fixture, "next");

    assert_eq!(list_answers(&fixture), ["first=once", "queued=once", "later=once"]);
    let is_record = |event: &&Event| matches!(event, Event::Notice { text, .. } if text.starts_with("Allowed by owner for this turn"));
    assert_eq!(fixture.list_events().into_iter().filter(is_record).count(), 1);
}

#[test]
fn an_approval_that_outlasts_its_turn_gets_its_own_message() {
    let mut fixture = start_turn_with_approvals(&create_owner(), &["make"]);

    fixture.finish_turn();

    let message = *fixture.list_messages().last().unwrap();
    assert_eq!((message.approval.clone(), message.placement), (Some(build_id(1)), None));
    assert!(message.buttons.iter().all(|button| button.label != "Allow for this turn"));
    click_allow(&mut fixture, 1, 0).unwrap();
    assert_eq!(list_answers(&fixture), ["make=once"]);
}

#[test]
fn a_listed_command_is_allowed_only_in_the_sessions_directory() {
    let profile = Profile { project: Some("shop".into()), ..Profile::default() };
    let mut fixture = SessionFixture::spawn_with("default", profile, None, |fixture| {
        let allow_commands = vec!["npm test".to_owned().try_into().unwrap()];
        fixture.config.projects.insert("shop".into(), Project { allow_commands, ..Project::default() });
    });
    fixture.start_turn();
    for cwd in ["/work/web", "web", "/workshop", "/work/../etc", ".."] {
        let shell_command = Some(ShellCommand { line: "npm test".into(), cwd: Some(cwd.into()) });
        let request = ApprovalRequest { request: cwd.into(), shell_command, ..create_permission("npm test") };
        fixture.send_event(AgentEvent::Approval(request));
    }
    fixture.send_event(AgentEvent::Approval(ApprovalRequest { shell_command: None, ..create_permission("npm test") }));
    request_approval(&mut fixture, "npm test; id");
    fixture.session.profile.options.permissions = Permissions::Deny;
    request_approval(&mut fixture, "npm test");

    assert_eq!(list_answers(&fixture), ["/work/web=once", "web=once", "npm test=no"]);
}
