//! The console's shell and its session page.

use serde_json::{Value, json};
use threadbound_core::forge::CheckState;
use threadbound_testkit::forge::{ForgeProject, TestForge};
use threadbound_testkit::harness::DiscordHarness;

use crate::agent::Agent;
use crate::model::MockModel;
use crate::runner::{BINARY, run_scenario, run_with_harness};

/// Declares each test in the modules `desktop` and `phone`. `$run` takes the scenario's name and device.
macro_rules! tests_on_each_device {
    (@ $device:ident [$($name:ident: $run:ident,)*]) => {
        mod $device {$(
            #[test]
            fn $name() {
                super::$run(concat!(stringify!($name), ":", stringify!($device)));
            }
        )*}
    };
    ($tests:tt) => {
        tests_on_each_device!(@ desktop $tests);
        tests_on_each_device!(@ phone $tests);
    };
}

tests_on_each_device!([
    transcript_is_grouped_by_run_and_shows_the_true_state: run_session_scenario,
    mistimed_click_acts_on_nothing: run_session_scenario,
    outage_shows_stale_state_and_pending_actions: run_session_scenario,
    drafts_and_focus_are_kept_and_text_stays_text: run_session_scenario,
    ended_login_asks_for_a_new_link: run_session_scenario,
    options_files_undo_and_pull_request: run_with_forge,
    rewind_fork_held_queue_and_agent_switch: run_control_scenario,
    review_and_race: run_control_scenario,
    check_sleep_reset_retry_and_stopped_delegations: run_control_scenario,
]);

#[test]
fn real_agent_edits_is_steered_changes_its_model_and_sees_an_image() {
    let mut harness = DiscordHarness::new(BINARY);
    let (agent, model) = (Agent::Claude, MockModel::start(harness.directory()));
    harness.enable_sandbox();
    harness.set_env("PATH", agent.get_search_path());
    harness.configure("acp.agents.claude.env", agent.configure(&harness.home(), &model.url)).start_gateway();
    let scenario = "real_agent_edits_is_steered_changes_its_model_and_sees_an_image";
    run_with_harness(&harness, "controls.mjs", scenario, |_| None);
}

fn run_session_scenario(scenario: &str) {
    run_scenario("session.mjs", scenario);
}

fn run_control_scenario(scenario: &str) {
    run_scenario("controls.mjs", scenario);
}

fn run_with_forge(scenario: &str) {
    let harness = DiscordHarness::new(BINARY);
    let project = ForgeProject::configure(&harness, false);
    harness.start_gateway();
    run_with_harness(&harness, "controls.mjs", scenario, |request| -> Option<Value> {
        (request == ["pass check"]).then(|| {
            let head = project.run_git(&["rev-parse", &project.list_branches()[0]]);
            project.forge.set_status(&project.repository, &head, "build", CheckState::Passed, "Passed");
            json!(head)
        })
    });
}
