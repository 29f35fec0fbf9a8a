//! The gateway is killed or replaced, and the thread's messages are unaffected.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use threadbound_testkit::agent::{AgentBehavior, tokens};
use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, OWNER, Route};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{
    BINARY, HarnessExt, create_harness, get_posted_tokens, start_harness, start_harness_with_session,
};

#[test]
fn spawn_interrupted_before_or_after_thread_creation_is_completed() {
    let harness = start_harness();
    for fault in [FaultKind::DropRequest, FaultKind::HoldResponse] {
        let fault_rule = harness.discord.inject(FaultRule::on(Route::ThreadFromMessage, fault).repeat_until_released());
        let thread = harness.send_message(GENERAL, "/acp spawn scripted hello");
        harness.discord.wait_until_triggered(fault_rule);
        harness.kill_gateway();
        harness.discord.release(fault_rule);
        harness.start_gateway();
        harness.wait_for_bot_text(thread, "You said: hello");
        harness.wait_until_idle();
        assert_eq!(harness.count_occurrences(thread, &harness.get_session_key(thread)), 1);
    }
    assert_eq!(harness.agent.prompts(), ["hello"; 2]);
}

#[test]
fn slash_spawn_interrupted_at_its_first_message_creates_one_thread() {
    let harness = start_harness();
    let fault_rule = harness.discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::HoldResponse));
    harness.discord.run_slash_command(OWNER, GENERAL, "acp spawn", &[("prompt", "hello".into())]);
    harness.discord.wait_until_triggered(fault_rule);
    harness.kill_and_restart();
    harness.wait_for_run_states(&["completed"]);
    harness.wait_until_idle();
    assert_eq!(
        (
            harness.count_occurrences(GENERAL, "started"),
            harness.discord.inspect(|state| state.threads_in(GENERAL).len())
        ),
        (1, 1)
    );
}

#[test]
fn a_turn_and_its_queue_outlive_kills_with_lazy_or_eager_actors() {
    let (harness, thread) = start_harness_with_session();
    for prompt in ["do: stream 700 1; gate end", "second", "third"] {
        harness.send_message(thread, prompt);
    }
    harness.wait_for_run_states(&["running", "queued", "queued"]);
    for eager in [false, true, false] {
        harness.configure("acp.controlPlane.recovery.eagerActors", eager).kill_and_restart();
    }
    harness.agent.open_gate("end");
    harness.wait_until_idle();
    assert_eq!(get_posted_tokens(&harness, thread), tokens(700));
    assert_eq!(harness.agent.prompts()[1..], ["second", "third"]);
    assert_eq!((harness.count_occurrences(thread, "You said"), harness.count_occurrences(thread, "⚠️")), (2, 0));
}

#[test]
fn an_idle_agent_is_kept_with_lazy_or_eager_actors() {
    let (harness, thread) = start_harness_with_session();
    for eager in [false, true] {
        harness.configure("acp.controlPlane.recovery.eagerActors", eager).kill_and_restart();
        harness.assert_session_responds(thread);
    }
    assert_eq!(harness.agent.calls("initialize").len(), 1);
}

#[test]
fn interrupted_cancel_is_completed() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 600_000).start_with_session();
    harness.send_and_expect(thread, "do: deaf; tool Reading; hang", "Reading");
    harness.send_message(thread, "/acp cancel");
    harness.wait_for_bot_text(thread, "Stopping");
    harness.configure("acp.runtime.stopTimeoutMs", 200).kill_and_restart();
    harness.assert_session_responds(thread);
    assert_eq!(harness.get_run_states(), ["cancelled", "completed"]);
    assert_eq!(harness.count_occurrences(thread, "Cancelled"), 1);
}

#[test]
fn interrupted_close_is_completed() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 1000).start_with_session();
    harness.send_and_expect(thread, "/acp close", "is closed");
    harness.kill_and_restart();
    harness.wait_for_agents_to_exit();
    harness.wait_until_idle();
    assert_eq!(harness.count_occurrences(thread, "is closed"), 1);
}

#[test]
fn an_agent_that_kills_its_gateway_is_not_prompted_again() {
    let harness = create_harness();
    // A sandbox would deny the signal.
    let thread = harness.configure("acp.sandbox.enabled", false).start_with_session();
    harness.send_message(thread, &format!("do: shell kill {}; say restarted", harness.pid()));
    harness.wait_for_shutdown();
    harness.start_gateway();
    harness.assert_session_responds(thread);
    assert_eq!((harness.count_occurrences(thread, "restarted"), harness.agent.prompts().len()), (1, 2));
}

#[test]
fn turn_continues_through_an_upgrade() {
    let directory = tempfile::tempdir().unwrap();
    let installed_path = directory.path().join("threadbound");
    // Copy with `cp`: a file written by this process could still be open in a forked child, and then fail to execute.
    let install = || {
        let temp_path = directory.path().join("draft");
        assert!(Command::new("cp").arg(BINARY).arg(&temp_path).status().unwrap().success());
        fs::rename(temp_path, &installed_path).unwrap();
    };
    install();
    symlink(Path::new(BINARY).with_file_name("examples"), directory.path().join("examples")).unwrap();
    let harness = DiscordHarness::new(&installed_path);
    let thread = harness.start_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    install();
    harness.send_and_expect(harness.spawn_ready_session(""), "meanwhile", "You said: meanwhile");
    assert!(harness.terminate_gateway().success());
    harness.agent.open_gate("middle");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "one two");
    harness.wait_for_run_states(&["completed"; 2]);
}

#[test]
fn kill_during_agent_startup_loses_nothing() {
    let harness = start_harness();
    harness.agent.enable_behavior(AgentBehavior::SlowStart);
    let thread = harness.spawn_thread("scripted hello");
    harness.agent.wait_for_gate("start");
    harness.kill_gateway();
    harness.agent.open_gate("start");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: hello");
    assert_eq!((harness.agent.calls("initialize").len(), harness.agent.prompts().len()), (1, 1));
}

#[test]
fn turn_that_ended_during_an_outage_is_delivered_even_past_the_grace_period() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.detachGraceSeconds", 2).start_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.kill_gateway();
    harness.agent.open_gate("middle");
    wait_until("the keeper's grace period expires", || harness.processes().is_empty());
    harness.start_gateway();
    harness.assert_session_responds(thread);
    assert_eq!((harness.count_occurrences(thread, "one two"), harness.count_occurrences(thread, "⚠️")), (1, 0));
}
