//! Each invalid input produces one error with its cause and fix, and leaves no partial state.

use std::fs;

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, Route, TOKEN};

use crate::fixtures::harness::{
    HarnessExt, assert_contains_all, create_harness, start_harness, start_harness_with_session,
};

#[test]
fn invalid_command_gets_one_error_and_creates_nothing() {
    let harness = create_harness();
    harness.configure("acp.agents.absent.command", "no-such-program").start_gateway();
    let cases: [(&str, &[&str]); 10] = [
        ("/acp spawn scriptd", &["scriptd", "scripted"]),
        ("/acp spawn absent", &["no-such-program", "Install", "acp.agents.absent.command"]),
        ("/acp spawn --lable x", &["--lable", "--label"]),
        ("/acp spawn --mode forever", &["forever", "oneshot"]),
        ("/acp spawn --cwd /usr", &["/usr", "acp.workspaceRoots"]),
        ("/acp spawn --thread here", &["cannot be bound to a channel"]),
        ("/acp spwan", &["spwan", "spawn"]),
        ("/acp close nobody", &["nobody", "/acp sessions"]),
        ("/acp cancel", &["is not bound to a session"]),
        ("/acp steer", &["Usage"]),
    ];
    for (command, expected) in cases {
        assert_contains_all(&harness.send_and_expect(GENERAL, command, "ACP_").content, expected);
    }
    harness.wait_until_idle();
    assert_eq!(harness.bot_message_texts(GENERAL).len(), cases.len());
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), [""; 0]);
    assert!(harness.discord.inspect(|state| state.threads_in(GENERAL).is_empty()));
}

#[test]
fn missing_interpreter_is_reported() {
    let harness = create_harness();
    harness.configure("acp.agents.scripted.command", "/usr/bin/env");
    harness.configure("acp.agents.scripted.args", ["no-such-node", "agent.js"]).start_gateway();
    let thread = harness.spawn_thread("");
    assert_contains_all(
        &harness.wait_for_bot_text(thread, "ACP_SESSION_INIT_FAILED").content,
        &["no-such-node", "PATH"],
    );
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
}

#[test]
fn an_agent_that_is_logged_out_at_its_start_is_tried_once_and_works_once_fixed() {
    let harness = start_harness();
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    let thread = harness.spawn_thread("scripted hello");
    harness.wait_for_bot_text(thread, "not logged in");
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
    assert_eq!((harness.count_occurrences(thread, "⚠️"), harness.agent.calls("session/new").len()), (1, 1));
    harness.agent.disable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.send_message(thread, "/acp spawn");
    harness.assert_session_responds(thread);
}

#[test]
fn an_agent_that_is_logged_out_at_a_prompt_is_tried_once_and_works_once_fixed() {
    let (harness, thread) = start_harness_with_session();
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtPrompt);
    harness.send_and_expect(thread, "hello", "not logged in");
    harness.agent.disable_behavior(AgentBehavior::LoggedOutAtPrompt);
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["hello", "carry on"]);
    assert_eq!(harness.count_occurrences(thread, "⚠️"), 1);
}

#[test]
fn agent_startup_timeout_reports_its_redacted_stderr() {
    let harness = create_harness();
    let key = "the-agents-own-api-key";
    harness
        .configure("acp.runtime.startupTimeoutMs", 2000)
        .configure("acp.agents.scripted.env.ZZ_KEY", key)
        .start_gateway();
    harness.agent.enable_behavior(AgentBehavior::NeverInitialize);
    let thread = harness.spawn_thread("");
    let notice = harness.wait_for_bot_text(thread, "ACP_SESSION_INIT_FAILED");
    assert_contains_all(&notice.content, &["still warming up", "startupTimeoutMs", "ZZ_KEY="]);
    assert!(!notice.content.contains(key) && !harness.read_log().contains(key));
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
}

#[test]
fn thread_creation_failure_closes_the_session() {
    let harness = start_harness();
    harness.discord.inject(FaultRule::on(Route::ThreadFromMessage, FaultKind::Fail(403)).repeat_until_released());
    harness.send_and_expect(GENERAL, "/acp spawn scripted hello", "ACP_SESSION_INIT_FAILED");
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
    assert_eq!(harness.agent.prompts(), [""; 0]);
}

#[test]
fn a_bad_config_stops_start_up_and_names_the_key() {
    let harness = create_harness();
    harness.configure("acp.maxConcurentSessions", 3);
    let output = harness.run_cli(&["serve"]);
    assert!(!output.status.success());
    assert_contains_all(&output.stderr, &["maxConcurentSessions", "maxConcurrentSessions", "threadbound.toml"]);
    harness.configure("acp.maxConcurentSessions", ()).configure("acp.maxConcurrentSessions", "many");
    assert_contains_all(&harness.run_cli(&["serve"]).stderr, &["maxConcurrentSessions", "an integer"]);
    assert!(!fs::exists(harness.store_file()).unwrap());
}

#[test]
fn a_wrong_token_or_a_missing_intent_ends_the_gateway_with_the_fix() {
    let harness = create_harness();
    harness.configure("channels.discord.token", "a.wrong.token-that-is-long");
    let output = harness.run_cli(&["serve"]);
    assert!(!output.status.success() && !output.stderr.contains("a.wrong.token"), "{output:?}");
    assert_contains_all(&output.stderr, &["token"]);

    harness
        .configure("channels.discord.token", TOKEN)
        .discord
        .update_settings(|settings| settings.message_content_intent = false);
    let output = harness.run_cli(&["serve"]);
    assert!(!output.status.success());
    assert_contains_all(&output.stderr, &["Message Content"]);
    assert_eq!(harness.discord.inspect(|state| state.gateway_stats().identifies), 1);
}

#[test]
fn disabled_dispatch_binds_sessions_and_rejects_prompts() {
    let harness = create_harness();
    let thread = harness.configure("acp.dispatch.enabled", false).start_with_session();
    assert_contains_all(
        &harness.send_and_expect(thread, "hello", "ACP_DISPATCH_DISABLED").content,
        &["acp.dispatch.enabled"],
    );
    let output = harness.run_cli(&["spawn", "scripted", "--wait", "hello"]);
    assert!(!output.status.success() && output.stderr.contains("ACP_DISPATCH_DISABLED"), "{output:?}");
    assert_eq!(harness.agent.prompts(), [""; 0]);
}

#[test]
fn agent_login_hint_is_included_in_the_error() {
    let harness = start_harness();
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    let thread = harness.spawn_thread("");
    assert_contains_all(&harness.wait_for_bot_text(thread, "not logged in").content, &["scripted-agent login"]);
}

#[test]
fn spawn_whose_root_message_is_deleted_leaves_no_partial_state() {
    let harness = start_harness();
    let fault_rule = harness.discord.inject(FaultRule::on(Route::ThreadFromMessage, FaultKind::HoldRequest));
    let message = harness.send_message(GENERAL, "/acp spawn scripted hello");
    harness.discord.wait_until_triggered(fault_rule);
    harness.discord.delete_message(message);
    harness.discord.release(fault_rule);
    harness.wait_for_bot_text(GENERAL, "ACP_SESSION_INIT_FAILED");
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
    assert_eq!(harness.agent.prompts().len(), 0);
}

#[test]
fn session_with_a_missing_backend_or_agent_does_not_fall_back() {
    let (harness, thread) = start_harness_with_session();
    harness.kill_all_processes();
    harness.configure("acp.defaultAgent", "demo").configure("acp.allowedAgents", ["demo"]).start_gateway();
    harness.send_and_expect(thread, "hello", "acp.allowedAgents");
    harness.kill_gateway();
    harness.open_store().execute("UPDATE acp_sessions SET backend = 'retired'", []).unwrap();
    harness.start_gateway();
    harness.send_and_expect(thread, "hello", "ACP_BACKEND_MISSING");
    harness.send_and_expect(thread, "/acp close", "is closed");
    assert_eq!(harness.agent.prompts(), [""; 0]);
}
