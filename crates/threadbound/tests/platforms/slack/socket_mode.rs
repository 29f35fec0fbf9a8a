//! Socket Mode and backfill.

use serde_json::json;
use threadbound_testkit::platform::{MessageDraft, Platform, TestUser};
use threadbound_testkit::slack::{FaultKind, GENERAL, OWNER};

use super::{count_prompts_containing, start_harness};

fn build_mention(text: &str) -> MessageDraft {
    MessageDraft { mentions_bot: true, ..MessageDraft::text(text) }
}

#[test]
fn an_event_is_acknowledged_only_once_it_is_stored() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let store = rusqlite::Connection::open(harness.store_file()).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    let message = harness.send_message(&thread, "first");
    harness.platform.run_command(GENERAL, "acp sessions");
    harness.wait_until("the command alone is acknowledged", || {
        harness.platform.lock_state().sockets.are_commands_acknowledged()
    });
    assert!(!harness.platform.lock_state().sockets.is_acknowledged(&message));

    drop(store);
    harness
        .wait_until("the message is acknowledged", || harness.platform.lock_state().sockets.is_acknowledged(&message));
    harness.kill_gateway();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: first");
}

#[test]
fn an_event_that_is_delivered_again_after_a_restart_is_one_prompt() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let message = harness.send_message(&thread, "first");
    harness.wait_for_bot_text(&thread, "You said: first");
    harness.kill_and_restart();
    harness.platform.lock_state().sockets.redeliver_event(&message);
    harness
        .wait_until("the repeat is acknowledged", || harness.platform.lock_state().sockets.is_acknowledged(&message));
    harness.send_and_expect(&thread, "second", "You said: second");
    assert_eq!(count_prompts_containing(&harness, "first"), 1);
}

#[test]
fn an_event_of_which_only_the_retry_arrives_is_one_prompt_even_behind_a_later_one() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().sockets.muted = true;
    let message = harness.send_message(&thread, "first");
    harness.platform.lock_state().sockets.muted = false;
    harness.send_and_expect(&thread, "second", "You said: second");
    harness.platform.lock_state().sockets.redeliver_event(&message);
    harness.wait_for_bot_text(&thread, "You said: first");
    assert_eq!(count_prompts_containing(&harness, "first"), 1);
}

#[test]
fn refresh_opens_the_new_socket_before_closing_the_old_one() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let count_scans = || harness.platform.lock_state().count_calls("users.conversations");
    let scan_count = count_scans();
    {
        let sockets = &mut harness.platform.lock_state().sockets;
        sockets.send_disconnect_warning("warning");
        sockets.send_disconnect_warning("refresh_requested");
    }
    harness.send_message(&thread, "meanwhile");
    harness.wait_until("one new socket has replaced the old", || {
        let sockets = &harness.platform.lock_state().sockets;
        assert!(sockets.connected_count() > 0);
        (sockets.opened_count, sockets.connected_count()) == (2, 1)
    });
    harness.send_and_expect(&thread, "afterwards", "You said: afterwards");
    assert_eq!(count_prompts_containing(&harness, "meanwhile"), 1);
    assert!(!harness.read_log().contains("degraded"), "{}", harness.read_log());
    assert_eq!(count_scans(), scan_count);
}

#[test]
fn disabled_socket_mode_is_logged_and_not_retried() {
    let harness = start_harness();
    harness.platform.lock_state().sockets.send_disconnect_warning("link_disabled");
    harness.wait_until("the failure is logged", || {
        harness.read_log().contains("failed permanently: Socket Mode is disabled")
    });
    assert_eq!(harness.platform.lock_state().count_calls("apps.connections.open"), 1);
}

#[test]
fn socket_without_a_hello_is_replaced() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().sockets.stall_next = true;
    harness.platform.lock_state().sockets.drop_connections();
    harness.send_and_expect(&thread, "meanwhile", "You said: meanwhile");
    assert!(
        harness.read_log().contains("degraded: Reconnecting: timed out waiting for Slack's hello frame"),
        "{}",
        harness.read_log()
    );
}

#[test]
fn outage_is_reported_as_degraded_and_followed_by_a_backfill() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().is_down = true;
    harness.platform.lock_state().sockets.drop_connections();
    harness.send_message(&thread, "missed");
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.wait_until("three connection attempts are made", || {
        harness.platform.lock_state().count_calls("apps.connections.open") >= 3
    });
    assert!(harness.read_log().contains("degraded"));

    harness.platform.lock_state().faults.extend([
        ("users.conversations", FaultKind::Reject("internal_error")),
        ("conversations.replies", FaultKind::RateLimit(std::time::Duration::from_secs(1))),
    ]);
    harness.platform.lock_state().is_down = false;
    harness.wait_for_bot_text(&thread, "You said: missed");
    assert_eq!(harness.platform.list_violations(), [""; 0]);
}

#[test]
fn backfill_finds_mentions_on_later_pages_and_in_unbound_threads() {
    let harness = start_harness();
    let root = harness.send_message(GENERAL, "a talk among people");
    harness.wait_until("it is stored", || harness.platform.lock_state().sockets.is_acknowledged(&root));
    harness.spawn_thread("");
    harness.kill_gateway();
    let first_mention = harness.platform.send(TestUser::Owner, GENERAL, &build_mention("buried"));
    harness.platform.send(TestUser::Owner, &format!("{GENERAL}:{root}"), &build_mention("in an old thread"));
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&format!("{GENERAL}:{root}"), "in an old thread");
    harness.wait_for_bot_text(&format!("{GENERAL}:{first_mention}"), "You said: buried");

    harness.kill_gateway();
    let second_mention = harness.platform.send(TestUser::Owner, GENERAL, &build_mention("deeper"));
    (0..40).for_each(|number| drop(harness.send_message(GENERAL, &format!("chatter {number}"))));
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&format!("{GENERAL}:{second_mention}"), "You said: deeper");
    assert_eq!(count_prompts_containing(&harness, "buried"), 1);
}

#[test]
fn a_missed_mention_and_the_reply_beneath_it_run_once_each_and_in_order() {
    let harness = start_harness();
    harness.spawn_thread("");
    harness.kill_gateway();
    let thread = format!("{GENERAL}:{}", harness.platform.send(TestUser::Owner, GENERAL, &build_mention("first")));
    harness.send_message(&thread, "second");
    harness.platform.lock_state().sockets.discard_pending_events();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: second");
    assert_eq!(harness.agent.prompts(), ["first", "second"]);
}

#[test]
fn a_reply_that_was_also_sent_to_the_channel_is_a_prompt_and_notices_and_bots_are_not() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    for message in [
        json!({ "subtype": "channel_join", "user": OWNER, "text": "has joined" }),
        json!({ "user": OWNER, "bot_id": "B1", "text": "through an app" }),
        json!({ "user": OWNER, "text": 7 }),
        json!({ "subtype": "thread_broadcast", "user": OWNER, "text": "for all" }),
    ] {
        harness.platform.lock_state().send_raw_message(&thread, message);
    }
    harness.wait_for_bot_text(&thread, "You said: for all");
    harness.wait_until("every event is acknowledged", || {
        harness.platform.lock_state().sockets.unacknowledged_count() == 0
    });
    assert_eq!(harness.agent.prompts(), ["for all"]);
    harness.wait_until("the app's message is logged", || harness.read_log().contains("posted with a user's token"));
}
