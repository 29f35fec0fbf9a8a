//! Formatting and delivery of the bot's messages.

use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::slack::{Call, FaultKind, GENERAL};

use super::start_harness;

#[test]
fn code_full_of_slacks_syntax_arrives_unchanged_and_pings_nobody() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let text =
        "Hello <!channel>\n```html\n<!DOCTYPE html> <!here> &lt; &amp; <@U0STRANGER>\n```\nor `<!everyone> &gt;`. End";
    std::fs::write(harness.workspace().join("answer"), text).unwrap();
    let answer = harness.send_and_expect(&thread, "do: shell cat answer", "End");
    assert!(answer.text.contains(&text.replace("<!channel", "<\u{200b}!channel")), "{}", answer.text);
    assert_eq!(answer.pings, []);
}

#[test]
fn markdown_that_slack_would_make_too_many_blocks_of_arrives_as_plain_text() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, &format!("do: say {}End", r"# Part\nText\n".repeat(40)), "End");
    assert_eq!(harness.count_occurrences(&thread, "# Part"), 40);
}

#[test]
fn a_post_that_failed_after_it_was_made_is_found_by_its_marker() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().faults.push(("chat.postMessage", FaultKind::FailAfterProcessing));
    harness.send_and_expect(&thread, "first", "You said: first");
    harness.send_and_expect(&thread, "second", "You said: second");
    assert_eq!(harness.count_occurrences(&thread, "You said: first"), 1);
}

#[test]
fn a_post_that_failed_before_it_was_made_is_not_mistaken_for_an_earlier_one() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "same", "You said: same");
    harness.platform.lock_state().faults.push(("chat.postMessage", FaultKind::Reject("internal_error")));
    harness.send_and_expect(&thread, "same", "You said: same");
    assert_eq!(harness.count_occurrences(&thread, "You said: same"), 2);
}

#[test]
fn a_post_that_is_processed_after_its_resend_is_deleted_even_during_a_restart() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "first", "You said: first");
    harness.platform.lock_state().faults.push(("chat.postMessage", FaultKind::Reject("internal_error")));
    let resent = harness.send_and_expect(&thread, "late", "You said: late");
    let is_first_attempt =
        |call: &&Call| call.method == "chat.postMessage" && call.arguments.to_string().contains("late");
    let arguments = harness.platform.lock_state().calls.iter().find(is_first_attempt).unwrap().arguments.clone();

    harness.platform.lock_state().process_post_late(&arguments);

    harness.wait_until("a message is deleted", || harness.platform.lock_state().count_calls("chat.delete") == 1);
    harness.send_and_expect(&thread, "next", "You said: next");
    harness.kill_gateway();
    harness.platform.lock_state().process_post_late(&arguments);
    harness.start_gateway();
    harness.wait_until("another is deleted", || harness.platform.lock_state().count_calls("chat.delete") == 2);
    let messages = harness.platform.read_bot_messages(&thread);
    assert_eq!(Vec::from_iter(messages.iter().filter(|message| message.text.contains("You said: late"))), [&resent]);
}

#[test]
fn an_approval_and_a_command_reply_overtake_an_upload() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    std::fs::write(harness.workspace().join("data.bin"), vec![7; 300_000]).unwrap();
    harness.platform.lock_state().uploads_paused.send_replace(true);

    let prompt = r#"do: mcp threadbound send_file {"path":"data.bin"}; ask make; say Finished"#;
    harness.send_and_expect(&thread, prompt, "Approval needed");
    harness.send_and_expect(&thread, "!acp help", "spawn");
    assert_eq!(harness.count_occurrences(&thread, "data.bin"), 0);
    harness.send_message(&thread, "!acp approve");
    harness.platform.lock_state().uploads_paused.send_replace(false);

    harness.wait_for_bot_text(&thread, "Finished");
    assert_eq!(harness.count_occurrences(&thread, "📎"), 1);
    assert_eq!(harness.platform.lock_state().count_calls("files.getUploadURLExternal"), 1);
}

#[test]
fn undeliverable_message_is_reported_and_does_not_block_later_ones() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness
        .platform
        .lock_state()
        .faults
        .push(("chat.postMessage", FaultKind::Reject("restricted_action_thread_locked")));
    harness.send_and_expect(&thread, "first", "The thread is locked");
    harness.send_and_expect(&thread, "second", "You said: second");
}

#[test]
fn rate_limit_without_retry_after_pauses_only_that_channel() {
    let harness = start_harness();
    let threads = [harness.spawn_thread(""), harness.spawn_thread("")];
    harness.platform.lock_state().faults.push(("chat.postMessage", FaultKind::HtmlRateLimit));
    harness.send_message(&threads[0], "first");
    harness.wait_until("the 429 is sent", || !harness.platform.has_pending_fault());
    harness.send_message(&threads[1], "second");
    harness.wait_until("both have run", || harness.agent.prompts().len() == 2);
    harness.send_and_expect(&harness.platform.open_direct_chat(TestUser::Owner), "third", "You said: third");
    assert_eq!(harness.platform.list_violations(), [""; 0]);
}

#[test]
fn an_answer_to_a_thread_that_was_deleted_unnoticed_is_not_left_in_the_channel() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_message(&thread, "do: gate deleted; say too late");
    harness.agent.wait_for_gate("deleted");
    harness.platform.lock_state().sockets.muted = true;
    harness.platform.lock_state().delete_thread(&thread);
    harness.agent.open_gate("deleted");
    harness
        .wait_until("the misplaced reply is deleted", || harness.platform.lock_state().count_calls("chat.delete") == 1);
    harness.wait_until("the session has ended", || harness.agents().is_empty());
    assert_eq!(harness.platform.read_bot_messages(GENERAL), []);
}

#[test]
fn concurrent_streams_complete_within_the_edit_rate_limit() {
    let harness = start_harness();
    let threads: Vec<_> = (0..4).map(|_| harness.spawn_thread("")).collect();
    let steps: String = (0..30).map(|number| format!(r"say w{number}\s; pause 100; ")).collect();
    threads.iter().for_each(|thread| drop(harness.send_message(thread, &format!("do: {steps}say End"))));
    let expected_text: String = (0..30).map(|number| format!("w{number} ")).collect();
    threads.iter().for_each(|thread| drop(harness.wait_for_bot_text(thread, &format!("{expected_text}End"))));
    let state = harness.platform.lock_state();
    assert!(state.calls.iter().filter(|call| call.method == "chat.update").all(|call| call.error.is_none()), "{state}");
}

#[test]
fn an_answer_of_three_parts_that_ends_during_an_outage_arrives_afterwards_once_and_in_order() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_message(&thread, "do: gate outage; shell seq 10000 11700");
    harness.agent.wait_for_gate("outage");
    harness.platform.lock_state().is_down = true;
    harness.agent.open_gate("outage");
    harness.wait_until("a post fails", || harness.platform.lock_state().calls.iter().any(|call| call.error.is_some()));
    harness.platform.lock_state().is_down = false;
    harness.wait_for_bot_text(&thread, "11700");
    let lines: Vec<u32> = harness.bot_text(&thread).lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(lines, Vec::from_iter(10_000..=11_700));
}

#[test]
fn a_file_is_attached_once_whether_or_not_the_unanswered_attempt_worked() {
    let harness = start_harness();
    let request_approval = |fault| {
        let thread = harness.spawn_thread("");
        harness.platform.lock_state().faults.push(("chat.update", fault));
        harness.send_message(&thread, &format!("do: ask make {}", "all ".repeat(2000)));
        harness.wait_until("attaching fails", || !harness.platform.has_pending_fault());
        thread
    };
    let threads = [FaultKind::DropResponse, FaultKind::Reject("internal_error")].map(request_approval);
    for thread in threads {
        // The approval follows its file.
        harness.wait_for_bot_text(&thread, "Approval needed");
        assert_eq!(harness.platform.read_bot_messages(&thread).iter().flat_map(|message| &message.files).count(), 1);
    }
}

#[test]
fn the_edit_after_a_click_uses_its_response_url() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: ask-silent make; hang", "Approval needed");
    let count_updates = || harness.platform.lock_state().count_calls("chat.update");
    let update_count = count_updates();

    harness.run_and_expect(&thread, "✅", || harness.click_button(TestUser::Owner, &thread, "Allow"));

    assert_eq!(count_updates(), update_count);
}

#[test]
fn the_final_text_arrives_after_each_kind_of_rejected_edit() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let reject_edit = |code| harness.platform.lock_state().faults.push(("chat.update", FaultKind::Reject(code)));
    let prompt = r"do: say Start; gate one; say \sone; gate two; say \stwo";
    harness.send_and_expect(&thread, prompt, "Start");

    ["external_channel_migrating", "block_mismatch", "a_new_code"].into_iter().for_each(reject_edit);
    harness.agent.open_gate("one");
    harness.wait_until("the preview is parked", || harness.read_log().contains("parked a message"));
    reject_edit("edit_window_closed");
    harness.agent.open_gate("two");

    harness.wait_for_bot_text(&thread, "Start one two");
    assert_eq!(harness.count_occurrences(&thread, "ACP_DELIVERY_FAILED"), 0);
    assert!(harness.read_log().contains("json-pointer:/blocks/0"), "{}", harness.read_log());
}

#[test]
fn a_file_that_attaching_does_not_share_is_shared_to_the_thread() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    std::fs::write(harness.workspace().join("data.bin"), [7; 10]).unwrap();
    harness.platform.lock_state().keeps_attached_files_private = true;

    harness.send_message(&thread, r#"do: mcp threadbound send_file {"path":"data.bin"}"#);

    harness.wait_for_message(&thread, "is Slack's own for a shared file", |message| {
        !message.text.contains("📎") && message.files.iter().any(|file| file.bytes == [7; 10])
    });
}
