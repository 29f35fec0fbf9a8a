//! SIGHUP reloads the config without interrupting a turn.

use std::fs;

use threadbound_testkit::discord::{COLLEAGUE, GENERAL, OWNER, STRANGER};
use threadbound_testkit::harness::{DiscordHarness, Signal};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};

/// Sends SIGHUP, and returns the log output of the reload.
#[track_caller]
pub(crate) fn reload_config(harness: &DiscordHarness) -> String {
    let log_offset = harness.read_log().len();
    harness.signal_gateway(Signal::HUP);
    wait_until("the gateway has read the file", || {
        Some(harness.read_log()[log_offset..].to_owned())
            .filter(|new_output| new_output.contains("reloaded") && new_output.ends_with('\n'))
    })
}

#[test]
fn disabling_dispatch_finishes_the_turn_and_holds_the_queue_until_reenabled() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.send_message(thread, "queued");
    harness.wait_for_run_states(&["running", "queued"]);
    reload_config(harness.configure("acp.dispatch.enabled", false).configure("acp.allowedAgents", ["demo"]));
    harness.send_and_expect(thread, "refused", "`acp.dispatch.enabled`");
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
    harness.wait_for_run_states(&["completed", "queued"]);
    reload_config(harness.configure("acp.dispatch.enabled", true).configure("acp.allowedAgents", ()));
    harness.wait_for_bot_text(thread, "You said: queued");
    assert_eq!((harness.agent.prompts().len(), harness.agent.calls("initialize").len()), (2, 1));
}

#[test]
fn allowlists_limits_and_agents_apply_immediately() {
    let (harness, thread) = start_harness_with_session();
    harness.configure("channels.discord.allowFrom", [OWNER, STRANGER]).configure("acp.runtime.maxInflightRuns", 1);
    reload_config(harness.configure("acp.agents.scripted.model", "large"));
    harness.discord.send_message(COLLEAGUE, thread, "from someone who was removed");
    harness.discord.send_message(STRANGER, thread, "do: say welcome; hang");
    harness.wait_for_bot_text(thread, "welcome");
    harness.send_and_expect(thread, "one too many", "`acp.runtime.maxInflightRuns` is 1");
    assert_eq!(harness.agent.prompts().len(), 1);
    harness.send_and_expect(harness.spawn_ready_session(""), "do: model", "Model: large.");
}

#[test]
fn invalid_or_missing_file_keeps_the_old_config() {
    let (harness, thread) = start_harness_with_session();
    harness.configure("acp.enabled", false).configure("acp.maxConcurrentSessions", "many");
    assert_contains_all(&reload_config(&harness), &["not reloaded", "`acp.maxConcurrentSessions`"]);
    harness.assert_session_responds(thread);
    fs::remove_file(harness.config_file()).unwrap();
    assert_contains_all(&reload_config(&harness), &["not reloaded"]);
    harness.assert_session_responds(thread);
    reload_config(harness.configure("acp.maxConcurrentSessions", 2));
    harness.send_and_expect(GENERAL, "/acp spawn", "`acp.enabled`");
}

#[test]
fn new_token_requires_a_restart_and_the_old_one_keeps_working() {
    let (harness, thread) = start_harness_with_session();
    let log_output = reload_config(harness.configure("channels.discord.token", "a.rotated-token.that-is-long"));
    assert!(log_output.contains("need a restart") && !log_output.contains("rotated"), "{log_output}");
    harness.assert_session_responds(thread);
}
