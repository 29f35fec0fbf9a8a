//! The routes that the console's pages read: the status, the session list, ended turns and the diff of any turn.

use serde_json::{Value, json};
use threadbound_testkit::discord::{FaultKind, FaultRule, Route};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::api_client::{assert_api_error, start_harness_with_api};
use crate::fixtures::harness::{HarnessExt, assert_contains_all};
use crate::fixtures::repository::create_repository;

fn collect_field(items: &Value, pointer: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn status_reports_failing_sends_and_a_locked_store_until_each_recovers() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    let wait_for_status = |pointer: &str, expected: Value| {
        wait_until(&format!("{pointer} is {expected}"), || {
            Some(api.get("/v1/gateway/status").1).filter(|status| status.pointer(pointer) == Some(&expected))
        })
    };
    let outage = FaultRule::on(Route::CreateMessage, FaultKind::Fail(503)).repeat_until_released();
    let outage = harness.discord.inject(outage);
    harness.send_message(thread, "do: say delayed");
    let status = wait_for_status("/health/accounts/discord/state", json!("degraded"));
    assert_contains_all(
        status["health"]["accounts"]["discord"]["reason"].as_str().unwrap(),
        &["1 conversation", "503"],
    );
    harness.discord.release(outage);
    wait_for_status("/health/accounts/discord/state", json!("connected"));

    let lock = harness.open_store();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let status = wait_for_status("/health/store/code", json!("ACP_STORE_UNAVAILABLE"));
    assert_eq!((&status["health"]["ok"], &status["counts"]["openSessions"]), (&json!(false), &json!(1)));
    drop(lock);
    wait_for_status("/health/ok", json!(true));
}

#[test]
fn retrying_all_parked_messages_reports_the_result_and_resends_no_failure_notice() {
    let (harness, api) = start_harness_with_api();
    let thread = harness.spawn_ready_session("");
    let block_words = |words: &[&str]| {
        harness
            .discord
            .update_settings(|settings| settings.blocked_words = words.iter().map(|&word| word.into()).collect())
    };
    block_words(&["first", "second", "ACP_DELIVERY_FAILED"]);
    for prompt in ["do: say first", "do: say second"] {
        api.post(&format!("/v1/sessions/{}/prompt", harness.get_session_key(thread)), json!({ "text": prompt }));
    }
    harness.wait_for_run_states(&["completed"; 2]);
    harness.wait_until_idle();
    let list_texts = || collect_field(&api.get("/v1/parked").1["messages"], "/text");
    let parked_count = list_texts().as_array().unwrap().len();
    assert!(parked_count >= 2 && !list_texts().to_string().contains("ACP_DELIVERY_FAILED"), "{}", list_texts());
    assert_eq!(api.get("/v1/session-list?state=attention").1["sessions"][0]["attention"], "parked");

    block_words(&[]);
    let (_, result) = api.post("/v1/parked/retry", json!({}));
    assert_eq!(result["text"], format!("Queued {parked_count} messages for delivery again."));
    harness.wait_until_idle();
    let texts = harness.bot_message_texts(thread);
    assert_eq!(
        Vec::from_iter(texts.iter().filter(|text| ["first", "second"].contains(&text.as_str()))),
        ["first", "second"]
    );
    assert_eq!((list_texts(), harness.count_occurrences(thread, "ACP_DELIVERY_FAILED")), (json!([]), 0));
}

#[test]
fn sessions_are_filtered_and_turn_counts_exclude_dropped_prompts_across_a_restart() {
    let (harness, api) = start_harness_with_api();
    api.spawn_session("do: say aardvark");
    harness.wait_for_run_states(&["completed"]);
    let session = api.spawn_session("do: ask make clean");
    wait_until("the approval is open", || api.get("/v1/approvals").1["approvals"][0].is_object());
    let (_, queued) = api.post(&format!("{session}/prompt"), json!({ "text": "dropped" }));
    assert_eq!(api.post(&format!("{session}/cancel"), json!({ "run": queued["run"] })).0, 200);
    harness.kill_and_restart();

    let list_titles =
        |query: &str| collect_field(&api.get(&format!("/v1/session-list?{query}")).1["sessions"], "/title");
    assert_eq!(list_titles(""), json!(["do: ask make clean", "do: say aardvark"]));
    assert_eq!(list_titles("state=attention&agent=scripted"), json!(["do: ask make clean"]));
    for query in ["text=Aardvark", "offset=1&text=&project="] {
        assert_eq!(list_titles(query), json!(["do: say aardvark"]), "{query}");
    }
    for query in ["state=closed", "project=other", "agent=other", "keys=other"] {
        assert_eq!(list_titles(query), json!([]), "{query}");
    }
    assert_api_error(api.get("/v1/session-list?state=unknown"), 400, "ACP_INVALID_COMMAND");

    let (_, counts) = api.get("/v1/turns/counts");
    let last_hour = &counts["hours"][23];
    assert_eq!((&last_hour["completed"], &last_hour["cancelled"]), (&json!(1), &json!(0)), "{counts}");
    assert_eq!(collect_field(&api.get("/v1/turns?since=0").1["turns"], "/state"), json!(["completed"]));
}

#[test]
fn the_diff_of_every_turn_outlasts_later_turns_an_undo_and_the_close() {
    let (harness, api) = start_harness_with_api();
    create_repository(&harness.workspace());
    let thread = harness.spawn_ready_session("--worktree");
    let session = format!("/v1/sessions/{}", harness.get_session_key(thread));
    let words = ["one", "two", "three"];
    for word in words {
        harness.send_and_expect(thread, &format!("do: write {word}.txt {word}"), "📝");
    }
    harness.send_and_expect(thread, "/acp undo", "undid");
    assert_eq!(api.post(&format!("{session}/close"), json!({})).0, 200);

    let (_, changes) = api.get(&format!("{session}/changes"));
    assert_eq!(collect_field(&changes["turns"], "/undone"), json!([true, false, false]));
    for (turn, word) in changes["turns"].as_array().unwrap().iter().rev().zip(words) {
        assert_eq!(turn["prompt"], format!("do: write {word}.txt {word}"));
        let (_, diff) = api.get(&format!("{session}/diff?run={}", turn["run"].as_str().unwrap()));
        assert_eq!(diff["changes"]["paths"], json!([format!("{word}.txt")]), "{diff}");
        assert_contains_all(diff["diff"].as_str().unwrap(), &[format!("\n+{word}").as_str()]);
    }
    assert_api_error(api.get(&format!("{session}/diff?run=99")), 400, "ACP_INVALID_COMMAND");
}
