//! A backup is either complete, private and verified, or not created. A store of a newer format is rejected and not
//! modified.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;
use threadbound_gateway::core::view::Severity;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};
use crate::operations::operator::{OperatorExt, corrupt_database, list_directory};

#[test]
fn a_backup_made_mid_turn_is_one_private_file_with_the_newest_commit() {
    let mut harness = create_harness();
    harness.set_shell_prelude("umask 0");
    let thread = harness.start_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    let file = harness.create_backup();
    assert_eq!(list_home(&harness), [std::path::Path::new(&file)]);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let state: String =
        Connection::open(&file).unwrap().query_one("SELECT state FROM acp_runs", [], |row| row.get(0)).unwrap();
    assert_eq!(state, "running");
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
}

#[test]
fn backup_overwrites_only_with_force_and_never_the_store() {
    let (harness, thread) = start_harness_with_session();
    let file = harness.workspace().join("notes");
    fs::write(&file, "precious").unwrap();
    harness.assert_cli_fails(&["backup", "notes"], &["exists", "--force"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), "precious");
    harness.assert_cli_succeeds(&["backup", "notes", "--force"]);
    assert!(fs::read(&file).unwrap().starts_with(b"SQLite format 3"));
    for store in ["../state/threadbound.db", "../state/threadbound.db-wal"] {
        harness.assert_cli_fails(&["backup", store, "--force"], &["the store itself"]);
    }
    harness.assert_cli_fails(&["backup", ".", "--force"], &["not a regular file"]);
    harness.assert_cli_fails(&["backup", "nowhere/copy"], &["cannot be written"]);
    harness.assert_session_responds(thread);
}

#[test]
fn missing_or_corrupt_store_does_not_replace_the_last_valid_backup() {
    let harness = create_harness();
    harness.assert_cli_fails(&["backup", "copy"], &["no store"]);
    assert!(!harness.store_file().exists());
    harness.start_with_session();
    let file = harness.create_backup();
    let valid_backup = fs::read(&file).unwrap();
    harness.terminate_gateway();
    harness.checkpoint_and_read_store();
    corrupt_database(harness.store_file());
    harness.assert_cli_fails(&["backup", &file, "--force"], &["No backup was made", "corrupt"]);
    assert!(fs::read(&file).unwrap() == valid_backup);
    assert_eq!(list_home(&harness).len(), 1);
}

#[test]
fn newer_store_is_rejected_and_not_modified() {
    let (harness, _) = start_harness_with_session();
    harness.terminate_gateway();
    harness.open_store().execute_batch("PRAGMA user_version = 1000").unwrap();
    let (store_bytes, list_store_directory) =
        (harness.checkpoint_and_read_store(), || list_directory(harness.store_file().parent().unwrap()));
    let files = list_store_directory();
    harness.assert_cli_fails(&["serve"], &["a newer threadbound", "Upgrade"]);
    harness.run_doctor(&["--fix"]).assert_diagnostic(Severity::Error, "store", &["a newer threadbound", "Upgrade"]);
    assert!(fs::read(harness.store_file()).unwrap() == store_bytes);
    assert_eq!((list_store_directory(), harness.keepers().len()), (files, 1));
}

#[test]
fn restore_rejects_a_fifo_without_blocking() {
    let harness = create_harness();
    let pipe = harness.directory().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    harness.assert_cli_fails(&["restore", pipe.to_str().unwrap()], &["not a regular file"]);
}

/// Lists the home directory except `.local`, where a gateway records the path of its store.
fn list_home(harness: &threadbound_testkit::harness::DiscordHarness) -> Vec<std::path::PathBuf> {
    list_directory(&harness.home()).into_iter().filter(|path| !path.ends_with(".local")).collect()
}
