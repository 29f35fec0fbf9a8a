//! The CLI commands, with the store in PostgreSQL.

use std::fs;

use threadbound_store::tables::conversations;
use threadbound_store::{Sqlite, Tx, list_tables};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::postgres::{Database, PASSWORD, Server};

use crate::BINARY;

fn create_harness(engine: &str) -> (DiscordHarness, Database) {
    let (mut harness, database) = (DiscordHarness::new(BINARY), Server::shared().create_database());
    harness.set_env("THREADBOUND_DATABASE_URL", database.url());
    harness.configure("acp.controlPlane.store", engine);
    (harness, database)
}

/// Runs `command`, checks its status and output, and returns its stdout followed by its stderr.
#[track_caller]
fn assert_cli_output(harness: &DiscordHarness, command: &str, expect_success: bool, expected_text: &str) -> String {
    let cli_output = harness.run_cli(&command.split(' ').collect::<Vec<_>>());
    let output = format!("{}{}", cli_output.stdout, cli_output.stderr);
    assert!(
        cli_output.status.success() == expect_success && output.contains(expected_text) && !output.contains(PASSWORD),
        "{cli_output:?}"
    );
    output
}

fn stop_gateway(harness: &DiscordHarness) {
    assert_cli_output(harness, "stop", true, "");
    harness.wait_for_shutdown();
}

fn dump_rows(store: &mut dyn Tx) -> Vec<String> {
    let mut rows = Vec::new();
    for table in list_tables(store).unwrap() {
        let table_rows = store.query(&format!("SELECT * FROM {table}"), &[]).unwrap();
        rows.extend(table_rows.iter().map(|row| format!("{table} {:?}", row.remaining_columns())));
    }
    rows.sort();
    rows
}

#[test]
fn a_conversation_moves_to_postgres_and_back_with_every_row() {
    let (harness, database) = create_harness("sqlite");
    assert_cli_output(&harness, "store copy --to postgres", false, "there is no store at");
    harness.start_gateway();
    let thread = harness.spawn_thread("scripted");
    harness.send_and_expect(thread, "do: remember otter; stream 300; say Noted.", "Noted.");
    assert_cli_output(&harness, "store copy --to postgres", false, "a gateway is running");
    stop_gateway(&harness);
    let mut sqlite = Sqlite::open(&harness.store_file()).unwrap();
    for number in 0..200 {
        conversations::set_adapter_state(&mut sqlite, &"test".into(), number.to_string(), "\0\x01🧵".repeat(1000))
            .unwrap();
    }

    assert_cli_output(&harness, "store copy --to postgres", true, "Copied");
    assert!(dump_rows(&mut database.open()) == dump_rows(&mut sqlite));
    drop(sqlite);
    assert_cli_output(&harness, "store copy --to postgres", false, "is not empty");
    harness.configure("acp.controlPlane.store", "postgres").start_gateway();
    harness.send_and_expect(thread, "do: remember heron; recall", "I remember: otter, heron.");
    stop_gateway(&harness);

    assert_cli_output(&harness, "store copy --to sqlite", false, "is not empty");
    fs::remove_file(harness.store_file()).unwrap();
    assert_cli_output(&harness, "store copy --to sqlite", true, "Copied");
    harness.configure("acp.controlPlane.store", "sqlite").start_gateway();
    harness.send_and_expect(thread, "do: recall", "I remember: otter, heron.");
    assert_cli_output(&harness, "doctor", true, "is intact, with 1 open session");
    assert_eq!(harness.count_occurrences(thread, "Noted."), 1);
}

#[test]
fn live_store_supports_doctor_export_and_a_restorable_backup() {
    let (harness, _database) = create_harness("postgres");
    assert_cli_output(&harness, "doctor --fix", true, "does not exist yet");
    assert_cli_output(&harness, "chat", false, "threadbound serve");
    harness.start_gateway();
    let thread = harness.spawn_thread("scripted");
    harness.send_and_expect(thread, "do: remember otter; say Noted.", "Noted.");
    assert!(
        assert_cli_output(&harness, "doctor --fix", true, "is intact, with 1 open session")
            .contains("postgres://127.0.0.1:")
    );
    assert_cli_output(&harness, "export openclaw", true, "");
    assert_cli_output(&harness, "backup copy.sqlite", true, "Backed up");
    assert_cli_output(&harness, "restore copy.sqlite", false, "store copy --to postgres");
    stop_gateway(&harness);
    assert!(!harness.store_file().exists());

    let empty_database = Server::shared().create_database();
    harness.configure("acp.controlPlane.store", "sqlite").configure("acp.controlPlane.url", empty_database.url());
    assert_cli_output(&harness, "restore copy.sqlite", true, "Restored");
    assert_cli_output(&harness, "store copy --to postgres", true, "Copied");
    harness.configure("acp.controlPlane.store", "postgres").start_gateway();
    harness.send_and_expect(thread, "do: recall", "I remember: otter.");
}

#[test]
fn openclaw_sessions_are_imported_once() {
    let (harness, database) = create_harness("postgres");
    let source_directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/openclaw/state-json");
    let import = |extra_args: &[&str]| {
        let cli_output = harness.run_cli(&[&["import", "openclaw", "--from", source_directory], extra_args].concat());
        assert!(cli_output.status.success(), "{cli_output:?}");
        dump_rows(&mut database.open())
    };
    assert_eq!(import(&["--dry-run"]), [""; 0]);
    let imported = import(&[]);
    assert!(imported.iter().any(|row| row.starts_with("acp_bindings")));
    assert_eq!(import(&[]), imported);
}

#[test]
fn the_password_reaches_no_agent_no_thread_and_no_log() {
    let (mut harness, database) = create_harness("postgres");
    harness.set_env("PGPASSWORD", PASSWORD);
    harness.configure("acp.agents.scripted.envAllowlist", ["THREADBOUND_*", "PG*"]).start_gateway();
    let thread = harness.spawn_thread("scripted");
    fs::write(harness.workspace().join("leak"), format!("{} and {PASSWORD}", database.url())).unwrap();
    harness.send_and_expect(thread, "do: shell cat leak; say Done.", "Done.");

    let environments = harness.agents().into_iter().flat_map(|agent| agent.env).collect::<String>();
    assert!(environments.contains("HOME="));
    assert!(
        ![environments, harness.bot_message_texts(thread).concat(), harness.read_log()].concat().contains(PASSWORD)
    );
}

#[test]
fn a_missing_url_or_server_is_named_with_its_fix() {
    let harness = DiscordHarness::new(BINARY);
    harness.configure("acp.controlPlane.store", "postgres");
    for command in ["serve", "doctor", "backup copy.sqlite"] {
        assert_cli_output(&harness, command, false, "THREADBOUND_DATABASE_URL");
    }
    let database = Server::start().create_database();
    database.server.stop();
    fs::write(harness.directory().join("url"), database.url() + "\n").unwrap();
    harness.configure("acp.controlPlane.urlFile", "url");
    for command in ["serve", "doctor", "backup copy.sqlite", "store copy --to sqlite"] {
        assert_cli_output(&harness, command, false, "PostgreSQL is unreachable");
    }
}
