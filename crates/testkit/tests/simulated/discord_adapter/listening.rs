//! Connecting, receiving events, and recovering from each kind of disconnect.

use std::time::Duration;

use threadbound_channels::Inbound;
use threadbound_core::chat::conversation::{ConversationKind, SendError};
use threadbound_testkit::discord::*;

use super::harness::{Adapter, InboxState, convert_id, to_position};

#[test]
fn an_invalid_token_is_tried_once_and_not_disclosed() {
    let discord = Discord::start();
    let adapter = Adapter::with_token(&discord, "wrong.hunter2.token").start_listening(InboxState::default());
    let stop_reason = adapter.wait_for_stop_reason();
    assert!(stop_reason.contains("DISCORD_BOT_TOKEN") && !stop_reason.contains("hunter2"), "{stop_reason}");
    assert!(matches!(adapter.post_text(GENERAL, "hi"), Err(SendError::NotSent(_))));
    assert_eq!(discord.inspect(|state| state.calls().len()), 1);
}

#[test]
fn a_fatal_close_ends_listening_with_its_fix() {
    for (code, fix) in [(4004, "channels.discord.token"), (4014, "Message Content Intent")] {
        let discord = Discord::start();
        let adapter = Adapter::start_online(&discord);
        discord.close_sockets(code);
        assert!(adapter.wait_for_stop_reason().contains(fix));
        assert_eq!(discord.inspect(|state| state.gateway_stats().connections.len()), 1);
    }
}

#[test]
fn messages_from_every_conversation_kind_arrive_without_a_request() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    adapter.post_text(GENERAL, "our own").unwrap();
    let call_count = discord.inspect(|state| state.calls().len());
    discord.send_message(OWNER, GENERAL, &format!("<@&{BOT_ROLE}> one"));
    discord.send_message(OWNER, discord.start_thread(OWNER, GENERAL, "thread"), "two");
    discord.start_forum_post(OWNER, "post", &format!("<@{BOT}> three"));
    discord.send_message(OWNER, discord.open_dm(OWNER), "four");
    for expected in [
        ("one", true, ConversationKind::Channel),
        ("two", false, ConversationKind::Thread { parent: convert_id(GENERAL) }),
        ("three", true, ConversationKind::Thread { parent: convert_id(FORUM) }),
        ("four", false, ConversationKind::Direct),
    ] {
        let message = adapter.receive_message();
        assert_eq!((message.text.as_str(), message.mentions_bot, message.conversation.kind), expected);
    }
    assert_eq!(discord.inspect(|state| state.calls().len()), call_count);
}

#[test]
fn thread_archive_and_delete_events_are_delivered() {
    let discord = Discord::start();
    let adapter = Adapter::start_online(&discord);
    let thread = discord.start_thread(OWNER, GENERAL, "thread");
    discord.archive_thread(thread);
    discord.delete_thread(thread);
    assert!(matches!(adapter.receive_event(), Inbound::Archived(conversation) if conversation == convert_id(thread)));
    assert!(matches!(adapter.receive_event(), Inbound::Deleted(conversation) if conversation == convert_id(thread)));
}

#[test]
fn a_new_process_resumes_and_receives_missed_messages_in_order() {
    let discord = Discord::start();
    let thread = discord.start_thread(OWNER, GENERAL, "thread");
    let inbox_state = Adapter::start_online(&discord).kill();
    discord.send_message(OWNER, thread, "one");
    discord.send_message(OWNER, GENERAL, "two");
    let adapter = Adapter::new(&discord).start_listening(inbox_state);
    assert_eq!(adapter.receive_message().conversation.kind, ConversationKind::Thread { parent: convert_id(GENERAL) });
    assert_eq!(adapter.receive_message().text, "two");
    assert_eq!(discord.inspect(|state| state.gateway_stats().identifies), 1);
}

#[test]
fn a_message_in_a_thread_that_cannot_be_looked_up_is_not_lost() {
    let discord = Discord::start();
    let thread = discord.start_thread(OWNER, GENERAL, "thread");
    let inbox_state = Adapter::start_online(&discord).kill();
    let missed = discord.send_message(OWNER, thread, "one");
    discord.inject(FaultRule::on(Route::GetChannel, FaultKind::Fail(503)));
    let adapter = Adapter::new(&discord).start_listening(inbox_state);
    let gap = adapter.receive_gap();
    assert_eq!(gap.latest, [(convert_id(thread), to_position(missed))]);
    assert_eq!(adapter.read_history(thread, gap.since).messages[0].text, "one");
}

#[test]
fn a_rejected_resume_produces_a_gap_with_the_conversations_to_backfill() {
    let discord = Discord::start();
    let (thread, direct) = (discord.start_thread(OWNER, GENERAL, "thread"), discord.open_dm(OWNER));
    let inbox_state = Adapter::start_online(&discord).kill();
    discord.update_settings(|settings| settings.reject_resumes = true);
    let missed =
        [thread, direct].map(|conversation| (conversation, discord.send_message(OWNER, conversation, "missed")));
    let adapter = Adapter::new(&discord).start_listening(inbox_state);
    let gap = adapter.receive_gap();
    for (conversation, message) in missed {
        assert!(gap.latest.contains(&(convert_id(conversation), to_position(message))), "{gap:?}");
        assert_eq!(adapter.read_history(conversation, gap.since).messages[0].text, "missed");
    }
    adapter.wait_until_degraded("ended the session");
    assert_eq!(discord.inspect(|state| state.calls_to(Route::PutCommands).len()), 1);
}

#[test]
fn twenty_restarts_start_one_session_and_register_the_commands_once() {
    let discord = Discord::start();
    let mut adapter = Adapter::start_online(&discord);
    for number in 0..20 {
        adapter = Adapter::new(&discord).start_listening(adapter.kill());
        discord.send_message(OWNER, GENERAL, &number.to_string());
        assert_eq!(adapter.receive_message().text, number.to_string());
    }
    assert_eq!(
        discord.inspect(|state| (state.gateway_stats().identifies, state.calls_to(Route::PutCommands).len())),
        (1, 1)
    );
}

#[test]
fn a_connection_without_heartbeat_acks_is_replaced() {
    let discord = Discord::start();
    discord.update_settings(|settings| settings.heartbeat_interval = Duration::from_millis(100));
    let adapter = Adapter::start_online(&discord);
    discord.update_settings(|settings| settings.ignore_heartbeats = true);
    adapter.wait_until_degraded("heartbeats");
    discord.update_settings(|settings| settings.ignore_heartbeats = false);
    discord.send_message(OWNER, GENERAL, "still there?");
    assert_eq!(adapter.receive_message().text, "still there?");
}

#[test]
fn a_connection_without_hello_is_retried() {
    let discord = Discord::start();
    discord.update_settings(|settings| settings.suppress_hello = true);
    let adapter = Adapter::new(&discord).start_listening(InboxState::default());
    discord.wait_until(|state| !state.gateway_stats().connections.is_empty());
    discord.update_settings(|settings| settings.suppress_hello = false);
    let missed = discord.send_message(OWNER, GENERAL, "anyone?");
    adapter.wait_until_degraded("hello");
    assert!(adapter.receive_gap().since < to_position(missed));
}

#[test]
fn no_session_starts_until_the_identify_count_can_be_stored() {
    let discord = Discord::start();
    let adapter = Adapter::new(&discord).start_listening(InboxState { read_only: true, ..InboxState::default() });
    adapter.wait_until_degraded("the disk is full");
    assert_eq!(discord.inspect(|state| state.gateway_stats().identifies), 0);
    adapter.lock_state().read_only = false;
    adapter.receive_gap();
}

#[test]
fn no_session_starts_when_discords_daily_limit_is_nearly_exhausted() {
    let discord = Discord::start();
    discord.update_settings(|settings| settings.identifies_remaining = 1);
    let adapter = Adapter::new(&discord).start_listening(InboxState::default());
    adapter.wait_until_degraded("daily limit");
    assert_eq!(discord.inspect(|state| state.gateway_stats().identifies), 0);
}

#[test]
fn a_requested_heartbeat_is_sent() {
    let discord = Discord::start();
    let _adapter = Adapter::start_online(&discord);
    let before = discord.inspect(|state| state.gateway_stats().heartbeats);

    // The first scheduled heartbeat comes at a random time, so a single extra one would prove nothing.
    (0..3).for_each(|_| discord.request_heartbeat());

    discord.wait_until(|state| state.gateway_stats().heartbeats >= before + 3);
}
