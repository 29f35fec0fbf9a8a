//! Tests the adapter without a gateway, with an inbox that buffers events until the test reads them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use threadbound_gateway::channels::{self, Channel, Inbound, Inbox, StoreUnavailable};
use threadbound_gateway::core::chat::conversation::{ConversationAction, Health, Message, SendError};
use threadbound_gateway::core::config::{Account, Secret};
use threadbound_testkit::platform::Platform;
use threadbound_testkit::telegram::{FORUM, FaultKind, FaultRule, Post, TOKEN, Telegram};
use threadbound_testkit::wait::wait_until;
use tokio::runtime::{Builder, Runtime};

use super::{build_photo, private_chat_id};

#[derive(Default)]
struct RecordingInbox(Mutex<VecDeque<Inbound>>);

#[async_trait]
impl Inbox for RecordingInbox {
    /// Drops commit barriers and checkpoints, so no event is ever confirmed as stored.
    fn deliver(&self, events: Vec<Inbound>) {
        self.0
            .lock()
            .unwrap()
            .extend(events.into_iter().filter(|event| !matches!(event, Inbound::Barrier(_) | Inbound::Checkpoint(_))));
    }

    fn report_health(&self, _: Health) {}

    async fn get_state(&self, _: &str) -> Result<Option<String>, StoreUnavailable> {
        Ok(None)
    }

    async fn set_state(&self, _: &str, _: String) -> Result<(), StoreUnavailable> {
        Ok(())
    }
}

struct AdapterFixture {
    telegram: Telegram,
    adapter: Arc<dyn Channel>,
    inbox: Arc<RecordingInbox>,
    runtime: Runtime,
}

impl AdapterFixture {
    fn start() -> Self {
        let (telegram, inbox) = (Telegram::start(), Arc::<RecordingInbox>::default());
        let (token, api_base) = (Some(Secret::new(TOKEN)), Some(telegram.api_base()));
        let adapter = channels::adapter(&Account { token, api_base, ..Account::new("telegram".into()) }).unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (listener, listener_inbox) = (adapter.clone(), inbox.clone());
        runtime.spawn(async move { listener.listen(None, listener_inbox).await });
        Self { telegram, adapter, inbox, runtime }
    }

    fn wait_for_event(&self) -> Inbound {
        wait_until("an event comes", || self.inbox.0.lock().unwrap().pop_front())
    }

    fn send_and_receive(&self, conversation: &str, post: Post) -> (String, Message) {
        let id = self.telegram.send_post(conversation, post).to_string();
        (id, self.wait_for_message())
    }

    fn wait_for_message(&self) -> Message {
        match self.wait_for_event() {
            Inbound::Message(message) => message,
            other => panic!("{other:?} is no message"),
        }
    }
}

#[test]
fn album_and_paste_fragments_are_flagged_and_delivered_once_while_unacknowledged() {
    let fixture = AdapterFixture::start();
    let album = [1, 2].map(|last_byte| {
        fixture.send_and_receive(&private_chat_id(), Post { album: Some("1"), ..build_photo("", last_byte) }).1
    });
    fixture.telegram.send_post(&private_chat_id(), Post::text(&"a line\n".repeat(700)));
    let paste = [fixture.wait_for_message(), fixture.wait_for_message()];

    assert_eq!(fixture.send_and_receive(&private_chat_id(), Post::text("next")).1.text, "next");
    assert_eq!(
        [album, paste].map(|messages| messages.map(|fragment| fragment.may_have_continuation)),
        [[true, true], [true, false]]
    );
    assert_eq!(fixture.telegram.inspect(|state| state.updates.len()), 5);
}

#[test]
fn a_photo_is_fetched_within_its_limit_and_no_failure_shows_the_token() {
    let fixture = AdapterFixture::start();
    let (_, message) = fixture.send_and_receive(&private_chat_id(), build_photo("look", 7));
    let fetch = |max_bytes| fixture.runtime.block_on(fixture.adapter.download(&message.attachments[0], max_bytes));

    assert_eq!((message.text.as_str(), fetch(100).unwrap().last()), ("look", Some(&7)));
    assert!(matches!(fetch(5), Err(SendError::Rejected(_))));
    for fault in [FaultKind::HtmlPage(404), FaultKind::HtmlPage(502), FaultKind::DropRequest] {
        fixture.telegram.inject_fault(FaultRule::on("download", fault));
        let error = fetch(100).unwrap_err().to_string();
        assert!(!error.contains(TOKEN.split_once(':').unwrap().1), "{error}");
    }
}

#[test]
fn a_reply_names_its_source_and_an_edit_its_message() {
    let fixture = AdapterFixture::start();
    let topic = fixture.telegram.create_topic(FORUM, "mine");
    let (id, first) = fixture.send_and_receive(&topic, Post::text("run `ls`"));
    let (_, reply) = fixture.send_and_receive(&topic, Post { reply_to: id.parse().ok(), ..Post::text("again") });
    fixture.telegram.edit(&topic, &id, "run less");

    let quoted = reply.quoted.unwrap();
    assert_eq!((first.quoted, quoted.text, quoted.sender), (None, first.text, Some(first.sender)));
    assert!(
        matches!(fixture.wait_for_event(), Inbound::Edited(edited) if edited.id == first.id && edited.text == "run less")
    );
}

#[test]
fn actions_are_idempotent_and_only_a_users_rename_is_reported() {
    let fixture = AdapterFixture::start();
    let topic = fixture.telegram.create_topic(FORUM, "mine");
    let (id, Message { id: message, conversation, .. }) = fixture.send_and_receive(&topic, Post::text("wait"));
    let run_twice = |action| {
        (0..2).for_each(|_| fixture.runtime.block_on(fixture.adapter.apply_action(&conversation.id, &action)).unwrap())
    };

    for is_present in [true, false] {
        run_twice(ConversationAction::QueuedReaction { message: message.clone(), present: is_present });
        assert_eq!(fixture.telegram.has_queued_reaction(&topic, &id), is_present);
    }
    run_twice(ConversationAction::Rename("by the bot".into()));
    assert_eq!(fixture.telegram.get_title(&topic), "by the bot");
    fixture.send_and_receive(&topic, Post::text("nothing came before this"));

    fixture.telegram.rename(&topic, "by a person");
    assert!(matches!(fixture.wait_for_event(), Inbound::Renamed(renamed) if renamed == conversation.id));
}
