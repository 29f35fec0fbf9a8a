//! The commands that act on a session.

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{GENERAL, OWNER};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

#[test]
fn steer_is_injected_into_the_turn_if_the_agent_supports_it() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::Steering);
    let thread = harness.start_with_session();
    harness.send_and_expect(thread, "do: say begun; gate middle; say ended", "begun");
    harness.send_and_expect(thread, "/acp steer go left", "Steered: go left");
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "ended");
    harness.wait_for_run_states(&["completed"]);
    assert!(harness.agent.calls("session/cancel").is_empty());
}

#[test]
fn unsupported_steer_interrupts_and_runs_ahead_of_the_queue() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: say begun; hang", "begun");
    harness.send_message(thread, "waiting");
    harness.send_and_expect(thread, "/acp steer go left", "You said: waiting");
    assert_eq!(harness.agent.prompts()[1..], ["go left", "waiting"]);
    assert_eq!(harness.count_occurrences(thread, "Cancelled"), 1);
}

#[test]
fn cancel_keeps_the_queue_and_records_cancelled_for_any_stop_reason() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: cancel-as end_turn; say begun; hang", "begun");
    harness.send_message(thread, "waiting");
    harness.send_and_expect(thread, "/acp cancel", "You said: waiting");
    harness.wait_for_run_states(&["cancelled", "completed"]);
    assert_eq!(harness.count_occurrences(thread, "Cancelled"), 1);
    harness.send_and_expect(thread, "/acp cancel", "Nothing is running");
}

#[test]
fn a_closed_session_drops_its_queue_stays_closed_and_frees_its_thread() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: say begun; hang", "begun");
    harness.send_message(thread, "waiting");
    assert_contains_all(
        &harness.send_and_expect(thread, "/acp close", "is closed").content,
        &["1 queued prompt did not run"],
    );
    harness.wait_for_agents_to_exit();
    harness.kill_and_restart();
    harness.send_and_expect(thread, "anyone there", "ACP_SESSION_NOT_FOUND");
    harness.send_message(thread, "/acp spawn");
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts()[1..], ["carry on"]);
}

#[test]
fn query_commands_bypass_the_queue_and_never_reach_the_agent() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "do: say begun; gate middle", "begun");
    harness.send_message(thread, "/compact now");
    assert_contains_all(
        &harness.send_and_expect(thread, "/acp status", "Session").content,
        &[&key, "running", "1 prompt waiting"],
    );
    assert_contains_all(&harness.send_and_expect(GENERAL, "/acp sessions", &key).content, &["scripted", "running"]);
    assert_contains_all(
        &harness.send_and_expect(thread, "/acp help", "/acp spawn").content,
        &["/acp steer", "/focus", "/new"],
    );
    assert_contains_all(
        &harness
            .wait_for_interaction_reply(harness.discord.run_slash_command(OWNER, thread, "acp status", &[]))
            .content,
        &[&key],
    );
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "You said: /compact now");
    assert_eq!(harness.agent.prompts().len(), 2);
}

#[test]
fn session_keeps_its_context_when_focused_in_another_thread() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "do: remember plum; say noted", "noted");
    harness.wait_until_idle();
    harness.send_and_expect(thread, "/unfocus", "has left this thread");
    harness.send_and_expect(thread, "hello", "ACP_SESSION_NOT_FOUND");
    let other_thread = harness.discord.start_thread(OWNER, GENERAL, "other");
    harness.send_and_expect(other_thread, &format!("/focus {}", &key[..key.len() - 1]), &key);
    harness.send_and_expect(other_thread, "do: recall", "I remember: plum.");
    harness.send_message(thread, "/focus scripted");
    harness.send_and_expect(thread, "do: recall", "I remember: nothing.");
}

#[test]
fn new_resets_the_context_and_is_rejected_during_a_run() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: remember plum; say noted; gate middle", "noted");
    for command in ["/new", "/unfocus", "/focus scripted"] {
        harness.send_and_expect(thread, command, "ACP_SESSION_BUSY");
    }
    harness.agent.open_gate("middle");
    harness.wait_until_idle();
    harness.send_and_expect(thread, "/new", "Context cleared");
    harness.send_and_expect(thread, "do: recall", "I remember: nothing.");
}

#[test]
fn one_status_message_shows_the_tool_and_the_plan_and_its_button_stops_the_turn() {
    let (harness, thread) = start_harness_with_session();
    harness.send_message(thread, "do: tool Reading; plan Look, Leap; hang");
    let status = harness.wait_for_bot_text(thread, "Leap");
    assert_contains_all(&status.content, &["Reading", "Look"]);
    harness.click(thread, "Stop");
    harness.wait_for_run_states(&["cancelled"]);
    harness.wait_until_idle();
    assert!(harness.discord.inspect(|state| state.message(status.id).buttons.is_empty()));
    assert_eq!(
        (harness.count_occurrences(thread, "1 tool call"), harness.count_occurrences(thread, "Cancelled")),
        (1, 1)
    );

    harness.send_and_expect(thread, "do: say again; hang", "again");
    let stale_click = harness.discord.click(OWNER, status.id, status.button("Stop").unwrap());
    assert_contains_all(&harness.wait_for_interaction_reply(stale_click).content, &["already ended"]);
    assert_eq!(harness.get_run_states(), ["cancelled", "running"]);
}
