//! The gateway exits mid-turn, and the terminal output is unaffected.

use rustix::process::Signal;

use crate::fixtures::home::TestHome;

/// Asserts that the demo agent's `slow` answer contains each number once, in order, up to the cancellation.
#[track_caller]
fn assert_consecutive_numbers(answer: &str) {
    let actual = answer.lines().nth(1).unwrap();
    let full_sequence: String = (1..100).map(|number| format!("{number}, ")).collect();
    assert!(full_sequence.starts_with(actual), "{answer}");
}

#[test]
fn a_prompt_loses_and_repeats_nothing_when_the_gateway_is_killed_or_upgraded() {
    let home = TestHome::new();
    let gateway = home.start_gateway();
    home.run_command("spawn demo --label a").expect_success();
    let prompt = home.spawn_command("prompt a slow");
    prompt.stdout.wait_for_text("2, ");
    gateway.signal_and_wait(Signal::KILL);
    let gateway = home.start_gateway();
    prompt.stdout.wait_for_text("5, ");
    gateway.signal_and_wait(Signal::TERM).expect_success();
    let _gateway = home.start_gateway();
    prompt.stdout.wait_for_text("8, ");
    assert_consecutive_numbers(&prompt.signal_and_wait(Signal::INT).stdout);
}

#[test]
fn chat_takes_over_when_the_hosting_chat_exits() {
    let home = TestHome::new();
    let mut host_chat = home.spawn_command("chat demo");
    host_chat.send_input("first\n");
    host_chat.stdout.wait_for_text("You said: first");
    let mut client_chat = home.spawn_command("chat demo");
    client_chat.send_input("slow\n");
    client_chat.stdout.wait_for_text("1, ");
    host_chat.close_stdin_and_wait().expect_success();
    client_chat.stdout.wait_for_text("20, ");
    assert_consecutive_numbers(&client_chat.signal_and_wait(Signal::TERM).stdout);
    assert_eq!(home.list_processes(), []);
}

#[test]
fn ctrl_c_on_the_gateway_ends_every_agent_and_the_session_resumes_later() {
    let home = TestHome::new();
    let gateway = home.start_gateway();
    home.run_command("spawn demo --label a").expect_success();
    home.run_command("prompt a slow --no-wait").expect_success();
    gateway.signal_and_wait(Signal::INT).expect_success();
    assert_eq!(home.list_processes(), []);
    assert!(home.run_with_input("back\n", "chat --session a").expect_success().contains("You said: back"));
}

#[test]
fn stop_also_ends_the_embedded_gateway_of_a_chat() {
    let home = TestHome::new();
    let mut chat = home.spawn_command("chat demo");
    chat.send_input("slow\n");
    chat.stdout.wait_for_text("1, ");
    home.run_command("stop").expect_success();
    chat.wait().assert_failure_contains(&["was stopped"]);
    assert_eq!(home.list_processes(), []);
}

#[test]
fn chat_hands_its_store_over_to_serve_mid_turn() {
    let home = TestHome::new();
    let mut chat = home.spawn_command("chat demo");
    chat.send_input("slow\n");
    chat.stdout.wait_for_text("1, ");
    let gateway = home.start_gateway();
    let printed_count = chat.stdout.text().matches(", ").count();
    chat.stdout.wait_for_text(&format!("{}, ", printed_count + 3));
    assert_consecutive_numbers(&chat.signal_and_wait(Signal::TERM).stdout);
    gateway.signal_and_wait(Signal::INT).expect_success();
    assert_eq!(home.list_processes(), []);
}
