//! When an agent is lost, its thread is notified once, the session resumes, and no process leaks.

use std::fs;

use threadbound_testkit::agent::{AgentBehavior, GRANDCHILDREN};
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::{DiscordHarness, Signal};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

fn start_blocked_turn(harness: &DiscordHarness) -> Id {
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 300).start_with_session();
    harness.send_and_expect(thread, "do: remember plum; say begun; gate more; say spooled; gate never", "begun");
    thread
}

#[track_caller]
fn assert_notified_once_and_resumes(harness: &DiscordHarness, thread: Id, notice: &str) {
    harness.wait_for_bot_text(thread, notice);
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    harness.wait_until_idle();
    assert_eq!(
        (
            harness.count_occurrences(thread, "⚠️") + harness.count_occurrences(thread, "⏹️"),
            harness.count_occurrences(thread, "begun")
        ),
        (1, 1)
    );
    assert_eq!((harness.agent.prompts().len(), harness.keepers().len(), harness.processes().len()), (2, 1, 4));
}

#[test]
fn killed_fork_server_is_replaced_without_losing_a_turn() {
    let harness = create_harness();
    let thread = start_blocked_turn(&harness);
    let [fork_server] = &harness.fork_servers()[..] else { panic!("expected exactly one fork server") };
    fork_server.signal(Signal::KILL);
    wait_until("it is gone", || harness.fork_servers().is_empty());

    harness.send_and_expect(harness.spawn_thread(""), "hello", "You said: hello");
    harness.agent.open_gate("more");

    harness.wait_for_bot_text(thread, "spooled");
    assert_eq!(
        (harness.keepers().len(), harness.fork_servers().len(), harness.count_occurrences(thread, "⚠️")),
        (2, 1, 0)
    );
}

#[test]
fn a_dead_keeper_leaves_no_second_agent() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    let thread = start_blocked_turn(&harness);
    harness.kill_keepers();
    assert_notified_once_and_resumes(&harness, thread, "keeper");
}

#[test]
fn reboot_with_a_truncated_spool_is_reported() {
    let harness = create_harness();
    let thread = start_blocked_turn(&harness);
    harness.kill_gateway();
    harness.agent.open_gate("more");
    let keepers_directory = harness.directory().join("state/threadbound.db.run/keepers");
    let spool = fs::read_dir(keepers_directory).unwrap().next().unwrap().unwrap().path().join("output-0");
    let mut bytes = wait_until("the keeper has spooled it", || {
        fs::read(&spool).ok().filter(|bytes| String::from_utf8_lossy(bytes).contains("spooled"))
    });
    harness.kill_all_processes();
    bytes.extend(b"{\"jsonrpc\":\"2.0\",\"meth\0\0\0\0");
    fs::write(spool, bytes).unwrap();
    harness.start_gateway();
    assert_notified_once_and_resumes(&harness, thread, "machine restarted");
    assert_eq!(harness.count_occurrences(thread, "spooled"), 1);
}

#[test]
fn outage_past_the_grace_period_is_reported() {
    let harness = create_harness();
    let thread = start_blocked_turn(harness.configure("acp.runtime.detachGraceSeconds", 2));
    harness.kill_gateway();
    harness.agent.open_gate("more");
    wait_until("the keeper's grace period expires", || harness.processes().is_empty());
    harness.start_gateway();
    assert_notified_once_and_resumes(&harness, thread, "detachGraceSeconds");
    assert_eq!(harness.count_occurrences(thread, "spooled"), 1);
}

#[test]
fn gateway_paused_past_the_grace_period_is_treated_as_exited() {
    let harness = create_harness();
    let thread = start_blocked_turn(harness.configure("acp.runtime.detachGraceSeconds", 2));
    harness.signal_gateway(Signal::STOP);
    harness.agent.open_gate("more");
    harness.wait_for_agents_to_exit();
    harness.signal_gateway(Signal::CONT);
    assert_notified_once_and_resumes(&harness, thread, "detachGraceSeconds");
    assert_eq!(harness.count_occurrences(thread, "spooled"), 1);
}

#[test]
fn gateway_resumed_within_the_grace_period_keeps_its_turn() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.detachGraceSeconds", 4).start_with_session();
    harness.send_and_expect(thread, "do: say begun; gate frozen; gate thawed; pause 4500; say over", "begun");
    harness.signal_gateway(Signal::STOP);
    harness.agent.open_gate("frozen");
    harness.agent.wait_for_gate("thawed");
    harness.signal_gateway(Signal::CONT);
    harness.agent.open_gate("thawed");
    harness.wait_for_bot_text(thread, "over");
    harness.wait_for_run_states(&["completed"]);
}

#[test]
fn paused_keeper_times_out() {
    let harness = create_harness();
    let thread = start_blocked_turn(harness.configure("acp.controlPlane.recovery.reconcileRunningAfterMs", 500));
    harness.kill_gateway();
    harness.keepers()[0].signal(Signal::STOP);
    harness.start_gateway();
    assert_notified_once_and_resumes(&harness, thread, "ACP_TURN_FAILED");
}

#[test]
fn stop_cancels_turns_and_ends_every_agent() {
    let harness = create_harness();
    let thread = start_blocked_turn(&harness);
    assert!(harness.run_cli(&["stop"]).status.success());
    assert_stopped(&harness, thread);
}

#[test]
fn ctrl_c_cancels_turns_and_ends_every_agent() {
    let harness = create_harness();
    let thread = start_blocked_turn(&harness);
    harness.signal_gateway(Signal::INT);
    assert_stopped(&harness, thread);
}

#[track_caller]
fn assert_stopped(harness: &DiscordHarness, thread: Id) {
    assert!(harness.wait_for_shutdown().success());
    wait_until("no process is left", || harness.processes().is_empty());
    assert_contains_all(&harness.bot_message_texts(thread).concat(), &["Cancelled"]);
    harness.start_gateway();
    assert_notified_once_and_resumes(harness, thread, "Cancelled");
}

#[test]
fn nothing_outlives_a_closed_session() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 300).start_with_session();
    harness.send_message(thread, "do: grandchildren; deaf; hang");
    wait_until("the grandchildren are there", || harness.grandchildren().len() == GRANDCHILDREN);
    harness.send_message(thread, "/acp close");
    harness.wait_for_agents_to_exit();
}

#[test]
fn nothing_outlives_a_closed_session_whose_keeper_died() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 300).start_with_session();
    harness.send_and_expect(thread, "do: grandchildren; say left; hang", "left");
    wait_until("the grandchildren are there", || harness.grandchildren().len() == GRANDCHILDREN);
    harness.kill_keepers();
    harness.wait_for_bot_text(thread, "ACP_TURN_FAILED");
    harness.send_and_expect(thread, "/acp close", "is closed");
    harness.wait_for_agents_to_exit();
    assert_eq!(harness.grandchildren().len(), 0);
}

#[test]
fn nothing_outlives_an_agent_that_crashed() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.stopTimeoutMs", 300).start_with_session();
    harness.send_message(thread, "do: grandchildren; gate left; crash");
    wait_until("the grandchildren are there", || harness.grandchildren().len() == GRANDCHILDREN);
    harness.agent.open_gate("left");
    harness.wait_for_bot_text(thread, "ACP_TURN_FAILED");
    harness.wait_for_agents_to_exit();
    assert_eq!(harness.grandchildren().len(), 0);
}

#[test]
fn stop_ends_the_agents_that_a_killed_gateway_left() {
    let harness = create_harness();
    start_blocked_turn(&harness);
    harness.kill_gateway();
    assert!(harness.run_cli(&["stop"]).status.success());
    wait_until("no process is left", || harness.processes().is_empty());
}

#[test]
fn a_reboot_keeps_the_queue_and_withdraws_an_approval() {
    let (harness, thread) = start_harness_with_session();
    let approval = harness.send_and_expect(thread, "do: ask", "Approval needed");
    harness.send_message(thread, "waiting");
    harness.wait_for_run_states(&["running", "queued"]);
    harness.kill_all_processes();
    harness.start_gateway();
    harness.wait_for_run_states(&["failed", "completed"]);
    harness.wait_until_idle();
    assert!(harness.discord.inspect(|state| state.message(approval.id).buttons.is_empty()));
    assert_eq!((harness.count_occurrences(thread, "⚠️"), harness.agent.prompts().len()), (1, 2));
}
