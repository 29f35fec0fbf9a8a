//! The doctor's checks of the config, the accounts and the store.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use threadbound_gateway::core::view::Severity::{Error, Ok, Warning};
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{COLLEAGUE, GENERAL, OWNER, TOKEN};
use threadbound_testkit::harness::Signal;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};
use crate::operations::operator::{OperatorExt, corrupt_database, list_directory};

#[test]
fn new_installation_passes_and_leaves_no_file_or_process() {
    let harness = create_harness();
    let before = list_directory(harness.directory());
    let report = harness.run_doctor(&[]);
    report.assert_no_errors().assert_diagnostic(Ok, "store", &["does not exist yet"]).assert_diagnostic(
        Ok,
        "gateway",
        &["No gateway is running"],
    );
    report.assert_diagnostic(Ok, "agent scripted", &["opens a session", "default"]).assert_diagnostic(
        Ok,
        "agent demo",
        &[],
    );
    harness.run_doctor(&["--fix"]);
    assert_eq!(
        (list_directory(harness.directory()), list_directory(&harness.directory().join("tmp"))),
        (before, Vec::new())
    );
    assert_eq!((harness.processes(), harness.agent.prompts()), (Vec::new(), Vec::new()));
}

#[test]
fn running_gateway_runs_the_checks_without_interrupting_a_turn() {
    let mut harness = create_harness();
    harness.set_env("DISCORD_BOT_TOKEN", TOKEN);
    let thread = harness.configure("channels.discord.token", ()).start_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.set_env("DISCORD_BOT_TOKEN", "");
    let report = harness.run_doctor(&[]);
    report.assert_no_errors().assert_diagnostic(Ok, "store", &["1 open session"]).assert_diagnostic(
        Warning,
        "config",
        &["token"],
    );
    assert!(
        report.0.iter().any(|diagnostic| diagnostic.subject == "discord" && diagnostic.text.contains("connected")),
        "{report:#?}"
    );
    assert_eq!(harness.keepers().len(), 1);
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
}

#[test]
fn doctor_in_chat_is_restricted_to_admins() {
    let harness = create_harness();
    harness.configure("channels.discord.admins", [OWNER]).start_gateway();
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.discord.send_message(COLLEAGUE, GENERAL, "/acp doctor");
    harness.wait_for_bot_text(GENERAL, "ACP_POLICY_REFUSED");
    assert!(harness.agent.received_messages().is_empty());
    harness.send_and_expect(GENERAL, "/acp doctor", "not logged in");
    harness.wait_for_agents_to_exit();
}

#[test]
fn unresponsive_gateway_is_an_error_and_other_checks_still_run() {
    let (harness, _) = start_harness_with_session();
    harness.signal_gateway(Signal::STOP);
    harness.run_doctor(&[]).assert_diagnostic(Error, "gateway", &["does not respond"]).assert_diagnostic(
        Ok,
        "store",
        &["is intact, with"],
    );
}

#[test]
fn invalid_config_is_reported_in_json_and_text_output() {
    let harness = create_harness();
    harness.configure("acp.enabeld", true);
    harness.run_doctor(&[]).assert_diagnostic(Error, "config", &["Unknown key `acp.enabeld`", "`acp.enabled`"]);
    assert_contains_all(
        &harness.run_cli(&["doctor"]).stdout,
        &["ERROR   config: ", "Fix: Did you mean", "1 error, 0 warnings."],
    );
}

#[test]
fn a_config_that_loads_but_cannot_work_names_each_key() {
    let harness = create_harness();
    harness.configure("channels.discord.allowFrom", ()).configure("acp.dispatch.enabled", false);
    let report = harness.run_doctor(&[]);
    report.assert_diagnostic(Error, "discord", &["allowlist is empty", "`channels.discord.allowFrom`"]);
    report.assert_diagnostic(Warning, "config", &["`acp.dispatch.enabled`"]);
    harness.configure("acp.workspaceRoots", ["work", "no-root"]);
    harness.run_doctor(&[]).assert_diagnostic(Error, "workspace", &["`acp.workspaceRoots`", "no-root"]);
    harness.configure("acp.workspaceRoots", ()).configure("acp.projects.shop.cwd", "no-shop");
    harness.configure("acp.projects.shop.agent", "nobody");
    harness.run_doctor(&[]).assert_diagnostic(Error, "workspace", &["`acp.projects.shop.cwd`"]).assert_diagnostic(
        Error,
        "project shop",
        &["nobody"],
    );
    harness.configure("channels.discord.token", ());
    harness.run_doctor(&[]).assert_diagnostic(Error, "config", &["DISCORD_BOT_TOKEN"]);
}

#[test]
fn token_and_intent_are_verified_with_the_platform() {
    let harness = create_harness();
    harness.discord.update_settings(|settings| settings.message_content_intent = false);
    harness.run_doctor(&[]).assert_diagnostic(Error, "discord", &["Message Content"]);
    let report = harness.configure("channels.discord.token", "a.wrong-token.that-is-long").run_doctor(&[]);
    assert!(!format!("{:?}", report.assert_diagnostic(Error, "discord", &["token"])).contains("wrong-token"));
}

#[test]
fn world_readable_token_is_reported_and_fix_restricts_its_mode() {
    let harness = create_harness();
    let token_file = harness.home().join("token");
    fs::write(&token_file, TOKEN).unwrap();
    for file in [harness.config_file(), token_file.clone()] {
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        let (name, mode) = (file.to_str().unwrap(), || file.metadata().unwrap().permissions().mode() & 0o777);
        harness.run_doctor(&[]).assert_diagnostic(Warning, "privacy", &[name, "contains a secret"]);
        assert_eq!(mode(), 0o644);
        harness.run_doctor(&["--fix"]).assert_diagnostic(Ok, "privacy", &["Removed other users' permissions", name]);
        assert_eq!(mode(), 0o640);
        harness.configure("channels.discord.token", ()).configure("channels.discord.tokenFile", &token_file);
        fs::set_permissions(harness.config_file(), Permissions::from_mode(0o644)).unwrap();
    }
    assert!(!harness.run_doctor(&[]).has_subject("privacy"));
}

#[test]
fn corrupt_store_is_an_error_and_fix_does_not_modify_it() {
    let (harness, _) = start_harness_with_session();
    harness.terminate_gateway();
    harness.checkpoint_and_read_store();
    corrupt_database(harness.store_file());
    let corrupt_bytes = fs::read(harness.store_file()).unwrap();
    harness.run_doctor(&["--fix"]).assert_diagnostic(Error, "store", &["corrupt", "threadbound restore"]);
    assert!(fs::read(harness.store_file()).unwrap() == corrupt_bytes);
}

#[test]
fn a_broken_invariant_names_its_session() {
    let (harness, thread) = start_harness_with_session();
    harness.terminate_gateway();
    harness.open_store().execute_batch("DELETE FROM acp_events WHERE seq = 1").unwrap();
    harness.run_doctor(&[]).assert_diagnostic(Error, "store", &["without gaps", &harness.get_session_key(thread)]);
}

#[test]
fn a_binding_without_a_session_is_removed_and_the_live_one_is_kept() {
    let (harness, thread) = start_harness_with_session();
    let orphan = harness.spawn_ready_session("");
    harness.assert_cli_succeeds(&["stop"]);
    harness.wait_for_shutdown();
    let orphan_sql = format!("UPDATE acp_bindings SET session_key = 'lost' WHERE thread_id = '{orphan}'");
    harness.open_store().execute_batch(&format!("PRAGMA foreign_keys = OFF; {orphan_sql}")).unwrap();
    harness.start_gateway();
    harness
        .run_doctor(&[])
        .assert_diagnostic(Error, "stale bindings", &[&orphan.to_string(), "--fix"])
        .assert_diagnostic(Ok, "store", &[]);
    let repaired = harness.run_doctor(&["--fix"]);
    assert!(
        !repaired
            .assert_diagnostic(Ok, "repair", &["1 stale binding"])
            .assert_no_errors()
            .has_subject("stale bindings")
    );
    harness.send_and_expect(orphan, "anyone there?", "no longer bound to a session");
    harness.assert_session_responds(thread);
}

#[test]
fn session_with_a_missing_directory_or_account_is_reported_and_kept() {
    let harness = create_harness();
    let directory = harness.workspace().join("shop");
    fs::create_dir(&directory).unwrap();
    harness.start_gateway();
    let key = harness.get_session_key(harness.spawn_ready_session("--cwd shop"));
    harness.terminate_gateway();
    fs::remove_dir(&directory).unwrap();
    harness.run_doctor(&["--fix"]).assert_diagnostic(Warning, "stale bindings", &[&key, "shop", "no longer exists"]);
    harness.configure("channels", ());
    harness.run_doctor(&["--fix"]).assert_diagnostic(
        Warning,
        "stale bindings",
        &[&key, "`discord` is no longer configured"],
    );
    assert_eq!(harness.query_column("SELECT session_key FROM acp_bindings"), [key]);
}

#[test]
fn a_parked_message_is_shown_with_its_reason_and_discarded_only_on_request() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.update_settings(|settings| settings.blocked_words.push("forbidden".into()));
    harness.send_and_expect(thread, "do: say forbidden", "ACP_DELIVERY_FAILED");
    wait_until("it is parked", || {
        harness.query_column("SELECT reason FROM acp_outbox WHERE state = 'parked'").len() == 1
    });
    harness.run_doctor(&["--fix"]).assert_diagnostic(
        Warning,
        "parked messages",
        &["1 message", &harness.get_session_key(thread), &thread.to_string()],
    );
    harness.discord.update_settings(|settings| settings.blocked_words.clear());
    assert!(
        !harness
            .run_doctor(&["--discard-parked"])
            .assert_diagnostic(Ok, "repair", &["1 message"])
            .has_subject("parked messages")
    );
    harness.kill_and_restart();
    harness.assert_session_responds(thread);
    assert_eq!(harness.count_occurrences(thread, "forbidden"), 0);
}

#[test]
fn large_store_is_fully_scanned_only_with_thorough() {
    let (harness, _) = start_harness_with_session();
    harness.assert_cli_succeeds(&["stop"]);
    harness.wait_for_shutdown();
    let insert_events_sql = "WITH RECURSIVE n (i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 101000)
        INSERT INTO acp_events (session_key, seq, kind, payload_json, created_at)
        SELECT session_key, i, 'reset', '{}', 0 FROM n, acp_sessions";
    harness.open_store().execute_batch(insert_events_sql).unwrap();
    harness.run_doctor(&[]).assert_no_errors().assert_diagnostic(Ok, "store", &["1 open session", "--thorough"]);
    harness.run_doctor(&["--thorough"]).assert_diagnostic(Error, "store", &["without gaps"]);
}
