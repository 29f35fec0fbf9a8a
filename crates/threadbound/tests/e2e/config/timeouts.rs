//! Sleep, expiry and retention timeouts. None of them interrupts a run.

use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};

const ONE_SECOND_IN_MINUTES: f64 = 1.0 / 60.0;
const ONE_SECOND_IN_HOURS: f64 = ONE_SECOND_IN_MINUTES / 60.0;
const ONE_SECOND_IN_DAYS: f64 = ONE_SECOND_IN_HOURS / 24.0;

/// Asserts that an idle session expires while an older one is still running, and that the older one expires after its
/// run.
#[track_caller]
fn assert_expires_but_never_mid_run(key: &str, value: f64) {
    let harness = create_harness();
    harness.configure(key, value).start_gateway();
    let busy_thread = harness.spawn_thread(r"scripted do: say one\s; gate middle; say two");
    harness.wait_for_bot_text(busy_thread, "one");
    harness.spawn_thread("scripted hello");
    wait_until("only the busy session is open", || list_bound_threads(&harness) == [busy_thread.to_string()]);
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(busy_thread, "one two");
    harness.wait_for_sessions_closed();
    assert_eq!(harness.get_run_states(), ["completed"; 2]);
    harness.wait_for_agents_to_exit();
}

fn list_bound_threads(harness: &DiscordHarness) -> Vec<String> {
    harness.query_column("SELECT coalesce(thread_id, '') FROM acp_bindings")
}

fn close_session(harness: &DiscordHarness, thread: Id) {
    harness.send_and_expect(thread, "/acp close", "is closed");
    harness.wait_until_idle();
}

#[test]
fn sleep_after_minutes_ends_an_idle_agent_and_keeps_its_context() {
    let harness = create_harness();
    harness.configure("acp.runtime.sleepAfterMinutes", ONE_SECOND_IN_MINUTES).start_gateway();
    let thread = harness.spawn_thread("scripted do: remember plum; say noted");
    harness.wait_for_bot_text(thread, "noted");
    harness.wait_for_agents_to_exit();
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
}

#[test]
fn ttl_minutes_closes_an_idle_session() {
    assert_expires_but_never_mid_run("acp.runtime.ttlMinutes", ONE_SECOND_IN_MINUTES);
}

#[test]
fn idle_hours_closes_an_idle_threads_session() {
    assert_expires_but_never_mid_run("channels.discord.threadBindings.idleHours", ONE_SECOND_IN_HOURS);
}

#[test]
fn max_age_hours_closes_an_old_threads_session() {
    assert_expires_but_never_mid_run("channels.discord.threadBindings.maxAgeHours", ONE_SECOND_IN_HOURS);
}

#[test]
fn ttl_configured_later_applies_to_a_suspended_session() {
    let (harness, _) = start_harness_with_session();
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    harness.configure("acp.runtime.ttlMinutes", ONE_SECOND_IN_MINUTES).start_gateway();
    harness.wait_for_sessions_closed();
    assert_eq!(harness.agent.calls("initialize").len(), 1, "closing starts no agent");
}

#[test]
fn approval_timeout_minutes_sets_when_a_question_is_denied() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.approvalTimeoutMinutes", 7).start_with_session();
    harness.send_and_expect(thread, "do: ask", "Approval needed");
    let timeout_query = "SELECT cast((memory_json ->> '$.questions[0].expires_at' - e.created_at) / 60000 AS TEXT)
        FROM acp_sessions, acp_events e WHERE kind = 'approval_asked'";
    assert_eq!(harness.query_column(timeout_query), ["7"]);
}

#[test]
fn retention_days_deletes_closed_sessions_and_keeps_open_ones() {
    let harness = create_harness();
    let open_thread = harness.configure("acp.controlPlane.retentionDays", ONE_SECOND_IN_DAYS).start_with_session();
    let closed_thread = harness.spawn_ready_session("");
    harness.send_and_expect(closed_thread, "a secret plan", "You said: a secret plan");
    close_session(&harness, closed_thread);
    wait_until("one session is left", || {
        harness.query_column("SELECT session_key FROM acp_sessions") == [harness.get_session_key(open_thread)]
    });
    let texts = harness.query_column("SELECT payload_json FROM acp_events UNION SELECT content_json FROM acp_outbox");
    assert!(!texts.concat().contains("a secret plan"));
    harness.assert_session_responds(open_thread);
}

#[test]
fn ttl_hours_expires_a_key_but_a_platform_message_never_runs_twice() {
    let harness = create_harness();
    harness.configure("acp.idempotency.ttlHours", ONE_SECOND_IN_HOURS).start_gateway();
    let spawn = || harness.run_cli(&["spawn", "--idempotency-key", "same"]).stdout;
    let (first_output, command_message) = (spawn(), harness.send_message(GENERAL, "/acp sessions"));
    harness.wait_for_bot_text(GENERAL, "scripted");
    wait_until("the keys are forgotten", || harness.query_column("SELECT scope FROM acp_idempotency").is_empty());
    assert_ne!(spawn(), first_output);
    harness.discord.redeliver_event(command_message);
    harness.send_and_expect(GENERAL, "/acp cancel", "ACP_");
    assert_eq!(harness.bot_message_texts(GENERAL).len(), 2);
}
