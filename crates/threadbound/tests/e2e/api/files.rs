//! Files that pass through the API, in both directions.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixtures::api_client::{ApiClient, assert_api_error, send_request, start_harness_with_api};
use crate::fixtures::harness::assert_contains_all;

fn upload_file(api: &ApiClient, name: &str, bytes: &[u8]) -> (u16, Value) {
    send_request(api.build_request(Method::POST, &format!("/v1/files?name={name}")).body(bytes.to_vec()))
}

#[test]
fn uploads_reach_the_agent_once_and_are_erased_with_the_session() {
    let (harness, api) = start_harness_with_api();
    let archive = [0xff, 0, 1].repeat(200_000);
    let files = [upload_file(&api, "notes.txt", b"first line").1, upload_file(&api, "../data.bin", &archive).1];
    // The uploads outlive the gateway.
    harness.kill_and_restart();
    let body = json!({ "prompt": "Read these", "files": files });
    let (status, spawned) = api.post_with_idempotency_key("/v1/sessions", "once", body.clone());
    assert_eq!(status, 200, "{spawned}");
    assert_eq!(api.post_with_idempotency_key("/v1/sessions", "once", body).1, spawned);

    let session = format!("/v1/sessions/{}", spawned["session"].as_str().unwrap());
    let mut events = api.stream_events(&session, &json!(0));
    let queued = events.find(|event| event["kind"] == "run_queued").unwrap();
    let (_, saved_path) = queued["text"].as_str().unwrap().rsplit_once("Attached file: ").unwrap();
    assert_eq!(fs::read(saved_path).unwrap(), archive);
    events.find(|event| event["kind"] == "run_ended").unwrap();
    assert_contains_all(&json!(harness.agent.calls("session/prompt")).to_string(), &["first line", "data.bin"]);

    let prompt_path = format!("{session}/prompt");
    assert_api_error(api.post(&prompt_path, json!({ "text": "again", "files": files })), 400, "ACP_INVALID_COMMAND");
    let too_many = vec![upload_file(&api, "a.txt", b"a").1; 11];
    assert_api_error(api.post(&prompt_path, json!({ "text": "", "files": too_many })), 429, "ACP_LIMIT_REACHED");
    assert_api_error(api.post("/v1/sessions", json!({ "files": [too_many[0]] })), 400, "ACP_INVALID_COMMAND");
    assert_api_error(upload_file(&api, "empty.txt", b""), 400, "ACP_INVALID_COMMAND");
    assert_eq!(harness.agent.calls("session/prompt").len(), 1);

    assert_eq!(api.post(&format!("{session}/delete"), json!({})).0, 200);
    harness.wait_until("the saved file is erased", || !fs::exists(saved_path).unwrap());
}

#[test]
fn sent_file_is_downloaded_as_it_was_sent() {
    let (_harness, api) = start_harness_with_api();
    let script = r#"do: write out.txt sent; mcp threadbound send_file {"path": "out.txt"}; write out.txt changed"#;
    let session = api.spawn_session(script);
    let mut events = api.stream_events(&session, &json!(0));
    let file = events.find(|event| event["kind"] == "file" || event["kind"] == "run_ended").unwrap();
    let file_path = format!("/files/{}", file["id"].as_str().expect("the agent sent a file"));
    events.find(|event| event["kind"] == "run_ended").unwrap();

    let response = api.build_request(Method::GET, &format!("{session}{file_path}")).send().unwrap();
    assert_eq!(response.text().unwrap(), "sent\n");
    assert_eq!(api.get(&format!("{}{file_path}", api.spawn_session("hello"))).0, 404);
    assert_eq!(api.get(&format!("{session}/files/..%2F..%2Fconfig.toml")).0, 404);
}
