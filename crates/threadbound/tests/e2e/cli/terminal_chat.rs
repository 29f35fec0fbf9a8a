//! Interactive `chat` on a terminal.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::fixtures::home::TestHome;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

#[test]
fn user_approves_cancels_exits_and_resumes() {
    let home = TestHome::new();
    let mut chat = home.spawn_on_terminal("chat");
    chat.send_at_prompt("talking to demo", "approve\r");
    chat.stdout.wait_for_text("+Hello, thread");
    chat.send_at_prompt("3. Reject", "7\r");
    chat.send_at_prompt("Answer with a number", "2\r");
    chat.send_at_prompt("allowed it permanently", "slow\r");
    chat.stdout.wait_for_text("1, ");
    chat.send_signal(Signal::INT);
    chat.send_at_prompt("Cancelled.", "\x1b[200~two\nlines\x1b[201~\r");
    chat.send_at_prompt("You said: two\r\nlines", CTRL_D);
    let output = chat.wait().expect_success();
    assert_eq!(home.list_processes(), []);

    let resume_arguments = output.rsplit_once("`threadbound ").unwrap().1.split('`').next().unwrap();
    let mut chat = home.spawn_on_terminal(resume_arguments);
    chat.send_at_prompt("talking to demo", &format!("{UP}\r"));
    chat.send_at_prompt("You said: two\r\nlines", "/exit\r");
    chat.wait().expect_success();
    let history = home.path(".local/state/threadbound/threadbound.history").metadata().unwrap();
    assert_eq!(history.permissions().mode() & 0o077, 0);
}

#[test]
fn a_typed_stop_cancels_the_turn_and_any_other_line_runs_next() {
    let home = TestHome::new();
    let mut chat = home.spawn_on_terminal("chat demo");
    chat.send_at_prompt("talking to demo", "slow\r");
    chat.stdout.wait_for_text("1, ");
    chat.send_input("stop using tabs\rStop!\r");
    chat.stdout.wait_for_text("Cancelled.");
    chat.send_at_prompt("You said: stop using tabs", CTRL_D);
    assert!(!chat.wait().expect_success().contains("100. Done."));
}

#[test]
fn ctrl_c_at_a_question_cancels_the_turn() {
    let home = TestHome::new();
    let mut chat = home.spawn_on_terminal("chat demo");
    chat.send_at_prompt("talking to demo", "approve\r");
    chat.send_at_prompt("3. Reject", CTRL_C);
    chat.send_at_prompt("Cancelled.", CTRL_D);
    assert!(!chat.wait().expect_success().contains("You allowed"));
}

#[test]
fn lines_typed_ahead_are_prompts_and_never_answer_a_question() {
    let home = TestHome::new();
    let mut chat = home.spawn_on_terminal("chat demo");
    chat.send_at_prompt("talking to demo", "approve\ry\r");
    chat.send_at_prompt("3. Reject", "n\r");
    chat.stdout.wait_for_text("You rejected it");
    chat.send_at_prompt("You said: y", CTRL_D);
    chat.wait().expect_success();
}

#[test]
fn a_session_that_was_never_prompted_is_closed() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    let mut chat = home.spawn_on_terminal("chat demo");
    chat.send_at_prompt("talking to demo", &format!("half a thought{CTRL_C}"));
    chat.send_at_prompt("half a thought", CTRL_D);
    assert!(!chat.wait().expect_success().contains("--session"));
    assert_eq!(home.list_sessions()[0]["state"], "closed");
}

#[test]
fn output_from_another_client_is_shown_at_the_prompt() {
    let home = TestHome::new();
    let mut chat = home.spawn_on_terminal("chat demo --label shared");
    chat.send_at_prompt("talking to demo", "");
    home.run_command("prompt shared from elsewhere").expect_success();
    chat.stdout.wait_for_text("You said: from elsewhere");
    chat.signal_and_wait(Signal::HUP);
    assert_eq!(home.list_processes(), []);
}
