//! Items that need an operator's action: approvals and parked messages.

use serde_json::{Value, json};
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::api_client::{ApiClient, assert_api_error, start_harness_with_api};
use crate::fixtures::harness::HarnessExt;

fn wait_for_list(api: &ApiClient, path: &str, field: &str, expected_count: usize) -> Vec<Value> {
    wait_until(&format!("{path} lists {expected_count}"), || {
        api.get(path).1[field].as_array().filter(|items| items.len() == expected_count).cloned()
    })
}

/// Returns the parked message's path.
fn park_message(harness: &DiscordHarness, api: &ApiClient, thread: Id) -> String {
    harness.discord.update_settings(|settings| settings.blocked_words.push("forbidden".into()));
    harness.send_and_expect(thread, "do: say forbidden", "ACP_DELIVERY_FAILED");
    let parked = wait_for_list(api, "/v1/parked", "messages", 1).remove(0);
    assert_eq!((&parked["text"], &parked["session"]), (&json!("forbidden"), &json!(harness.get_session_key(thread))));
    format!("/v1/parked/{}", parked["id"])
}

#[test]
fn approval_list_includes_thread_and_api_sessions() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    harness.send_and_expect(thread, "do: ask make clean", "Approval needed");
    api.spawn_session("do: ask-edit a.txt");
    wait_for_list(&api, "/v1/approvals", "approvals", 2);
    harness.kill_and_restart();
    let pending = wait_for_list(&api, "/v1/approvals", "approvals", 2);
    let (_, second_page) =
        api.get(&format!("/v1/approvals?after={}", api.get("/v1/approvals?limit=1").1["next"].as_str().unwrap()));
    assert_eq!(second_page["approvals"], json!([pending[1]]));

    let command_approval = pending.iter().find(|entry| entry["approval"]["subject"]["text"] == "make clean").unwrap();
    let path = format!("/v1/approvals/{}", command_approval["approval"]["id"].as_str().unwrap());
    assert_eq!(api.post(&path, json!({ "verdict": "allow" })).0, 200);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    assert_api_error(api.post(&path, json!({ "verdict": "deny" })), 409, "ACP_APPROVAL_EXPIRED");
    assert_eq!(wait_for_list(&api, "/v1/approvals", "approvals", 1)[0]["approval"]["subject"]["type"], "diff");
}

#[test]
fn repeated_retry_delivers_the_message_once() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    let retry_path = format!("{}/retry", park_message(&harness, &api, thread));
    harness.discord.update_settings(|settings| settings.blocked_words.clear());
    assert_eq!([(); 2].map(|()| api.post_with_idempotency_key(&retry_path, "1", json!({})).0), [200; 2]);
    assert_api_error(api.post(&retry_path, json!({})), 400, "ACP_INVALID_COMMAND");
    harness.kill_and_restart();
    harness.assert_session_responds(thread);
    assert_eq!(harness.count_occurrences(thread, "forbidden"), 1);
}

#[test]
fn retried_message_does_not_overtake_an_in_flight_message() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    let retry_path = format!("{}/retry", park_message(&harness, &api, thread));
    harness.discord.update_settings(|settings| settings.blocked_words.clear());
    harness.wait_until_idle();
    harness.discord.stop_listening();
    api.post(&format!("/v1/sessions/{}/prompt", harness.get_session_key(thread)), json!({ "text": "do: say later" }));
    harness.wait_for_run_states(&["completed"; 2]);
    api.post(&retry_path, json!({}));
    harness.discord.start_listening();
    harness.wait_until_idle();
    let answers: Vec<_> =
        harness.bot_message_texts(thread).into_iter().filter(|text| text == "later" || text == "forbidden").collect();
    assert_eq!(answers, ["later", "forbidden"]);
}

#[test]
fn message_rejected_again_is_parked_again_and_can_be_discarded() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    api.post(&format!("{}/retry", park_message(&harness, &api, thread)), json!({}));
    let parked = wait_for_list(&api, "/v1/parked", "messages", 1).remove(0);
    assert_eq!(api.post(&format!("/v1/parked/{}/discard", parked["id"]), json!({})).0, 200);
    harness.discord.update_settings(|settings| settings.blocked_words.clear());
    harness.assert_session_responds(thread);
    assert_eq!((harness.count_occurrences(thread, "forbidden"), &api.get("/v1/parked").1["messages"]), (0, &json!([])));
}
