//! From a spawn to the first text, with each real agent and a mock model that answers at once.

#[allow(dead_code, reason = "the tests of real agents use the rest")]
#[path = "../../tests/integration/agents/agent.rs"]
mod agent;
#[allow(dead_code, reason = "the tests of real agents use the rest")]
#[path = "../../tests/integration/agents/model.rs"]
mod model;

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use serde_json::json;
use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::harness::DiscordHarness;

use self::agent::Agent;
use self::model::MockModel;
use crate::measure::{measure_duration, run_checked, wait_until};
use crate::table::{self, build_row, format_ms, median};

const SPAWNS: usize = 3;
/// Agents continue loading briefly after they report ready.
const WARMUP_DELAY: Duration = Duration::from_secs(1);

pub(crate) fn run() {
    let agents = [Agent::Claude, Agent::Codex, Agent::OpenCode, Agent::Gemini];
    print_comparison("", &agents, |_, preset| format!("acp.agents.{preset}.warm"));
}

/// A project with a remote, whose setup takes ten seconds.
pub(crate) fn run_with_worktrees() {
    print_comparison(" in a worktree whose setup takes 10 s", &[Agent::Claude, Agent::Codex], |harness, preset| {
        let script = "git init -qb main upstream; git -C upstream -c user.name=A -c user.email=a@example.org commit \
            -qm First --allow-empty";
        run_checked(Command::new("sh").args(["-ec", script]).current_dir(harness.directory()));
        let project =
            json!({ "url": harness.directory().join("upstream"), "agent": preset, "setupCommand": "sleep 10" });
        harness.configure("acp.projects.shop", project).configure("acp.defaultProject", "shop");
        "acp.projects.shop.warm".into()
    });
}

/// Prepares a gateway for an agent's preset, and returns the config key that enables its warm pool.
type Configure = fn(&DiscordHarness, &str) -> String;

fn print_comparison(condition: &str, agents: &[Agent], configure: Configure) {
    let compare = |&agent: &Agent| {
        let [cold, warm] = measure_first_text(agent, configure);
        build_row(agent.preset(), [format_ms(cold), format_ms(warm), format!("{:.2}", warm.div_duration_f64(cold))])
    };
    table::print_table(
        &format!("Milliseconds from `/acp spawn` to the first text{condition}, as medians of {SPAWNS}."),
        &["Agent", "Cold", "Warm", "Ratio"],
        agents.iter().map(compare),
    );
}

fn measure_first_text(agent: Agent, configure: Configure) -> [Duration; 2] {
    let programs = env::var("REAL_AGENTS_BIN").expect("run this with `.ci/bench`");
    let (mut harness, preset) = (DiscordHarness::new(crate::get_binary_path()), agent.preset());
    let model = MockModel::start(harness.directory());
    let warm_key = configure(&harness, preset);
    harness.set_env("PATH", format!("{programs}:/usr/bin:/bin"));
    harness
        .configure(&format!("acp.agents.{preset}.env"), agent.configure(&harness.home(), &model.url))
        .start_gateway();
    let spawn = || {
        let elapsed = measure_duration(|| {
            let thread = harness.send_message(GENERAL, &format!("/acp spawn {preset} mock:say apple"));
            // The branch's name, in the thread's first message, has the prompt's words too.
            harness.wait_for_message(thread, |message| {
                message.content.contains("apple") && !message.content.contains("branch")
            })
        });
        harness.run_cli(&["stop"]);
        harness.wait_for_shutdown();
        elapsed
    };
    // An agent's very first start also fills its caches.
    spawn();
    [0, 1].map(|warm| {
        median((0..SPAWNS).map(|_| {
            let count_warm_agents = || harness.read_log().matches("warm agent ready").count();
            let before = count_warm_agents();
            harness.configure(&warm_key, warm).start_gateway();
            wait_until("the warm agent is ready", || count_warm_agents() == before + warm);
            thread::sleep(WARMUP_DELAY * warm as u32);
            spawn()
        }))
    })
}
