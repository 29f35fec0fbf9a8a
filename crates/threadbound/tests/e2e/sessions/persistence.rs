//! Session state that persists across sleep, `/new`, a restart and a rejected request.

use std::fs;

use serde_json::json;
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{COLLEAGUE, GENERAL, Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};
use crate::scenarios::send_as_colleague_and_expect;

fn suspend_session(harness: &DiscordHarness, thread: Id) {
    harness.wait_until_idle();
    harness.discord.archive_thread(thread);
    harness.wait_until("the agent is asleep", || {
        harness.query_column("SELECT session_key FROM acp_sessions WHERE awake = 1").is_empty()
    });
}

#[test]
fn owner_cannot_remove_an_admins_restriction() {
    let harness = create_harness();
    harness.configure("channels.discord.admins", [OWNER]).configure("acp.agents.scripted.mode", "auto").start_gateway();
    let thread = harness.discord.send_message(COLLEAGUE, GENERAL, "/acp spawn");
    harness.wait_for_bot_text(thread, "scripted");
    harness.wait_until_idle();
    harness.send_and_expect(thread, "/acp set-mode default", " now ");

    for command in ["/acp set-mode auto", "/acp reset-options"] {
        send_as_colleague_and_expect(&harness, thread, command, "only an admin");
    }

    send_as_colleague_and_expect(&harness, thread, "/new", "Context cleared");
    // The colon is escaped so that the parent does not run the child's script as its own.
    let spawn_thread = json!({ "prompt": "do: mode" }).to_string().replace("do:", r"do\u003a");
    send_as_colleague_and_expect(
        &harness,
        thread,
        &format!("do: mode; mcp threadbound spawn_thread {spawn_thread}"),
        "Mode: default.",
    );
    let child = harness.wait_for_bot_text(GENERAL, "started").id;
    assert_eq!(
        harness.wait_for_message(child, |message| message.content.starts_with("Mode: ")).content,
        "Mode: default."
    );
}

#[test]
fn a_mode_from_an_always_answer_is_restored_after_sleep() {
    let (harness, thread) = start_harness_with_session();
    let update_path = harness.workspace().join("update.json");
    fs::write(&update_path, json!({ "sessionUpdate": "current_mode_update", "currentModeId": "auto" }).to_string())
        .unwrap();
    harness.send_message(thread, &format!("do: ask-edit a.txt; updates {}", update_path.display()));
    harness.click(thread, "Always allow");

    suspend_session(&harness, thread);

    assert_eq!(harness.send_and_expect(thread, "do: mode", "Mode: ").content, "Mode: auto.");
}

#[test]
fn the_cost_is_kept_through_a_new_context_and_a_new_process() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: usage 0.25; say one", "one");
    harness.wait_until_idle();

    harness.send_and_expect(thread, "/new", "Context cleared");
    assert_contains_all(&harness.send_and_expect(thread, "/acp status", "**Session**").content, &["0.25 USD"]);
    harness.send_and_expect(thread, "do: usage 0.50; say two", "two");
    suspend_session(&harness, thread);
    harness.send_and_expect(thread, "do: usage 0.10; say three", "three");

    assert_contains_all(&harness.send_and_expect(thread, "/acp status", "**Session**").content, &["0.85 USD"]);
}

#[test]
fn a_restart_keeps_the_time_of_the_last_activity() {
    let (harness, thread) = start_harness_with_session();
    harness.assert_session_responds(thread);
    harness.kill_gateway();
    let backdate_sql = "UPDATE acp_sessions SET active_at = active_at - 7200000, updated_at = updated_at - 7200000,
        memory_json = json_replace(memory_json, '$.active_at', active_at - 7200000)";
    harness.open_store().execute(backdate_sql, []).unwrap();

    harness.start_gateway();
    harness.wait_until("the agent is asleep", || {
        harness.query_column("SELECT session_key FROM acp_sessions WHERE awake = 1").is_empty()
    });

    assert_contains_all(&harness.send_and_expect(GENERAL, "/acp sessions", " ago").content, &["· 2h"]);
    assert_contains_all(&harness.run_cli(&["sessions"]).stdout, &[" 2h "]);
}

#[test]
fn a_prompt_does_not_wait_for_a_clock_that_was_set_back() {
    let (harness, thread) = start_harness_with_session();
    harness.assert_session_responds(thread);
    harness.kill_gateway();
    for path in ["$.hush.since", "$.hush.heard_at", "$.active_at", "$.decided_at"] {
        let shift_sql =
            "UPDATE acp_sessions SET memory_json = json_replace(memory_json, ?1, (memory_json ->> ?1) + 3600000)";
        harness.open_store().execute(shift_sql, [path]).unwrap();
    }

    harness.start_gateway();

    harness.assert_session_responds(thread);
}

#[test]
fn focus_rejected_at_the_session_limit_changes_nothing() {
    let harness = create_harness();
    let thread = harness.configure("acp.maxConcurrentSessions", 1).start_with_session();
    let key = harness.get_session_key(thread);
    let busy_thread = harness.spawn_ready_session("");
    harness.send_and_expect(busy_thread, "do: say begun; gate end", "begun");

    harness.send_and_expect(thread, "/focus scripted", "ACP_LIMIT_REACHED");

    assert_eq!(harness.count_occurrences(thread, "has left"), 0);
    assert_eq!(harness.get_session_key(thread), key);
    harness.agent.open_gate("end");
    harness.wait_until_idle();
    harness.send_and_expect(thread, "/focus scripted", "Write here");
    assert_ne!(harness.get_session_key(thread), key);
    harness.assert_session_responds(thread);
}

#[test]
fn a_focus_on_an_agent_that_cannot_start_changes_nothing() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);

    harness.send_and_expect(thread, "/focus scripted", "ACP_SESSION_INIT_FAILED");

    assert_eq!(harness.count_occurrences(thread, "has left"), 0);
    assert_eq!(harness.get_session_key(thread), key);
    harness.assert_session_responds(thread);
}

#[test]
fn a_focus_that_a_crash_interrupts_starts_one_session() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    harness.agent.enable_behavior(AgentBehavior::SlowStart);
    harness.send_message(thread, "/focus scripted");
    harness.agent.wait_for_gate("start");

    harness.kill_and_restart();
    harness.agent.open_gate("start");

    harness.assert_session_responds(thread);
    assert_ne!(harness.get_session_key(thread), key);
    assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions").len(), 2);
}

#[test]
fn a_focus_whose_commit_fails_leaves_the_thread_with_its_session() {
    let (harness, thread) = start_harness_with_session();
    let other_thread = harness.spawn_ready_session("");
    let (key, other_key) = (harness.get_session_key(thread), harness.get_session_key(other_thread));
    let fail_binding =
        "CREATE TRIGGER fail_binding BEFORE INSERT ON acp_bindings BEGIN SELECT RAISE(ABORT, 'test'); END";
    harness.open_store().execute_batch(fail_binding).unwrap();

    harness.send_and_expect(thread, &format!("/focus {other_key}"), "ACP_SESSION_BUSY");

    assert_eq!(harness.count_occurrences(thread, "has left"), 0);
    assert_eq!([thread, other_thread].map(|thread| harness.get_session_key(thread)), [key, other_key]);
    harness.assert_session_responds(thread);
}

#[test]
fn both_sessions_continue_after_a_focus_moves_the_thread() {
    let (harness, thread) = start_harness_with_session();
    let other_thread = harness.spawn_ready_session("");
    let (key, other_key) = (harness.get_session_key(thread), harness.get_session_key(other_thread));
    harness.send_and_expect(other_thread, "do: remember plum; say noted", "noted");
    harness.wait_until_idle();

    harness.send_message(thread, &format!("/focus {other_key}"));

    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    harness.wait_for_bot_text(other_thread, "has moved to another thread");
    assert_contains_all(&harness.run_cli(&["prompt", &key, "unbound"]).stdout, &["You said: unbound"]);
    harness.wait_until_idle();
    assert_eq!(["has left", "unbound"].map(|text| harness.count_occurrences(thread, text)), [1, 0]);
    assert_eq!(harness.agent.calls("initialize").len(), 2);
    assert!(!harness.read_log().contains("restarting an actor"));
}

#[test]
fn one_off_schedule_retries_on_a_full_queue_and_notifies_once() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.maxInflightRuns", 1).start_with_session();
    harness.send_and_expect(thread, "do: say begun; gate end", "begun");

    assert!(
        harness
            .run_cli(&["schedule", "add", "100ms", "--session", &harness.get_session_key(thread), "later"])
            .status
            .success()
    );

    assert_contains_all(
        &harness.wait_for_bot_text(thread, "has not run yet").content,
        &["will be retried", "queue is full"],
    );
    assert_contains_all(&harness.run_cli(&["schedule", "list"]).stdout, &["later", "queue is full"]);
    harness.agent.open_gate("end");
    harness.wait_for_bot_text(thread, "You said: later");
    assert_eq!(harness.count_occurrences(thread, "has not run yet"), 1);
}

#[test]
fn rejected_one_off_schedule_without_a_conversation_is_paused_with_its_cause() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "/acp close", "is closed");

    assert!(harness.run_cli(&["schedule", "add", "100ms", "--session", &key, "later"]).status.success());

    harness.wait_until("it has fired", || {
        harness.query_column("SELECT schedule_id FROM acp_schedules WHERE next_at > 0").is_empty()
    });
    assert_contains_all(&harness.run_cli(&["schedule", "list"]).stdout, &["paused", "later", "is closed"]);
}
