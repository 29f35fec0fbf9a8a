//! Approvals with many choices, and an agent that withdraws its requests in a loop.

use super::fixture::{SessionFixture, create_owner, create_permission};
use crate::agent::{AgentCommand, AgentEvent, ApprovalRequest};
use crate::command::ApprovalDecision;
use crate::event::{Choice, ChoiceKind, Event};
use crate::request::Action;

/// The last two of its choices reject.
fn request_with_choices(choice_count: usize) -> SessionFixture {
    let build_choice = |number: usize| {
        let kind = match choice_count - number {
            0 => ChoiceKind::RejectOnce,
            1 => ChoiceKind::RejectAlways,
            _ => ChoiceKind::AllowOnce,
        };
        Choice { id: format!("id{number}"), label: format!("label{number}"), kind }
    };
    let choices = (1..=choice_count).map(build_choice).collect();
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.send_event(AgentEvent::Approval(ApprovalRequest { choices, ..create_permission("ls") }));
    fixture
}

#[track_caller]
fn assert_answered(fixture: &SessionFixture, choice: Option<&str>) {
    let expected = AgentCommand::Answer { request: "1".into(), choice: choice.map(Into::into) };
    assert_eq!(fixture.commands.last(), Some(&expected));
}

#[test]
fn every_choice_has_a_button_or_is_listed_and_can_be_selected() {
    let mut fixture = request_with_choices(30);

    let messages = fixture.list_messages();
    let approval = messages.iter().find(|message| message.text.contains("Approval needed")).unwrap();
    let labels: Vec<_> = approval.buttons.iter().map(|button| button.label.as_str()).collect();
    assert_eq!(labels[19..], ["label20", "label29", "label30", "Allow for this turn", "Stop"]);
    let list = messages.iter().find(|message| message.text.starts_with("More choices")).unwrap();
    assert!((21..=28).all(|number| list.text.contains(&format!("{number}. label{number}\n"))), "{list:?}");
    fixture.pick_choice(&create_owner(), 25).unwrap();
    assert_answered(&fixture, Some("id25"));
}

#[test]
fn a_long_list_of_choices_is_attached_and_deny_selects_its_last() {
    let mut fixture = request_with_choices(1000);

    assert_eq!(fixture.list_messages().iter().filter(|message| message.file.is_some()).count(), 1);
    fixture.send_request(&create_owner(), Action::Answer { approval: None, decision: ApprovalDecision::Deny }).unwrap();
    assert_answered(&fixture, Some("id1000"));
}

#[test]
fn a_request_over_the_choice_limit_is_denied_with_a_notice() {
    let fixture = request_with_choices(10_001);

    assert_answered(&fixture, Some("id10001"));
    assert!(fixture.list_messages().iter().any(|message| message.text.contains("the limit is 10000")));
}

fn request_and_withdraw(fixture: &mut SessionFixture, count: usize) {
    for _ in 0..count {
        fixture.send_event(AgentEvent::Approval(create_permission("ls")));
        fixture.send_event(AgentEvent::Withdrawn { request: "1".into() });
    }
}

fn count_approvals(fixture: &SessionFixture) -> usize {
    fixture.list_events().iter().filter(|event| matches!(event, Event::ApprovalRequested { .. })).count()
}

#[test]
fn a_loop_of_withdrawn_requests_stops_posting_until_the_next_turn() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    request_and_withdraw(&mut fixture, 10);
    let message_count = fixture.list_messages().len();

    request_and_withdraw(&mut fixture, 100);

    assert_eq!((count_approvals(&fixture), fixture.list_messages().len()), (10, message_count));
    assert!(fixture.list_messages().iter().any(|message| message.text.contains("withdrew 10 requests")));
    assert_answered(&fixture, None);
    fixture.finish_turn();
    fixture.start_turn();
    request_and_withdraw(&mut fixture, 1);
    assert_eq!(count_approvals(&fixture), 11);
}

#[test]
fn an_answer_resets_the_count_of_withdrawals() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    request_and_withdraw(&mut fixture, 9);
    fixture.send_event(AgentEvent::Approval(create_permission("ls")));
    fixture.pick_choice(&create_owner(), 1).unwrap();

    request_and_withdraw(&mut fixture, 9);

    assert_eq!(count_approvals(&fixture), 19);
}
