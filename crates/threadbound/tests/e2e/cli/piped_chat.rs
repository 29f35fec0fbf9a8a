//! Non-interactive `chat`: answers on stdout, a meaningful exit status, and no leaked processes.

use rustix::process::Signal;

use crate::fixtures::home::{RunningProcess, TestHome};

#[test]
fn a_first_chat_needs_no_config_and_leaves_no_process() {
    let home = TestHome::new();
    let chat = home.run_with_input("hello\n", "chat");
    assert_eq!((chat.stderr.as_str(), home.list_processes()), ("", vec![]));
    let answer = chat.expect_success();
    assert!(answer.starts_with("I am the demo agent, and I have no model. You said: hello\n"), "{answer}");
    assert!(answer.contains("threadbound chat claude"));

    let _gateway = home.start_gateway();
    assert_eq!(home.list_sessions()[0]["state"], "closed");
}

#[test]
fn bom_and_crlf_input_gives_the_same_answers() {
    let home = TestHome::new();
    let expected = home.run_with_input("one\ntwo\n", "chat demo").expect_success();
    assert_eq!(expected.matches("You said").count(), 2);
    assert_eq!(home.run_with_input("\u{feff}one\r\n\r\n  \r\ntwo", "chat demo").expect_success(), expected);
}

#[test]
fn an_approval_is_denied_unless_the_flag_allows_it_once() {
    let home = TestHome::new();
    let denied = home.run_with_input("approve\n", "chat demo");
    assert!(denied.stderr.contains("--approve") && denied.stderr.contains("+Hello, thread"), "{denied:?}");
    assert!(!denied.stdout.contains("greeting.txt"));
    assert!(denied.exit_code == Some(5) && denied.stdout.contains("You rejected it"), "{denied:?}");
    assert!(home.run_with_input("approve\n", "chat demo --approve").expect_success().contains("You allowed it once"));
}

#[test]
fn gateway_handles_commands_and_spawn_switches_the_chat_session() {
    let home = TestHome::new();
    let answer =
        home.run_with_input("/ACP spawn demo --label second hi there\n/acp status\n", "chat demo").expect_success();
    let (_, status) = answer.split_once("You said: hi there").unwrap();
    assert!(status.contains("second") && !status.contains("You said"), "{answer}");
    assert_eq!(home.list_processes(), []);
}

#[test]
fn rejected_line_fails_the_chat_but_later_lines_run() {
    let chat = TestHome::new().run_with_input("/acp spwan\nstill here\n", "chat demo");
    chat.assert_failure_contains(&["ACP_INVALID_COMMAND", "spawn"]);
    assert!(chat.stdout.contains("You said: still here"));
}

#[test]
fn terminal_escape_sequences_in_agent_output_are_escaped() {
    let answer = TestHome::new().run_with_input("a\x1b[2Jb\n", "chat demo").expect_success();
    assert!(answer.contains("a␛[2Jb"), "{answer}");
}

#[test]
fn a_signal_in_the_middle_of_a_turn_leaves_no_process() {
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let home = TestHome::new();
        let mut chat = home.spawn_command("chat demo");
        chat.send_input("slow\n");
        chat.stdout.wait_for_text("1, ");
        assert_eq!(chat.signal_and_wait(signal).exit_code, Some(128 + signal.as_raw()));
        assert_eq!(home.list_processes(), []);
    }
}

#[test]
fn closed_stdout_ends_the_chat_without_an_error_message() {
    let home = TestHome::new();
    let mut command = home.build_command("chat demo");
    command.stdout(std::io::pipe().unwrap().1);
    let mut chat = RunningProcess::spawn(command);
    chat.send_input("slow\n");
    let output = chat.wait();
    assert_eq!((output.exit_code, output.stderr.as_str(), home.list_processes()), (Some(141), "", vec![]));
}

#[test]
fn attached_session_is_suspended_when_the_chat_exits() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_command("spawn demo --label mine").expect_success();
    assert!(home.run_with_input("again\n", "chat --session mine").expect_success().contains("You said: again"));
    let session = &home.list_sessions()[0];
    assert_eq!((session["state"].as_str(), session["awake"].as_bool()), (Some("idle"), Some(false)));
}

#[test]
fn oversized_line_ends_the_chat_with_an_error() {
    TestHome::new()
        .run_with_input(&"x".repeat((2 << 20) + 1), "chat demo")
        .assert_failure_contains(&["larger than 1 MiB", "No later line"]);
}
