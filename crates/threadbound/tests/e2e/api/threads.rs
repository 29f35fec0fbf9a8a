//! A script starts a session in a platform's thread.

use std::process::{Child, Stdio};

use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::{CommandOutput, DiscordHarness};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness};

fn spawn_to_channel(harness: &DiscordHarness, args: &[&str]) -> CommandOutput {
    harness.run_cli(&[&["spawn", "--to", &format!("discord:{GENERAL}")], args].concat())
}

fn start_spawn_with_wait(harness: &DiscordHarness, prompt: &str) -> Child {
    let mut command = harness.build_command(&["spawn", "--to", &format!("discord:{GENERAL}"), "--wait", prompt]);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn wait_for_exit_code(mut command: Child) -> Option<i32> {
    wait_until("the command ends", || command.try_wait().unwrap()).code()
}

/// Waits for the spawned session's thread, whose id is that of its root message.
fn wait_for_session_thread(harness: &DiscordHarness) -> Id {
    let thread = harness.wait_for_bot_text(GENERAL, "started").id;
    harness.wait_for_bot_text(thread, "Write here");
    thread
}

#[test]
fn wait_prints_the_answer_and_the_thread_receives_it() {
    let harness = start_harness();
    let output = spawn_to_channel(&harness, &["--wait", "fix the failing build"]);
    let thread = wait_for_session_thread(&harness);
    assert_eq!(output.stdout, format!("{}\nYou said: fix the failing build\n", harness.get_session_key(thread)));
    assert!(output.status.success());
    assert_contains_all(&output.stderr, &["https://discord.com/channels/", &thread.to_string()]);
    harness.assert_session_responds(thread);
    assert_eq!(
        (
            harness.count_occurrences(thread, "You said: fix the failing build"),
            harness.bot_message_texts(GENERAL).len()
        ),
        (1, 1)
    );
}

#[test]
fn spawn_without_wait_returns_once_the_thread_exists_and_approvals_go_to_it() {
    let harness = start_harness();
    let output = spawn_to_channel(&harness, &["scripted", "do: gate later; ask"]);
    let thread = wait_for_session_thread(&harness);
    assert_eq!((output.status.code(), output.stdout.trim()), (Some(0), &*harness.get_session_key(thread)));
    harness.agent.open_gate("later");
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
}

#[test]
fn wait_survives_an_approval_and_a_crash() {
    let harness = start_harness();
    let (command, thread) = (start_spawn_with_wait(&harness, "do: ask"), wait_for_session_thread(&harness));
    harness.wait_for_bot_text(thread, "Approval needed");
    harness.kill_and_restart();
    harness.approve(thread);
    assert_eq!(wait_for_exit_code(command), Some(0));
    harness.wait_for_bot_text(thread, "Outcome: allow.");
}

#[test]
fn exit_code_distinguishes_cancelled_from_failed_runs() {
    let harness = start_harness();
    let (command, thread) = (start_spawn_with_wait(&harness, "do: say busy; hang"), wait_for_session_thread(&harness));
    wait_until("the agent has the prompt", || harness.agent.prompts().len() == 1);
    harness.send_message(thread, "/acp cancel");
    assert_eq!(wait_for_exit_code(command), Some(3));
    assert_eq!(wait_for_exit_code(start_spawn_with_wait(&harness, "do: fail broken")), Some(1));
}

#[test]
fn unknown_channel_fails_and_runs_no_prompt() {
    let harness = start_harness();
    for (destination, expected_error) in
        [("discord:42", "ACP_"), ("discord:general", "ACP_"), ("slack:C1", "discord:CHANNEL")]
    {
        let output = harness.run_cli(&["spawn", "--to", destination, "--wait", "fix the build"]);
        assert_eq!(output.status.code(), Some(1));
        assert_contains_all(&output.stderr, &[expected_error]);
    }
    harness.wait_for_sessions_closed();
    assert!(harness.agent.prompts().is_empty());
}

#[test]
fn invalid_spawn_is_rejected_immediately() {
    let harness = create_harness();
    harness.configure("channels.discord.allowChannels", ["42"]).start_gateway();
    assert_contains_all(
        &spawn_to_channel(&harness, &["fix the build"]).stderr,
        &["ACP_POLICY_REFUSED", "allowChannels"],
    );
    assert_contains_all(&spawn_to_channel(&harness, &["--wait"]).stderr, &["requires a prompt"]);
    assert_contains_all(&spawn_to_channel(&harness, &["--approve", "fix the build"]).stderr, &["--wait"]);
}
