//! What becomes of every update and content type of the ACP schema. A type that the schema gains fails these tests
//! until it has a row.

use agent_client_protocol_schema::v1 as schema;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use threadbound_core::agent::Output;
use threadbound_core::event::{Progress, Tool};

use super::{Retention, UpdateParser, is_session_update};
use crate::acp::blob::BlobStore;

/// Asserts that `covered` has every value of the field `tag` that the schema's type `T` accepts.
#[track_caller]
fn assert_covers_schema<T: DeserializeOwned>(tag: &str, covered: impl IntoIterator<Item = Value>) {
    let error = serde_json::from_value::<T>(json!({ tag: "?" })).err().unwrap().to_string();
    let (_, variants) = error.split_once("expected one of").unwrap_or_else(|| panic!("no variants in: {error}"));
    let covered: Vec<Value> = covered.into_iter().map(|sample| sample[tag].clone()).collect();
    let missing: Vec<_> =
        variants.split('`').skip(1).step_by(2).filter(|name| !covered.contains(&json!(name))).collect();
    assert!(missing.is_empty(), "no row for {missing:?}");
}

fn read_updates(parser: &mut UpdateParser, updates: &[Value]) -> Vec<Output> {
    let read_update = |update: &Value| {
        let params = to_raw_value(&json!({ "update": update })).unwrap();
        parser.read_update(&params, &BlobStore::default(), Retention::Everything).unwrap()
    };
    updates.iter().flat_map(read_update).collect()
}

fn describe_update(update: &Value) -> String {
    match &read_updates(&mut UpdateParser::default(), std::slice::from_ref(update))[..] {
        [] if is_session_update(&to_raw_value(&json!({ "update": update })).unwrap()) => "session state".into(),
        [] => "nothing".into(),
        outputs => format!("{outputs:?}"),
    }
}

/// The last state of a call that has these updates, the first of which announces it.
fn read_call(updates: &[Value]) -> Tool {
    let mut updates = updates.to_vec();
    for (index, update) in updates.iter_mut().enumerate() {
        update["sessionUpdate"] = if index == 0 { "tool_call" } else { "tool_call_update" }.into();
        update["toolCallId"] = "call".into();
    }
    let mut parser = UpdateParser::default();
    let mut outputs = read_updates(&mut parser, &updates);
    outputs.extend(parser.list_partial_outputs(&BlobStore::default()));
    let Some(Output::Tool { tool, .. }) = outputs.pop() else { panic!("no tool call in {outputs:?}") };
    tool
}

fn build_text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn wrap_content(block: Value) -> Value {
    json!({ "type": "content", "content": block })
}

#[test]
fn every_update_type_has_a_deliberate_result() {
    let chunk = || json!({ "content": build_text("words") });
    let entries = json!([{ "content": "step", "priority": "low", "status": "pending" }]);
    let rows = [
        ("user_message_chunk", chunk(), "Hidden"),
        ("agent_message_chunk", chunk(), r#"Text("words")"#),
        ("agent_thought_chunk", chunk(), r#"Thought("words")"#),
        ("tool_call", json!({ "toolCallId": "a", "title": "Read" }), r#"title: "Read""#),
        ("tool_call_update", json!({ "toolCallId": "a", "title": "Read", "status": "failed" }), "Failed"),
        ("plan", json!({ "entries": entries }), r#"text: "step""#),
        ("plan_update", json!({ "plan": { "type": "items", "planId": "p", "entries": entries } }), r#"text: "step""#),
        ("plan_update", json!({ "plan": { "type": "markdown", "planId": "p", "content": "Do" } }), r#"Text("Do")"#),
        ("plan_removed", json!({ "planId": "p" }), "Plan([])"),
        ("available_commands_update", json!({ "availableCommands": [] }), "session state"),
        ("current_mode_update", json!({ "currentModeId": "plan" }), "session state"),
        ("config_option_update", json!({ "configOptions": [] }), "session state"),
        ("session_info_update", json!({ "title": "Title" }), "session state"),
        ("usage_update", json!({ "used": 1, "size": 2 }), "used: 1"),
        ("notice", json!({ "severity": "warning", "title": "A", "description": "B" }), r#"Warning, text: "A\nB""#),
        ("notice", json!({ "severity": "_custom", "title": "A" }), r#"Info, text: "A""#),
        ("compaction_update", json!({ "compactionId": "c", "status": "in_progress" }), "nothing"),
        ("compaction_update", json!({ "compactionId": "c", "status": "completed" }), "was compacted"),
        ("compaction_update", json!({ "compactionId": "c", "status": "failed", "error": "Full" }), "failed. Full"),
        ("compaction_summary_chunk", chunk(), r#"Thought("words")"#),
        ("subagent_update", json!({ "sessionId": "child" }), "does not show"),
        ("session_message", json!({ "content": [build_text("words")] }), "does not show"),
        ("session_message_chunk", chunk(), "does not show"),
        ("prompt_suggestions_update", json!({ "suggestions": [] }), "does not show"),
        ("cursor_update", json!({}), "nothing"),
    ];
    let updates = rows.map(|(kind, mut update, expected)| {
        update["sessionUpdate"] = kind.into();
        let actual = describe_update(&update);
        assert!(actual.contains(expected), "{kind}: {actual}");
        update
    });
    assert_covers_schema::<schema::SessionUpdate>("sessionUpdate", updates);
}

#[test]
fn every_content_type_has_a_result_in_the_answer_and_in_a_tool_call() {
    let embed = |resource: Value| json!({ "type": "resource", "resource": resource });
    let rows = [
        (build_text("words"), r#"Text("words")"#, "words"),
        (
            json!({ "type": "image", "mimeType": "image/png", "data": "AQI=" }),
            r#"File { name: "image.png", bytes: [1, 2] }"#,
            "[not shown: image, image/png]",
        ),
        (
            json!({ "type": "image", "mimeType": "image/png", "data": "?" }),
            "[not shown: image, image/png]",
            "[not shown: image, image/png]",
        ),
        (
            json!({ "type": "audio", "mimeType": "audio/mpeg", "data": "AQI=" }),
            r#"name: "audio.mp3""#,
            "[not shown: audio, audio/mpeg]",
        ),
        (
            json!({ "type": "resource_link", "uri": "https://a.example/1", "name": "Report" }),
            "https://a.example/1 (Report)",
            "https://a.example/1 (Report)",
        ),
        (embed(json!({ "uri": "file:///a.txt", "text": "words" })), r"`file:///a.txt`\n```\nwords\n```", "words"),
        (embed(json!({ "uri": "file:///a.pdf", "blob": "AQI=" })), r#"name: "a.pdf""#, "file:///a.pdf"),
    ];
    let blocks = rows.map(|(block, expected_answer, expected_output)| {
        let answer = describe_update(&json!({ "sessionUpdate": "agent_message_chunk", "content": block }));
        assert!(answer.contains(expected_answer), "{block}: {answer}");
        let call = read_call(&[json!({ "status": "completed", "content": [wrap_content(block.clone())] })]);
        assert!(call.details.output.as_ref().unwrap().contains(expected_output), "{block}: {call:?}");
        block
    });
    assert_covers_schema::<schema::ContentBlock>("type", blocks);
}

#[test]
fn every_type_of_tool_content_is_recorded() {
    let rows = [
        (wrap_content(build_text("words")), r#"output: Some("words")"#),
        (json!({ "type": "diff", "path": "/a", "oldText": "old\n", "newText": "new\n" }), r"-old\n+new"),
        // The output of a terminal comes in chunks.
        (json!({ "type": "terminal", "terminalId": "t" }), "output: None"),
        (json!({ "type": "session", "sessionId": "child" }), "[not shown: session]"),
    ];
    let items = rows.map(|(item, expected)| {
        let call = format!("{:?}", read_call(&[json!({ "status": "completed", "content": [item] })]));
        assert!(call.contains(expected), "{item}: {call}");
        item
    });
    assert_covers_schema::<schema::ToolCallContent>("type", items);
}

#[test]
fn failed_command_is_recorded_in_each_agents_format() {
    let start =
        json!({ "title": "Run", "rawInput": { "command": "make" }, "content": [wrap_content(build_text("Builds"))] });
    let chunk = |data: &str| json!({ "_meta": { "terminal_output_delta": { "data": data } } });
    let formats = [
        vec![json!({ "status": "failed", "content": [wrap_content(build_text("```console\nno rule\n```"))] })],
        vec![json!({ "status": "failed", "rawOutput": "no rule" })],
        vec![json!({ "status": "completed", "rawOutput": { "output": "no rule", "metadata": { "exit": 2 } } })],
        vec![json!({ "status": "failed", "rawOutput": { "stderr": "no rule", "exit_code": 2 } })],
        vec![
            chunk("\u{1b}[31mno\u{1b}[0m "),
            chunk("rule"),
            json!({ "status": "failed", "_meta": { "terminal_exit": { "exit_code": 2 } } }),
        ],
    ];
    for updates in formats {
        let Tool { status, details, .. } = read_call(&[vec![start.clone()], updates.clone()].concat());
        let actual = (status, details.command.as_deref(), details.output.as_deref());
        assert_eq!(actual, (Progress::Failed, Some("make"), Some("no rule")), "{updates:?}");
    }
    let flood = [start, chunk("first"), chunk(&"x".repeat(100_000)), chunk("last")];
    let output = read_call(&flood).details.output.unwrap();
    assert!(output.len() <= 4000 && output.starts_with("first") && output.ends_with("last"), "{output}");
}

#[test]
fn subagent_chunks_do_not_interrupt_the_answer() {
    let build_chunk = |text: &str, parent: Option<&str>| {
        let meta = json!({ "claudeCode": { "parentToolUseId": parent } });
        json!({ "sessionUpdate": "agent_message_chunk", "messageId": parent.unwrap_or("own"), "content": build_text(text), "_meta": meta })
    };
    let chunks = [build_chunk("a", None), build_chunk("x", Some("task")), build_chunk("b", None)];
    let subagent_text = Output::SubagentText { parent: "task".into(), text: "x".into(), is_thought: false };
    assert_eq!(
        read_updates(&mut UpdateParser::default(), &chunks),
        [Output::Text("a".into()), subagent_text, Output::Text("b".into())]
    );
}
