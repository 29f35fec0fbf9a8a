//! Placeholders, edits, buttons and limits.

use std::time::Duration;

use serde_json::Value;
use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::telegram::{FaultKind, FaultRule, OWNER};

use super::{TelegramHarness, assert_session_responds, get_calls, private_chat_id, start_harness};

fn count_rate_limit_responses(harness: &TelegramHarness) -> usize {
    harness.platform.inspect(|state| {
        state.calls.iter().flat_map(|call| &call.response).filter(|response| response["error_code"] == 429).count()
    })
}

#[test]
fn crash_after_an_accepted_post_leaves_a_placeholder_and_one_answer() {
    let harness = start_harness();
    assert_session_responds(&harness, &private_chat_id());
    harness.platform.inject_fault(FaultRule::on("sendMessage", FaultKind::WithholdResponse));
    harness.send_message(&private_chat_id(), "only once");
    harness.wait_until("the post reaches the simulator", || !harness.platform.has_pending_fault());

    harness.kill_and_restart();

    harness.wait_for_bot_text(&private_chat_id(), "You said: only once");
    assert_session_responds(&harness, &private_chat_id());
    assert_eq!(
        (
            harness.count_occurrences(&private_chat_id(), "only once"),
            harness.count_occurrences(&private_chat_id(), "…")
        ),
        (1, 1)
    );
}

#[test]
fn edit_with_a_lost_response_is_retried_and_not_modified_counts_as_success() {
    let harness = start_harness();
    harness
        .platform
        .inject_fault(FaultRule::on("editMessageText", FaultKind::DropResponse).containing("No open sessions"));

    harness.send_and_expect(&private_chat_id(), "/acp sessions", "No open sessions");
    assert_session_responds(&harness, &private_chat_id());

    let is_not_modified = |response: &Value| {
        response["description"].as_str().is_some_and(|description| description.contains("not modified"))
    };
    assert!(get_calls(&harness, "editMessageText").iter().flat_map(|call| &call.response).any(is_not_modified));
    assert_eq!(
        (
            harness.count_occurrences(&private_chat_id(), "No open sessions"),
            harness.count_occurrences(&private_chat_id(), "ACP_")
        ),
        (1, 0)
    );
}

#[test]
fn retry_after_in_one_chat_does_not_block_other_chats() {
    let harness = start_harness();
    harness.platform.inject_fault(FaultRule::on("sendMessage", FaultKind::RateLimit(Duration::from_secs(150))));
    harness.send_message(&harness.platform.get_test_channel(), "/acp sessions");
    harness.wait_until("the wait has begun", || !harness.platform.has_pending_fault());

    harness.send_message(&harness.platform.get_test_channel(), "/acp spawn");
    assert_session_responds(&harness, &private_chat_id());

    assert_eq!(count_rate_limit_responses(&harness), 1);
}

#[test]
fn rate_limit_without_retry_after_pauses_the_whole_account() {
    let harness = start_harness();
    harness.platform.inject_fault(FaultRule::on("sendMessage", FaultKind::HtmlPage(429)));
    harness.send_message(&private_chat_id(), "/acp sessions");
    super::wait_for_log(&harness, "rate limited all requests");

    harness.send_message(&harness.platform.get_test_channel(), "/acp sessions");

    super::wait_for_log(&harness, "degraded: The account is rate limited");
    assert_eq!(get_calls(&harness, "sendMessage").len(), 1);
}

#[test]
fn group_rate_limit_is_respected_without_blocking_a_private_chat() {
    let harness = start_harness();
    let general = harness.platform.get_test_channel();
    (0..15).for_each(|_| drop(harness.send_message(&general, "/acp sessions")));
    harness.wait_until("the group's rate limit is exhausted", || {
        harness.count_occurrences(&general, "No open sessions") == 10
    });

    assert_session_responds(&harness, &private_chat_id());

    assert_eq!((harness.platform.read_bot_messages(&general).len(), count_rate_limit_responses(&harness)), (10, 0));
}

#[test]
fn rejected_message_is_reported_and_does_not_block_later_ones() {
    let harness = start_harness();
    let rejection = FaultKind::Fail(400, "Bad Request: CHAT_SEND_PLAIN_FORBIDDEN".into());
    harness.platform.inject_fault(FaultRule::on("editMessageText", rejection).containing("No open sessions"));

    let notice = harness.send_and_expect(&private_chat_id(), "/acp sessions", "ACP_DELIVERY_FAILED");

    assert!(notice.text.contains("CHAT_SEND_PLAIN_FORBIDDEN"), "{notice:?}");
    assert_session_responds(&harness, &private_chat_id());
}

#[test]
fn a_code_block_inside_a_list_is_code_in_each_of_its_parts() {
    let harness = start_harness();
    let lines: String = (0..200).map(|line| format!("     let value_{line} = \"@stranger\";\n")).collect();
    std::fs::write(
        harness.workspace().join("answer"),
        format!("1. a\n   - b\n     ```rust\n{lines}     ```\n\n**end**"),
    )
    .unwrap();

    harness.send_message(&private_chat_id(), "do: shell cat answer");
    assert_session_responds(&harness, &private_chat_id());

    let messages = harness.platform.inspect(|state| state.chats[&OWNER].messages.clone());
    let parts: Vec<_> = messages.values().filter(|message| message.text().contains("let value_")).collect();
    let is_code = |entity: &Value| entity["type"] == "pre" && entity["language"] == "rust";
    assert!(parts.len() > 1 && parts.iter().all(|part| part.entities().iter().any(is_code)), "{parts:?}");
    assert_eq!(
        (
            harness.count_occurrences(&private_chat_id(), "let value_"),
            harness.count_occurrences(&private_chat_id(), "`"),
            harness.count_occurrences(&private_chat_id(), "*")
        ),
        (200, 0, 0)
    );
}

#[test]
fn hundreds_of_names_ping_nobody() {
    let harness = start_harness();

    let answer =
        harness.send_and_expect(&private_chat_id(), &format!("do: say {}end", "@stranger **b** ".repeat(120)), "end");

    assert_eq!((answer.pings, answer.text.matches("@stranger").count()), (vec![], 120));
}

#[test]
fn oversized_command_is_attached_as_a_file_whose_caption_tracks_the_approval() {
    let harness = start_harness();
    let command = format!("echo {} the-end", "y".repeat(4050));
    // After its turn, an approval has a message of its own.
    harness.send_and_expect(&private_chat_id(), &format!("do: end; ask {command}"), "Approval needed");

    harness.click_button(TestUser::Owner, &private_chat_id(), "Reject");

    harness.wait_for_bot_text(&private_chat_id(), "Outcome: reject.");
    let approval = harness.wait_for_message(&private_chat_id(), "is settled", |message| {
        !message.files.is_empty() && message.buttons.is_empty()
    });
    assert!(approval.files[0].bytes.ends_with(b"the-end"));
    assert_session_responds(&harness, &private_chat_id());
}

#[test]
fn every_callback_query_is_answered_and_an_unauthorized_user_gets_a_private_error() {
    let harness = start_harness();
    let topic = harness.spawn_thread("");
    harness.send_and_expect(&topic, "do: ask make", "Approval needed");

    harness.click_button(TestUser::Unauthorized, &topic, "Reject");
    harness.click_button(TestUser::Owner, &topic, "Reject");

    let answers = || {
        harness.platform.inspect(|state| {
            state.callback_queries.iter().map(|press| press.answer.clone()).collect::<Option<Vec<_>>>()
        })
    };
    assert!(harness.wait_until("both are answered", answers)[0].contains("You are not allowed"));
    harness.wait_for_bot_text(&topic, "Outcome: reject.");
}

#[test]
fn an_approval_overtakes_an_upload() {
    let harness = start_harness();
    assert_session_responds(&harness, &private_chat_id());
    std::fs::write(harness.workspace().join("data.bin"), vec![7; 300_000]).unwrap();
    harness.platform.inject_fault(FaultRule::on("editMessageMedia", FaultKind::WithholdResponse));

    let prompt = r#"do: mcp threadbound send_file {"path":"data.bin"}; ask make"#;
    harness.send_and_expect(&private_chat_id(), prompt, "Approval needed");

    let is_upload = |call: &&threadbound_testkit::telegram::Call| call.method == "editMessageMedia";
    assert_eq!(harness.platform.inspect(|state| state.calls.iter().filter(is_upload).count()), 1);
}
