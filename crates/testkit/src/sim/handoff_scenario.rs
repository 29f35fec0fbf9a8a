//! The scenario of one session whose agent is switched and whose conversation is rewound, between and during turns.

use std::sync::atomic::Ordering;
use std::time::Duration;

use threadbound_gateway::core::config;

use super::agent::REJECTED_MODEL;
use super::checker;
use super::disk::SharedEngine;
use super::environment::SimEnvironment;
use super::platform::CHANNEL;
use super::scenario::{Report, Simulation, generate_config};
use super::workload::Workload;

/// Longer than the longest outage.
const SETTLING_TIME: Duration = Duration::from_secs(500);

pub(super) async fn run_scenario(engine: SharedEngine, seed: u64, trace: bool) -> Result<Report, String> {
    let env = SimEnvironment::new(seed, trace);
    let mut acp = generate_config(&env);
    for (name, model) in [("other", None), ("broken", Some(REJECTED_MODEL.into()))] {
        let agent = config::Agent { command: Some("/bin/sh".into()), model, ..config::Agent::default() };
        acp.agents.insert(name.into(), agent);
    }
    let simulation = Simulation::start(engine, env.clone(), acp, None);
    let workload = Workload::new(simulation.platform.clone());
    workload.send_text(&CHANNEL.into(), "/acp spawn sim");
    simulation.wait_until_settled(&workload).await?;
    let thread = simulation.platform.list_usable_threads().pop().ok_or("the session has no thread")?;
    let mut prompt_count = 0;
    let mut send_prompt = || {
        prompt_count += 1;
        workload.send_text(&thread, &format!("p{prompt_count} {} end", env.pick_one(&["say", "say tool say"])));
    };

    env.set_faults_enabled(true);
    for _ in 0..env.pick_number(15..=40) {
        env.sleep_random([0..=300, 300..=5000, 5000..=20_000][env.pick_number(0..=2) as usize].clone()).await;
        match env.pick_number(1..=100) {
            1..=40 => send_prompt(),
            41..=62 => {
                workload.send_text(&thread, &format!("/acp agent {}", env.pick_one(&["sim", "other", "broken"])))
            }
            63..=78 => workload.send_text(&thread, &format!("/acp rewind {} --keep-files", env.pick_number(1..=4))),
            79..=87 => workload.send_text(&thread, "/acp undo"),
            88..=95 => simulation.kill_gateway("at random"),
            96..=97 => {
                simulation.kill_gateway("by a reboot");
                simulation.machine.reboot();
            }
            _ => drop(tokio::spawn(simulation.clone().fill_disk())),
        }
    }

    env.log_event("calm");
    env.set_faults_enabled(false);
    tokio::time::sleep(SETTLING_TIME).await;
    send_prompt();
    simulation.wait_until_settled(&workload).await?;

    simulation.check_invariants();
    env.get_first_violation().map_or(Ok(()), Err)?;
    let completed = checker::check_handoffs(&simulation.disk, &simulation.machine)?;
    let state = simulation.platform.lock_state();
    Ok(Report {
        guarantees: simulation.platform.guarantees,
        crashes: simulation.crashes.load(Ordering::Relaxed),
        prompts: prompt_count,
        completed,
        file_count: 0,
        promoted_count: 0,
        transcript: state.posts.iter().map(|post| format!("{}: {}\n", post.conversation, post.content.text)).collect(),
    })
}
