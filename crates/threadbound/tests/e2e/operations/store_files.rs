//! The store's files: their loss under a running gateway, their state after a stop, and their size.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use threadbound_gateway::core::view::Severity;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};
use crate::fixtures::monitor::MonitoredGateway;
use crate::operations::operator::OperatorExt;

const MEBIBYTE: u64 = 1 << 20;

pub(crate) fn get_store_path(harness: &DiscordHarness, suffix: &str) -> PathBuf {
    format!("{}{suffix}", harness.store_file().display()).into()
}

fn get_file_size(harness: &DiscordHarness, suffix: &str) -> u64 {
    fs::metadata(get_store_path(harness, suffix)).map_or(0, |metadata| metadata.len())
}

/// The returned connection blocks checkpoints until it is dropped.
pub(crate) fn start_long_reader(harness: &DiscordHarness) -> Connection {
    let reader = harness.open_store();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM acp_events", [], |_| Ok(())).unwrap();
    reader
}

/// Adds a closed session labelled `large`, with `mebibyte_count` MiB of events.
fn add_large_session(harness: &DiscordHarness, mebibyte_count: usize) {
    harness.assert_cli_succeeds(&["spawn", "--label", "large"]);
    harness.assert_cli_succeeds(&["close", "large"]);
    let sql = r#"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
        INSERT INTO acp_events (session_key, seq, kind, payload_json, created_at)
        SELECT session_key, 1000 + n, 'text', '{"kind":"text","text":"' || hex(zeroblob(32768)) || '"}', 0
        FROM acp_sessions, numbers WHERE label = 'large'"#;
    harness.open_store().execute(sql, [16 * mebibyte_count as i64]).unwrap();
}

fn count_completed_runs(main_file: &Path, harness: &DiscordHarness) -> i64 {
    let copy = harness.home().join("copy.sqlite");
    fs::copy(main_file, &copy).unwrap();
    let copy = Connection::open(copy).unwrap();
    assert_eq!(copy.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    copy.query_row("SELECT count(*) FROM acp_runs WHERE state = 'completed'", [], |row| row.get(0)).unwrap()
}

fn assert_requests_fail_after(change_files: impl FnOnce(&DiscordHarness)) {
    let monitored = MonitoredGateway::start();
    let (harness, key) = (&monitored.harness, monitored.harness.get_session_key(monitored.thread));

    change_files(harness);

    let (status, body) = monitored.http_get("/healthz");
    assert_eq!(status, 503, "{body}");
    harness.assert_cli_fails(&["prompt", &key, "lost"], &["ACP_STORE_UNAVAILABLE", "while the gateway was running"]);
    harness.send_and_expect(monitored.thread, "lost too", "ACP_STORE_UNAVAILABLE");
    harness.run_doctor(&[]).assert_diagnostic(Severity::Error, "store", &["while the gateway was running"]);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn nothing_is_acknowledged_after_the_files_are_deleted() {
    assert_requests_fail_after(|harness| {
        for suffix in ["", "-wal", "-shm"] {
            fs::remove_file(get_store_path(harness, suffix)).unwrap();
        }
    });
}

#[test]
fn nothing_is_acknowledged_after_only_the_wal_is_deleted() {
    assert_requests_fail_after(|harness| fs::remove_file(get_store_path(harness, "-wal")).unwrap());
}

#[test]
fn nothing_is_acknowledged_after_a_backup_replaces_the_main_file() {
    assert_requests_fail_after(|harness| fs::rename(harness.create_backup(), harness.store_file()).unwrap());
}

#[test]
fn nothing_is_acknowledged_after_a_backup_overwrites_the_main_file() {
    assert_requests_fail_after(|harness| _ = fs::copy(harness.create_backup(), harness.store_file()).unwrap());
}

#[test]
fn a_moved_main_file_is_complete_and_work_continues_once_it_is_back() {
    let monitored = MonitoredGateway::start();
    let (harness, moved) = (&monitored.harness, get_store_path(&monitored.harness, ".moved"));

    fs::rename(harness.store_file(), &moved).unwrap();
    harness.send_and_expect(monitored.thread, "meanwhile", "ACP_STORE_UNAVAILABLE");
    wait_until("the WAL is checkpointed", || get_file_size(harness, "-wal") == 0);
    assert_eq!(count_completed_runs(&moved, harness), 1);
    fs::rename(&moved, harness.store_file()).unwrap();

    harness.wait_for_bot_text(monitored.thread, "You said: meanwhile");
    assert_eq!(monitored.http_get("/healthz").0, 200);
}

#[test]
fn the_main_file_is_complete_when_stop_returns() {
    let (harness, thread) = start_harness_with_session();
    harness.assert_session_responds(thread);
    let _idle_connection = harness.open_store();

    harness.assert_cli_succeeds(&["stop"]);

    assert_eq!(count_completed_runs(&harness.store_file(), &harness), 1);
}

#[test]
fn stop_warns_if_a_reader_keeps_commits_in_the_wal_and_a_repeat_moves_them() {
    let (harness, thread) = start_harness_with_session();
    let reader = start_long_reader(&harness);
    harness.assert_session_responds(thread);

    assert_contains_all(&harness.run_cli(&["stop"]).stderr, &["may lack its newest commits"]);
    reader.execute_batch("COMMIT").unwrap();

    assert_eq!(harness.run_cli(&["stop"]).stderr, "");
    assert_eq!(count_completed_runs(&harness.store_file(), &harness), 1);
}

#[test]
fn the_main_file_is_complete_after_sigterm() {
    let (harness, thread) = start_harness_with_session();
    harness.assert_session_responds(thread);

    harness.terminate_gateway();

    assert_eq!(count_completed_runs(&harness.store_file(), &harness), 1);
}

#[test]
fn the_wal_shrinks_after_a_long_reader_and_the_main_file_after_a_delete() {
    let (harness, thread) = start_harness_with_session();
    let reader = start_long_reader(&harness);
    add_large_session(&harness, 18);
    harness.assert_session_responds(thread);
    assert!(get_file_size(&harness, "-wal") > 18 * MEBIBYTE);

    drop(reader);
    wait_until("the WAL has shrunk", || get_file_size(&harness, "-wal") <= 8 * MEBIBYTE);
    assert!(get_file_size(&harness, "") > 18 * MEBIBYTE);
    harness.assert_cli_succeeds(&["delete", "large"]);

    assert!(get_file_size(&harness, "") + get_file_size(&harness, "-wal") < MEBIBYTE);
    harness.assert_session_responds(thread);
    harness.run_doctor(&[]).assert_diagnostic(Severity::Ok, "store", &["is intact, with"]);
}

#[test]
fn a_store_created_without_incremental_vacuum_shrinks_too() {
    let (harness, _) = start_harness_with_session();
    add_large_session(&harness, 3);
    harness.terminate_gateway();
    harness.open_store().execute_batch("PRAGMA auto_vacuum = NONE; VACUUM").unwrap();

    harness.start_gateway();
    harness.assert_cli_succeeds(&["delete", "large"]);

    assert!(get_file_size(&harness, "") + get_file_size(&harness, "-wal") < MEBIBYTE);
}
