//! Turns that hang, overflow the queue, send late output or send malformed output.

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{GENERAL, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

/// Moves the running turn's timestamp at the JSON `path` three minutes back.
fn backdate_turn(harness: &DiscordHarness, path: &str) {
    let backdate_sql =
        "UPDATE acp_sessions SET memory_json = json_replace(memory_json, ?1, (memory_json ->> ?1) - 180000)";
    harness.open_store().execute(backdate_sql, [path]).unwrap();
}

#[test]
fn a_hung_or_late_agent_disturbs_no_other_thread() {
    let (harness, hung_thread) = start_harness_with_session();
    let (late_thread, healthy_thread) = (harness.spawn_ready_session(""), harness.spawn_ready_session(""));
    harness.send_and_expect(hung_thread, "do: deaf; say begun; hang", "begun");
    harness.send_and_expect(late_thread, r"do: say early\s; end; gate later; say belated", "early");
    harness.send_and_expect(healthy_thread, "one", "You said: one");
    harness.agent.open_gate("later");
    harness.wait_for_bot_text(late_thread, "belated");
    assert_eq!(
        [hung_thread, healthy_thread, GENERAL].map(|conversation| harness.count_occurrences(conversation, "belated")),
        [0; 3]
    );
}

#[test]
fn a_turn_that_ignores_its_cancel_is_killed_and_never_shows_in_the_next() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 300).start_with_session();
    harness.send_and_expect(thread, "do: remember plum; deaf; say begun; gate late; say stale", "begun");
    harness.send_message(thread, "/acp cancel");
    harness.send_and_expect(thread, r"do: recall; gate late; say \sfresh", "I remember: plum.");
    harness.agent.open_gate("late");
    harness.wait_for_bot_text(thread, "plum. fresh");
    harness.wait_for_run_states(&["cancelled", "completed"]);
    assert_eq!((harness.count_occurrences(thread, "stale"), harness.agents().len()), (0, 1));
}

#[test]
fn status_reports_a_long_tool_call_and_stop_works() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: tool Reading; hang", "Reading");
    harness.kill_gateway();
    backdate_turn(&harness, "$.turn.screen.running_tools[0].started_at");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "Running `Reading` · 3m");
    harness.click(thread, "Stop");
    harness.wait_for_run_states(&["cancelled"]);
    assert_eq!(harness.agent.calls("session/cancel").len(), 1);
}

#[test]
fn messages_during_a_slow_start_run_in_order_or_are_rejected_with_an_error() {
    let harness = create_harness();
    harness.configure("acp.runtime.maxInflightRuns", 8).start_gateway();
    harness.agent.enable_behavior(AgentBehavior::SlowStart);
    let thread = harness.spawn_thread("");
    let prompts: Vec<_> = (0..10).map(|index| format!("number {index}")).collect();
    for prompt in &prompts {
        harness.send_message(thread, prompt);
    }
    harness.discord.wait_until(|state| state.bot_text(thread).matches("ACP_LIMIT_REACHED").count() == 2);
    harness.agent.open_gate("start");
    harness.wait_until_idle();
    assert_eq!(harness.agent.prompts(), prompts[..8]);
}

#[test]
fn a_last_chunk_after_the_response_belongs_to_the_first_answer() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, r"do: say head\s; gate queued; end; pause 20; say tail", "head");
    harness.send_message(thread, "next");
    harness.wait_for_run_states(&["running", "queued"]);
    harness.agent.open_gate("queued");
    assert_eq!(harness.wait_for_bot_text(thread, "You said").content, "You said: next");
    harness.wait_for_bot_text(thread, "head tail");
}

#[test]
fn a_huge_tool_result_and_garbage_leave_the_session_usable_live_and_on_load() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: remember plum; garbage; huge 40; say survived", "survived");
    harness.wait_until_idle();
    harness.kill_agents();
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    #[cfg(target_os = "linux")]
    {
        let status = std::fs::read_to_string(format!("/proc/{}/status", harness.pid())).unwrap();
        let [peak, mapped] = ["VmHWM:", "RssFile:"].map(|field| {
            status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap().parse::<u32>().unwrap()
        });
        // The mapped code of a debug build grows with every dependency, and does not depend on the input.
        assert!(peak.saturating_sub(mapped) < 60_000, "{peak} kB at the peak, and {mapped} kB of mapped files");
    }
}

#[test]
fn every_run_posts_one_outcome() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: think hmm", "no output");
    assert_contains_all(
        &harness.send_and_expect(thread, "do: fail Overloaded", "ACP_TURN_FAILED").content,
        &["Overloaded"],
    );
    let crash = harness.send_and_expect(thread, "do: say half; crash out of memory", "ACP_TURN_FAILED");
    assert_contains_all(&crash.content, &["code 3", "out of memory"]);
    harness.assert_session_responds(thread);
    assert_eq!(harness.get_run_states(), ["completed", "failed", "failed", "completed"]);
    assert_eq!((harness.count_occurrences(thread, "⚠️"), harness.count_occurrences(thread, "half")), (2, 1));
}

#[test]
fn a_long_turn_ends_with_a_new_message_that_mentions_the_requester() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: say begun; gate end", "begun");
    harness.kill_gateway();
    backdate_turn(&harness, "$.turn.screen.began");
    harness.start_gateway();
    harness.agent.open_gate("end");
    assert_eq!(harness.wait_for_bot_text(thread, "Done").mentions.users, [OWNER]);
}

#[test]
fn an_answer_of_only_spaces_counts_as_no_output() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, r"do: say \s\n\s", "no output");
}
