//! Builds OpenClaw state directories and inspects the results of an import.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::Value as Cell;
use serde_json::{Value, json};
use threadbound_testkit::harness::DiscordHarness;

pub(crate) const JSON_SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/openclaw/state-json");
pub(crate) const SESSIONS_PATH: &str = "agents/codex/sessions/sessions.json";
pub(crate) const BINDINGS_PATH: &str = "discord/thread-bindings.json";

pub(crate) fn create_harness() -> DiscordHarness {
    DiscordHarness::new(env!("CARGO_BIN_EXE_threadbound"))
}

pub(crate) fn build_session_key(agent: &str, number: u8) -> String {
    format!("agent:{agent}:acp:00000000-0000-4000-8000-{number:012}")
}

pub(crate) fn build_session_entry(cwd: impl AsRef<Path>) -> Value {
    json!({ "acp": {
        "backend": "acpx", "agent": "scripted", "runtimeSessionName": "", "mode": "persistent", "cwd": cwd.as_ref(),
        "state": "idle", "lastActivityAt": 1_772_100_000_000_u64,
    } })
}

pub(crate) fn build_binding(thread: impl ToString, session: &str) -> Value {
    json!({ "channelId": "10", "threadId": thread.to_string(), "targetSessionKey": session })
}

pub(crate) fn create_state_directory(harness: &DiscordHarness, sessions: &Value, bindings: &Value) -> PathBuf {
    let directory = harness.directory().join("openclaw");
    write_file(&directory.join(SESSIONS_PATH), sessions.to_string());
    write_file(&directory.join(BINDINGS_PATH), json!({ "version": 1, "bindings": bindings }).to_string());
    directory
}

/// Creates `state/openclaw.sqlite` from the fixture's rows. The rows are only in the WAL until the connection is
/// dropped.
pub(crate) fn create_database(directory: &Path) -> Connection {
    fs::create_dir_all(directory.join("state")).unwrap();
    let database = Connection::open(directory.join("state/openclaw.sqlite")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    let tables: BTreeMap<String, Vec<BTreeMap<String, Value>>> =
        serde_json::from_str(include_str!("../../fixtures/openclaw/state-sqlite-rows.json")).unwrap();
    for (table, rows) in tables {
        let values = rows[0].keys().map(|column| format!("value ->> '{column}' AS {column}")).collect::<Vec<_>>();
        let statement = format!("CREATE TABLE {table} AS SELECT {} FROM json_each(?1)", values.join(", "));
        database.execute(&statement, [json!(rows).to_string()]).unwrap();
    }
    database
}

pub(crate) fn write_file(file: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}

pub(crate) fn read_files_recursively(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() { read_files_recursively(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
    };
    paths.flat_map(read).collect()
}

#[track_caller]
pub(crate) fn run_cli_json(harness: &DiscordHarness, args: &[&str]) -> Value {
    let output = harness.run_cli(args);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_str(&output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn run_import(harness: &DiscordHarness, directory: impl AsRef<Path>) -> Value {
    run_cli_json(harness, &["import", "openclaw", "--json", "--from", directory.as_ref().to_str().unwrap()])
}

#[track_caller]
pub(crate) fn run_export(harness: &DiscordHarness) -> Value {
    run_cli_json(harness, &["export", "openclaw"])
}

pub(crate) fn get_outcomes(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["outcome"].as_str().unwrap()).collect()
}

/// Asserts that the row whose key ends with `key_suffix` has `outcome`, and that its JSON contains `expected_text`.
#[track_caller]
pub(crate) fn assert_row(rows: &Value, key_suffix: &str, outcome: &str, expected_text: &str) {
    let row = rows.as_array().unwrap().iter().find(|row| row["key"].as_str().unwrap().ends_with(key_suffix));
    assert!(row.is_some_and(|row| row["outcome"] == outcome && row.to_string().contains(expected_text)), "{rows:#}");
}

/// Returns every row of every table.
pub(crate) fn dump_store(harness: &DiscordHarness) -> Vec<Vec<Cell>> {
    let store = Connection::open(harness.store_file()).unwrap();
    let query_rows = |query: &str| -> Vec<Vec<Cell>> {
        let mut statement = store.prepare(query).unwrap();
        let column_count = statement.column_count();
        statement
            .query_map([], |row| (0..column_count).map(|index| row.get(index)).collect())
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let read_table = |name: Vec<Cell>| match &name[0] {
        Cell::Text(name) => query_rows(&format!("SELECT * FROM {name}")),
        other => panic!("{other:?} names no table"),
    };
    query_rows("SELECT name FROM sqlite_schema WHERE type = 'table'").into_iter().flat_map(read_table).collect()
}
