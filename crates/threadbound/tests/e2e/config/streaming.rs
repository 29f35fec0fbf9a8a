//! How an answer is chunked, previewed and committed.

use threadbound_testkit::agent::tokens;
use threadbound_testkit::discord::{Call, Route};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, create_harness, get_posted_tokens};

const ONE_HOUR_IN_MS: u64 = 3_600_000;

/// Prompts a session that has no thread, and so no status line whose timer would cause commits.
fn start_unbound_session(harness: &DiscordHarness, prompt: &str) {
    harness.start_gateway();
    assert!(harness.run_cli(&["spawn", "--label", "lone"]).status.success());
    assert!(harness.run_cli(&["prompt", "lone", "--no-wait", prompt]).status.success());
}

fn get_committed_text(harness: &DiscordHarness) -> Vec<String> {
    harness.query_column("SELECT payload_json ->> 'text' FROM acp_events WHERE kind = 'text' ORDER BY seq")
}

#[test]
fn max_chunk_chars_caps_each_message_and_loses_nothing() {
    let harness = create_harness();
    let thread = harness.configure("acp.stream.maxChunkChars", 400).start_with_session();
    harness.send_message(thread, "do: stream 200");
    harness.wait_for_run_states(&["completed"]);
    harness.wait_until_idle();
    assert_eq!(get_posted_tokens(&harness, thread), tokens(200));
    assert!(harness.bot_message_texts(thread).iter().all(|message| message.len() <= 400));
}

#[test]
fn coalesce_idle_ms_throttles_previews_but_not_the_final_text() {
    let harness = create_harness();
    harness.discord.update_settings(|settings| settings.rate_limits = false);
    let thread = harness.configure("acp.stream.coalesceIdleMs", ONE_HOUR_IN_MS).start_with_session();
    harness.send_and_expect(thread, "do: stream 100 20", "t0100");
    harness.wait_until_idle();
    let is_answer = |call: &&&Call| call.body["content"].to_string().contains("t0001");
    let edit_count =
        harness.discord.inspect(|state| state.calls_to(Route::EditMessage).iter().filter(is_answer).count());
    assert!(edit_count <= 2, "{edit_count} edits");
    assert_eq!(get_posted_tokens(&harness, thread), tokens(100));
}

#[test]
fn flush_every_ms_batches_a_stream_into_few_commits_without_loss() {
    let harness = create_harness();
    start_unbound_session(
        harness.configure("acp.controlPlane.checkpoint.flushEveryMs", ONE_HOUR_IN_MS),
        "do: stream 100 10",
    );
    harness.wait_for_run_states(&["completed"]);
    let commits = get_committed_text(&harness);
    assert!(commits.len() <= 2, "{commits:?}");
    assert_eq!(commits.concat(), tokens(100));
}

#[test]
fn flush_every_events_commits_before_the_interval_elapses() {
    let harness = create_harness();
    harness.configure("acp.controlPlane.checkpoint.flushEveryMs", ONE_HOUR_IN_MS);
    harness.configure("acp.controlPlane.checkpoint.flushEveryEvents", 1);
    start_unbound_session(&harness, "do: say one; gate middle; say two; hang");
    wait_until("the first text is committed", || get_committed_text(&harness) == ["one"]);
    harness.agent.open_gate("middle");
    wait_until("the second text is committed", || get_committed_text(&harness) == ["one", "two"]);
    assert_eq!(harness.get_run_states(), ["running"]);
}
