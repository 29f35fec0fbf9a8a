//! Stopping works whatever the state of the store, the config file, the state directory and the gateway.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;
use rustix::process::Signal;
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{BINARY, HarnessExt, assert_contains_all, create_harness};

const ENDLESS_TURN: &str = "do: grandchildren; say started; hang";

fn start_endless_turn(harness: &DiscordHarness) -> Id {
    let thread = harness.start_with_session();
    harness.send_and_expect(thread, ENDLESS_TURN, "started");
    thread
}

fn create_harness_with_short_stop_timeout() -> DiscordHarness {
    let harness = create_harness();
    harness.configure("acp.runtime.stopTimeoutMs", 500);
    harness
}

fn lock_store(harness: &DiscordHarness) -> Connection {
    let lock = harness.open_store();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    lock
}

fn get_state_directory(harness: &DiscordHarness) -> PathBuf {
    format!("{}.run", harness.store_file().display()).into()
}

#[track_caller]
fn assert_no_agents(harness: &DiscordHarness) {
    assert_eq!((harness.agents(), harness.grandchildren()), (vec![], vec![]));
}

#[track_caller]
fn assert_stop_succeeds(harness: &DiscordHarness) {
    let output = harness.run_cli(&["stop"]);
    assert!(output.status.success() && output.stdout.contains("has stopped"), "{output:?}");
    assert_no_agents(harness);
}

#[track_caller]
fn assert_cancelled_once(harness: &DiscordHarness, thread: Id) {
    harness.wait_for_run_states(&["cancelled"]);
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), [ENDLESS_TURN, "carry on"]);
    assert_eq!(
        (harness.count_occurrences(thread, "Cancelled"), harness.count_occurrences(thread, "ACP_TURN_FAILED")),
        (1, 0)
    );
}

#[test]
fn stop_and_sigint_end_the_agents_while_the_store_is_locked() {
    for uses_signal in [false, true] {
        let harness = create_harness_with_short_stop_timeout();
        let thread = start_endless_turn(&harness);
        let lock = lock_store(&harness);
        if uses_signal {
            harness.signal_gateway(Signal::INT)
        } else {
            assert_stop_succeeds(&harness)
        }
        assert!(harness.wait_for_shutdown().success());
        assert_no_agents(&harness);
        drop(lock);
        harness.start_gateway();
        assert_cancelled_once(&harness, thread);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn stop_ends_an_agent_that_ignores_shutdown_while_the_disk_is_full() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let mut harness = create_harness_with_short_stop_timeout();
    harness.set_shell_prelude("trap '' XFSZ");
    harness.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    let thread = start_endless_turn(&harness);
    let no_space = Rlimit { current: Some(0), ..getrlimit(Resource::Fsize) };
    for pid in [harness.pid(), rustix::process::Pid::from_raw(harness.keepers()[0].pid).unwrap()] {
        prlimit(Some(pid), Resource::Fsize, no_space).unwrap();
    }
    assert_stop_succeeds(&harness);
    harness.wait_for_shutdown();
    harness.kill_keepers();
    harness.start_gateway();
    assert_cancelled_once(&harness, thread);
}

#[test]
fn stop_without_a_gateway_needs_no_store() {
    let harness = create_harness_with_short_stop_timeout();
    let thread = start_endless_turn(&harness);
    harness.kill_gateway();
    let lock = lock_store(&harness);
    assert_stop_succeeds(&harness);
    drop(lock);
    harness.start_gateway();
    assert_cancelled_once(&harness, thread);
}

#[test]
fn a_turn_that_finished_before_the_stop_is_recorded_as_completed() {
    let harness = create_harness_with_short_stop_timeout();
    let thread = harness.start_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two; end; gate ended", "one");
    harness.send_message(thread, "queued");
    harness.wait_for_run_states(&["running", "queued"]);
    harness.kill_gateway();
    harness.agent.open_gate("middle");
    harness.agent.wait_for_gate("ended");
    assert_stop_succeeds(&harness);
    assert_eq!(harness.get_run_states(), ["completed", "queued"]);
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: queued");
    assert_eq!(harness.count_occurrences(thread, "one two"), 1);
}

#[test]
fn a_prompt_whose_agent_was_starting_does_not_run_after_the_stop() {
    let harness = create_harness_with_short_stop_timeout();
    harness.agent.enable_behavior(AgentBehavior::SlowStart);
    harness.start_gateway();
    harness.spawn_thread("scripted never run");
    harness.wait_for_run_states(&["running"]);
    wait_until("the agent is starting", || !harness.agent.calls("initialize").is_empty());
    let lock = lock_store(&harness);
    assert_stop_succeeds(&harness);
    harness.wait_for_shutdown();
    drop(lock);
    harness.agent.open_gate("start");
    harness.start_gateway();
    harness.wait_for_run_states(&["cancelled"]);
    assert!(harness.agent.prompts().is_empty());
}

#[test]
fn stop_ends_the_agents_of_a_paused_gateway_and_fails() {
    let harness = create_harness_with_short_stop_timeout();
    let thread = start_endless_turn(&harness);
    harness.signal_gateway(Signal::STOP);
    let output = harness.run_cli(&["stop"]);
    assert!(!output.status.success());
    assert_contains_all(&output.stderr, &["Every agent has exited", "does not respond"]);
    assert_no_agents(&harness);
    harness.signal_gateway(Signal::CONT);
    assert_cancelled_once(&harness, thread);
}

#[test]
fn an_agent_cannot_stop_the_agents_while_no_gateway_runs() {
    let harness = create_harness_with_short_stop_timeout();
    // A sandbox would hide the config.
    let thread = harness.configure("acp.sandbox.enabled", false).start_with_session();
    let stop_command = format!("{BINARY} --config {} stop", harness.config_file().display());
    harness.send_and_expect(
        thread,
        &format!("do: say ready; gate killed; shell {stop_command}; gate refused"),
        "ready",
    );
    harness.kill_gateway();
    harness.agent.open_gate("killed");
    harness.agent.wait_for_gate("refused");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "may not control its gateway");
    assert_eq!(harness.get_run_states(), ["running"]);
}

#[test]
fn cancel_and_close_end_only_their_own_agent_while_the_store_is_locked() {
    for command in ["cancel", "close"] {
        let harness = create_harness_with_short_stop_timeout();
        let thread = start_endless_turn(&harness);
        harness.spawn_ready_session("");
        let (key, lock) = (harness.get_session_key(thread), lock_store(&harness));
        let output = harness.run_cli(&[command, &key]);
        assert!(!output.status.success());
        assert_contains_all(&output.stderr, &["ACP_STORE_UNAVAILABLE", "agent has been stopped"]);
        assert_eq!((harness.agents().len(), harness.grandchildren()), (1, vec![]));
        drop(lock);
        assert_cancelled_once(&harness, thread);
    }
}

#[test]
fn the_stop_button_ends_the_agent_while_the_store_is_locked() {
    let harness = create_harness_with_short_stop_timeout();
    let thread = harness.start_with_session();
    harness.send_message(thread, "do: tool build; hang");
    harness.wait_for_button(thread, "Stop");
    let lock = lock_store(&harness);
    let click = harness.click(thread, "Stop");
    harness
        .discord
        .wait_until(|state| state.replies(click).iter().any(|reply| reply.content.contains("has been stopped")));
    assert_no_agents(&harness);
    drop(lock);
    harness.wait_for_run_states(&["cancelled"]);
}

#[test]
fn unauthorized_cancel_stops_nothing_while_the_store_is_locked() {
    use threadbound_testkit::discord::{COLLEAGUE, OWNER};

    let harness = create_harness_with_short_stop_timeout();
    harness.configure("channels.discord.admins", [OWNER]);
    let thread = start_endless_turn(&harness);
    let _lock = lock_store(&harness);
    harness.discord.send_message(COLLEAGUE, thread, "/acp cancel");
    harness.wait_for_bot_text(thread, "Nothing was stopped");
    assert_eq!(harness.agents().len(), 1);
}

#[test]
fn commands_reach_the_gateway_when_the_config_is_invalid() {
    let harness = create_harness_with_short_stop_timeout();
    let thread = start_endless_turn(&harness);
    let valid = fs::read_to_string(harness.config_file()).unwrap();
    let misspelled_key = valid.replace("defaultAgent", "defualtAgent");
    assert_ne!(misspelled_key, valid);
    for invalid in [&misspelled_key, "not a config"] {
        fs::write(harness.config_file(), invalid).unwrap();
        for command in [&["sessions"][..], &["token", "list"], &["cancel", &harness.get_session_key(thread)]] {
            let output = harness.run_cli(command);
            assert!(output.status.success() && output.stderr.contains("config is invalid"), "{output:?}");
        }
    }
    harness.wait_for_run_states(&["cancelled"]);
    assert_contains_all(&harness.run_cli_with_input(&["chat"], "hello\n").stdout, &["You said: hello"]);

    // Under another home directory there is no record of the store, and only the broken file names it.
    fs::remove_dir_all(harness.home().join(".local")).unwrap();
    fs::write(harness.config_file(), format!("[[[ {}", valid.replace("storePath", "storPath"))).unwrap();
    assert_stop_succeeds(&harness);
    harness.wait_for_shutdown();
    assert_contains_all(&harness.run_cli(&["sessions"]).stderr, &["ACP_INVALID_CONFIG"]);
}

#[test]
fn a_deleted_state_directory_admits_no_second_gateway_and_stop_still_works() {
    let harness = create_harness_with_short_stop_timeout();
    start_endless_turn(&harness);
    // While paused, the gateway cannot recreate the directory.
    harness.signal_gateway(Signal::STOP);
    fs::remove_dir_all(get_state_directory(&harness)).unwrap();
    assert_contains_all(&harness.run_cli(&["serve"]).stderr, &["Another gateway is running"]);
    harness.signal_gateway(Signal::CONT);
    assert_stop_succeeds(&harness);
    assert!(harness.wait_for_shutdown().success());
    assert_eq!(harness.get_run_states(), ["cancelled"]);
}

#[test]
fn stop_finds_agents_whose_gateway_and_state_directory_are_gone() {
    let harness = create_harness_with_short_stop_timeout();
    harness.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    start_endless_turn(&harness);
    // A running keeper would notice the deletion by itself.
    harness.keepers()[0].signal(Signal::STOP);
    harness.kill_gateway();
    fs::remove_dir_all(get_state_directory(&harness)).unwrap();
    assert_stop_succeeds(&harness);
}
