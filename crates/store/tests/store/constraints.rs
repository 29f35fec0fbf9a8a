//! The invariants that the schema enforces, independently of application code.

use threadbound_store::StoreError;

use crate::new_store;

fn insert_session(key: &str, state: &str, label: &str) -> String {
    format!(
        "INSERT INTO acp_sessions (session_key, backend, agent, mode, cwd, label, owner, state, created_at, updated_at)
         VALUES ('{key}', 'native', 'demo', 'persistent', '/', '{label}', 'local', '{state}', 0, 0)"
    )
}

fn insert_run(id: &str, session: &str, state: &str) -> String {
    format!(
        "INSERT INTO acp_runs (run_id, session_key, state, idempotency_key, created_at)
         VALUES ('{id}', '{session}', '{state}', '{id}', 0)"
    )
}

fn insert_binding(key: &str, thread: &str, session: &str) -> String {
    format!(
        "INSERT INTO acp_bindings (binding_key, account_id, channel_id, thread_id, session_key, bound_at, state_json)
         VALUES ('{key}', 'discord', 'general', '{thread}', '{session}', 0, '{{}}')"
    )
}

fn insert_event(session: &str, seq: i64) -> String {
    format!(
        "INSERT INTO acp_events (session_key, seq, kind, payload_json, created_at)
         VALUES ('{session}', {seq}, 'text', '{{}}', 0)"
    )
}

fn insert_request(scope: &str, key: &str) -> String {
    format!(
        "INSERT INTO acp_idempotency (scope, idempotency_key, result_json, created_at) VALUES ('{scope}', '{key}', '', 0)"
    )
}

/// Asserts that `allowed` succeed and `rejected` conflict, in a store with the sessions `a` and `b`.
#[track_caller]
fn assert_constraints(allowed: &[String], rejected: &[String]) {
    let (mut store, _guard) = new_store();
    for sql in [insert_session("a", "idle", "first"), insert_session("b", "idle", "second")].iter().chain(allowed) {
        store.execute_script(sql).unwrap();
    }
    for sql in rejected {
        assert!(matches!(store.execute_script(sql), Err(StoreError::Conflict(_))), "{sql}");
    }
}

#[test]
fn a_session_has_one_active_run() {
    let allowed =
        [insert_run("a.1", "a", "running"), insert_run("a.2", "a", "queued"), insert_run("b.1", "b", "running")];
    assert_constraints(&allowed, &[insert_run("a.3", "a", "running"), "UPDATE acp_runs SET state = 'running'".into()]);
}

#[test]
fn a_thread_has_one_session_and_a_session_one_thread() {
    assert_constraints(
        &[insert_binding("1", "thread", "a")],
        &[insert_binding("2", "thread", "b"), insert_binding("3", "another", "a")],
    );
}

#[test]
fn events_are_numbered_once_and_never_changed() {
    let rejected = [insert_event("a", 1), insert_event("a", 0), "UPDATE acp_events SET payload_json = ''".into()];
    assert_constraints(&[insert_event("a", 1), insert_event("b", 1)], &rejected);
}

#[test]
fn a_key_has_one_result_in_its_scope() {
    assert_constraints(
        &[insert_request("spawn", "key"), insert_request("prompt", "key")],
        &[insert_request("spawn", "key")],
    );
}

#[test]
fn rows_cannot_reference_a_missing_session() {
    assert_constraints(
        &[],
        &[insert_run("c.1", "c", "queued"), insert_binding("1", "thread", "c"), insert_event("c", 1)],
    );
}

#[test]
fn only_known_states_are_stored() {
    assert_constraints(&[], &[insert_session("c", "dozing", "third"), insert_run("a.1", "a", "paused")]);
}

#[test]
fn a_label_in_any_case_is_free_again_only_once_its_session_has_closed() {
    let close = "UPDATE acp_sessions SET state = 'closed', closed_at = 1 WHERE session_key = 'a'".into();
    assert_constraints(&[close, insert_session("c", "idle", "First")], &[insert_session("d", "idle", "SECOND")]);
}
