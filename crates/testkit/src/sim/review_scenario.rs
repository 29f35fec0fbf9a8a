//! The scenario of one session whose reviews are started, stopped and applied.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::checker;
use super::disk::SharedEngine;
use super::environment::SimEnvironment;
use super::forge::ForgeState;
use super::platform::CHANNEL;
use super::scenario::{Report, Simulation, generate_config};
use super::workload::Workload;

/// Longer than the longest outage.
const SETTLING_TIME: Duration = Duration::from_secs(500);

pub(super) async fn run_scenario(engine: SharedEngine, seed: u64, trace: bool) -> Result<Report, String> {
    let env = SimEnvironment::new(seed, trace);
    // The simulated forge also stands in for git.
    let forge = Arc::new(Mutex::new(ForgeState::new()));
    let simulation = Simulation::start(engine, env.clone(), generate_config(&env), Some(forge));
    let workload = Workload::new(simulation.platform.clone());
    workload.send_text(&CHANNEL.into(), "/acp spawn sim");
    simulation.wait_until_settled(&workload).await?;
    let thread = simulation.platform.list_usable_threads().pop().ok_or("the session has no thread")?;

    env.set_faults_enabled(true);
    for _ in 0..env.pick_number(15..=40) {
        env.sleep_random(env.pick_one(&[0..=300, 300..=5000, 5000..=20_000])).await;
        match env.pick_number(1..=100) {
            1..=40 => workload.send_text(&thread, "/acp review sim"),
            41..=60 => workload.send_text(&thread, "/acp review apply"),
            61..=78 => workload.send_text(&thread, env.pick_one(&["/acp review stop", "/acp cancel"])),
            79..=94 => simulation.kill_gateway("at random"),
            95..=97 => {
                simulation.kill_gateway("by a reboot");
                simulation.machine.reboot();
            }
            _ => drop(tokio::spawn(simulation.clone().fill_disk())),
        }
    }

    env.log_event("calm");
    env.set_faults_enabled(false);
    tokio::time::sleep(SETTLING_TIME).await;
    simulation.wait_until_settled(&workload).await?;

    simulation.check_invariants();
    env.get_first_violation().map_or(Ok(()), Err)?;
    let prompts = simulation.machine.agent_log.lock().unwrap().automatic_prompts.clone();
    let completed = checker::check_reviews(&simulation.disk, &prompts)?;
    let state = simulation.platform.lock_state();
    Ok(Report {
        guarantees: simulation.platform.guarantees,
        crashes: simulation.crashes.load(Ordering::Relaxed),
        prompts: prompts.len(),
        completed,
        file_count: 0,
        promoted_count: 0,
        transcript: state.posts.iter().map(|post| format!("{}: {}\n", post.conversation, post.content.text)).collect(),
    })
}
