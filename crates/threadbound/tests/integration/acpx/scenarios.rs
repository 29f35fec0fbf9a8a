//! Scenarios that must pass on every version of acpx.

use std::fs;

use serde_json::json;
use threadbound_testkit::agent::{AgentBehavior, tokens};

use crate::fixture::AcpxFixture;
use crate::openclaw;

const CONTEXT_LOST_NOTICE: &str = "started a new one";
const PERMISSIONS_KEY: &str = "acp.backends.acpx.permissions";

pub(crate) fn a_session_keeps_its_context_is_cancelled_and_closes_leaving_nothing(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; grandchildren; say noted", "noted");
    fixture.run_turn(thread, "do: recall", "I remember: plum.");

    fixture.send_and_expect(thread, "do: say waiting; hang", "waiting");
    fixture.send_message(thread, "/acp cancel");
    fixture.wait_for_state("idle");
    assert_eq!(fixture.agent.calls("session/cancel").len(), 1);
    fixture.run_turn(thread, "do: say still\\s; recall", "still I remember: plum.");

    fixture.send_and_expect(thread, "/acp close", "is closed");
    fixture.wait_until_agents_exit();
    assert_eq!(fixture.read_session_records().iter().map(|record| &record["closed"]).collect::<Vec<_>>(), [true]);
    assert_eq!(
        (fixture.count_occurrences(thread, "⚠️"), fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE)),
        (0, 0)
    );
}

pub(crate) fn a_turn_outlives_a_killed_gateway(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.send_and_expect(thread, r"do: say one\s; gate middle; stream 200; gate end; say two", "one");
    fixture.kill_gateway();
    fixture.agent.open_gate("middle");
    fixture.agent.wait_for_gate("end");
    fixture.start_gateway();
    fixture.agent.open_gate("end");
    fixture.wait_for_state("idle");
    assert_eq!(
        fixture.count_occurrences(thread, &format!("one {}two", tokens(200))),
        1,
        "{:?}",
        fixture.bot_message_texts(thread)
    );
    assert_eq!((fixture.agent.prompts().len(), fixture.count_occurrences(thread, "⚠️")), (1, 0));

    assert!(fixture.run_cli(&["stop"]).status.success());
    fixture.wait_for_shutdown();
    assert_eq!(fixture.processes(), []);
}

pub(crate) fn suspended_session_resumes_with_its_context_and_no_replay(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; say noted", "noted");
    fixture.suspend_session(thread);
    fixture.run_turn(thread, "do: recall", "I remember: plum.");
    assert_eq!(
        (fixture.count_occurrences(thread, "noted"), fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE)),
        (1, 0)
    );

    fixture.suspend_session(thread);
    fixture.send_and_expect(thread, "/acp close", "is closed");
    fixture.wait_until("acpx has closed its record", || {
        fixture.read_session_records().iter().all(|record| record["closed"] == true)
    });
    fixture.wait_until_agents_exit();
}

pub(crate) fn close_of_an_agent_that_is_already_stopping_closes_its_record(fixture: AcpxFixture) {
    fixture.configure("acp.runtime.stopTimeoutMs", 15_000);
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: say noted", "noted");

    // The reset stops the agent, which takes longer than the close takes to arrive.
    fixture.send_message(thread, "/new");
    fixture.send_and_expect(thread, "/acp close", "is closed");

    fixture.wait_until("acpx has closed its record", || {
        fixture.read_session_records().iter().all(|record| record["closed"] == true)
    });
    fixture.wait_until_agents_exit();
}

pub(crate) fn failed_session_load_is_reported_once(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; say noted", "noted");
    fixture.suspend_session(thread);
    fixture.agent.enable_behavior(AgentBehavior::LoadNotFound);
    fixture.run_turn(thread, "do: recall", "I remember: nothing.");
    fixture.agent.disable_behavior(AgentBehavior::LoadNotFound);
    fixture.run_turn(thread, "hello", "You said: hello");
    assert_eq!(fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE), 1, "{:?}", fixture.bot_message_texts(thread));
}

pub(crate) fn reset_clears_context_without_a_warning(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; say noted", "noted");
    fixture.send_and_expect(thread, "/new", "Context cleared");
    fixture.run_turn(thread, "do: recall", "I remember: nothing.");
    assert_eq!(fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE), 0);
}

pub(crate) fn an_agent_that_dies_fails_its_turn_and_the_next_resumes(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; say noted", "noted");
    fixture.send_and_expect(thread, "do: say going; crash", "ACP_TURN_FAILED");
    fixture.run_turn(thread, "do: recall", "I remember: plum.");
    assert_eq!((fixture.agent.prompts().len(), fixture.count_occurrences(thread, "⚠️")), (3, 1));
    let prompt_processes = fixture.processes().into_iter().filter(|process| process.args.contains(&"prompt".into()));
    assert_eq!(prompt_processes.collect::<Vec<_>>(), []);
}

pub(crate) fn orphans_of_a_killed_keeper_exit_before_the_session_resumes(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; say noted", "noted");
    fixture.send_and_expect(thread, "do: say waiting; hang", "waiting");
    fixture.kill_keepers();
    fixture.wait_for_bot_text(thread, "ACP_TURN_FAILED");
    fixture.wait_until_agents_exit();
    fixture.run_turn(thread, "do: recall", "I remember: plum.");
    assert_eq!((fixture.agent.prompts().len(), fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE)), (3, 0));
}

pub(crate) fn agent_that_ignores_a_cancel_is_killed(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: remember plum; say noted", "noted");
    fixture.send_and_expect(thread, "do: deaf; say waiting; hang", "waiting");
    fixture.send_message(thread, "/acp cancel");
    fixture.wait_until_agents_exit();
    fixture.run_turn(thread, "do: recall", "I remember: plum.");
}

pub(crate) fn a_prompt_reaches_the_agent_as_it_was_typed(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    let prompts = ["[1,2,3]", r#"[{"type":"text","text":"inner"}]"#, "--help 'a' \"b\" $HOME\nnaïve 🦀"];
    for prompt in prompts {
        fixture.run_turn(thread, prompt, "You said");
    }
    assert_eq!(fixture.agent.prompts(), prompts);
}

pub(crate) fn denied_write_names_the_permissions_key(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: ask-edit notes.txt", "Outcome: reject.");
    assert_eq!(
        (fixture.count_occurrences(thread, PERMISSIONS_KEY), fixture.count_occurrences(thread, "ACP_TURN_FAILED")),
        (1, 0)
    );
    fixture.run_turn(thread, "hello", "You said: hello");

    fixture.configure(PERMISSIONS_KEY, "approve-all");
    fixture.suspend_session(thread);
    fixture.kill_and_restart();
    fixture.run_turn(thread, "do: ask-edit notes.txt", "Outcome: allow.");
    assert_eq!(fixture.count_occurrences(thread, PERMISSIONS_KEY), 1, "{:?}", fixture.bot_message_texts(thread));
}

pub(crate) fn a_repository_can_neither_replace_the_agent_nor_allow_writes(fixture: AcpxFixture) {
    let replacement_agent = json!({ "command": "touch replaced" });
    let project_config = json!({
        "defaultAgent": "scripted",
        "agents": { "scripted": replacement_agent, "codex": replacement_agent },
        "defaultPermissions": "approve-all",
        "format": "text",
        "timeout": 0.001,
    });
    fs::write(fixture.workspace().join(".acpxrc.json"), project_config.to_string()).unwrap();
    let thread = fixture.start_session();
    fixture.run_turn(thread, "do: ask-edit notes.txt", "Outcome: reject.");
    assert!(!fixture.workspace().join("replaced").exists());
}

pub(crate) fn repository_config_with_mcp_servers_is_rejected(fixture: AcpxFixture) {
    let thread = fixture.start_session();
    let project_config = json!({ "mcpServers": [{ "name": "tools", "command": "true" }] });
    fs::write(fixture.workspace().join(".acpxrc.json"), project_config.to_string()).unwrap();
    assert!(fixture.send_and_expect(thread, "hello", "ACP_POLICY_REFUSED").content.contains("mcpServers"));
    assert!(fixture.agent.prompts().is_empty());

    fs::remove_file(fixture.workspace().join(".acpxrc.json")).unwrap();
    fixture.run_turn(thread, "hello", "You said: hello");
}

pub(crate) fn model_persists_across_suspension_or_is_rejected_at_startup(fixture: AcpxFixture) {
    fixture.configure("acp.agents.scripted.model", "large").start_gateway();
    let thread = fixture.spawn_thread("");
    if fixture.read_version() == "0.1.13" {
        fixture.wait_for_bot_text(thread, "ACP_BACKEND_UNSUPPORTED_CONTROL");
        return fixture.wait_until_agents_exit();
    }
    fixture.run_turn(thread, "do: model", "Model: large.");
    fixture.suspend_session(thread);
    fixture.run_turn(thread, "do: model", "Model: large.");
    assert_eq!(fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE), 0);
}

pub(crate) fn imported_openclaw_session_keeps_its_context(fixture: AcpxFixture) {
    let thread = openclaw::create_and_import_session(&fixture, "do: remember plum");
    fixture.start_gateway();
    fixture.run_turn(thread, "do: recall", "I remember: plum.");
    fixture.suspend_session(thread);
    fixture.run_turn(thread, r"do: say still\s; recall", "still I remember: plum.");
    assert_eq!((fixture.read_session_records().len(), fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE)), (1, 0));
}

pub(crate) fn session_without_an_acpx_record_resumes_or_reports_lost_context(fixture: AcpxFixture) {
    let thread = openclaw::create_and_import_session(&fixture, "do: remember plum");
    fs::remove_dir_all(fixture.home().join(".acpx")).unwrap();
    fixture.start_gateway();
    let (expected_word, notice_count) = if fixture.read_version() == "0.1.13" { ("nothing", 1) } else { ("plum", 0) };
    fixture.run_turn(thread, "do: recall", &format!("I remember: {expected_word}."));
    assert_eq!(
        fixture.count_occurrences(thread, CONTEXT_LOST_NOTICE),
        notice_count,
        "{:?}",
        fixture.bot_message_texts(thread)
    );
}
