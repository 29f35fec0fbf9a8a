//! Turns that the demo agent cannot produce, run with the scripted agent.

use std::path::Path;

use threadbound_testkit::agent::AgentControl;

use crate::fixtures::home::TestHome;

pub(crate) fn create_home_with_scripted_agent() -> TestHome {
    let home = TestHome::new();
    let program = Path::new(env!("CARGO_BIN_EXE_threadbound")).with_file_name("examples/scripted-agent");
    assert!(program.exists(), "run `cargo build --example scripted-agent` first");
    let directory = AgentControl::new(home.path("script")).directory().to_owned();
    home.write_config(&format!(
        "[acp.agents.scripted]\ncommand = {program:?}\nargs = [{directory:?}]\nsandbox.writePaths = [{directory:?}]"
    ));
    home
}

#[test]
fn a_failed_turn_fails_the_script_and_the_next_line_still_runs() {
    let home = create_home_with_scripted_agent();
    let chat = home.run_with_input("do: say half; fail out of credit\nnext\n", "chat scripted");
    chat.assert_failure_contains(&["ACP_TURN_FAILED", "out of credit"]);
    assert_eq!((chat.stdout.as_str(), home.list_processes()), ("half\nYou said: next\n", vec![]));
}

#[test]
fn tools_plans_and_thoughts_go_to_stderr() {
    let script = "do: think hmm; plan read, fix; tool grep; tool-done; say found\n";
    let chat = create_home_with_scripted_agent().run_with_input(script, "chat scripted");
    assert_eq!(chat.stderr, "[>] read\n[ ] fix\n• grep\n");
    assert_eq!(chat.expect_success(), "found\n");
}

#[test]
fn text_that_comes_after_its_turn_is_shown_at_the_prompt() {
    let home = create_home_with_scripted_agent();
    let mut chat = home.spawn_on_terminal("chat scripted");
    chat.send_at_prompt("talking to scripted", "do: say first\\sword; end; gate late; say last\\sword\r");
    chat.send_at_prompt("first word", "");
    AgentControl::new(home.path("script")).open_gate("late");
    chat.send_at_prompt("last word", "/exit\r");
    chat.wait().expect_success();
}

#[test]
fn the_approve_flag_never_allows_always() {
    let script = "do: options always=allow_always=Always, no=reject_once=No; ask rm -r build\n";
    let chat = create_home_with_scripted_agent().run_with_input(script, "chat scripted --approve");
    assert!(chat.stderr.contains("│ rm -r build") && chat.stderr.contains("only allows once"), "{chat:?}");
    assert_eq!((chat.exit_code, chat.stdout.as_str()), (Some(5), "Outcome: no.\n"));
}
