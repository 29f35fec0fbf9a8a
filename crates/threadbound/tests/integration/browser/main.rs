//! Tests the console in real Chromium. Run with `.ci/real browser`. The scenarios are in the `.mjs` files.

#[path = "../agents/agent.rs"]
#[expect(dead_code, reason = "this target runs one of the agents")]
mod agent;
#[path = "../agents/model.rs"]
#[expect(dead_code, reason = "this target does not read the request log")]
mod model;
mod pages;
mod runner;
mod session;

/// For a benchmark, a screenshot or a scenario under development.
#[test]
#[ignore = "requires BROWSER_SCRIPT"]
fn run_script() {
    let script = std::env::var("BROWSER_SCRIPT").expect("BROWSER_SCRIPT is set");
    runner::run_scenario(&script, &std::env::var("BROWSER_SCENARIO").unwrap_or_default());
}
