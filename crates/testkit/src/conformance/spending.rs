//! Usage reports and budgets.

use serde_json::json;

use super::steps::list_plain_prompts;
use crate::harness::Harness;
use crate::platform::Platform;

pub fn usage_is_reported_and_an_exhausted_budget_refuses_the_queued_prompt(harness: &Harness<impl Platform>) {
    harness.configure("acp.budgets.each", json!({ "user": "*", "cost": 1 })).kill_and_restart();
    let thread = harness.spawn_thread("");
    harness.send_message(&thread, "do: gate end; usage 1.25; tokens 5000; say done");
    harness.agent.wait_for_gate("end");
    harness.send_message(&thread, "one more");
    harness.send_and_expect(&thread, "!acp status", "1 prompt waiting");

    harness.agent.open_gate("end");

    let refusal = harness.wait_for_bot_text(&thread, "ACP_LIMIT_REACHED").text;
    for expected in ["1.25 USD of 1.00 USD", "operator", "acp.budgets.each.cost", "one more"] {
        assert!(refusal.contains(expected), "{expected} is not in {refusal}");
    }
    harness.send_and_expect(&thread, "!acp usage", "1.25 USD · 5,000 tokens");
    assert_eq!(list_plain_prompts(harness), [""; 0]);
}
