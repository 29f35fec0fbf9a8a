//! Tests the adapter without a gateway, on the homeserver that `super::start_matrix` returns.

use std::sync::Arc;

use serde_json::json;
use threadbound_gateway::channels::{Channel, adapter};
use threadbound_gateway::core::chat::conversation::{ConversationAction, ConversationKind, SendError};
use threadbound_gateway::core::config::{Account, Secret};
use threadbound_gateway::core::id::Position;
use threadbound_testkit::matrix::Matrix;
use threadbound_testkit::platform::{File, MessageDraft, Platform, TestUser};
use threadbound_testkit::wait::wait_until;
use tokio::runtime::{Builder, Runtime};

/// A thread rooted at a message from the owner. The users' clients are blocking, so each adapter call runs in its own
/// `block_on`.
struct AdapterFixture {
    matrix: Matrix,
    root: String,
    thread: String,
    bot: Arc<dyn Channel>,
    runtime: Runtime,
}

fn create_fixture() -> AdapterFixture {
    let matrix = super::start_matrix();
    let account = Account {
        token: Some(Secret::new(&matrix.bot.token)),
        api_base: matrix.get_account_config()["apiBase"].as_str().map(Into::into),
        allow_from: vec![matrix.owner.id.as_str().into()],
        ..Account::new("matrix".into())
    };
    let root = matrix.send(TestUser::Owner, &matrix.get_test_channel(), &MessageDraft::text("the root"));
    let (thread, runtime) =
        (format!("{}/{root}", matrix.get_test_channel()), Builder::new_current_thread().enable_all().build());
    AdapterFixture { matrix, root, thread, bot: adapter(&account).unwrap(), runtime: runtime.unwrap() }
}

#[test]
fn thread_history_starts_with_its_root_and_reflects_edits_and_deletions() {
    let AdapterFixture { matrix, root, thread, bot, runtime } = create_fixture();
    let send_message = |draft: MessageDraft| matrix.send(TestUser::Owner, &thread, &draft);
    matrix.edit(&thread, &send_message(MessageDraft::text("a tpyo")), "a typo");
    matrix.delete(&thread, &send_message(MessageDraft::text("never mind")));
    matrix.send(TestUser::Owner, &matrix.get_test_channel(), &MessageDraft::text("outside"));
    send_message(MessageDraft { reply_to: Some(root), ..MessageDraft::text("a reply") });

    let messages = runtime.block_on(bot.fetch_history(&thread.into(), Position(0))).unwrap().messages;
    let actual: Vec<_> =
        messages.iter().map(|message| (&*message.text, message.quoted.as_ref().map(|quoted| &*quoted.text))).collect();
    assert_eq!(actual, [("the root", None), ("a typo", None), ("a reply", Some("the root"))]);
    let url = bot.get_conversation_url(&messages[0].conversation.id).unwrap();
    assert!(url.starts_with("https://matrix.to/#/!") && url.ends_with("?via=localhost"), "{url}");
    assert_eq!(messages[0].conversation.kind, ConversationKind::Thread { parent: matrix.get_test_channel().into() });
}

#[test]
fn room_timeline_identifies_updated_threads() {
    let AdapterFixture { matrix, thread: idle_thread, bot, runtime, .. } = create_fixture();
    let (room, send_message) = (matrix.get_test_channel(), |conversation: &str| {
        matrix.send(TestUser::Owner, conversation, &MessageDraft::text("words"))
    });
    let active_thread = format!("{room}/{}", send_message(&room));
    send_message(&idle_thread);
    let since =
        runtime.block_on(bot.fetch_history(&idle_thread.as_str().into(), Position(0))).unwrap().messages[1].position;
    wait_until("a message has a later position", || {
        send_message(&active_thread);
        !runtime.block_on(bot.fetch_history(&active_thread.as_str().into(), since)).unwrap().messages.is_empty()
    });

    let updated_threads = runtime.block_on(bot.filter_updated_threads(
        &room.as_str().into(),
        vec![idle_thread.into(), active_thread.as_str().into()],
        since,
    ));
    assert_eq!(updated_threads, Ok(vec![active_thread.into()]));
}

#[test]
fn a_file_is_fetched_within_its_limit_and_the_token_follows_no_redirect() {
    let AdapterFixture { matrix, thread, bot, runtime, .. } = create_fixture();
    let file = File { name: "a.png".into(), media_type: "image/png".into(), bytes: vec![0x89; 1000] };
    matrix.send(TestUser::Owner, &thread, &MessageDraft { file: Some(file.clone()), ..MessageDraft::text("look") });
    let message = runtime.block_on(bot.fetch_history(&thread.into(), Position(0))).unwrap().messages.remove(1);
    assert_eq!((&*message.text, &*message.attachments[0].name), ("look", "a.png"));

    let download = |max_bytes| runtime.block_on(bot.download(&message.attachments[0], max_bytes));
    assert_eq!(download(1000).as_ref(), Ok(&file.bytes));
    assert!(matches!(download(999), Err(SendError::Rejected(_))));
    matrix.proxy.redirect_downloads();
    assert_eq!((download(1000), matrix.list_violations()), (Ok(file.bytes), vec![]));
}

#[test]
fn queued_reaction_is_idempotent_and_keeps_other_users_reactions() {
    let AdapterFixture { matrix, root, thread, bot, runtime } = create_fixture();
    let same_reaction = json!({ "m.relates_to": { "rel_type": "m.annotation", "event_id": root, "key": "⏳" } });
    matrix.owner.send(&matrix.get_test_channel(), "m.reaction", &same_reaction);
    for is_present in [true, true, false, false, true] {
        let action = ConversationAction::QueuedReaction { message: root.as_str().into(), present: is_present };
        assert_eq!(runtime.block_on(bot.apply_action(&thread.as_str().into(), &action)), Ok(()));
        assert_eq!(matrix.has_queued_reaction(&thread, &root), is_present);
    }
    assert_eq!(
        matrix
            .owner
            .timeline(&matrix.get_test_channel())
            .iter()
            .filter(|event| event["type"] == "m.room.redaction")
            .count(),
        1
    );
}
