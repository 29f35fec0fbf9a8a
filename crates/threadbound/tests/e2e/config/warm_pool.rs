//! `acp.agents.<id>.warm` starts agents before their sessions exist, respects every limit, and leaks no process.

use std::fs;

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::config::reload::reload_config;
use crate::fixtures::harness::{HarnessExt, create_harness};

fn create_warm_harness() -> DiscordHarness {
    let harness = create_harness();
    harness.configure("acp.agents.scripted.warm", 1);
    harness
}

/// Waits until `count` warm agents have become ready, and returns the session key reserved for the last one.
#[track_caller]
fn wait_for_warm_agents(harness: &DiscordHarness, count: usize) -> String {
    wait_until("a warm agent is ready", || {
        let log = harness.read_log();
        Some(log.split("warm agent ready session=").nth(count)?.split_once(' ')?.0.to_owned())
    })
}

#[test]
fn session_takes_the_warm_agent_which_survives_a_crash() {
    let harness = create_warm_harness();
    harness.start_gateway();
    let (warm_key, agent_pid) = (wait_for_warm_agents(&harness, 1), harness.agents()[0].pid);
    harness.agent.enable_behavior(AgentBehavior::NeverInitialize);
    let thread = harness.spawn_thread(r"scripted do: say one\s; gate middle; say two");
    harness.wait_for_bot_text(thread, "one");
    assert_eq!(harness.get_session_key(thread), warm_key);

    harness.kill_gateway();
    harness.configure("acp.agents.scripted.warm", 0).start_gateway();
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
    assert_eq!(harness.agents().iter().map(|agent| agent.pid).collect::<Vec<_>>(), [agent_pid]);
    harness.send_and_expect(thread, "/acp close", "is closed");
    harness.wait_for_agents_to_exit();
}

#[test]
fn starting_warm_agent_is_taken_and_replaced() {
    let harness = create_warm_harness();
    harness.agent.enable_behavior(AgentBehavior::SlowStart);
    harness.start_gateway();
    harness.agent.wait_for_gate("start");
    let thread = harness.spawn_thread("scripted hello");
    harness.agent.open_gate("start");
    harness.wait_for_bot_text(thread, "You said: hello");
    assert_ne!(wait_for_warm_agents(&harness, 1), harness.get_session_key(thread));
    assert_eq!((harness.agents().len(), harness.agent.calls("initialize").len()), (2, 2));
}

#[test]
fn warm_agent_serves_only_its_directory_and_each_project_has_one() {
    let harness = create_warm_harness();
    let [project, other] = ["project", "other"].map(|name| harness.workspace().join(name));
    [&project, &other].iter().for_each(|directory| fs::create_dir(directory).unwrap());
    harness.configure("acp.projects.site.cwd", &project).configure("acp.projects.site.agent", "scripted");
    harness.configure("acp.workspaceRoots", [harness.workspace()]).start_gateway();
    let warm_keys = [wait_for_warm_agents(&harness, 1), wait_for_warm_agents(&harness, 2)];
    for (flags, directory, is_warm) in [("--cwd other", other, false), ("--project site", project, true)] {
        let thread = harness.spawn_ready_session(flags);
        harness.send_and_expect(thread, "do: cwd", &format!("Cwd: {}", directory.display()));
        assert_eq!(warm_keys.contains(&harness.get_session_key(thread)), is_warm);
    }
}

#[test]
fn warm_agent_counts_against_the_limit_and_is_evicted_first() {
    let harness = create_warm_harness();
    fs::create_dir(harness.workspace().join("other")).unwrap();
    harness.configure("acp.maxConcurrentSessions", 2).start_gateway();
    wait_for_warm_agents(&harness, 1);
    let threads = [(); 2].map(|()| harness.spawn_ready_session("--cwd other"));
    threads.into_iter().for_each(|thread| harness.assert_session_responds(thread));
    assert_eq!((harness.agents().len(), harness.agent.calls("initialize").len()), (2, 3));
    harness.send_and_expect(threads[0], "/acp close", "is closed");
    wait_for_warm_agents(&harness, 2);
}

#[test]
fn reload_replaces_a_stale_warm_agent_and_stops_a_disallowed_one() {
    let harness = create_warm_harness();
    harness.start_gateway();
    wait_for_warm_agents(&harness, 1);
    reload_config(harness.configure("acp.agents.scripted.model", "large"));
    let warm_key = wait_for_warm_agents(&harness, 2);
    let thread = harness.spawn_thread("scripted do: model");
    harness.wait_for_bot_text(thread, "Model: large.");
    assert_eq!(harness.get_session_key(thread), warm_key);
    harness.send_and_expect(thread, "/acp close", "is closed");
    wait_for_warm_agents(&harness, 3);
    reload_config(harness.configure("acp.defaultAgent", "demo").configure("acp.allowedAgents", ["demo"]));
    harness.wait_for_agents_to_exit();
}

#[test]
fn no_warm_agent_outlives_a_stop_a_restart_or_the_grace_period() {
    let harness = create_warm_harness();
    let stop = || drop((harness.run_cli(&["stop"]), harness.wait_for_shutdown()));
    let terminate = || _ = harness.terminate_gateway();
    for (round, shut_down) in [&stop as &dyn Fn(), &terminate].into_iter().enumerate() {
        harness.start_gateway();
        wait_for_warm_agents(&harness, round + 1);
        shut_down();
        wait_until("nothing is left", || harness.processes().is_empty());
    }
    harness.start_gateway();
    wait_for_warm_agents(&harness, 3);
    harness.configure("acp.runtime.detachGraceSeconds", 3).kill_and_restart();
    wait_for_warm_agents(&harness, 4);
    assert_eq!(harness.agents().len(), 1);
    harness.kill_gateway();
    wait_until("nothing is left", || harness.processes().is_empty());
}

#[test]
fn warm_agent_is_stopped_unprompted_if_its_session_cannot_be_stored() {
    let harness = create_warm_harness();
    harness.start_gateway();
    let (warm_key, agent_pid) = (wait_for_warm_agents(&harness, 1), harness.agents()[0].pid);
    let lock = harness.open_store();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let thread = harness.send_message(GENERAL, "/acp spawn scripted hello");
    wait_until("the warm agent has exited", || harness.agents().iter().all(|other| other.pid != agent_pid));
    drop(lock);
    harness.wait_for_bot_text(thread, "You said: hello");
    assert_ne!(harness.get_session_key(thread), warm_key);
    assert_eq!(harness.agent.prompts(), ["hello"]);
}

#[test]
fn warm_agent_start_failure_is_logged_and_spawn_reports_the_cause() {
    let harness = create_warm_harness();
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.start_gateway();
    wait_until("the failure is logged", || harness.read_log().contains("a warm agent failed"));
    harness.wait_for_bot_text(harness.spawn_thread(""), "not logged in");
    assert_eq!(harness.agent.prompts().len(), 0);
}
