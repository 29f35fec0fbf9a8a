//! The lines that the client sends, and its handling of messages that do not match the schema.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use threadbound_core::agent::{AgentEvent, StartMode, StopReason, SubmitMode};
use threadbound_core::config::Acp;

use super::Client;
use crate::acp::Line;
use crate::acp::blob::BlobStore;
use crate::backends::keeper_session::Protocol;
use crate::catalog::Catalog;

/// The returned client has sent `initialize`, with id 1.
fn create_client(resume_id: Option<&str>) -> Client {
    let config: Acp = toml::from_str("agents.tiny.command = 'tiny'").unwrap();
    let agent = Catalog::new(config, BTreeMap::new(), Vec::new(), None).resolve(Some("tiny")).unwrap();
    Client::new(&"/work".to_owned(), &agent, resume_id.and_then(Client::build_resume_state), StartMode::Resume)
}

/// The returned client's last request had id 2.
fn create_ready_client() -> Client {
    let mut client = create_client(None);
    receive_message(&mut client, &json!({ "id": 1, "result": null }));
    receive_message(&mut client, &json!({ "id": 2, "result": { "sessionId": "s" } }));
    client
}

fn receive_message(client: &mut Client, message: &Value) -> Vec<AgentEvent> {
    receive_line(client, Line::Complete(message.to_string().as_bytes()))
}

fn receive_line(client: &mut Client, line: Line) -> Vec<AgentEvent> {
    let mut events = Vec::new();
    client.read_line(line, &BlobStore::default(), &mut events);
    events
}

fn take_last_message(client: &mut Client) -> Value {
    serde_json::from_str(&client.take_outgoing().pop().unwrap().line).unwrap()
}

#[test]
fn malformed_capability_does_not_hide_the_others() {
    let mut client = create_client(Some("s"));
    let capabilities =
        json!({ "loadSession": "yes", "promptCapabilities": 7, "sessionCapabilities": { "resume": {} } });
    let result = json!({ "protocolVersion": "1", "agentCapabilities": capabilities, "authMethods": [1], "_meta": [] });

    receive_message(&mut client, &json!({ "id": 1, "result": result }));

    let params = json!({ "sessionId": "s", "cwd": "/work", "mcpServers": [] });
    let expected = json!({ "jsonrpc": "2.0", "id": 2, "method": "session/resume", "params": params });
    assert_eq!(take_last_message(&mut client), expected);
}

#[test]
fn options_need_only_an_id_and_a_value() {
    let mut client = create_client(None);
    receive_message(&mut client, &json!({ "id": 1, "result": {} }));
    let entries = json!([{ "value": "low" }, 7, { "options": [{ "value": "high", "name": null }] }]);
    let result = json!({
        "sessionId": "s",
        "configOptions": [null, { "id": "effort", "currentValue": "low", "category": 1, "options": entries }],
        "models": { "currentModelId": "a", "availableModels": [{ "modelId": "a" }, { "name": "no id" }] },
        "modes": { "currentModeId": "ask", "availableModes": null },
    });

    let events = receive_message(&mut client, &json!({ "id": 2, "result": result }));

    let [AgentEvent::Settings(settings), AgentEvent::Ready { .. }] = &events[..] else { panic!("{events:?}") };
    let summaries = settings.iter().map(|setting| {
        let labels: Vec<_> = setting.values.iter().map(|option| option.label.as_str()).collect();
        format!("{}={} of {}", setting.key, setting.current, labels.join(","))
    });
    assert_eq!(summaries.collect::<Vec<_>>(), ["effort=low of low,high", "model=a of a", "mode=ask of "]);
}

#[test]
fn each_option_is_set_by_its_own_method() {
    for (key, method, params) in [
        ("model", "session/set_model", json!({ "sessionId": "s", "modelId": "x" })),
        ("mode", "session/set_mode", json!({ "sessionId": "s", "modeId": "x" })),
        ("effort", "session/set_config_option", json!({ "sessionId": "s", "configId": "effort", "value": "x" })),
    ] {
        let mut client = create_ready_client();
        client.configure(key, "x");
        assert_eq!(
            take_last_message(&mut client),
            json!({ "jsonrpc": "2.0", "id": 3, "method": method, "params": params })
        );
    }
}

#[test]
fn listed_session_needs_only_an_id() {
    let mut client = create_ready_client();
    client.list_sessions();
    let sessions = json!([{ "sessionId": "s" }, { "title": "no id" }, { "sessionId": "other", "title": 7 }]);

    let events = receive_message(&mut client, &json!({ "id": 3, "result": { "sessions": sessions } }));

    let [AgentEvent::SessionsListed(Ok(listed))] = &events[..] else { panic!("{events:?}") };
    assert_eq!(listed.iter().map(|session| session.label.as_str()).collect::<Vec<_>>(), ["other"]);
}

#[test]
fn unknown_or_missing_stop_reason_finishes_the_turn() {
    for result in [json!({ "stopReason": "new_reason" }), json!({ "stopReason": 7 }), json!(null)] {
        let mut client = create_ready_client();
        client.submit(SubmitMode::Prompt, &"hello".into());
        let events = receive_message(&mut client, &json!({ "id": 3, "result": result }));
        assert_eq!(events, [AgentEvent::Done(Ok(StopReason::Finished))]);
    }
}

#[test]
fn response_repeats_a_request_id_of_any_type() {
    for id in [json!("7"), json!(1.5), json!(u64::MAX)] {
        let mut client = create_ready_client();
        client.answer_approval(&id.to_string(), Some("once"));
        let result = json!({ "outcome": { "outcome": "selected", "optionId": "once" } });
        assert_eq!(take_last_message(&mut client), json!({ "jsonrpc": "2.0", "id": id, "result": result }));
    }
}

#[test]
fn every_overlong_line_is_reported_except_in_replayed_history() {
    let tool_result: &[u8] =
        br#"{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call_update","toolCallId":"a","#;
    let mut client = create_ready_client();
    let events = receive_line(&mut client, Line::TooLong(tool_result));
    assert!(!events.iter().any(|event| matches!(event, AgentEvent::Notice(_))), "{events:?}");

    client.submit(SubmitMode::Prompt, &"hello".into());
    for (head, subject) in [(tool_result, "A tool call's input or result"), (b"xxxx", "A message from the agent")] {
        let expected = format!("{subject} exceeds the limit of 16 MiB, and was skipped.");
        assert_eq!(receive_line(&mut client, Line::TooLong(head)), [AgentEvent::Notice(expected)]);
    }
}

#[test]
fn steer_is_accepted_unless_its_outcome_says_otherwise() {
    let mut client = create_ready_client();
    for (id, (outcome, accepted)) in (3..).zip([("injected", true), ("failed", false), ("promptRequired", false)]) {
        client.submit(SubmitMode::Steer, &Default::default());
        let events = receive_message(&mut client, &json!({ "id": id, "result": { "outcome": outcome } }));
        assert_eq!(events, [AgentEvent::Steered { accepted }], "{outcome}");
    }
}

#[test]
fn notice_before_the_first_prompt_is_not_taken_for_history() {
    let update = json!({ "sessionUpdate": "notice", "severity": "error", "title": "An MCP server failed" });
    let message = json!({ "method": "session/update", "params": { "update": update } });
    let events = receive_message(&mut create_ready_client(), &message);
    assert!(format!("{events:?}").contains("An MCP server failed"), "{events:?}");
}
