//! Tool calls, and what else an agent reports beside its answer.

use std::fs;

use serde_json::{Value, json};

use crate::harness::Harness;
use crate::platform::{MessageDraft, Platform, TestUser};

/// Returns a prompt that makes the agent send `updates`.
fn write_updates(harness: &Harness<impl Platform>, updates: &[Value]) -> String {
    let lines: Vec<String> = updates.iter().map(Value::to_string).collect();
    fs::write(harness.workspace().join("updates"), lines.join("\n")).expect("the workspace is writable");
    "do: updates updates".into()
}

fn build_chunk(content: &Value, parent: Option<&str>) -> Value {
    let meta = json!({ "claudeCode": { "parentToolUseId": parent } });
    json!({ "sessionUpdate": "agent_message_chunk", "content": content, "_meta": meta })
}

fn build_text_chunk(text: &str, parent: Option<&str>) -> Value {
    build_chunk(&json!({ "type": "text", "text": text }), parent)
}

pub fn a_failed_command_is_counted_and_its_output_is_in_the_log(harness: &Harness<impl Platform>) {
    let build_call = |command: &str, status: &str, output: &str| {
        let input = json!({ "command": command });
        json!({ "sessionUpdate": "tool_call", "toolCallId": command, "title": "Run", "status": status, "rawInput": input, "rawOutput": output })
    };
    let calls = [
        build_call("git push --force", "failed", "remote rejected @everyone"),
        build_call("seq 2000", "completed", &format!("{}last line", "a line\n".repeat(2000))),
        build_text_chunk("Tried.", None),
    ];
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, &write_updates(harness, &calls), "2 tool calls, 1 failed");
    harness.kill_and_restart();

    let log = harness.send_and_expect(&thread, "!acp log", "git push --force");
    assert!(log.text.contains("remote rejected") && log.pings.is_empty(), "{log:?}");
    harness.send_message(&thread, "!acp log 1 --call 2");
    harness.wait_for_message(&thread, "has the end of the output", |message| {
        let mut texts = message.files.iter().map(|file| String::from_utf8_lossy(&file.bytes));
        message.text.contains("last line") || texts.any(|text| text.contains("last line"))
    });
}

pub fn notices_subagents_and_images_stay_apart_from_the_answer(harness: &Harness<impl Platform>) {
    let notice = json!({ "sessionUpdate": "notice", "severity": "warning", "title": "Model changed" });
    let updates = [
        notice.clone(),
        build_text_chunk("Parent ", None),
        build_text_chunk("Child text.", Some("task")),
        notice,
        build_text_chunk("sentence.", None),
        build_chunk(&json!({ "type": "image", "mimeType": "image/png", "data": "AQID" }), None),
    ];
    let prompt = format!("--model Large --timeout 1h {}; model", write_updates(harness, &updates));
    let mention = MessageDraft { mentions_bot: true, ..MessageDraft::text(&prompt) };
    let thread = harness.wait_for_thread(&harness.platform.send(
        TestUser::Owner,
        &harness.platform.get_test_channel(),
        &mention,
    ));

    harness.wait_for_bot_text(&thread, "Model: large.");
    let image = harness.wait_for_message(&thread, "has a file", |message| !message.files.is_empty()).files.remove(0);
    assert_eq!((image.name.as_str(), &image.bytes[..]), ("image.png", &[1, 2, 3][..]));
    let counts = ["Model changed", "Parent sentence.", "Child"].map(|text| harness.count_occurrences(&thread, text));
    assert_eq!(counts, [1, 1, 0], "{}", harness.bot_text(&thread));
}
