//! Scenarios that must pass for every agent. A prompt such as `mock:say apple` selects the mock model's response.

use std::fs;
use std::path::PathBuf;

use threadbound_testkit::discord::{GENERAL, Style};
use threadbound_testkit::wait::wait_until;

use crate::fixture::AgentFixture;

pub(crate) const WRITTEN_CONTENT: &str = "written by the mock model\n";
pub(crate) const TOOL_RETURNED_REPLY: &str = "The tool has returned.";

pub(crate) fn streams_an_answer(AgentFixture { harness, thread, .. }: &AgentFixture) {
    let answer = harness.send_and_expect(*thread, "mock:slow 4", &format_ticks(4));

    assert_eq!(answer.content, format_ticks(4));
    assert!(answer.revisions.len() > 1, "the answer came all at once");
    assert_eq!(harness.count_occurrences(GENERAL, "tick"), 0);
}

pub(crate) fn edits_a_file_after_a_click(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    let file = request_edit(fixture);

    harness.approve(*thread);

    harness.wait_for_bot_text(*thread, TOOL_RETURNED_REPLY);
    assert_eq!(fs::read_to_string(file).unwrap(), WRITTEN_CONTENT);
}

pub(crate) fn does_not_write_the_file_after_a_rejection(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    let file = request_edit(fixture);

    harness.reject(*thread);

    wait_for_turn_end(fixture);
    assert!(!file.exists());
}

pub(crate) fn is_cancelled_mid_turn_and_answers_the_next(
    fixture @ AgentFixture { harness, thread, .. }: &AgentFixture,
) {
    harness.send_and_expect(*thread, "mock:slow 600", "tick 1");

    harness.click(*thread, "Stop");

    harness.wait_for_bot_text(*thread, "Cancelled");
    wait_for_turn_end(fixture);
    assert_eq!(harness.count_occurrences(*thread, "ACP_"), 0, "{:#?}", harness.bot_message_texts(*thread));
}

pub(crate) fn keeps_context_after_its_process_is_killed(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    harness.send_and_expect(*thread, "mock:say apple", "You said apple.");
    fixture.wait_until_session_idle(*thread);

    harness.kill_agents();
    wait_until("the keeper has ended", || harness.keepers().is_empty());

    harness.send_and_expect(*thread, "mock:recall", "I remember: apple");
    assert_eq!(
        harness.count_occurrences(*thread, "You said apple."),
        1,
        "replayed history shows: {:#?}",
        harness.bot_message_texts(*thread)
    );
}

pub(crate) fn finishes_its_answer_when_the_gateway_is_killed(
    fixture @ AgentFixture { harness, thread, model, .. }: &AgentFixture,
) {
    harness.send_and_expect(*thread, "mock:slow 8", "tick 1");

    harness.kill_gateway();
    assert_eq!(harness.count_occurrences(*thread, &format_ticks(8)), 0, "the kill came after the answer");
    harness.start_gateway();

    let answer = harness.wait_for_bot_text(*thread, &format_ticks(8));
    wait_for_turn_end(fixture);
    assert_eq!(answer.content, format_ticks(8));
    assert_eq!(
        (harness.count_occurrences(*thread, "tick 0"), harness.count_occurrences(*thread, "ACP_")),
        (1, 0),
        "{:#?}",
        harness.bot_message_texts(*thread)
    );
    assert_eq!(model.count_turn_requests(), 2, "one request for this turn, and one for the next");
}

pub(crate) fn takes_an_approval_that_was_pending_when_the_gateway_was_killed(
    fixture @ AgentFixture { harness, thread, model, .. }: &AgentFixture,
) {
    let file = request_edit(fixture);

    harness.kill_and_restart();
    harness.approve(*thread);

    harness.wait_for_bot_text(*thread, TOOL_RETURNED_REPLY);
    wait_for_turn_end(fixture);
    assert_eq!(fs::read_to_string(file).unwrap(), WRITTEN_CONTENT);
    let counts = ["Working on it.", TOOL_RETURNED_REPLY, "ACP_"].map(|text| harness.count_occurrences(*thread, text));
    assert_eq!(counts, [1, 1, 0], "{:#?}", harness.bot_message_texts(*thread));
    assert_eq!(model.count_turn_requests(), 3, "one request before the tool, one after it, and one for the next turn");
}

/// Returns the file's path once the approval request is shown and before the file is written.
fn request_edit(AgentFixture { harness, thread, .. }: &AgentFixture) -> PathBuf {
    let file = harness.workspace().join("hello.txt");
    harness.send_message(*thread, &format!("mock:write {}", file.display()));
    let approval = harness.wait_for_message(*thread, |message| message.button_with_style(Style::Green).is_some());
    assert!(approval.content.contains("hello.txt"), "the approval does not name the file: {}", approval.content);
    assert!(!file.exists(), "the agent did not wait for an answer");
    file
}

/// Turns run in order, so a reply to a new prompt proves that the previous turn has ended.
pub(crate) fn wait_for_turn_end(AgentFixture { harness, thread, .. }: &AgentFixture) {
    harness.send_and_expect(*thread, "mock:say pear", "You said pear.");
}

/// Returns the complete reply to `mock:slow SECONDS`.
pub(crate) fn format_ticks(seconds: usize) -> String {
    (0..seconds * 4).map(|tick| format!("tick {tick}")).collect::<Vec<_>>().join(" ")
}
