//! The ledger and the budgets, through schedules, the command line and erasure.

use serde_json::{Value, json};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};

#[test]
fn a_budget_refuses_the_command_line_and_postpones_a_schedule_until_it_is_raised() {
    let harness = create_harness();
    let thread = harness.configure("acp.budgets.team", json!({ "tokens": 100 })).start_with_session();
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "do: tokens 150; say done", "done");

    let refused = harness.run_cli(&["prompt", &key, "hello"]);
    assert!(!refused.status.success(), "{refused:?}");
    assert_contains_all(&refused.stderr, &["ACP_LIMIT_REACHED", "150 tokens of 100 tokens", "acp.budgets.team.tokens"]);
    harness.send_message(thread, "/acp schedule 100ms check the build");
    assert_contains_all(&harness.wait_for_bot_text(thread, "will be retried").content, &["operator can raise"]);

    harness.configure("acp.budgets.team.tokens", 200).kill_gateway();
    harness.open_store().execute("UPDATE acp_schedules SET next_at = 1000", []).unwrap();
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: check the build");

    assert!(harness.run_cli(&["delete", &key]).status.success());
    let report: Value = serde_json::from_str(&harness.run_cli(&["usage", "week", "--json"]).stdout).unwrap();
    assert_eq!(report["agents"], json!([{ "id": "scripted", "tokens": 150, "costs": [] }]));
    assert!(!harness.run_cli(&["usage"]).stdout.contains("USD"));
}
