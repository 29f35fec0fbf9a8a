//! JSON-RPC over stdout, a whole line at a time.

use std::io::{self, Write};

use serde_json::{Value, json};

pub(super) fn write_line(line: &[u8]) {
    let mut out = io::stdout().lock();
    // Write errors are ignored: without a reader, the agent runs until its stdin closes or it is killed.
    out.write_all(line).and_then(|()| out.write_all(b"\n")).ok();
}

pub(super) fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    write_line(message.to_string().as_bytes());
}

pub(super) fn respond(id: &Value, result: Value) {
    send(json!({ "id": id, "result": result }));
}

pub(super) fn respond_error(id: &Value, code: i32, message: &str) {
    send(json!({ "id": id, "error": { "code": code, "message": message } }));
}

pub(super) fn send_update(session: &str, update: &Value) {
    send(update_message(session, update));
}

fn update_message(session: &str, update: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": session, "update": update } })
}

pub(super) fn text_chunk(kind: &str, text: &str) -> Value {
    json!({ "sessionUpdate": kind, "content": { "type": "text", "text": text } })
}

/// Spliced as text, since serialising this much is slow in a debug build.
pub(super) fn send_huge_tool_result(session: &str, megabytes: usize) {
    let content = json!([{ "type": "content", "content": { "type": "text", "text": "FILLING" } }]);
    let update = json!({ "sessionUpdate": "tool_call", "toolCallId": "huge", "title": "Read a huge file", "kind": "read",
                         "status": "completed", "content": content });
    let line = update_message(session, &update);
    write_line(line.to_string().replace("FILLING", &"x".repeat(megabytes << 20)).as_bytes());
}

pub(super) fn flood_text(session: &str, character_count: usize) {
    let sentence = "Many hands make light work, and many chunks a long answer.\n";
    let line =
        |character: &str| format!("{}\n", update_message(session, &text_chunk("agent_message_chunk", character)));
    let lines: Vec<String> = sentence.split_inclusive(|_| true).map(line).collect();
    write_lines(lines.iter().cycle().take(character_count));
}

pub(super) fn flood_tools(session: &str, call_count: usize) {
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "NUMBER", "title": "Read file NUMBER", "status": "completed" });
    let line = format!("{}\n", update_message(session, &call));
    write_lines((0..call_count).map(|number| line.replace("NUMBER", &number.to_string())));
}

/// Sends each line of `updates` as the `update` of a `session/update`, without parsing it.
pub(super) fn send_raw_updates(session: &str, updates: &str) {
    let template = format!("{}\n", update_message(session, &json!("UPDATE")));
    write_lines(updates.lines().map(|update| template.replace(r#""UPDATE""#, update)));
}

fn write_lines(mut lines: impl Iterator<Item = impl AsRef<[u8]>>) {
    let mut out = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
    lines.try_for_each(|line| out.write_all(line.as_ref())).and_then(|()| out.flush()).ok();
}
