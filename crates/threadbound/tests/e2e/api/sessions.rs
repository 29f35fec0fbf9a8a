//! Idempotency keys, event streams, pagination and the OpenAPI document.

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixtures::api_client::{send_request, start_harness_with_api};
use crate::fixtures::harness::HarnessExt;

#[test]
fn repeated_idempotency_key_returns_the_first_response_after_a_restart() {
    let (harness, api) = start_harness_with_api();
    let spawn = || api.post_with_idempotency_key("/v1/sessions", "job-1", json!({ "prompt": "hello" }));
    let first_response = spawn();
    harness.wait_for_run_states(&["completed"]);
    harness.kill_and_restart();
    assert_eq!(spawn(), first_response);
    assert_eq!(harness.agent.prompts().len(), 1);
}

#[test]
fn idempotency_key_that_is_reused_with_another_body_is_rejected() {
    let (harness, api) = start_harness_with_api();
    let session = api.spawn_session("first");
    let schedule =
        |prompt| json!({ "when": "2099-01-01 09:00", "prompt": prompt, "session": session.rsplit('/').next() });
    for (path, body, other_body) in [
        ("/v1/sessions".to_owned(), json!({ "prompt": "one" }), json!({ "prompt": "other" })),
        (format!("{session}/prompt"), json!({ "text": "two" }), json!({ "text": "other" })),
        (format!("{session}/messages"), json!({ "text": "three" }), json!({ "text": "other" })),
        ("/v1/schedules".to_owned(), schedule("four"), schedule("other")),
    ] {
        let first_response = api.post_with_idempotency_key(&path, "job-1", body.clone());
        let (status, rejection) = api.post_with_idempotency_key(&path, "job-1", other_body);
        assert_eq!((first_response.0, status), (200, 400), "{path}");
        assert!(rejection["error"]["cause"].as_str().unwrap().contains("different parameters"), "{rejection}");
        assert_eq!(api.post_with_idempotency_key(&path, "job-1", body), first_response);
    }
    let with_defaults = json!({ "mode": "persistent", "label": null, "prompt": "one" });
    assert_eq!(api.post_with_idempotency_key("/v1/sessions", "job-1", with_defaults).0, 200);

    harness.wait_for_run_states(&["completed"; 4]);
    assert!(!harness.agent.prompts().iter().any(|prompt| prompt.contains("other")));
    assert_eq!(api.get("/v1/schedules").1["schedules"].as_array().unwrap().len(), 1);
}

#[test]
fn repeated_stop_request_does_not_stop_the_next_gateway() {
    let (harness, api) = start_harness_with_api();
    assert_eq!(api.post_with_idempotency_key("/v1/gateway/stop", "deploy-1", json!({})).0, 200);
    harness.wait_for_shutdown();
    harness.start_gateway();
    assert_eq!(api.post_with_idempotency_key("/v1/gateway/stop", "deploy-1", json!({})).0, 200);
    api.spawn_session("hello");
    harness.wait_for_run_states(&["completed"]);
}

#[test]
fn a_stream_resumes_across_a_crash_with_nothing_lost_or_repeated() {
    let (harness, api) = start_harness_with_api();
    let session = api.spawn_session(r"do: say one\s; gate middle; say two");
    let last_event = api.stream_events(&session, &json!(0)).find(|event| event["kind"] == "text").unwrap();
    harness.kill_gateway();
    harness.agent.open_gate("middle");
    harness.start_gateway();
    let remaining_events: Vec<Value> =
        api.stream_events(&session, &last_event["seq"]).take_while(|event| event["kind"] != "run_ended").collect();
    assert_eq!(remaining_events[0]["seq"], last_event["seq"].as_i64().unwrap() + 1);
    let text: String =
        [&last_event].into_iter().chain(&remaining_events).filter_map(|event| event["text"].as_str()).collect();
    assert_eq!(text, "one two");
}

#[test]
fn pagination_lists_every_session_once() {
    let (_harness, api) = start_harness_with_api();
    let spawned = [(); 3].map(|()| api.spawn_session("hello"));
    let (_, first_page) = api.get("/v1/sessions?limit=2");
    let (_, second_page) = api.get(&format!("/v1/sessions?limit=2&after={}", first_page["next"].as_str().unwrap()));
    let listed = [&first_page, &second_page].into_iter().flat_map(|page| page["sessions"].as_array().unwrap());
    let paths: Vec<_> =
        listed.rev().map(|session| format!("/v1/sessions/{}", session["key"].as_str().unwrap())).collect();
    assert_eq!((paths, &second_page["next"]), (spawned.into(), &Value::Null));
}

#[test]
fn every_documented_route_exists_and_every_mutation_accepts_an_idempotency_key() {
    let (_harness, api) = start_harness_with_api();
    let (_, document) = api.get("/openapi.json");
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 20);
    for (path, item) in paths {
        assert_eq!(send_request(api.build_request(Method::PUT, path)).0, 405, "{path}");
        // These are safe to repeat without a key: an unused upload expires, and a login replaces the previous one.
        if item["post"].is_object()
            && !path.starts_with("/v1/logins")
            && !["/v1/files", "/v1/gateway/doctor", "/v1/gateway/doctor/live", "/v1/gateway/reload"]
                .contains(&path.as_str())
        {
            assert!(item["post"]["parameters"].to_string().contains("Idempotency-Key"), "{path}");
        }
    }
    assert!(document["components"]["schemas"]["Code"].to_string().contains("ACP_SESSION_NOT_FOUND"));
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not described");
    }
}
