//! The ledger with a real agent's reports.

use serde_json::Value;
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixture::AgentFixture;

/// What the mock model reports for each request.
const REQUEST_TOKENS: u64 = 1234;

pub(crate) fn is_charged_once_across_a_stop_and_a_kill(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    let run_turn = |word: &str| {
        harness.send_and_expect(*thread, &format!("mock:say {word}"), &format!("You said {word}."));
        fixture.wait_until_session_idle(*thread);
        let report: Value = serde_json::from_str(&harness.run_cli(&["usage", "week", "--json"]).stdout).unwrap();
        (report["total"]["tokens"].as_u64().unwrap(), report["total"]["costs"][0]["amount"].as_f64())
    };
    let mut totals = vec![run_turn("apple")];
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    harness.start_gateway();
    totals.extend(["pear", "plum"].map(run_turn));
    harness.kill_agents();
    wait_until("the keeper has ended", || harness.keepers().is_empty());
    totals.push(run_turn("fig"));

    // The turns are alike, so each adds the same cost. Claude Code makes a second request in some of them.
    let first_cost = totals[0].1;
    assert_eq!(first_cost.is_some(), matches!(fixture.agent, Agent::Claude), "{totals:?}");
    for (index, (token_count, cost)) in totals.iter().enumerate() {
        let turn_count = index as u64 + 1;
        assert!((turn_count * REQUEST_TOKENS..=turn_count * 2 * REQUEST_TOKENS).contains(token_count), "{totals:?}");
        let cost_error = cost.unwrap_or_default() - first_cost.unwrap_or_default() * turn_count as f64;
        assert!(cost_error.abs() < 1e-6, "{totals:?}");
    }
}
