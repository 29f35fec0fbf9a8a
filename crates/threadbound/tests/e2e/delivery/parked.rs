//! Retrying a parked message delivers it once, and with its file.

use std::fs;

use serde_json::json;
use threadbound_testkit::discord::{FaultKind, FaultRule, Route};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::api_client::{ApiClient, start_harness_with_api};
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::wait_for_file;

#[track_caller]
fn retry_parked_message(api: &ApiClient) {
    let id = api.get("/v1/parked").1["messages"][0]["id"].clone();
    assert_eq!(api.post(&format!("/v1/parked/{id}/retry"), json!({})).0, 200);
}

/// `fault` makes the outcome of the first attempt unknown. Its retry and its lookup are rejected.
fn assert_unconfirmed_post_appears_once(fault: FaultKind) {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    harness.discord.update_settings(|settings| settings.history_hidden = true);
    for fault in [fault, FaultKind::Fail(400)] {
        harness.discord.inject(FaultRule::on(Route::CreateMessage, fault).containing("unconfirmed"));
    }
    harness.send_and_expect(thread, "do: say unconfirmed", "Read Message History");
    harness.discord.update_settings(|settings| settings.history_hidden = false);
    harness.assert_session_responds(thread);
    harness.discord.expire_nonces();
    let list_other_messages =
        || Vec::from_iter(harness.bot_message_texts(thread).into_iter().filter(|text| text != "unconfirmed"));
    harness.wait_until_idle();
    let other_messages = list_other_messages();

    retry_parked_message(&api);
    harness.wait_until_idle();

    assert_eq!(harness.count_occurrences(thread, "unconfirmed"), 1);
    assert_eq!(list_other_messages(), other_messages);
    assert_eq!(api.get("/v1/parked").1["messages"], json!([]));
}

#[test]
fn a_parked_post_that_took_effect_is_not_posted_again() {
    assert_unconfirmed_post_appears_once(FaultKind::DropResponse);
}

#[test]
fn a_parked_post_that_had_no_effect_is_not_mistaken_for_a_later_message() {
    assert_unconfirmed_post_appears_once(FaultKind::DropRequest);
}

#[test]
fn a_restore_keeps_the_file_of_a_parked_message_and_frees_that_of_a_dropped_one() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    let bytes: Vec<u8> = (0..251).cycle().take(700_000).collect();
    for name in ["parked.bin", "dropped.bin"] {
        fs::write(harness.workspace().join(name), &bytes).unwrap();
    }
    let format_prompt = |name| format!(r#"do: mcp threadbound send_file {{"path":"{name}"}}"#);
    harness.discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::Fail(413)).containing("parked.bin"));
    harness.send_and_expect(thread, &format_prompt("parked.bin"), "ACP_DELIVERY_FAILED");
    let outage = FaultRule::on(Route::CreateMessage, FaultKind::Fail(503)).containing("dropped.bin");
    let outage = harness.discord.inject(outage.repeat_until_released());
    harness.send_message(thread, &format_prompt("dropped.bin"));
    harness.discord.wait_until_triggered(outage);
    let count_blobs = || harness.query_column("SELECT blob_id FROM acp_blobs").len();
    assert_eq!(count_blobs(), 2);

    let backup = harness.home().join("backup.sqlite").display().to_string();
    assert!(harness.run_cli(&["backup", &backup]).status.success());
    harness.kill_gateway();
    harness.discord.release(outage);
    assert!(harness.run_cli(&["restore", &backup]).status.success());
    harness.start_gateway();
    wait_until("the dropped message's blob is deleted", || count_blobs() == 1);
    retry_parked_message(&api);

    assert!(wait_for_file(&harness, thread, "parked.bin") == bytes);
    assert_eq!(harness.count_occurrences(thread, "dropped.bin"), 0);
}
