//! Secrets and invisible characters in all that an agent sends, and what an automatic answer records.

use super::fixture::{SECRET, SessionFixture, create_admin, create_owner, create_permission, create_setting};
use crate::agent::form::{Field, FieldKind, Form, Value};
use crate::agent::profile::{ParentLink, Permissions, Profile, SelectOption, SlashCommand};
use crate::agent::{AgentCommand, AgentEvent, ApprovalRequest, Output};
use crate::command::OptionChange;
use crate::error::{Code, UserError};
use crate::event::{ApprovalPayload, Choice, ChoiceKind, Cost, Event, PlanStep, Progress, Tool, Usage};
use crate::request::Action;

fn create_form(text: &str) -> Form {
    let choices = vec![SelectOption { value: text.into(), label: text.into() }];
    let field = Field {
        constraints: Default::default(),
        name: text.into(),
        question: text.into(),
        required: true,
        kind: FieldKind::Text,
        choices,
        free_text_field: None,
    };
    Form { request: text.into(), message: text.into(), fields: vec![field] }
}

/// Sends `text` in every field of every event, and asks for every list that shows one.
fn send_in_every_field(text: &str) -> SessionFixture {
    let (mut fixture, copy) = (SessionFixture::new(), || text.to_owned());
    fixture.send_request(&create_admin(), Action::Resume(None)).unwrap();
    fixture.start_turn();
    let choices = vec![Choice { id: copy(), label: copy(), kind: ChoiceKind::AllowOnce }];
    let payload = Some(ApprovalPayload::Command(text.repeat(500)));
    for event in [
        AgentEvent::Output(Output::Text(copy())),
        AgentEvent::Output(Output::Thought(copy())),
        AgentEvent::Output(Output::Tool {
            tool: Tool { id: copy(), title: copy(), status: Progress::Pending, ..Tool::default() },
            first: true,
        }),
        AgentEvent::Output(Output::Plan(vec![PlanStep { text: copy(), status: Progress::Pending }])),
        AgentEvent::Output(Output::Usage(Usage {
            used: 1,
            size: 2,
            cost: Some(Cost { amount: 1.0, currency: copy() }),
        })),
        AgentEvent::Approval(ApprovalRequest { request: copy(), title: copy(), payload, choices, shell_command: None }),
        AgentEvent::Questions(create_form(text)),
        AgentEvent::Settings(vec![create_setting(text, text, &[text])]),
        AgentEvent::Commands(vec![SlashCommand { name: copy(), description: copy() }]),
        AgentEvent::Title(copy()),
        AgentEvent::SessionsListed(Ok(vec![SelectOption { value: copy(), label: copy() }])),
        AgentEvent::Notice(copy()),
    ] {
        fixture.send_event(event);
    }
    let key = Some(fixture.session.agent_options.settings[0].key.clone());
    let menus = [None, key].map(|key| Action::SetOption(OptionChange::Setting { key, value: None }));
    for action in menus.into_iter().chain([Action::AgentCommands]) {
        fixture.send_request(&create_owner(), action).unwrap();
    }
    fixture.agent_responds = false;
    fixture.send_event(AgentEvent::Done(Err(UserError::new(Code::TurnFailed, text, text).with_detail(text))));
    fixture
}

#[test]
fn a_secret_in_any_field_is_neither_shown_nor_stored() {
    let fixture = send_in_every_field(&format!("a {SECRET} b"));

    let everything = format!("{:?} {:?}", fixture.writes, fixture.session);

    assert!(everything.contains("[redacted]") && !everything.contains(&SECRET[..12]));
}

#[test]
fn an_invisible_character_in_any_field_is_escaped_in_the_thread() {
    for invisible in ['\u{202e}', '\u{200b}', '\u{e0041}', '\u{ad}', '\u{3164}', '\u{fe0f}'] {
        let fixture = send_in_every_field(&format!("a{invisible}b"));

        for message in fixture.list_messages() {
            let labels = message.buttons.iter().map(|button| &button.label);
            for text in labels.chain([&message.text]).chain(&message.menu) {
                assert!(!text.contains(&format!("a{invisible}")), "{text:?}");
            }
        }
        let approval = fixture.list_events().into_iter().find_map(|event| match event {
            Event::ApprovalRequested { approval } => Some(approval),
            _ => None,
        });
        let (approval, expected) = (approval.unwrap(), format!("a<U+{:04X}>b", invisible as u32));
        assert_eq!([&approval.title, &approval.choices[0].label], [&expected; 2]);
        assert_eq!(approval.payload, Some(ApprovalPayload::Command(expected.repeat(500))));
    }
}

#[test]
fn a_plan_keeps_its_emoji_and_json_input_keeps_nothing_invisible() {
    for (input, expected) in [("⚠\u{fe0f} Plan", "⚠\u{fe0f} Plan"), ("{⚠\u{fe0f}\u{a0}}", "{⚠<U+FE0F><U+00A0>}")]
    {
        let mut fixture = SessionFixture::new();
        fixture.start_turn();

        let payload = Some(ApprovalPayload::Input(input.into()));
        fixture.send_event(AgentEvent::Approval(ApprovalRequest { payload, ..create_permission("") }));

        assert!(fixture.list_messages().iter().any(|message| message.text.contains(expected)), "{input}");
    }
}

#[test]
fn a_truncated_secret_is_redacted() {
    let mut fixture = SessionFixture::new();
    fixture.send_event(AgentEvent::Title(format!("curl {}…", &SECRET[..16])));
    assert_eq!(fixture.session.profile.title.unwrap(), "curl [redacted]…");
}

#[test]
fn identifiers_with_a_secret_return_to_the_agent_unchanged() {
    let (mut fixture, identifier) = (SessionFixture::new(), format!("id-{SECRET}"));
    fixture.start_turn();
    let choices = vec![Choice { id: identifier.clone(), label: "Yes".into(), kind: ChoiceKind::AllowOnce }];
    fixture.send_event(AgentEvent::Approval(ApprovalRequest { choices, ..create_permission("make") }));
    fixture.pick_choice(&create_owner(), 1).unwrap();
    fixture.send_event(AgentEvent::Questions(create_form(&identifier)));
    fixture.pick_choice(&create_owner(), 1).unwrap();
    fixture.send_event(AgentEvent::Settings(vec![create_setting("endpoint", "none", &["none", &identifier])]));
    fixture.set_option(&create_admin(), "endpoint", "id-[redacted-1]").unwrap();

    let answers = Some(vec![(identifier.clone(), Value::Text(identifier.clone()))]);
    assert!(fixture.commands.ends_with(&[
        AgentCommand::Answer { request: "1".into(), choice: Some(identifier.clone()) },
        AgentCommand::RespondToForm { request: identifier.clone(), answers },
        AgentCommand::Configure { key: "endpoint".into(), value: identifier },
    ]));
}

#[test]
fn a_typed_alias_gives_the_agent_no_secret_that_it_did_not_send() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture.send_event(AgentEvent::Questions(create_form("[redacted-1]")));
    fixture.pick_choice(&create_owner(), 1).unwrap();
    assert!(!format!("{:?}", fixture.commands).contains(SECRET));
}

#[test]
fn the_first_prompt_is_redacted_only_if_an_agent_wrote_it() {
    for parent_link in [None, Some(ParentLink { parent: "parent".into(), depth: 1 })] {
        let is_child = parent_link.is_some();
        let fixture = SessionFixture::spawn("default", Profile { parent_link, ..Profile::default() }, Some(SECRET));
        assert_eq!(fixture.count_prompts(), 1);
        assert_eq!(format!("{:?}", fixture.commands).contains(SECRET), !is_child);
    }
}

#[test]
fn an_automatic_answer_records_the_full_payload() {
    for (rule, choice) in [(Permissions::Allow, "once"), (Permissions::Deny, "no")] {
        let (mut fixture, command) = (SessionFixture::new(), format!("git push --force {}", "x".repeat(5000)));
        fixture.send_request(&create_admin(), Action::SetOption(OptionChange::Permissions(Some(rule)))).unwrap();
        fixture.start_turn();

        fixture.send_event(AgentEvent::Approval(create_permission(&command)));

        assert_eq!(
            fixture.commands.last(),
            Some(&AgentCommand::Answer { request: "1".into(), choice: Some(choice.into()) })
        );
        assert!(matches!(fixture.list_events().last(), Some(Event::Notice { text, .. }) if text.contains(&command)));
    }
}

#[test]
fn an_oversized_form_is_declined_and_an_oversized_error_is_truncated() {
    let (mut fixture, large) = (SessionFixture::new(), "x".repeat(3 << 20));
    fixture.start_turn();
    fixture.send_event(AgentEvent::Questions(Form { message: large.clone(), ..create_form("1") }));
    assert_eq!(fixture.commands.last(), Some(&AgentCommand::RespondToForm { request: "1".into(), answers: None }));

    fixture.send_event(AgentEvent::Done(Err(UserError::new(Code::TurnFailed, &large, "").with_detail(&large))));

    assert!(serde_json::to_string(&fixture.session.last_error.unwrap()).unwrap().len() < 10_000);
}
