//! A stored value that cannot be decoded fails its own session or row, and nothing else.

use serde_json::Value;
use threadbound_gateway::core::view::Severity;
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};
use crate::operations::operator::OperatorExt;

const CORRUPT: &str = r#"'{"truncated'"#;

struct Fixture {
    harness: DiscordHarness,
    healthy_thread: Id,
    thread: Id,
    key: String,
}

impl Fixture {
    /// Two sessions and no gateway. The second session has a running turn and a queued prompt.
    fn new() -> Self {
        let (harness, healthy_thread) = start_harness_with_session();
        let thread = harness.spawn_ready_session("");
        harness.send_and_expect(thread, "do: say busy; hang", "busy");
        harness.send_message(thread, "queued");
        harness.wait_for_run_states(&["running", "queued"]);
        let key = harness.get_session_key(thread);
        harness.terminate_gateway();
        Self { harness, healthy_thread, thread, key }
    }

    fn corrupt(&self, table: &str, column: &str, value: &str) {
        let sql = format!("UPDATE {table} SET {column} = {value} WHERE session_key = ?1");
        let condition = if table == "acp_runs" { " AND state = 'queued'" } else { "" };
        assert_eq!(self.harness.open_store().execute(&(sql + condition), [&self.key]).unwrap(), 1);
    }

    fn get_listing(&self) -> Value {
        let sessions: Vec<Value> =
            serde_json::from_str(&self.harness.assert_cli_succeeds(&["sessions", "--all", "--json"])).unwrap();
        assert_eq!(sessions.len(), 2);
        sessions.into_iter().find(|session| session["key"] == *self.key).unwrap()
    }
}

fn assert_session_fails_alone(table: &str, column: &str, value: &str) {
    let fixture = Fixture::new();
    let Fixture { harness, healthy_thread, thread, key } = &fixture;
    fixture.corrupt(table, column, value);
    harness.run_doctor(&[]).assert_diagnostic(Severity::Error, "undecodable data", &[key, column]);

    harness.start_gateway();

    assert_contains_all(&harness.wait_for_bot_text(*thread, "cannot be decoded").content, &[column]);
    wait_until("only the healthy agent is left", || harness.agents().len() == 1);
    harness.send_and_expect(*thread, "refused", "cannot be decoded");
    harness.assert_cli_fails(&["prompt", key, "refused"], &["cannot be decoded"]);
    harness.send_and_expect(*healthy_thread, "unaffected", "You said: unaffected");
    let listing = fixture.get_listing();
    assert_eq!(listing["state"], "error");
    assert_contains_all(&listing["lastError"].to_string(), &[column]);

    harness.send_and_expect(*thread, "/acp close", "is closed");
    assert_eq!(fixture.get_listing()["state"], "closed");
    harness.wait_until_idle();
    harness.run_doctor(&[]).assert_diagnostic(Severity::Ok, "store", &["is intact, with"]);
    assert_contains_all(&harness.assert_cli_succeeds(&["delete", key]), &["It is erased"]);
    assert_eq!(harness.agent.prompts(), ["do: say busy; hang", "unaffected"]);
}

#[test]
fn undecodable_session_data_fails_one_session() {
    assert_session_fails_alone("acp_sessions", "memory_json", r#"'{"life":"unknown"}'"#);
}

#[test]
fn a_profile_of_invalid_bytes_fails_one_session() {
    assert_session_fails_alone("acp_sessions", "profile_json", "x'ff00fe'");
}

#[test]
fn an_undecodable_last_error_fails_one_session() {
    assert_session_fails_alone("acp_sessions", "last_error", CORRUPT);
}

#[test]
fn an_undecodable_handle_fails_one_session() {
    assert_session_fails_alone("acp_sessions", "runtime_handle", CORRUPT);
}

#[test]
fn an_undecodable_queued_run_fails_one_session() {
    assert_session_fails_alone("acp_runs", "queued_json", CORRUPT);
}

#[test]
fn an_undecodable_binding_fails_one_session() {
    assert_session_fails_alone("acp_bindings", "state_json", CORRUPT);
}

#[test]
fn undecodable_agent_options_fail_one_session() {
    assert_session_fails_alone("acp_offers", "offer_json", CORRUPT);
}

#[test]
fn an_undecodable_session_is_deleted_with_its_agent() {
    let fixture = Fixture::new();
    fixture.corrupt("acp_sessions", "memory_json", CORRUPT);
    fixture.harness.start_gateway();

    assert_contains_all(&fixture.harness.assert_cli_succeeds(&["delete", &fixture.key]), &["It is erased"]);

    assert_eq!((fixture.harness.agents().len(), fixture.harness.get_run_states().len()), (1, 0));
}

#[test]
fn a_session_resumes_once_its_state_can_be_decoded_again() {
    let fixture = Fixture::new();
    let Fixture { harness, thread, .. } = &fixture;
    fixture.corrupt("acp_sessions", "memory_json", "'?' || memory_json");
    harness.start_gateway();
    harness.wait_for_bot_text(*thread, "cannot be decoded");
    harness.terminate_gateway();

    fixture.corrupt("acp_sessions", "memory_json", "substr(memory_json, 2)");
    harness.start_gateway();

    harness.wait_for_bot_text(*thread, "You said: queued");
    assert_eq!(harness.agent.prompts().iter().filter(|prompt| *prompt == "queued").count(), 1);
}

#[test]
fn a_backup_with_an_undecodable_session_is_restored() {
    let fixture = Fixture::new();
    let Fixture { harness, healthy_thread, .. } = &fixture;
    fixture.corrupt("acp_sessions", "memory_json", CORRUPT);

    assert_contains_all(&harness.assert_cli_succeeds(&["restore", &harness.create_backup()]), &["2 unfinished runs"]);

    harness.start_gateway();
    harness.assert_session_responds(*healthy_thread);
    assert_contains_all(&fixture.get_listing()["lastError"].to_string(), &["memory_json"]);
}

#[test]
fn an_undecodable_event_or_message_fails_alone() {
    let (harness, thread) = start_harness_with_session();
    harness.assert_session_responds(thread);
    let key = harness.get_session_key(thread);
    harness.terminate_gateway();
    let corruption = format!(
        "DROP TRIGGER acp_events_append_only; UPDATE acp_events SET payload_json = {CORRUPT} WHERE kind = 'agent_ready';
         UPDATE acp_outbox SET content_json = {CORRUPT}, state = 'pending', message_id = NULL WHERE part_key LIKE '%/hello/0'"
    );
    harness.open_store().execute_batch(&corruption).unwrap();
    let diagnostics = format!("{:?}", harness.run_doctor(&[]));
    assert_contains_all(&diagnostics, &["1 event cannot be decoded", "1 unsent message cannot be decoded"]);

    harness.start_gateway();

    harness.send_and_expect(thread, "unaffected", "You said: unaffected");
    assert_contains_all(
        &harness.assert_cli_succeeds(&["transcript", &key]),
        &["You said: carry on", "You said: unaffected"],
    );
    assert_contains_all(&harness.assert_cli_succeeds(&["delete", &key]), &["It is erased"]);
}

#[test]
fn an_undecodable_schedule_fails_alone() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp schedule 2h broken", "broken");
    let id = harness.query_column("SELECT schedule_id FROM acp_schedules").remove(0);
    harness.terminate_gateway();
    let corruption = "UPDATE acp_schedules SET next_at = 1, state_json = json_set(state_json, '$.timing', 1)";
    harness.open_store().execute_batch(corruption).unwrap();

    harness.start_gateway();

    harness.wait_for_bot_text(thread, "cannot be decoded and did not run");
    harness.send_and_expect(thread, "/acp schedule 1s healthy", "You said: healthy");
    harness.run_doctor(&[]).assert_diagnostic(Severity::Error, "undecodable data", &["schedule", &id]);
    assert_contains_all(&harness.assert_cli_succeeds(&["schedule", "list"]), &[&id, "cannot be decoded"]);
    harness.assert_cli_succeeds(&["schedule", "delete", &id]);
    harness.run_doctor(&[]).assert_no_errors();
}
