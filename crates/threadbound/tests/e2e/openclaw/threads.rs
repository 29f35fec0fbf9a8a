//! Runs turns in imported threads. A script mocks acpx; `.ci/real acpx` runs the same flow with the real program.

use std::fs;

use serde_json::json;
use threadbound_testkit::discord::{GENERAL, Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::HarnessExt;
use crate::openclaw::support::{
    assert_row, build_binding, build_session_entry, build_session_key, create_harness, create_state_directory,
    get_outcomes, run_cli_json, run_import,
};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/acpx.sh");
const LONG_KEY: &str = "agent:scripted:acp:binding:discord:default:0123456789abcdef";

fn create_harness_with_thread() -> (DiscordHarness, Id) {
    let harness = create_harness();
    harness.configure("acp.backends.acpx.command", SCRIPT);
    let thread = harness.discord.start_thread(OWNER, GENERAL, "earlier");
    (harness, thread)
}

#[test]
fn running_gateway_serves_an_imported_thread_without_the_source_files() {
    let (harness, thread) = create_harness_with_thread();
    harness.configure("acp.runtime.stopTimeoutMs", 1000).start_gateway();
    let sessions = json!({ LONG_KEY: build_session_entry(harness.workspace()) });
    let directory = create_state_directory(&harness, &sessions, &json!({ "thread": build_binding(thread, LONG_KEY) }));
    assert!(run_import(&harness, &directory)["sessions"][0]["refused"].is_null());
    fs::remove_dir_all(directory).unwrap();

    fs::write(harness.agent.directory().join("slow-turn"), "").unwrap();
    harness.send_and_expect(thread, "hello", &format!("prompt --session {LONG_KEY} "));
    harness.click(thread, "Stop");
    harness.wait_for_message(thread, |message| message.content.to_lowercase().contains("cancelled"));
    assert!(harness.run_cli(&["close", "agent:scripted:acp:bind"]).stdout.contains(LONG_KEY));
}

#[test]
fn messages_from_before_the_import_are_not_backfilled() {
    let (harness, thread) = create_harness_with_thread();
    harness.start_gateway();
    harness.send_and_expect(GENERAL, "/acp help", "/acp spawn");
    harness.terminate_gateway();
    harness.send_message(thread, "openclaw answered this");
    run_import(
        &harness,
        create_state_directory(
            &harness,
            &json!({ LONG_KEY: build_session_entry(harness.workspace()) }),
            &json!({ "t": build_binding(thread, LONG_KEY) }),
        ),
    );
    harness.send_message(thread, "this is new");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "Ran ");
    let transcript = harness.run_cli(&["transcript", LONG_KEY]).stdout;
    assert!(transcript.contains("this is new") && !transcript.contains("answered this"), "{transcript}");
}

#[test]
fn session_rejected_by_policy_is_imported_and_runs_with_the_suggested_config() {
    let (harness, thread) = create_harness_with_thread();
    let (outside_workspace_key, disallowed_agent_key) =
        (build_session_key("scripted", 1), build_session_key("claude", 2));
    let mut sessions = json!({ &outside_workspace_key: build_session_entry(harness.home()), &disallowed_agent_key: build_session_entry(harness.workspace()) });
    sessions[&disallowed_agent_key]["acp"]["agent"] = "claude".into();
    let mut bindings = json!({ "ours": build_binding(thread, &outside_workspace_key), "work": build_binding(7, &disallowed_agent_key) });
    (bindings["ours"]["boundBy"], bindings["work"]["accountId"]) = (OWNER.to_string().into(), "Work".into());
    harness.configure("acp.allowedAgents", ["scripted"]).start_gateway();

    let report = run_import(&harness, create_state_directory(&harness, &sessions, &bindings));
    assert_row(&report["sessions"], &outside_workspace_key, "imported", "acp.workspaceRoots");
    assert_row(&report["sessions"], &disallowed_agent_key, "imported", "acp.allowedAgents");
    harness.send_and_expect(thread, "hello", "acp.workspaceRoots");

    let config: toml::Table = report["config"].as_str().unwrap().parse().unwrap();
    let accounts = json!({ "allowFrom": [OWNER.to_string()], "accounts": { "work": { "allowFrom": [] } } });
    assert_eq!(json!(config["channels"]["discord"]), accounts);
    for (name, value) in config["acp"].as_table().unwrap() {
        harness.configure(&format!("acp.{name}"), value);
    }
    harness.kill_and_restart();
    harness.send_and_expect(thread, "hello", "Ran ");
}

#[test]
fn native_session_keeps_its_key_and_context_through_an_export() {
    let harness = create_harness();
    harness.start_gateway();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(thread, "do: remember plum; say noted", "noted");
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    harness.run_cli(&["export", "openclaw", "--to", "out"]);
    assert_eq!(get_outcomes(&run_import(&harness, "out")["sessions"]), ["present"]);

    harness.configure("acp.controlPlane.storePath", harness.directory().join("second.db"));
    assert_eq!(get_outcomes(&run_import(&harness, "out")["bindings"]), ["imported"]);
    harness.start_gateway();
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
}

#[test]
fn an_older_thread_of_a_session_is_told_that_it_is_unbound() {
    let (harness, thread) = create_harness_with_thread();
    let mut bindings = json!({ "old": build_binding(thread, LONG_KEY), "new": build_binding(7, LONG_KEY) });
    (bindings["old"]["boundAt"], bindings["new"]["boundAt"]) = (1.into(), 2.into());
    let sessions = json!({ LONG_KEY: build_session_entry(harness.workspace()) });
    run_import(&harness, create_state_directory(&harness, &sessions, &bindings));
    harness.start_gateway();

    harness.send_and_expect(thread, "hello", "no longer bound to a session");
}

#[test]
fn configured_limits_count_from_the_import() {
    let (harness, thread) = create_harness_with_thread();
    harness.configure("acp.runtime.ttlMinutes", 60).configure("channels.discord.threadBindings.maxAgeHours", 1);
    let (mut entry, mut binding) = (build_session_entry(harness.workspace()), build_binding(thread, LONG_KEY));
    (entry["acp"]["lastActivityAt"], binding["boundAt"]) = (1.into(), 1.into());
    run_import(&harness, create_state_directory(&harness, &json!({ LONG_KEY: entry }), &json!({ "thread": binding })));
    harness.start_gateway();

    harness.send_and_expect(thread, "hello", "Ran ");

    harness.wait_until_idle();
    assert_eq!(run_cli_json(&harness, &["sessions", "--json"])[0]["state"], "idle");
}

#[test]
fn runtime_options_apply_to_the_imported_session() {
    let (harness, thread) = create_harness_with_thread();
    let mut entry = build_session_entry(harness.workspace());
    entry["acp"]["runtimeOptions"] = json!({ "runtimeMode": "plan", "timeoutSeconds": 7200 });
    let bindings = json!({ "thread": build_binding(thread, LONG_KEY) });
    run_import(&harness, create_state_directory(&harness, &json!({ LONG_KEY: entry }), &bindings));
    harness.start_gateway();

    harness.send_and_expect(thread, "hello", "Ran ");

    let calls = fs::read_to_string(harness.agent.directory().join("calls")).unwrap();
    assert!(calls.contains(&format!("set --session {LONG_KEY} -- mode plan")), "{calls}");
    let listing = run_cli_json(&harness, &["sessions", "--json"]);
    assert_eq!(listing[0]["profile"]["options"]["timeout"]["secs"], 7200);
}

#[test]
fn imported_expiry_unbinds_the_thread_and_leaves_the_session_open() {
    let (harness, thread) = create_harness_with_thread();
    let mut binding = build_binding(thread, LONG_KEY);
    binding["idleTimeoutMs"] = 1000.into();
    let sessions = json!({ LONG_KEY: build_session_entry(harness.workspace()) });
    run_import(&harness, create_state_directory(&harness, &sessions, &json!({ "thread": binding })));

    harness.start_gateway();

    harness.wait_for_bot_text(thread, "has expired");
    let session = &run_cli_json(&harness, &["sessions", "--json"])[0];
    assert_eq!((&session["state"], &session["thread"]), (&json!("idle"), &json!(null)));
}
