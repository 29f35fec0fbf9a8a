//! Posting, editing and reading history, with and without faults.

use std::time::Duration;

use threadbound_channels::PostGate;
use threadbound_core::chat::conversation::{Content, File, SendError};
use threadbound_core::id::Position;
use threadbound_testkit::discord::*;

use super::harness::{Adapter, build_account, convert_id};

fn start_adapter() -> (Discord, Adapter) {
    let discord = Discord::start();
    let adapter = Adapter::new(&discord);
    (discord, adapter)
}

#[test]
fn a_post_whose_response_was_lost_appears_once_and_can_be_found() {
    for fault in [FaultKind::DropResponse, FaultKind::BadGatewayAfterProcessing] {
        let (discord, adapter) = start_adapter();
        let earlier = adapter.post_text(GENERAL, "earlier").unwrap();
        (0..120).for_each(|_| _ = discord.send_message(OTHER_BOT, GENERAL, "chatter"));
        assert_eq!(adapter.find_post(GENERAL, Some(earlier)), Ok(None));
        discord.inject(FaultRule::on(Route::CreateMessage, fault));
        assert!(matches!(adapter.post_text(GENERAL, "answer"), Err(SendError::MaybeSent(_))));
        let found = adapter.find_post(GENERAL, Some(earlier)).unwrap();
        assert_eq!(Some(adapter.post_text(GENERAL, "answer").unwrap()), found);
        assert_eq!(discord.inspect(|state| state.bot_text(GENERAL)), "earlier\nanswer");
    }
}

#[test]
fn find_post_fails_on_hidden_history_but_not_on_a_deleted_last_message() {
    let (discord, adapter) = start_adapter();
    let earlier = adapter.post_text(GENERAL, "earlier").unwrap();
    discord.delete_message(discord.send_message(OWNER, GENERAL, "oops"));
    assert_eq!(adapter.find_post(GENERAL, Some(earlier)), Ok(None));
    adapter.post_text(GENERAL, "answer").unwrap();
    discord.update_settings(|settings| settings.history_hidden = true);
    let outcome = adapter.find_post(GENERAL, Some(earlier));
    assert!(matches!(outcome, Err(SendError::Rejected(reason)) if reason.contains("Read Message History")));
}

#[test]
fn a_refused_connection_is_reported_as_not_sent() {
    let (discord, adapter) = start_adapter();
    discord.stop_listening();
    assert!(matches!(adapter.post_text(GENERAL, "answer"), Err(SendError::NotSent(_))));
    discord.start_listening();
    adapter.post_text(GENERAL, "answer").unwrap();
}

#[test]
fn a_post_carries_its_file_and_pings_only_the_requester() {
    let (discord, adapter) = start_adapter();
    let content = Content {
        notify: Some(convert_id(OWNER)),
        file: Some(File { name: "change.diff".into(), bytes: "+é\n".into() }),
        ..Content::text(format!("@everyone <@{STRANGER}> <@&{DEVELOPERS}> https://example.com"))
    };
    let posted = adapter.post(GENERAL, "key", &content).unwrap();
    let message = discord.inspect(|state| state.message(posted).clone());
    assert_eq!(message.mentions, Mentions { users: vec![OWNER], ..Mentions::default() });
    assert!(!message.has_link_preview());
    assert_eq!((message.files[0].name.as_str(), &message.files[0].bytes[..]), ("change.diff", "+é\n".as_bytes()));
}

#[test]
fn a_thread_opens_once_is_unarchived_for_an_edit_and_its_deletion_is_detected() {
    let (discord, adapter) = start_adapter();
    let thread = adapter.post_text(GENERAL, "anchor").unwrap();
    assert_eq!(adapter.open_thread(GENERAL, thread, &"long ".repeat(50)), Ok(()));
    assert_eq!(adapter.open_thread(GENERAL, thread, ""), Ok(()));
    let preview = adapter.post_text(thread, "Work").unwrap();
    discord.archive_thread(thread);
    adapter.edit(thread, preview, "Worked.").unwrap();
    assert_eq!(discord.inspect(|state| state.bot_text(thread)), "Worked.");
    discord.delete_message(preview);
    assert_eq!(adapter.edit(thread, preview, "Again."), Err(SendError::MessageGone));
    discord.delete_thread(thread);
    assert_eq!(adapter.post_text(thread, "Hello?"), Err(SendError::ConversationGone));
}

#[test]
fn automod_and_lost_access_reject_only_the_affected_message() {
    let (discord, adapter) = start_adapter();
    discord.update_settings(|settings| {
        (settings.blocked_words, settings.inaccessible) = (vec!["darn".into()], [RANDOM].into())
    });
    assert!(
        matches!(adapter.post_text(GENERAL, "darn"), Err(SendError::Rejected(reason)) if reason.contains("AutoMod"))
    );
    assert!(
        matches!(adapter.post_text(RANDOM, "hi"), Err(SendError::Rejected(reason)) if reason.contains("View Channel"))
    );
    adapter.post_text(GENERAL, "dear me").unwrap();
}

#[test]
fn history_comes_in_pages_oldest_first_with_each_authors_roles() {
    let (discord, adapter) = start_adapter();
    let texts: Vec<_> = (0..130).map(|number| number.to_string()).collect();
    texts.iter().for_each(|text| _ = discord.send_message(COLLEAGUE, GENERAL, text));
    let first = adapter.read_history(GENERAL, Position(0));
    let second = adapter.read_history(GENERAL, first.next.unwrap());
    assert_eq!(second.next, None);
    let messages = [first.messages, second.messages].concat();
    assert!(messages.iter().map(|message| &message.text).eq(&texts));
    assert!(messages.iter().all(|message| message.sender.roles == [convert_id(DEVELOPERS)]));
    assert_eq!(discord.inspect(|state| state.calls_to(Route::GetMember).len()), 2);
}

#[test]
fn no_request_is_sent_while_the_rate_limit_is_exhausted() {
    let (discord, adapter) = start_adapter();
    discord.update_settings(|settings| settings.rate_limits = true);
    let preview = adapter.post_text(GENERAL, "…").unwrap();
    let first_error = (0..1000).find_map(|number| adapter.edit(GENERAL, preview, &number.to_string()).err());
    assert!(matches!(first_error, Some(SendError::RetryAfter(_))));
    assert!(discord.inspect(|state| state.calls().iter().all(|call| call.status == Some(200))));
}

#[test]
fn a_long_retry_after_applies_only_to_its_channel() {
    let (discord, adapter) = start_adapter();
    let delay = Duration::from_secs(150);
    discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::RateLimit(delay)));
    assert!(
        matches!(adapter.post_text(GENERAL, "answer"), Err(SendError::RetryAfter(requested)) if requested >= delay)
    );
    assert!(matches!(adapter.post_text(GENERAL, "answer"), Err(SendError::RetryAfter(_))));
    assert_eq!(discord.inspect(|state| state.calls().len()), 1);
    adapter.post_text(RANDOM, "elsewhere").unwrap();
}

#[test]
fn an_html_429_stops_every_request_for_minutes() {
    let (discord, adapter) = start_adapter();
    discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::HtmlRateLimit));
    for channel in [GENERAL, RANDOM] {
        assert!(matches!(adapter.post_text(channel, "hi"), Err(SendError::RetryAfter(delay)) if delay.as_secs() > 300));
    }
    assert_eq!(discord.inspect(|state| state.calls().len()), 1);
}

#[tokio::test]
async fn a_gated_post_takes_effect_only_when_its_gate_opens() {
    for should_open in [true, false] {
        let discord = Discord::start();
        let channel = threadbound_channels::adapter(&build_account(&discord)).unwrap();
        let bytes: Vec<u8> = (0..251).cycle().take(300_000).collect();
        let content =
            Content { file: Some(File { name: "a.bin".into(), bytes: bytes.clone().into() }), ..Content::text("file") };
        let (conversation, file_key, control_key) = (convert_id(GENERAL), "file".into(), "control".into());
        let (gate, mut opener) = PostGate::new_closed();

        let (result, ()) = tokio::join!(channel.post_gated(&conversation, &file_key, &content, gate), async {
            opener.wait_for_arrival().await;
            channel.post(&conversation, &control_key, &Content::text("control")).await.unwrap();
            if should_open { opener.open() } else { drop(opener) }
        });

        assert_eq!(result.is_ok(), should_open);
        discord.inspect(|state| {
            assert_eq!(state.bot_text(GENERAL), if should_open { "control\nfile" } else { "control" });
            assert!(
                state.bot_messages(GENERAL).iter().flat_map(|message| &message.files).all(|file| file.bytes == bytes)
            );
        });
    }
}

#[test]
fn a_fallback_reply_needs_no_history_and_is_never_taken_for_a_post() {
    let (discord, adapter) = start_adapter();
    let earlier = adapter.post_text(GENERAL, "earlier").unwrap();
    let prompt = discord.send_message(OWNER, GENERAL, "prompt");
    let send_reply = |text| adapter.block_on(adapter.channel.reply(&convert_id(GENERAL), &convert_id(prompt), text));

    discord.update_settings(|settings| settings.history_hidden = true);
    assert_eq!(send_reply("without history"), Ok(()));
    discord.update_settings(|settings| settings.history_hidden = false);
    discord.delete_message(prompt);
    assert_eq!(send_reply("without a message"), Ok(()));

    assert_eq!(discord.inspect(|state| state.bot_text(GENERAL)), "earlier\nwithout history\nwithout a message");
    assert_eq!(adapter.find_post(GENERAL, Some(earlier)), Ok(None));
}
