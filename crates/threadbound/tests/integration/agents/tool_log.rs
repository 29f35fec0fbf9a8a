//! The record of a real agent's tool calls.

use crate::fixture::AgentFixture;
use crate::scenarios::TOOL_RETURNED_REPLY;

pub(crate) fn has_a_failing_command_and_its_output_in_the_log(
    fixture @ AgentFixture { harness, thread, .. }: &AgentFixture,
) {
    fixture.send_and_approve(*thread, "mock:shell git -C no-such-file status", TOOL_RETURNED_REPLY);
    harness.wait_for_bot_text(*thread, "1 tool call, 1 failed");

    let log = harness.send_and_expect(*thread, "/acp log", "Turn 1").content;

    assert!(log.contains("✗ 1.") && log.contains("git -C no-such-file status"), "{log}");
    assert!(log.contains("No such file or directory"), "{log}");
}
