//! A session's row stays small while the session holds large values, and those values outlive the gateway.

use serde_json::json;
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, start_harness_with_session};

const MAX_ROW_BYTES: usize = 16 << 10;

#[track_caller]
fn assert_row_is_small(harness: &DiscordHarness) {
    let row = harness
        .query_column("SELECT memory_json || profile_json || coalesce(last_error, '') FROM acp_sessions")
        .remove(0);
    assert!(row.len() <= MAX_ROW_BYTES, "the row has {} bytes", row.len());
}

fn count_payloads(harness: &DiscordHarness) -> usize {
    harness.query_column("SELECT digest FROM acp_session_payloads").len()
}

#[test]
fn a_large_prompt_is_stored_outside_the_row_until_the_turn_ends() {
    let (harness, thread) = start_harness_with_session();
    let prompt = format!("{} do: gate end; say finished", "x".repeat(100_000));

    assert!(harness.run_cli(&["steer", &harness.get_session_key(thread), &prompt]).status.success());
    harness.agent.wait_for_gate("end");

    assert_row_is_small(&harness);
    harness.kill_and_restart();
    harness.agent.open_gate("end");
    harness.wait_for_message(thread, |message| message.content == "finished");
    harness.wait_until_idle();
    assert_eq!((harness.agent.prompts(), count_payloads(&harness)), (vec![prompt], 0));
}

#[test]
fn a_large_form_is_stored_outside_the_row_and_is_answered_after_a_restart() {
    let (harness, thread) = start_harness_with_session();
    let choices: Vec<_> = (1..=3000).map(|number| format!("choice-{number}")).collect();
    let schema = json!({ "properties": { "pick": { "description": "x".repeat(200_000), "enum": choices } } });
    let prompt = format!("do: form {schema}");

    assert!(harness.run_cli_with_input(&["steer", &harness.get_session_key(thread), "-"], &prompt).status.success());
    harness.wait_for_bot_text(thread, "The agent asks");

    assert_row_is_small(&harness);
    harness.kill_and_restart();
    harness.send_and_expect(thread, "/acp answer choice-2999", r#"Filled: {"pick":"choice-2999"}"#);
    harness.wait_until_idle();
    assert_eq!(count_payloads(&harness), 0);
}
