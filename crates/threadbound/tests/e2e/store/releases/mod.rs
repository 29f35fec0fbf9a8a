//! Opens a store from each release, in the state left by a power failure. The `keep-store` example generated each store
//! and documents its history. No test may depend on the store's age.

mod json_columns;

use std::fs;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use serde_json::Value;
use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::slack::Slack;

struct OldStore {
    harness: Harness<Slack>,
    /// The CLI output of the release that created the store.
    recorded_output: Value,
}

impl OldStore {
    fn load(release: &str) -> Self {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores").join(release);
        let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), Slack::start());
        harness.configure("acp.defaultCwd", "/").configure("acp.idempotency.ttlHours", "off");
        fs::create_dir(harness.store_file().parent().unwrap()).unwrap();
        fs::write(harness.store_file(), fs::read(directory.join("store.sqlite")).unwrap()).unwrap();
        for file in fs::read_dir(&directory).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), harness.agent.directory().join(file.file_name())).unwrap();
        }
        let recorded_output = serde_json::from_slice(&fs::read(directory.join("shown.json")).unwrap()).unwrap();
        Self { harness, recorded_output }
    }

    #[track_caller]
    fn run_cli(&self, args: &[&str]) -> String {
        let output = self.harness.run_cli(args);
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }
}

/// Returns `true` if `actual` contains all of `expected`. A later version may add fields and items.
fn is_json_superset(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, value)| is_json_superset(&actual[name], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| is_json_superset(&actual[index], item)),
        _ => actual == expected,
    }
}

fn parse_events(transcript: &str) -> Value {
    transcript.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

fn count_rows(store: &Path, table: &str) -> i64 {
    let store = Connection::open_with_flags(store, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    store.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn format_3_store_opens_without_data_loss() {
    assert_opens_without_data_loss("0.1.0", 3);
}

#[test]
fn format_5_store_opens_without_data_loss() {
    assert_opens_without_data_loss("format-5", 5);
}

#[test]
fn the_sessions_of_format_3_continue() {
    assert_sessions_continue("0.1.0");
}

#[test]
fn the_sessions_of_format_5_continue() {
    assert_sessions_continue("format-5");
}

#[test]
fn deleting_a_session_of_an_old_store_leaves_none_of_its_text() {
    for release in ["0.1.0", "format-5"] {
        let old_store = OldStore::load(release);
        let store_contains = |text: &str| {
            let read =
                |suffix| fs::read(format!("{}{suffix}", old_store.harness.store_file().display())).unwrap_or_default();
            String::from_utf8_lossy(&["", "-wal"].map(read).concat()).contains(text)
        };
        let texts = ["remember pear", "look again", "remember plum", "cut short", "the queue went on", "never shown"];
        assert_eq!(texts.map(store_contains), [true; 6], "{release}");
        old_store.harness.start_gateway();

        for label in ["failed", "busy", "asking"] {
            old_store.run_cli(&["delete", label]);
        }

        assert_eq!(texts.map(store_contains), [false; 6], "{release}");
        assert_eq!(read_pragma(&old_store.harness.store_file(), "auto_vacuum"), 2, "{release}");
    }
}

fn read_pragma(store: &Path, name: &str) -> i64 {
    Connection::open(store).unwrap().pragma_query_value(None, name, |row| row.get(0)).unwrap()
}

fn assert_opens_without_data_loss(release: &str, format: i64) {
    let old_store = OldStore::load(release);
    assert_eq!(read_pragma(&old_store.harness.store_file(), "user_version"), format);
    let tables = ["acp_sessions", "acp_runs", "acp_events", "acp_idempotency", "acp_delivery_checkpoint"];
    let counts_before = tables.map(|table| count_rows(&old_store.harness.store_file(), table));
    old_store.harness.start_gateway();

    for (table, count_before) in tables.into_iter().zip(counts_before) {
        assert!(count_before > 0 && count_rows(&old_store.harness.store_file(), table) >= count_before, "{table}");
    }
    let sessions: Vec<Value> = serde_json::from_str(&old_store.run_cli(&["sessions", "--all", "--json"])).unwrap();
    for expected in old_store.recorded_output["sessions"].as_array().unwrap() {
        let is_same = |actual: &Value| {
            ["key", "label", "agent", "backend", "cwd"].iter().all(|field| actual[field] == expected[field])
        };
        assert!(sessions.iter().any(is_same), "{expected}");
        let (key, label) = (expected["key"].as_str().unwrap(), expected["label"].as_str().unwrap());
        let (actual, expected) = (
            old_store.run_cli(&["transcript", key, "--json"]),
            old_store.recorded_output["transcripts"][label].as_str().unwrap(),
        );
        assert!(is_json_superset(&parse_events(&actual), &parse_events(expected)), "{expected}\nis now\n{actual}");
    }
    assert!(old_store.run_cli(&["schedule", "list"]).contains("look again"));
    assert!(old_store.run_cli(&["search", "pear"]).contains("remember pear"));
    assert!(old_store.run_cli(&["token", "list"]).contains("monitor"));
    assert!(old_store.run_cli(&["doctor"]).contains("parked"));
}

fn assert_sessions_continue(release: &str) {
    let old_store = OldStore::load(release);
    let (harness, direct_chat) = (&old_store.harness, old_store.harness.platform.open_direct_chat(TestUser::Owner));
    harness.start_gateway();

    harness.wait_for_bot_text(&direct_chat, "the queue went on");
    harness.send_and_expect(&direct_chat, "do: recall; model", "I remember: plum.Model: large.");
    assert_eq!(harness.count_occurrences(&direct_chat, "ACP_TURN_FAILED"), 1);
    old_store.run_cli(&["prompt", "failed", "--idempotency-key", "once", "do: say twice"]);
    assert!(old_store.run_cli(&["prompt", "failed", "do: recall"]).contains("I remember: pear."));
    assert_eq!(harness.agent.prompts(), ["do: say the queue went on", "do: recall; model", "do: recall"]);
}
