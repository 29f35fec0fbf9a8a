//! A queued prompt whose messages cannot be fetched again after an outage.

use std::time::Duration;

use super::fixture::{SessionFixture, create_owner};
use crate::agent::AgentCommand;
use crate::request::Action;
use crate::run::piece::{Piece, Revision};
use crate::session::{Input, RefetchResult};

fn answer_refetch(fixture: &mut SessionFixture, revisions: Vec<Revision>, error: Option<&str>) {
    let request = fixture.session.get_refetch_request().unwrap();
    fixture.send_input(Input::Refetched(request, RefetchResult { revisions, error: error.map(Into::into) }));
}

fn create_held_prompt() -> SessionFixture {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.send_request(&create_owner(), Action::Prompt("original".into())).unwrap();
    fixture.session.queue[0].prompt.pieces = vec![Piece::new("1".into(), "original".into())];
    fixture.send_input(Input::Outage("chat".into()));
    fixture.finish_turn();
    answer_refetch(&mut fixture, Vec::new(), Some("not sent"));
    fixture
}

fn list_prompts(fixture: &mut SessionFixture) -> Vec<String> {
    fixture.advance_time(Duration::from_secs(1));
    let prompts = fixture.commands.iter().filter_map(|command| match command {
        AgentCommand::Submit { content, .. } => Some(content.text.clone()),
        _ => None,
    });
    prompts.collect()
}

#[test]
fn it_is_held_with_one_notice_and_runs_as_edited_when_a_retry_succeeds() {
    let mut fixture = create_held_prompt();
    assert_eq!(fixture.session.get_refetch_request(), None);
    fixture.advance_time(Duration::from_secs(15));
    answer_refetch(&mut fixture, Vec::new(), Some("not sent"));
    fixture.advance_time(Duration::from_secs(15));
    assert_eq!(list_prompts(&mut fixture), ["work"]);
    assert_eq!(fixture.list_messages().iter().filter(|message| message.text.contains("It is held")).count(), 1);

    answer_refetch(&mut fixture, vec![("1".into(), Some("edited".into()))], None);

    assert_eq!(list_prompts(&mut fixture), ["work", "edited"]);
    assert_eq!(fixture.session.list_pending_approvals().count(), 0);
}

#[test]
fn its_author_can_run_it_as_received_or_drop_it() {
    for (choice, expected) in [(1, &["work", "original"][..]), (2, &["work"])] {
        let mut fixture = create_held_prompt();

        fixture.pick_choice(&create_owner(), choice).unwrap();

        assert_eq!(list_prompts(&mut fixture), expected);
        assert!(fixture.session.queue.is_empty());
    }
}

#[test]
fn it_is_dropped_with_a_notice_if_nobody_answers() {
    let mut fixture = create_held_prompt();

    fixture.advance_time(Duration::from_secs(60 * fixture.config.runtime.approval_timeout_minutes.get()));

    assert_eq!(list_prompts(&mut fixture), ["work"]);
    assert!(fixture.session.queue.is_empty());
    assert!(fixture.list_messages().iter().any(|message| message.text.contains("Cancelled before it started")));
}
