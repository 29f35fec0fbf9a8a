//! Tokens, the manifest and the doctor.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use threadbound_testkit::slack::{APP_TOKEN, BOT_TOKEN, GROUP, MANIFEST};

use super::create_harness;

#[test]
fn the_manifest_has_every_scope_that_the_doctor_asks_for_and_no_other() {
    let harness = create_harness();
    harness.configure("channels.slack.allowRoles", [GROUP]);
    let healthy_report = harness.run_cli(&["doctor"]).stdout;
    assert!(
        healthy_report.contains("Signed in as threadbound in Acme") && !healthy_report.contains("lacks"),
        "{healthy_report}"
    );

    let granted = std::mem::take(&mut harness.platform.lock_state().scopes);
    let report = harness.run_cli(&["doctor", "--json"]).stdout;
    let (missing_scopes, _) =
        report.split_once("lacks these scopes: ").and_then(|(_, rest)| rest.split_once('.')).expect(&report);
    assert_eq!(missing_scopes.split(", ").map(|scope| scope.replace('`', "")).collect::<BTreeSet<_>>(), granted);
}

#[test]
fn the_manifest_asks_for_the_messages_of_every_kind_of_conversation_over_a_socket() {
    let manifest: Value = serde_json::from_str(MANIFEST).unwrap();
    let scopes = manifest["oauth_config"]["scopes"]["bot"].as_array().unwrap();
    let kinds = scopes.iter().filter_map(|scope| scope.as_str()?.strip_suffix(":history"));
    let session_events = ["agent_session_stopped", "agent_session_title_changed"].map(String::from);
    let events: Value = session_events.into_iter().chain(kinds.map(|kind| format!("message.{kind}"))).collect();
    assert_eq!(manifest["settings"]["event_subscriptions"]["bot_events"], events);
    for (pointer, expected) in [
        ("/settings/socket_mode_enabled", json!(true)),
        ("/settings/interactivity/is_enabled", json!(true)),
        ("/settings/token_rotation_enabled", json!(false)),
        ("/features/app_home/messages_tab_read_only_enabled", json!(false)),
        ("/features/slash_commands/0/command", json!("/acp")),
    ] {
        assert_eq!(manifest.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn the_doctor_names_a_wrong_token_and_a_channel_that_the_bot_is_not_in() {
    let harness = create_harness();
    harness
        .configure("channels.slack.appToken", "xapp-hunter2")
        .configure("channels.slack.allowChannels", ["C0ELSEWHERE"]);
    let doctor = harness.run_cli(&["doctor"]);
    assert!(!doctor.status.success());
    assert!(doctor.stdout.contains("channels.slack.appToken") && doctor.stdout.contains("C0ELSEWHERE"), "{doctor:?}");
    assert!(!doctor.stdout.contains("hunter2"));
    assert_eq!(harness.platform.lock_state().sockets.opened_count, 0);
}

#[test]
fn a_revoked_token_is_tried_once_and_named_by_its_key() {
    for (key, token) in [("channels.slack.token", "xoxb-hunter2"), ("channels.slack.appToken", "xapp-hunter2")] {
        let harness = create_harness();
        harness.configure(key, token).spawn_gateway();
        harness.wait_until("the permanent failure is logged", || harness.read_log().contains("failed permanently"));
        assert!(harness.read_log().contains(key) && !harness.read_log().contains("hunter2"), "{}", harness.read_log());
        assert_eq!(harness.platform.lock_state().calls.iter().filter(|call| call.error.is_some()).count(), 1);
    }
}

#[test]
fn swapped_tokens_are_detected_before_either_is_sent() {
    let harness = create_harness();
    harness
        .configure("channels.slack.token", APP_TOKEN)
        .configure("channels.slack.appToken", BOT_TOKEN)
        .spawn_gateway();
    harness
        .wait_until("the log names the expected token prefix", || harness.read_log().contains("starts with `xoxb-`"));
    assert!(harness.platform.lock_state().calls.is_empty());
}
