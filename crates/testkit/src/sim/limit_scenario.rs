//! The scenario of one session whose agents keep reaching their usage limit, while a user waits, retries or switches.

use std::sync::atomic::Ordering;
use std::time::Duration;

use threadbound_gateway::core::config;

use super::agent::LIMIT_STEP;
use super::checker;
use super::disk::SharedEngine;
use super::environment::SimEnvironment;
use super::platform::CHANNEL;
use super::scenario::{Report, Simulation, generate_config};
use super::workload::Workload;

/// Longer than the longest outage.
const SETTLING_TIME: Duration = Duration::from_secs(500);
const MAX_PROMPT_COUNT: usize = 12;

pub(super) async fn run_scenario(engine: SharedEngine, seed: u64, trace: bool) -> Result<Report, String> {
    let env = SimEnvironment::new(seed, trace);
    let (mut acp, has_fallback) = (generate_config(&env), env.roll_percent(50));
    for (name, fallback) in [("sim", "other"), ("other", "sim")] {
        let fallback = has_fallback.then(|| fallback.into());
        let agent = config::Agent { command: Some("/bin/sh".into()), fallback, ..config::Agent::default() };
        acp.agents.insert(name.into(), agent);
    }
    let simulation = Simulation::start(engine, env.clone(), acp, None);
    let workload = Workload::new(simulation.platform.clone());
    workload.send_text(&CHANNEL.into(), "/acp spawn sim");
    simulation.wait_until_settled(&workload).await?;
    let thread = simulation.platform.list_usable_threads().pop().ok_or("the session has no thread")?;
    let set_limited = |is_limited| simulation.machine.agent_log.lock().unwrap().is_limited = is_limited;

    env.set_faults_enabled(true);
    let mut prompt_count = 0;
    for _ in 0..env.pick_number(20..=40) {
        env.sleep_random([0..=300, 300..=3000, 3000..=20_000][env.pick_number(0..=2) as usize].clone()).await;
        match env.pick_number(1..=100) {
            1..=45 if prompt_count < MAX_PROMPT_COUNT => {
                prompt_count += 1;
                let last_step = env.pick_one(&["end", "end", LIMIT_STEP]);
                workload.send_text(&thread, &format!("p{prompt_count} say tool say {last_step}"));
            }
            1..=58 => set_limited(false),
            59..=70 => workload.send_text(&thread, env.pick_one(&["/acp wait", "/acp wait 5s"])),
            71..=76 => workload.send_text(&thread, "/acp retry"),
            77..=84 => workload.send_text(&thread, env.pick_one(&["/acp agent sim", "/acp agent other"])),
            85..=95 => simulation.kill_gateway("at random"),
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
    let count_prompts = || simulation.machine.agent_log.lock().unwrap().prompts.len();
    let settled_count = count_prompts();
    tokio::time::sleep(SETTLING_TIME).await;
    if count_prompts() != settled_count {
        return Err("prompts are still being sent, although no user asks for any".into());
    }
    // Each remaining prompt may reach the limit once more.
    for _ in 0..=prompt_count {
        set_limited(false);
        workload.send_text(&thread, "/acp wait");
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    workload.send_text(&thread, "/acp close");
    simulation.wait_until_settled(&workload).await?;

    simulation.check_invariants();
    env.get_first_violation().map_or(Ok(()), Err)?;
    let completed = checker::check_limits(&simulation.disk, &simulation.platform, &simulation.machine, prompt_count)?;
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
