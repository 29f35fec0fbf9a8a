//! Backfills that the initial scan of channels does not cover.

use serde_json::json;
use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{MessageDraft, Platform, TestUser};
use threadbound_testkit::slack::{FaultKind, GENERAL, OWNER, Slack};

use super::{create_harness, start_harness};

fn send_mention(harness: &Harness<Slack>, conversation: &str, text: &str) -> String {
    harness.platform.send(
        TestUser::Owner,
        conversation,
        &MessageDraft { mentions_bot: true, ..MessageDraft::text(text) },
    )
}

/// Sends a mention and a reply to it in `channel` during an outage, and expects both to run in order.
#[track_caller]
fn assert_new_thread_is_backfilled(harness: &Harness<Slack>, channel: &str, before_restart: impl FnOnce()) {
    harness.spawn_thread("");
    harness.kill_gateway();
    let thread = format!("{channel}:{}", send_mention(harness, channel, "first"));
    harness.send_message(&thread, "second");
    before_restart();
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: second");
    assert_eq!(harness.agent.prompts(), ["first", "second"]);
}

#[test]
fn a_mention_in_a_thread_of_a_channel_past_the_20th_is_backfilled() {
    let harness = start_harness();
    harness.spawn_thread("");
    harness.kill_gateway();
    harness.platform.lock_state().joined.extend((10..32).map(|number| format!("C1{number}")));
    let thread = format!("C131:{}", harness.send_message("C131", "not for the bot"));
    send_mention(&harness, &thread, "missed");
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: missed");
    assert_eq!(harness.agent.prompts().len(), 1);
}

#[test]
fn a_failed_channel_scan_is_retried() {
    let harness = start_harness();
    assert_new_thread_is_backfilled(&harness, GENERAL, || {
        harness.platform.lock_state().faults.push(("conversations.history", FaultKind::Reject("internal_error")));
    });
}

#[test]
fn a_new_thread_behind_a_page_of_other_messages_is_backfilled() {
    let harness = start_harness();
    assert_new_thread_is_backfilled(&harness, GENERAL, || {
        (0..20).for_each(|_| drop(harness.send_message(GENERAL, "filler")))
    });
}

#[test]
fn channel_with_a_session_is_backfilled_if_listing_channels_is_rejected() {
    let harness = start_harness();
    harness.spawn_thread("");
    harness.kill_gateway();
    let thread = format!("{GENERAL}:{}", send_mention(&harness, GENERAL, "missed"));
    harness.platform.lock_state().faults.push(("users.conversations", FaultKind::Reject("missing_scope")));
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: missed");
    assert_eq!(harness.agent.prompts(), ["missed"]);
}

#[test]
fn undecodable_message_is_reported_in_its_thread() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().send_raw_message(&thread, json!({ "user": OWNER, "text": 7 }));
    harness.wait_for_bot_text(&thread, "cannot decode");
    assert_eq!(harness.agent.prompts().len(), 0);
}

#[test]
fn a_mention_in_a_thread_whose_root_is_pages_before_the_outage_is_backfilled() {
    let harness = create_harness();
    let thread = format!("{GENERAL}:{}", harness.send_message(GENERAL, "an old discussion"));
    for _ in 0..35 {
        harness.send_message(GENERAL, "filler");
    }
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    let store = rusqlite::Connection::open(harness.store_file()).unwrap();
    let query = "SELECT count(*) FROM acp_account_notes WHERE name = 'checkpoint'";
    harness.wait_until("the watermark is stored", || store.query_row(query, [], |row| row.get(0)) == Ok(1));
    harness.kill_gateway();
    send_mention(&harness, &thread, "missed");
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: missed");
}
