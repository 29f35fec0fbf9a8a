//! The scenario of one session whose pull request gets checks and comments, and is then merged.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use threadbound_gateway::core::config::Project;
use threadbound_gateway::core::forge::{CheckState, Comment, CommentKind, PullRequestState};

use super::checker;
use super::disk::SharedEngine;
use super::environment::SimEnvironment;
use super::forge::{FORGE_NAME, ForgeState, WRITER, build_forge_config};
use super::platform::CHANNEL;
use super::scenario::{Report, Simulation, generate_config};
use super::workload::Workload;

/// Each round lets the gateway poll, prompt a fix and push it.
const SETTLING_ROUND_COUNT: usize = 4;
/// Longer than the longest backoff.
const SETTLING_ROUND_TIME: Duration = Duration::from_secs(320);

pub(super) async fn run_scenario(engine: SharedEngine, seed: u64, trace: bool) -> Result<Report, String> {
    let (env, forge) = (SimEnvironment::new(seed, trace), Arc::new(Mutex::new(ForgeState::new())));
    let mut acp = generate_config(&env);
    acp.forges.insert(FORGE_NAME.into(), build_forge_config());
    acp.projects
        .insert("shop".into(), Project { cwd: "/".into(), forge: Some(FORGE_NAME.into()), ..Project::default() });
    acp.pull_requests.poll_interval_ms = 10_000.try_into().unwrap();
    let simulation = Simulation::start(engine, env.clone(), acp, Some(forge.clone()));
    let workload = Workload::new(simulation.platform.clone());
    workload.send_text(&CHANNEL.into(), "/acp spawn sim --project shop --pr 1");
    simulation.wait_until_settled(&workload).await?;
    let thread = simulation.platform.list_usable_threads().pop().ok_or("the session has no thread")?;

    env.set_faults_enabled(true);
    forge.lock().unwrap().pull_requests[0].state = PullRequestState::Closed;
    workload.send_text(&thread, "/acp pr");
    for _ in 0..env.pick_number(10..=30) {
        env.sleep_random(0..=20_000).await;
        match env.pick_number(1..=100) {
            1..=30 => add_comment(&env, &mut forge.lock().unwrap()),
            31..=65 => {
                finish_checks(&mut forge.lock().unwrap(), env.pick_one(&[CheckState::Failed, CheckState::Passed]))
            }
            66..=80 => workload.send_text(&thread, env.pick_one(&["/acp pr", "/acp push", "/acp pr status"])),
            81..=95 => simulation.kill_gateway("at random"),
            _ => drop(tokio::spawn(simulation.clone().fill_disk())),
        }
    }

    env.log_event("calm");
    env.set_faults_enabled(false);
    for command in ["/acp pr watch on"; SETTLING_ROUND_COUNT].into_iter().chain(["/acp pr ready"]) {
        finish_checks(&mut forge.lock().unwrap(), CheckState::Passed);
        workload.send_text(&thread, command);
        tokio::time::sleep(SETTLING_ROUND_TIME).await;
    }
    simulation.wait_until_settled(&workload).await?;
    workload.send_text(&thread, "/acp pr merge");
    simulation.wait_until_settled(&workload).await?;

    simulation.check_invariants();
    env.get_first_violation().map_or(Ok(()), Err)?;
    let prompts = simulation.machine.agent_log.lock().unwrap().automatic_prompts.clone();
    let completed = checker::check_pull_request(&simulation.disk, &forge.lock().unwrap(), &prompts)?;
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

fn add_comment(env: &SimEnvironment, forge: &mut ForgeState) {
    let id = forge.comments.len() as u64;
    forge.comments.push(Comment {
        id,
        kind: CommentKind::Conversation,
        author: env.pick_one(&[WRITER, WRITER, "stranger"]).into(),
        body: format!("(comment {id})"),
        url: String::new(),
        created_at: env.now(),
        updated_at: env.now(),
    });
}

fn finish_checks(forge: &mut ForgeState, state: CheckState) {
    let pending = forge.checks.iter_mut().filter(|(_, check)| check.state == CheckState::Pending);
    pending.for_each(|(_, check)| check.state = state);
}
