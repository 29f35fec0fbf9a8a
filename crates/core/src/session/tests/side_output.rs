//! The agent's notices, its subagents' text, its embedded files, and text after the end of its turn.

use std::collections::BTreeMap;
use std::time::Duration;

use super::fixture::{SECRET, SessionFixture};
use crate::agent::profile::{MODEL, Profile};
use crate::agent::{AgentEvent, NoticeSeverity, Output};
use crate::delivery::Payload;
use crate::effects::Write;
use crate::event::{Event, Progress, Tool, ToolDetails};

fn start_fixture() -> SessionFixture {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    fixture
}

fn send_output(fixture: &mut SessionFixture, output: Output) {
    fixture.send_event(AgentEvent::Output(output));
}

/// The last version of each message whose text contains `part`.
fn find_messages(fixture: &SessionFixture, part: &str) -> Vec<String> {
    let mut messages = BTreeMap::new();
    for write in &fixture.writes {
        if let Write::Outbox(entry) = write
            && let Payload::Message(content) = &entry.payload
        {
            messages.insert(entry.key.clone(), content.text.clone());
        }
    }
    messages.into_values().filter(|text| text.contains(part)).collect()
}

#[test]
fn repeated_notice_is_shown_again_only_if_it_explains_an_empty_turn() {
    let mut fixture = SessionFixture::new();
    let counts = [true, true, false].map(|has_answer| {
        fixture.start_turn();
        for _ in 0..2 {
            let text = "Hook failed\n*@everyone*".into();
            send_output(&mut fixture, Output::Notice { severity: NoticeSeverity::Warning, text });
        }
        if has_answer {
            send_output(&mut fixture, Output::Text("answer".into()));
        }
        fixture.finish_turn();
        find_messages(&fixture, "⚠️ Agent: Hook failed\n\\*\\@everyone\\*").len()
    });
    assert_eq!(counts, [1, 1, 2]);
}

#[test]
fn late_text_is_a_new_message_unless_it_is_the_rest_of_the_answer() {
    let mut fixture = start_fixture();
    send_output(&mut fixture, Output::Text("text: one".into()));
    fixture.finish_turn();
    for (delay_ms, text) in [(100, " two"), (3000, "text: three"), (2000, " four"), (60_000, "text: five")] {
        fixture.advance_time(Duration::from_millis(delay_ms));
        send_output(&mut fixture, Output::Text(text.into()));
    }
    assert_eq!(find_messages(&fixture, "text:"), ["text: one two", "text: three four", "text: five"]);

    let mut fixture = start_fixture();
    fixture.finish_turn();
    fixture.advance_time(Duration::from_secs(3));
    send_output(&mut fixture, Output::Text("late output".into()));
    assert_eq!(find_messages(&fixture, "output"), ["The agent finished with no output.", "late output"]);
}

#[test]
fn last_line_counts_each_failed_call_once() {
    let mut fixture = start_fixture();
    for (id, status, first) in
        [("a", Progress::Completed, true), ("b", Progress::Failed, true), ("b", Progress::Failed, false)]
    {
        send_output(&mut fixture, Output::Tool { tool: Tool { id: id.into(), status, ..Tool::default() }, first });
    }
    fixture.finish_turn();
    assert_eq!(find_messages(&fixture, "Worked for"), ["Worked for 1s · 2 tool calls, 1 failed · `/acp log`"]);
}

#[test]
fn secrets_are_kept_out_of_tool_details_subagent_text_notices_and_files() {
    let (mut fixture, secret) = (start_fixture(), || Some(SECRET.to_owned()));
    let details =
        ToolDetails { command: secret(), input: secret(), output: secret(), exit_code: None, parent: secret() };
    send_output(&mut fixture, Output::Tool { tool: Tool { details, ..Tool::default() }, first: true });
    send_output(&mut fixture, Output::Notice { severity: NoticeSeverity::Info, text: SECRET.into() });
    send_output(&mut fixture, Output::File { name: "key.txt".into(), bytes: SECRET.into() });
    for character in SECRET.chars() {
        for parent in ["a", "b"] {
            let (parent, text) = (parent.into(), character.into());
            send_output(&mut fixture, Output::SubagentText { parent, text, is_thought: false });
        }
    }

    let subagent_text: String = fixture
        .list_events()
        .into_iter()
        .filter_map(|event| match event {
            Event::SubagentText { parent, text, .. } if parent == "a" => Some(text.as_str()),
            _ => None,
        })
        .collect();
    assert!(subagent_text.ends_with("[redacted]") && !subagent_text.contains(&SECRET[..12]), "{subagent_text}");
    assert!(!format!("{:?} {:?}", fixture.writes, fixture.session).contains(&SECRET[..12]));
    assert_eq!(find_messages(&fixture, "was not delivered. It contains a secret.").len(), 1);
    assert!(!fixture.writes.iter().any(|write| matches!(write, Write::BlobChunk(_))));
}

#[test]
fn spawn_resolves_its_model_or_fails_before_the_prompt() {
    let spawn_with_model = |model: &str| {
        let mut profile = Profile::default();
        profile.options.settings.insert(MODEL.into(), model.into());
        SessionFixture::spawn("default", profile, Some("work"))
    };
    let fixture = spawn_with_model("LARGE");
    assert_eq!((fixture.get_setting(MODEL), fixture.count_prompts()), ("large", 1));

    let fixture = spawn_with_model("huge");
    assert_eq!((fixture.session.is_closed(), fixture.count_prompts()), (true, 0));
    assert_eq!(find_messages(&fixture, "Choose from `small`, `large`.").len(), 1);
}
