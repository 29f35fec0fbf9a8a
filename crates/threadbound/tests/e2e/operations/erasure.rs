//! `delete` and retention leave none of a session's text in any file.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use threadbound_gateway::core::view::Severity;
use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, Id, Route};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};
use crate::fixtures::repository::{build_file, create_repository, send_with_attachments, wait_for_file};
use crate::operations::operator::OperatorExt;
use crate::operations::store_files::start_long_reader;

const MARKER: &str = "zqmarker";

fn find_marker(path: &Path) -> Vec<PathBuf> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flatten().flat_map(|entry| find_marker(&entry.path())).collect();
    }
    let bytes = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
    let has_marker = String::from_utf8_lossy(&bytes).contains(MARKER) || path.to_string_lossy().contains(MARKER);
    Vec::from_iter(has_marker.then(|| path.to_owned()))
}

/// Searches the store's directory recursively.
fn find_leaks(harness: &DiscordHarness) -> Vec<PathBuf> {
    find_marker(harness.store_file().parent().unwrap())
}

#[track_caller]
fn assert_no_leaks(harness: &DiscordHarness) {
    assert_eq!(find_leaks(harness), Vec::<PathBuf>::new());
    assert!(!harness.read_log().contains(MARKER));
}

/// Spawns a session, and puts the marker in each kind of row and file.
fn spawn_marked_session(harness: &DiscordHarness) -> Id {
    let thread = harness.spawn_ready_session(&format!("--label {MARKER}-label"));
    let key = harness.get_session_key(thread);
    send_with_attachments(
        harness,
        thread,
        &format!("{MARKER} prompt"),
        &[build_file("dump.bin", "application/octet-stream", b"\0zqmarker")],
    );
    harness.wait_for_bot_text(thread, "You said:");
    harness.assert_cli_succeeds(&["prompt", &key, &format!("{MARKER} through the API")]);
    harness.assert_cli_succeeds(&[
        "schedule",
        "add",
        "2099-01-01 09:00",
        &format!("{MARKER} later"),
        "--session",
        &key,
    ]);
    harness.send_and_expect(thread, &format!("/acp schedule 2h {MARKER} in the thread"), "Scheduled");
    harness.send_and_expect(GENERAL, "/acp sessions", MARKER);
    harness.send_and_expect(GENERAL, &format!("/acp search {MARKER} through"), "through the API");
    harness.send_and_expect(thread, &format!("/acp model {MARKER}"), "ACP_");

    fs::write(harness.workspace().join("report.txt"), format!("{MARKER} outgoing")).unwrap();
    harness.send_message(thread, &format!("do: mcp threadbound send_file {}", json!({ "path": "report.txt" })));
    wait_for_file(harness, thread, "report.txt");
    harness.wait_until_idle();

    let call = json!({ "title": "Large", "kind": "other", "rawInput": { "text": MARKER.repeat(20_000) } });
    fs::write(harness.agent.directory().join("call.json"), call.to_string()).unwrap();
    harness.send_message(
        thread,
        &format!("do: ask-call {}; say busy; hang", harness.agent.directory().join("call.json").display()),
    );
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "busy");
    harness.send_message(thread, &format!("{MARKER} queued"));
    harness.send_and_expect(thread, "/acp queue", "queued");
    thread
}

#[test]
fn delete_leaves_no_text_in_any_file() {
    let (harness, other_thread) = start_harness_with_session();
    harness.assert_session_responds(other_thread);
    spawn_marked_session(&harness);
    assert_ne!(find_leaks(&harness), Vec::<PathBuf>::new());

    assert_contains_all(&harness.assert_cli_succeeds(&["delete", &format!("{MARKER}-label")]), &["It is erased"]);

    assert_no_leaks(&harness);
    assert_eq!(harness.query_column("SELECT schedule_id FROM acp_schedules"), [""; 0]);
    assert_contains_all(
        &harness.assert_cli_succeeds(&["transcript", &harness.get_session_key(other_thread)]),
        &["You said: carry on"],
    );
    harness.assert_session_responds(other_thread);
    harness.run_doctor(&[]).assert_diagnostic(Severity::Ok, "store", &["is intact, with"]);
}

#[test]
fn retention_leaves_no_text_in_any_file() {
    let harness = create_harness();
    harness.configure("acp.controlPlane.retentionDays", 1.0 / 86_400.0).start_gateway();
    let thread = spawn_marked_session(&harness);

    harness.assert_cli_succeeds(&["close", &harness.get_session_key(thread)]);

    wait_until("the session is erased", || harness.read_log().contains("session erased"));
    assert_no_leaks(&harness);
}

#[test]
fn delete_erases_the_root_message_steer_attachments_and_snapshots() {
    let harness = create_harness();
    create_repository(&harness.workspace());
    harness.start_gateway();
    let prompt = format!("do: say {MARKER}; write notes.txt {MARKER}");
    harness.assert_cli_succeeds(&["spawn", "--to", &format!("discord:{GENERAL}"), &prompt]);
    harness.wait_for_bot_text(GENERAL, MARKER);
    harness.wait_until_idle();
    let thread = Id(harness.query_column("SELECT thread_id FROM acp_bindings")[0].parse().unwrap());
    harness.send_and_expect(thread, "/acp diff", "notes.txt");
    harness.send_and_expect(thread, "do: say busy; hang", "busy");
    send_with_attachments(
        &harness,
        thread,
        "/acp steer look",
        &[build_file("dump.bin", "application/octet-stream", b"\0zqmarker")],
    );
    wait_until("the attachment is saved", || find_leaks(&harness).iter().any(|path| path.ends_with("1-dump.bin")));
    wait_until("the steer is committed", || {
        !harness.query_column("SELECT request_key FROM acp_attachments").is_empty()
    });
    let key = harness.get_session_key(thread);

    harness.assert_cli_succeeds(&["delete", &key]);

    assert_no_leaks(&harness);
    // Snapshots are compressed, so they are found by the name of their directory.
    let mut directories = vec![harness.store_file().parent().unwrap().to_owned()];
    while let Some(path) = directories.pop() {
        assert!(!path.to_string_lossy().contains(&key), "{}", path.display());
        directories.extend(fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path()));
    }
}

#[test]
fn delete_stops_posting() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    let rule = harness
        .discord
        .inject(FaultRule::on(Route::CreateMessage, FaultKind::Fail(503)).in_channel(thread).repeat_until_released());
    harness.send_message(thread, "do: say late answer");
    harness.discord.wait_until_triggered(rule);
    harness.wait_for_run_states(&["completed"]);
    harness.send_message(thread, "/acp status");
    wait_until("the reply is queued", || {
        !harness.query_column("SELECT state FROM acp_outbox WHERE part_key LIKE '%/reply/%'").is_empty()
    });
    let message_count = harness.bot_message_texts(thread).len();

    harness.assert_cli_succeeds(&["delete", &key]);
    harness.discord.release(rule);

    harness.wait_for_bot_text(thread, "is closed and deleted");
    harness.wait_until_idle();
    assert_eq!(harness.bot_message_texts(thread).len(), message_count + 1);
}

#[test]
fn requests_are_not_repeated_after_delete() {
    let (harness, thread) = start_harness_with_session();
    let message = harness.send_message(thread, "only once");
    harness.wait_for_bot_text(thread, "You said: only once");
    let spawn = ["spawn", "--label", "again", "--idempotency-key", "spawn"];
    let delete = ["delete", "again", "--idempotency-key", "delete"];
    harness.assert_cli_succeeds(&spawn);
    harness.assert_cli_succeeds(&delete);
    harness.assert_cli_succeeds(&["delete", &harness.get_session_key(thread)]);
    harness.send_and_expect(thread, "/acp spawn --label again", "scripted");

    harness.run_cli(&spawn);
    harness.assert_cli_succeeds(&delete);
    harness.discord.redeliver_event(message);

    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["only once", "carry on"]);
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), ["idle"]);
}

#[test]
fn an_erasure_that_a_reader_blocks_is_reported_and_finishes_after_a_crash() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, MARKER, "You said:");
    harness.wait_until_idle();
    let (key, reader) = (harness.get_session_key(thread), start_long_reader(&harness));

    assert!(!harness.assert_cli_succeeds(&["delete", &key]).contains("It is erased"));
    harness.kill_and_restart();
    drop(reader);

    wait_until("the session is erased", || harness.read_log().contains("session erased"));
    assert_no_leaks(&harness);
}
