//! `/acp review`, from a thread and from the command line.

use serde_json::Value;
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::create_repository;

fn start_session_with_changes() -> (DiscordHarness, Id) {
    let harness = create_harness();
    create_repository(&harness.workspace());
    harness.start_gateway();
    let thread = harness.spawn_ready_session("--worktree");
    harness.send_and_expect(thread, "/acp review", "no changes to review");
    harness.send_and_expect(thread, "do: write app.txt second", "1 file");
    (harness, thread)
}

#[test]
fn findings_arrive_once_across_a_kill_and_are_applied_once() {
    let (harness, thread) = start_session_with_changes();
    harness.send_and_expect(thread, "/acp review nobody", "There is no agent called `nobody`");
    harness.send_and_expect(thread, "/acp review apply", "has had no review");

    let script = "do: ask-silent rm app.txt; gate middle; shell cat app.txt; say The line is wrong.; think";
    harness.send_and_expect(thread, &format!("/acp review scripted {script}"), "is reviewing the changes");
    harness.agent.wait_for_gate("middle");
    harness.send_and_expect(thread, "/acp review", "already running");
    harness.kill_gateway();
    harness.agent.open_gate("middle");
    harness.start_gateway();

    assert_contains_all(&harness.wait_for_bot_text(thread, "The line is wrong.").content, &["second"]);
    harness.wait_for_button(thread, "Apply");
    let events = harness.query_column("SELECT payload_json FROM acp_events").concat();
    assert_contains_all(&events, &["+second", "rm app.txt"]);
    assert_eq!(harness.count_occurrences(thread, "Approval needed"), 0);
    assert_eq!(harness.count_occurrences(thread, "The line is wrong."), 1);

    harness.click(thread, "Apply");
    assert_contains_all(&harness.wait_for_bot_text(thread, "You said: The agent scripted").content, &["is wrong."]);
    harness.send_and_expect(thread, "/acp review apply", "already applied");
    wait_until("the reviewer has exited", || harness.agents().len() == 1);
}

#[test]
fn review_is_stopped_printed_by_the_command_line_and_deleted_with_its_session() {
    let (harness, thread) = start_session_with_changes();
    harness.send_message(thread, "/acp review scripted do: gate never; think");
    harness.agent.wait_for_gate("never");
    harness.send_message(thread, "/acp cancel");
    harness.wait_for_bot_text(thread, "was stopped");
    wait_until("the reviewer has exited", || harness.agents().len() == 1);

    let key = harness.get_session_key(thread);
    let output = harness.run_cli(&["review", &key, "--json", "scripted", "do: say No findings.; think"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    assert_eq!([&report["state"], &report["findings"]], ["finished", "No findings."]);
    harness.wait_for_bot_text(thread, "has no findings");
    let output = harness.run_cli(&["review", &key, "scripted", "do: fail Out of tokens; think"]);
    assert!(!output.status.success() && output.stderr.contains("Out of tokens"), "{}", output.stderr);

    assert!(harness.run_cli(&["delete", &key]).status.success());
    wait_until("every session is erased", || harness.query_column("SELECT session_key FROM acp_sessions").is_empty());
}
