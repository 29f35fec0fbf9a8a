//! An incomplete run exits with a non-zero status, and a signal to the command cancels the run.

use std::process::{Command, Stdio};

use rustix::process::Signal;
use threadbound_testkit::agent::{AgentBehavior, AgentControl};
use threadbound_testkit::wait::wait_until;

use crate::cli::edge_cases::create_home_with_scripted_agent;
use crate::fixtures::home::RunningProcess;

/// Asserts the status of `spawn --wait`, `prompt` and a piped `chat` that each run `script`.
#[track_caller]
fn assert_statuses(script: &str, flags: &str, expected: i32) {
    let home = create_home_with_scripted_agent();
    let _gateway = home.start_gateway();
    for command in ["spawn scripted --label a --wait -", "prompt a -", "chat scripted"] {
        let output = home.run_with_input(script, &format!("{command} {flags}"));
        assert_eq!(output.exit_code, Some(expected), "{command}: {output:?}");
    }
}

#[test]
fn a_run_whose_approvals_were_all_denied_exits_with_5() {
    assert_statuses("do: ask one; ask two", "", 5);
}

#[test]
fn a_run_with_one_granted_approval_exits_with_0() {
    assert_statuses("do: ask one; options no=reject_once=No; ask two", "--approve", 0);
}

#[test]
fn a_refusal_or_a_truncated_answer_exits_with_4() {
    for stop_reason in ["refusal", "max_tokens", "max_turn_requests"] {
        assert_statuses(&format!("do: say half; end {stop_reason}"), "", 4);
    }
}

#[test]
fn sighup_under_nohup_does_not_cancel_the_run() {
    let home = create_home_with_scripted_agent();
    let (_gateway, agent) = (home.start_gateway(), AgentControl::new(home.path("script")));
    let mut command = Command::new("nohup");
    command.arg(env!("CARGO_BIN_EXE_threadbound")).args(["spawn", "scripted", "--wait", "do: gate hangup; say done"]);
    command.env_clear().env("HOME", home.path("")).env("PATH", "/usr/bin:/bin").current_dir(home.path("project"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let process = RunningProcess::spawn(command);
    agent.wait_for_gate("hangup");
    process.send_signal(Signal::HUP);
    assert_eq!(home.list_sessions()[0]["state"], "running");
    agent.open_gate("hangup");
    assert!(process.wait().expect_success().ends_with("done\n"));
}

#[test]
fn a_provider_error_exits_with_1() {
    assert_statuses("do: fail overloaded", "", 1);
}

#[test]
fn failure_takes_precedence_over_denial_in_a_piped_chat() {
    let output =
        create_home_with_scripted_agent().run_with_input("do: ask\ndo: fail\ndo: ask\nhello\n", "chat scripted");
    assert_eq!(output.exit_code, Some(1), "{output:?}");
}

#[test]
fn sigterm_and_sighup_cancel_the_run_as_sigint_does() {
    let home = create_home_with_scripted_agent();
    let _gateway = home.start_gateway();
    for (signal, label) in [(Signal::INT, "int"), (Signal::TERM, "term"), (Signal::HUP, "hup")] {
        for (command, expected) in
            [(format!("spawn scripted --wait --label {label}"), 3), (format!("prompt {label}"), 1)]
        {
            let process = home.spawn_command(&format!("{command} do: say started; hang"));
            process.stdout.wait_for_text("started");
            assert_eq!(process.signal_and_wait(signal).exit_code, Some(expected), "{command}");
            assert_eq!(home.list_sessions()[0]["state"], "idle");
        }
    }
}

#[test]
fn a_signal_while_the_agent_starts_cancels_the_prompt() {
    let home = create_home_with_scripted_agent();
    let (_gateway, agent) = (home.start_gateway(), AgentControl::new(home.path("script")));
    agent.enable_behavior(AgentBehavior::SlowStart);
    let process = home.spawn_command("spawn scripted --wait --label a never run");
    wait_until("the session exists", || !home.list_sessions().is_empty());
    assert_eq!(process.signal_and_wait(Signal::TERM).exit_code, Some(3));
    agent.open_gate("start");
    home.run_command("prompt a next").expect_success();
    assert_eq!(agent.prompts(), ["next"]);
}
