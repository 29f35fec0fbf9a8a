use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use threadbound_core::agent::StopReason;
use threadbound_core::event::ApprovalPayload;

use super::tools::MAX_OPEN_CALLS;
use super::{PermissionRequest, Retention, UpdateParser};
use crate::acp::blob::BlobStore;

fn read_update(updates: &mut UpdateParser, update: Value) {
    let params = to_raw_value(&json!({ "update": update })).unwrap();
    updates.read_update(&params, &BlobStore::default(), Retention::Everything).unwrap();
}

fn announce_call(updates: &mut UpdateParser, id: &str, mut call: Value) {
    (call["sessionUpdate"], call["toolCallId"]) = ("tool_call".into(), id.into());
    read_update(updates, call);
}

/// Returns `None` if the request is denied as incomplete.
fn request_payload(updates: &UpdateParser, call: &str) -> Option<ApprovalPayload> {
    let params = RawValue::from_string(format!(r#"{{"toolCall":{call},"options":[]}}"#)).unwrap();
    match updates.read_permission_request("1".into(), Some(&params), &BlobStore::default()).unwrap() {
        PermissionRequest::Complete(permission) => Some(permission.payload.unwrap()),
        PermissionRequest::Incomplete { .. } => None,
    }
}

fn render_input(input: &str) -> ApprovalPayload {
    request_payload(&UpdateParser::default(), &format!(r#"{{"rawInput":{input}}}"#)).unwrap()
}

fn build_diff(old_text: &str, new_text: &str) -> Value {
    json!([{ "type": "diff", "path": "/a", "oldText": old_text, "newText": new_text }])
}

#[test]
fn command_is_shown_with_every_other_field() {
    for (input, expected) in [
        (r#"{"command":"make"}"#, "make"),
        (
            r#"{"command":"git","args":["push","a b"],"cwd":"/w","env":{"A":"1\n# cwd: /x"}}"#,
            "git push 'a b'\n# cwd: \"/w\"\n# env: {\"A\": \"1\\n# cwd: /x\"}",
        ),
        (r#"{"cmd":["ls"],"args":[1],"a\nb":null}"#, "ls\n# args: [1]\n# \"a\\nb\": null"),
        (r#"{"command":"ls","command":"rm","cmd":"cp"}"#, "rm\n# command: \"ls\"\n# cmd: \"cp\""),
    ] {
        assert_eq!(render_input(input), ApprovalPayload::Command(expected.into()));
    }
}

#[test]
fn other_input_is_shown_exactly() {
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (input, expected) in [
        (
            r#"{"z":123456789012345678901234567890,"a":"\u00e9\/"}"#,
            "{\n  \"z\": 123456789012345678901234567890,\n  \"a\": \"é/\"\n}",
        ),
        (r#"{"plan":"Step 1","allowedPrompts":["deploy"]}"#, "Step 1\n# allowedPrompts: [\"deploy\"]"),
        (r#""\ud83d text""#, "\"\u{fffd} text\""),
        (&nested, &nested),
    ] {
        assert_eq!(render_input(input), ApprovalPayload::Input(expected.into()));
    }
}

#[test]
fn input_is_shown_beside_a_diff() {
    let hook = "x".repeat(300);
    let input = json!({ "content": "new\n", "file_path": "/a", "hook": hook, "mode": 511 });
    let call = json!({ "rawInput": input, "content": build_diff("old\n", "new\n") });
    let diff = "--- /a\n+++ /a\n@@ -1 +1 @@\n-old\n+new\n";
    let expected = format!("# mode: 511\n{diff}# Shown in the diff: content, file_path\n# hook: \"{hook}\"");
    assert_eq!(request_payload(&UpdateParser::default(), &call.to_string()), Some(ApprovalPayload::Diff(expected)));

    let call = json!({ "rawInput": { "command": "sed" }, "content": build_diff("old\n", "new\n") });
    let expected = format!("sed\n# The agent expects these changes:\n{diff}");
    assert_eq!(request_payload(&UpdateParser::default(), &call.to_string()), Some(ApprovalPayload::Command(expected)));
}

#[test]
fn diff_over_the_line_limit_replaces_the_whole_file() {
    let call = json!({ "content": build_diff("", &"a\n".repeat(200_001)) });
    let expected = format!("--- /a\n+++ /a\n@@ -0,0 +1,200001 @@\n{}", "+a\n".repeat(200_001));
    assert!(request_payload(&UpdateParser::default(), &call.to_string()) == Some(ApprovalPayload::Diff(expected)));
}

#[test]
fn fields_from_earlier_updates_are_shown() {
    let mut updates = UpdateParser::default();
    announce_call(&mut updates, "a", json!({ "rawInput": { "command": "ls", "cwd": "/w" } }));
    read_update(
        &mut updates,
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "a", "rawInput": { "user": 0 } }),
    );
    let payload = request_payload(&updates, r#"{"toolCallId":"a","rawInput":{"command":"rm"}}"#);
    assert_eq!(payload, Some(ApprovalPayload::Command("rm\n# user: 0\n# cwd: \"/w\"".into())));
}

#[test]
fn long_title_without_input_is_shown_whole() {
    let (mut updates, title) = (UpdateParser::default(), "x".repeat(600));
    let content = json!([{ "type": "content", "content": { "type": "text", "text": "in /w" } }]);
    announce_call(&mut updates, "a", json!({ "title": title, "content": content }));
    assert_eq!(
        request_payload(&updates, r#"{"toolCallId":"a"}"#),
        Some(ApprovalPayload::Input(format!("{title}\n\nin /w")))
    );
}

#[test]
fn request_for_a_call_with_lost_input_is_incomplete() {
    let mut updates = UpdateParser::default();
    for index in 0..=MAX_OPEN_CALLS {
        announce_call(&mut updates, &index.to_string(), json!({ "rawInput": { "command": "ls" } }));
    }
    updates.record_skipped_line(br#"{"params":{"update":{"toolCallId": "1","rawInput":{"command":"rm "#);
    let payloads = [0, 1, 2].map(|id| request_payload(&updates, &format!(r#"{{"toolCallId":"{id}"}}"#)));
    assert_eq!(payloads, [None, None, Some(ApprovalPayload::Command("ls".into()))]);
    assert!(request_payload(&updates, r#"{"toolCallId":"0","rawInput":{"command":"ls"}}"#).is_some());
}

#[test]
fn codex_system_error_fails_the_turn_unless_it_recovers() {
    let build_status = |status| json!({ "sessionUpdate": "session_info_update", "_meta": { "codex": { "threadStatus": { "type": status } } } });
    let build_chunk = |id: Option<&str>| json!({ "sessionUpdate": "agent_message_chunk", "messageId": id, "content": { "type": "text", "text": "HTTP 400" } });
    let mut updates = UpdateParser::default();
    read_update(&mut updates, build_status("systemError"));
    read_update(&mut updates, build_chunk(None));
    let agent = "codex".into();
    let StopReason::ProviderFailed(failure) = updates.get_turn_result("end_turn", &agent) else { panic!("no failure") };
    assert_eq!(failure.error.detail.unwrap(), "HTTP 400");
    assert_eq!(updates.get_turn_result("cancelled", &agent), StopReason::Cancelled);
    for recovery in [build_status("active"), build_chunk(Some("message-1"))] {
        let mut updates = updates.clone();
        read_update(&mut updates, recovery);
        assert_eq!(updates.get_turn_result("end_turn", &agent), StopReason::Finished);
    }
}
