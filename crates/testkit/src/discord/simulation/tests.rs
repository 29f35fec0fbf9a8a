//! The simulator rejects what Discord rejects, so that an incorrect bot cannot pass against it.

use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::sockets::Frame;
use super::state::SimState;
use crate::discord::{APPLICATION, Call, GENERAL, OWNER, Route, TOKEN};

/// Returns the response body, for a success or an error.
fn send_request(state: &mut SimState, method: &str, path: &str, body: Value) -> Value {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let query = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let (received_at, route) = (Instant::now(), Route::parse(method, path));
    let call =
        Call { received_at, route, path: path.into(), query, body, files: Vec::new(), status: None, error: None };
    state.handle_call(&call).unwrap_or_else(|error| error.to_response().1)
}

fn post_message(state: &mut SimState, body: Value) -> Value {
    send_request(state, "POST", &format!("channels/{GENERAL}/messages"), body)
}

fn message_path(message: &Value) -> String {
    format!("channels/{}/messages/{}", message["channel_id"].as_str().unwrap(), message["id"].as_str().unwrap())
}

fn connect(state: &mut SimState, op: u8, data: Value) -> (usize, UnboundedReceiver<Frame>) {
    let (sender, frames) = mpsc::unbounded_channel();
    let socket = state.sockets.accept(sender);
    state.receive(socket, json!({ "op": op, "d": data }).to_string().as_bytes());
    (socket, frames)
}

fn next_frame(frames: &mut UnboundedReceiver<Frame>) -> Value {
    match frames.try_recv().unwrap() {
        Frame::Json(payload) => payload,
        Frame::Close(code) => code.into(),
    }
}

#[test]
fn content_is_counted_in_code_points_trimmed_and_never_empty() {
    let state = &mut SimState::new(String::new());
    assert_eq!(post_message(state, json!({ "content": "🦀".repeat(2000) }))["code"], Value::Null);
    assert_eq!(post_message(state, json!({ "content": "x".repeat(2001) }))["code"], 50035);
    assert_eq!(post_message(state, json!({ "content": " a \n" }))["content"], "a");
    assert_eq!(post_message(state, json!({ "content": " \n" }))["code"], 50006);
}

#[test]
fn an_edit_does_not_inherit_allowed_mentions() {
    let state = &mut SimState::new(String::new());
    let content = format!("@everyone <@{OWNER}>");
    let created = post_message(state, json!({ "content": content, "allowed_mentions": { "parse": [] } }));
    let edited = send_request(state, "PATCH", &message_path(&created), json!({ "content": content }));
    assert_eq!((&created["mention_everyone"], &created["mentions"]), (&json!(false), &json!([])));
    assert_eq!((&edited["mention_everyone"], &edited["mentions"][0]["id"]), (&json!(true), &json!(OWNER)));
}

#[test]
fn nonce_deduplicates_only_when_enforced_and_is_absent_from_history() {
    let state = &mut SimState::new(String::new());
    let enforced = json!({ "content": "a", "nonce": "n", "enforce_nonce": true });
    let first = post_message(state, enforced.clone());
    assert_eq!(post_message(state, enforced.clone())["id"], first["id"]);
    assert_eq!(send_request(state, "GET", &message_path(&first), Value::Null).get("nonce"), None);
    send_request(state, "DELETE", &message_path(&first), Value::Null);
    assert_eq!(post_message(state, enforced)["code"], 10008);
    assert_eq!(post_message(state, json!({ "content": "b", "nonce": "n" }))["content"], "b");
}

#[test]
fn history_after_a_message_gives_the_next_ones_newest_first() {
    let state = &mut SimState::new(String::new());
    let ids =
        ["a", "b", "c", "d"].map(|text| state.post_message(OWNER, GENERAL, &json!({ "content": text }), &[]).unwrap());
    let page =
        send_request(state, "GET", &format!("channels/{GENERAL}/messages?limit=2&after={}", ids[0]), Value::Null);
    assert_eq!(page.as_array().unwrap().iter().map(|message| &message["content"]).collect::<Vec<_>>(), ["c", "b"]);
}

#[test]
fn invalid_commands_and_buttons_are_rejected() {
    let state = &mut SimState::new(String::new());
    let option = |name, kind, required| json!({ "name": name, "description": "d", "type": kind, "required": required });
    for (options, code) in [
        ([option("a", 3, true), option("b", 3, false)], Value::Null),
        ([option("a", 3, false), option("b", 3, true)], 50035.into()),
        ([option("a", 3, false), option("B", 3, false)], 50035.into()),
        ([option("a", 3, false), option("a", 3, false)], 50035.into()),
        ([option("a", 1, false), option("b", 3, false)], 50035.into()),
    ] {
        let commands = json!([{ "name": "c", "description": "d", "options": options }]);
        assert_eq!(
            send_request(state, "PUT", &format!("applications/{APPLICATION}/commands"), commands)["code"],
            code,
            "{options:?}"
        );
    }
    let button = json!({ "type": 2, "style": 1, "label": "Go", "custom_id": "same" });
    assert_eq!(
        post_message(state, json!({ "components": [{ "type": 1, "components": [button, button] }] }))["code"],
        50035
    );
}

#[test]
fn session_is_resumable_unless_closed_normally() {
    let state = &mut SimState::new(String::new());
    let (socket, mut frames) = connect(state, 2, json!({ "token": TOKEN, "intents": 37377, "properties": {} }));
    let resume = json!({ "token": TOKEN, "session_id": next_frame(&mut frames)["d"]["session_id"], "seq": 2 });
    state.sockets.handle_bot_close(socket, 4000);
    state.post_message(OWNER, GENERAL, &json!({ "content": "missed" }), &[]).unwrap();

    let (socket, mut frames) = connect(state, 6, resume.clone());
    assert_eq!(next_frame(&mut frames)["d"]["content"], "missed");
    assert_eq!(next_frame(&mut frames)["t"], "RESUMED");
    state.sockets.handle_bot_close(socket, 1000);

    assert_eq!(next_frame(&mut connect(state, 6, resume).1)["op"], 9);
}
