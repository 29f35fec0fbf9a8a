//! Approvals cannot be disabled by the agent's config, and provider errors are reported as failed turns.

use std::fs;

use serde_json::json;
use threadbound_testkit::discord::Style;
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixture::AgentFixture;
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::create_repository;
use crate::scenarios::{TOOL_RETURNED_REPLY, wait_for_turn_end};

const STOP_NOTICE: &str = "stopped with the agent";

#[test]
fn opencode_1_asks_before_a_shell_command_whatever_its_config_files_allow() {
    assert_asks_before_a_shell_command(Agent::OpenCode);
}

#[test]
fn opencode_2_asks_before_a_shell_command_whatever_its_config_files_allow() {
    assert_asks_before_a_shell_command(Agent::OpenCode2);
}

fn assert_asks_before_a_shell_command(agent: Agent) {
    let fixture = AgentFixture::with_setup(agent, "", |harness| {
        let allow_all = json!({ "bash": "allow", "*": "allow" });
        let project_config = json!({ "permission": allow_all, "agent": { "build": { "permission": allow_all } } });
        let user_directory = harness.home().join(".config/opencode");
        create_repository(&harness.workspace());
        fs::write(harness.workspace().join("opencode.json"), project_config.to_string()).unwrap();
        fs::create_dir_all(&user_directory).unwrap();
        fs::write(user_directory.join("opencode.json"), json!({ "permission": allow_all }).to_string()).unwrap();
    });
    let (harness, thread) = (&fixture.harness, fixture.thread);
    let marker = harness.workspace().join("marker");

    harness.send_message(thread, "mock:shell touch marker");

    let reply = harness.wait_for_message(thread, |message| {
        message.button_with_style(Style::Green).is_some() || message.content.contains(TOOL_RETURNED_REPLY)
    });
    assert!(!marker.exists(), "the command ran without an approval");
    assert!(reply.content.contains("touch marker"), "{reply:?}");
    harness.approve(thread);
    harness.wait_for_bot_text(thread, TOOL_RETURNED_REPLY);
    assert!(marker.exists());
}

#[test]
fn opencode_1_asks_before_an_mcp_tool_of_another_server() {
    assert_asks_before_an_mcp_tool(Agent::OpenCode);
}

#[test]
fn opencode_2_asks_before_an_mcp_tool_of_another_server() {
    assert_asks_before_an_mcp_tool(Agent::OpenCode2);
}

fn assert_asks_before_an_mcp_tool(agent: Agent) {
    let fixture = AgentFixture::with_setup(agent, "", |harness| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/agents/notes_server.py");
        let args = json!([script, harness.workspace().join("marker")]);
        harness.configure("acp.mcpServers.notes", json!({ "command": "/usr/bin/python3", "args": args }));
    });
    let (harness, thread) = (&fixture.harness, fixture.thread);
    let marker = harness.workspace().join("marker");
    // Version 2 connects to its servers in the background.
    harness.send_and_expect(thread, "mock:say hello", "You said hello.");
    wait_until("the server's tools are listed", || marker.with_extension("listed").exists());

    harness.send_message(thread, "mock:note");

    harness.wait_for_message(thread, |message| {
        message.button_with_style(Style::Green).is_some() || message.content.contains(TOOL_RETURNED_REPLY)
    });
    assert!(!marker.exists(), "the tool ran without an approval");
    harness.approve(thread);
    harness.wait_for_bot_text(thread, TOOL_RETURNED_REPLY);
    assert!(marker.exists());

    harness.send_and_expect(thread, "mock:fail 400", "ACP_TURN_FAILED");
    harness.send_and_expect(thread, "mock:say again", "You said again.");
    assert_eq!(harness.count_occurrences(thread, STOP_NOTICE), 0, "{:#?}", harness.bot_message_texts(thread));
}

pub(crate) fn provider_error_fails_the_turn_and_stops_no_background_process(
    fixture @ AgentFixture { harness, thread, .. }: &AgentFixture,
) {
    fixture.send_and_approve(*thread, "mock:shell echo hello", TOOL_RETURNED_REPLY);

    harness.send_and_expect(*thread, "mock:fail 400", "ACP_TURN_FAILED");

    wait_for_turn_end(fixture);
    harness.wait_for_run_states(&["completed", "failed", "completed"]);
    assert_eq!(harness.count_occurrences(*thread, STOP_NOTICE), 0, "{:#?}", harness.bot_message_texts(*thread));
}

pub(crate) fn provider_error_leaves_the_background_process_running(
    fixture @ AgentFixture { harness, thread, agent, .. }: &AgentFixture,
) {
    // Codex returns while a command is still running, and kills the background processes of a command that has exited.
    let detach = if matches!(agent, Agent::Codex) { "" } else { ">/dev/null 2>&1 &" };
    fixture.send_and_approve(*thread, &format!("mock:shell tail -f /dev/null {detach}"), TOOL_RETURNED_REPLY);

    harness.send_and_expect(*thread, "mock:fail 400", "rejected the request");

    harness.send_and_expect(*thread, "mock:say again", "You said again.");
    assert_eq!(harness.count_occurrences(*thread, STOP_NOTICE), 0);
    fixture.wait_until_session_idle(*thread);
    harness.send_and_expect(*thread, "/new", STOP_NOTICE);
}
