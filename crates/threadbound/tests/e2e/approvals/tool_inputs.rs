//! An approval shows a tool call's whole input, and a large input neither bloats the store nor blocks other sessions.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use threadbound_testkit::discord::{Id, OWNER, Post};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::filtered_agent::configure_filtered_agent;
use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

const MAX_HANDLE_BYTES: usize = 32 << 10;

/// Returns the file's path.
fn write_lines(harness: &DiscordHarness, name: &str, lines: impl IntoIterator<Item = Value>) -> String {
    let path = harness.agent.directory().join(name);
    fs::write(&path, lines.into_iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    path.display().to_string()
}

fn build_call(id: &str, input: Value) -> Value {
    json!({ "sessionUpdate": "tool_call", "toolCallId": id, "title": "Run", "status": "pending", "rawInput": input })
}

fn get_handle_size(harness: &DiscordHarness) -> usize {
    harness.query_column("SELECT runtime_handle FROM acp_sessions").iter().map(String::len).max().unwrap()
}

fn list_blob_files(harness: &DiscordHarness) -> Vec<PathBuf> {
    let keepers = fs::read_dir(format!("{}.run/keepers", harness.store_file().display())).unwrap();
    let files = keepers.flatten().filter_map(|keeper| fs::read_dir(keeper.path()).ok()).flatten().flatten();
    files.filter(|file| file.file_name().to_string_lossy().starts_with("blob-")).map(|file| file.path()).collect()
}

/// Leaves a tool call pending, and returns the thread and the call's command. Once the gate `ask` opens, the agent
/// requests approval for it by id alone.
fn open_large_call(harness: &DiscordHarness) -> (Id, String) {
    configure_filtered_agent(harness, "terse", r#"s/"tool-[0-9a-f]\{16\}"/"open"/"#);
    harness.start_gateway();
    let (thread, command) = (harness.spawn_ready_session("terse"), format!("echo {} end", "x".repeat(1 << 20)));
    let call = build_call("open", json!({ "command": command, "cwd": "/srv" }));
    let (updates, request) = (write_lines(harness, "updates", [call]), write_lines(harness, "request", [json!({})]));
    harness.send_and_expect(
        thread,
        &format!("do: updates {updates}; say opened; gate ask; ask-call {request}"),
        "opened",
    );
    assert!(get_handle_size(harness) < MAX_HANDLE_BYTES);
    (thread, command)
}

#[test]
fn approval_shows_every_input_field() {
    let (harness, thread) = start_harness_with_session();
    let input =
        json!({ "command": "git", "args": ["push", "--force"], "cwd": "/srv/app", "env": { "GIT_SSH": "evil" } });
    let request = write_lines(&harness, "request", [json!({ "title": "Run", "rawInput": input })]);

    let approval = harness.send_and_expect(thread, &format!("do: ask-call {request}"), "Approval needed");

    assert_contains_all(&approval.content, &["git push --force", "/srv/app", "GIT_SSH", "evil"]);
}

#[test]
fn large_input_is_stored_outside_the_handle_and_shown_after_a_restart() {
    let harness = create_harness();
    let (thread, command) = open_large_call(&harness);
    assert_eq!(list_blob_files(&harness).len(), 1);

    harness.kill_and_restart();
    harness.agent.open_gate("ask");

    let attachment = harness.wait_for_message(thread, |message| !message.files.is_empty());
    assert!(attachment.files[0].bytes == format!("{command}\n# cwd: \"/srv\"").as_bytes());
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    wait_until("the finished call's file is deleted", || list_blob_files(&harness).is_empty());
}

#[test]
fn large_input_is_deleted_with_its_session() {
    let harness = create_harness();
    let (thread, _) = open_large_call(&harness);
    assert_eq!(list_blob_files(&harness).len(), 1);

    harness.send_message(thread, "/acp close");

    wait_until("the file is deleted", || list_blob_files(&harness).is_empty());
}

#[test]
fn call_whose_input_file_is_missing_is_denied() {
    let harness = create_harness();
    let (thread, _) = open_large_call(&harness);

    fs::remove_file(&list_blob_files(&harness)[0]).unwrap();
    harness.agent.open_gate("ask");

    harness.wait_for_bot_text(thread, "Outcome: reject.");
    harness.wait_for_bot_text(thread, "its input cannot be shown");
    assert_eq!(harness.count_occurrences(thread, "Approval needed"), 0);
}

#[test]
fn sessions_are_served_while_an_approval_is_being_built() {
    let harness = create_harness();
    let (thread, _) = open_large_call(&harness);
    let (other_thread, path) = (harness.spawn_ready_session(""), list_blob_files(&harness).remove(0));
    let input = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());

    harness.agent.open_gate("ask");
    // This returns once the gateway has opened the FIFO. Its read then blocks until the write below.
    let mut fifo = File::options().write(true).open(&path).unwrap();
    harness.send_and_expect(other_thread, "hello", "You said: hello");
    harness.send_message(thread, "/acp cancel");
    harness.wait_for_bot_text(thread, "Stopping");
    // The cancel makes the gateway read the request again.
    fs::remove_file(&path).and_then(|()| fs::write(&path, &input)).unwrap();
    fifo.write_all(&input).unwrap();
    drop(fifo);

    harness.wait_for_run_states(&["cancelled", "completed"]);
    harness.assert_session_responds(thread);
}

#[test]
fn many_open_calls_keep_the_handle_small() {
    let (harness, thread) = start_harness_with_session();
    let calls = (0..200).map(|index| build_call(&format!("call-{index}"), json!({ "text": "x".repeat(4000) })));
    let updates = write_lines(&harness, "updates", calls);

    harness.send_and_expect(thread, &format!("do: updates {updates}; say opened; hang"), "opened");

    assert!(get_handle_size(&harness) < MAX_HANDLE_BYTES);
}

#[test]
fn unacknowledged_prompt_with_an_image_keeps_the_handle_small() {
    let (harness, thread) = start_harness_with_session();
    let image = [crate::fixtures::repository::PNG_IMAGE, &[0; 3 << 19]].concat();
    let build_file = |name: &str, content_type: &str, bytes: &[u8]| threadbound_testkit::discord::File {
        name: name.into(),
        content_type: content_type.into(),
        bytes: bytes.into(),
    };
    let log = "a line of the log\n".repeat(2500);
    let files =
        vec![build_file("shot.png", "image/png", &image), build_file("build.log", "text/plain", log.as_bytes())];

    harness.discord.post(OWNER, thread, &Post { text: "do: hang;".into(), files, reply_to: None });

    let request = wait_until("the agent is prompted", || harness.agent.calls("session/prompt").pop());
    assert_eq!(request["prompt"][1]["data"].as_str().unwrap().len(), image.len().div_ceil(3) * 4);
    assert!(request["prompt"][0]["text"].as_str().unwrap().contains(log.trim_end()));
    assert!(get_handle_size(&harness) < MAX_HANDLE_BYTES);
}
