//! A held queue through the API and the CLI, and what a login leaves behind.

use std::fs;

use serde_json::json;
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::agent::login::{DEVICE_CODE, LOGIN_URL, PASTED_CODE};
use threadbound_testkit::discord::{COLLEAGUE, OWNER};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::api_client::{assert_api_error, start_harness_with_api};
use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::scenarios::send_as_colleague_and_expect;

#[test]
fn wait_is_visible_in_the_api_and_continues_once_after_a_kill() {
    let (harness, api) = start_harness_with_api();
    let session = api.spawn_session("do: gate end; fail You've hit your limit · resets 5pm (UTC)");
    let key = session.rsplit('/').next().unwrap();
    assert_api_error(api.post(&format!("{session}/wait"), json!({})), 400, "ACP_INVALID_COMMAND");
    api.post(&format!("{session}/prompt"), json!({ "text": "queued" }));
    harness.agent.open_gate("end");
    let get_hold = || api.get(&session).1["profile"]["hold"].clone();
    wait_until("the queue is held", || get_hold()["reason"] == "usage_limit");
    assert!(get_hold()["resetsAt"].is_i64() && get_hold()["resumesAt"].is_null(), "{}", get_hold());
    assert_api_error(api.post(&format!("{session}/wait"), json!({ "duration": "soon" })), 400, "ACP_INVALID_COMMAND");

    assert_contains_all(&harness.run_cli(&["wait", key, "2h"]).stdout, &["continues at", "UTC"]);
    let hold = get_hold();
    harness.kill_and_restart();
    assert_eq!((get_hold(), harness.agent.prompts().len()), (hold, 1));
    assert_eq!(api.post(&format!("{session}/wait"), json!({ "duration": "1s" })).0, 200);
    harness.kill_and_restart();

    wait_until("the queue has run", || harness.get_run_states() == ["failed", "completed", "completed"]);
    let prompts = harness.agent.prompts();
    assert!(prompts[1].starts_with("Continue") && prompts[2..] == ["queued"], "{prompts:?}");
    assert!(get_hold().is_null() && !harness.run_cli(&["retry", key]).status.success());
}

#[test]
fn login_is_for_admins_and_leaves_no_link_or_code_on_disk() {
    let harness = create_harness();
    harness.configure("channels.discord.admins", [OWNER]).start_gateway();
    let chat = harness.discord.open_dm(OWNER);
    send_as_colleague_and_expect(&harness, harness.discord.open_dm(COLLEAGUE), "/acp login", "Only an admin");
    harness.send_and_expect(chat, &format!("/acp login scripted {PASTED_CODE}"), "No login of yours");
    harness.send_and_expect(chat, "/acp login --method other", "`device-code`");
    harness.send_and_expect(chat, "/acp login --method login", "asked for no URL");

    harness.send_and_expect(chat, "/acp login --method terminal", LOGIN_URL);
    harness.send_and_expect(chat, "/acp login scripted wrong-code", "Invalid code for [redacted]");
    for message in [format!("/acp login `{PASTED_CODE}`"), PASTED_CODE.into()] {
        harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
        harness.send_and_expect(chat, "/acp login scripted --method terminal", LOGIN_URL);
        harness.send_and_expect(chat, &message, "is logged in");
        assert!(!harness.agent.disable_behavior(AgentBehavior::LoggedOutAtStart));
    }
    harness.send_and_expect(chat, "/acp login", DEVICE_CODE);
    let cli_output = harness.run_cli_with_input(&["login", "--method", "terminal"], &format!("{PASTED_CODE}\n"));
    assert_contains_all(&cli_output.stdout, &[LOGIN_URL, "is logged in"]);
    harness.wait_for_bot_text(chat, "a newer login has replaced it");

    wait_until("the logins' processes have ended", || harness.keepers().is_empty());
    let store_files = ["", "-wal"].map(|suffix| format!("{}{suffix}", harness.store_file().display()));
    let stored = store_files.map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()).concat();
    let recorded = stored + &harness.read_log();
    assert!([LOGIN_URL, DEVICE_CODE, PASTED_CODE].iter().all(|secret| !recorded.contains(secret)));
    assert_eq!(harness.agent.prompts(), [""; 0]);
}

#[test]
fn fallback_takes_over_from_an_agent_that_reached_its_limit_during_an_outage() {
    let harness = create_harness();
    let other = harness.add_agent("other");
    let thread = harness.configure("acp.agents.scripted.fallback", "Other").start_with_session();
    harness.send_message(thread, "do: gate end; fail usage limit reached");
    harness.agent.wait_for_gate("end");
    harness.send_message(thread, "queued");
    harness.send_and_expect(thread, "/acp status", "1 prompt waiting");
    harness.kill_gateway();
    harness.agent.open_gate("end");
    harness.start_gateway();

    harness.wait_for_bot_text(thread, "You said: queued");
    let prompts = other.prompts();
    assert!(prompts[0].contains("Continue the previous turn") && prompts[1..] == ["queued"], "{prompts:?}");
    assert_eq!(harness.agent.prompts().len(), 1);
}
