//! Runs an adapter on its own runtime, with an inbox that tests read from.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use threadbound_channels::{Channel, Gap, Inbound, Inbox, Page, StoreUnavailable};
use threadbound_core::chat::conversation::{Content, Health, Message, SendError, Urgency};
use threadbound_core::config::{Account, Secret};
use threadbound_core::id::{MessageId, Position};
use threadbound_testkit::discord::{DEVELOPERS, Discord, Id, OWNER, TOKEN};
use threadbound_testkit::wait::{WAIT_TIMEOUT, wait_until};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

pub(crate) fn convert_id<T: From<String>>(id: Id) -> T {
    id.to_string().into()
}

pub(crate) fn to_discord_id(message: &MessageId) -> Id {
    Id(message.as_str().parse().unwrap())
}

pub(crate) fn to_position(id: Id) -> Position {
    Position(id.0.try_into().unwrap())
}

pub(crate) fn build_account(discord: &Discord) -> Account {
    Account {
        api_base: Some(discord.api_base()),
        allow_from: vec![convert_id(OWNER)],
        allow_roles: vec![convert_id(DEVELOPERS)],
        token: Some(Secret::new(TOKEN)),
        ..Account::new("discord".into())
    }
}

/// The state that survives a restart, and the adapter's reports.
#[derive(Clone, Default)]
pub(crate) struct InboxState {
    pub values: BTreeMap<String, String>,
    pub checkpoint: Option<String>,
    pub read_only: bool,
    pub health: Vec<Health>,
    pub stop_reason: Option<String>,
}

struct RecordingInbox {
    state: Mutex<InboxState>,
    events: mpsc::Sender<Inbound>,
}

#[async_trait]
impl Inbox for RecordingInbox {
    fn deliver(&self, events: Vec<Inbound>) {
        // Held throughout, so that a test which has seen an event also sees the checkpoint after it.
        let mut state = self.state.lock().unwrap();
        for event in events {
            match event {
                Inbound::Checkpoint(checkpoint) => state.checkpoint = Some(checkpoint),
                event => _ = self.events.send(event),
            }
        }
    }

    fn report_health(&self, health: Health) {
        self.state.lock().unwrap().health.push(health);
    }

    async fn get_state(&self, name: &str) -> Result<Option<String>, StoreUnavailable> {
        Ok(self.state.lock().unwrap().values.get(name).cloned())
    }

    async fn set_state(&self, name: &str, value: String) -> Result<(), StoreUnavailable> {
        let mut state = self.state.lock().unwrap();
        if state.read_only {
            return Err(StoreUnavailable("the disk is full".into()));
        }
        state.values.insert(name.to_owned(), value);
        Ok(())
    }
}

pub(crate) struct Adapter {
    runtime: Runtime,
    pub channel: Arc<dyn Channel>,
    inbox: Arc<RecordingInbox>,
    events: mpsc::Receiver<Inbound>,
}

impl Adapter {
    pub(crate) fn new(discord: &Discord) -> Self {
        Self::with_token(discord, TOKEN)
    }

    pub(crate) fn with_token(discord: &Discord, token: &str) -> Self {
        Self::from_account(&Account { token: Some(Secret::new(token)), ..build_account(discord) })
    }

    pub(crate) fn from_account(account: &Account) -> Self {
        let (sender, events) = mpsc::channel();
        Self {
            runtime: Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
            channel: threadbound_channels::adapter(account).unwrap(),
            inbox: Arc::new(RecordingInbox { state: Mutex::default(), events: sender }),
            events,
        }
    }

    /// Returns an adapter on its first session, after the first gap is received and the commands are registered.
    pub(crate) fn start_online(discord: &Discord) -> Self {
        let adapter = Self::new(discord).start_listening(InboxState::default());
        adapter.receive_gap();
        wait_until("the commands are registered", || adapter.lock_state().values.contains_key("commands"));
        adapter
    }

    pub(crate) fn start_listening(self, state: InboxState) -> Self {
        let (channel, inbox, checkpoint) = (self.channel.clone(), self.inbox.clone(), state.checkpoint.clone());
        *self.lock_state() = InboxState { health: Vec::new(), ..state };
        self.runtime.spawn(async move {
            let stop_reason = channel.listen(checkpoint, inbox.clone()).await;
            inbox.state.lock().unwrap().stop_reason = Some(stop_reason);
        });
        self
    }

    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub(crate) fn kill(self) -> InboxState {
        drop(self.runtime);
        self.inbox.state.lock().unwrap().clone()
    }

    pub(crate) fn lock_state(&self) -> MutexGuard<'_, InboxState> {
        self.inbox.state.lock().unwrap()
    }

    pub(crate) fn wait_for_stop_reason(&self) -> String {
        wait_until("listening ends", || self.lock_state().stop_reason.clone())
    }

    pub(crate) fn wait_until_degraded(&self, reason: &str) {
        let has_reason = |health: &Health| matches!(health, Health::Degraded(text) if text.contains(reason));
        wait_until(reason, || self.lock_state().health.iter().any(has_reason));
    }

    pub(crate) fn receive_event(&self) -> Inbound {
        self.events.recv_timeout(WAIT_TIMEOUT).expect("an event comes")
    }

    pub(crate) fn receive_message(&self) -> Message {
        match self.receive_event() {
            Inbound::Message(message) => message,
            other => panic!("expected a message, got {other:?}"),
        }
    }

    pub(crate) fn receive_gap(&self) -> Gap {
        match self.receive_event() {
            Inbound::Gap(gap) => gap,
            other => panic!("expected a gap, got {other:?}"),
        }
    }

    pub(crate) fn receive_interaction(&self) -> (Message, oneshot::Sender<Option<String>>) {
        match self.receive_event() {
            Inbound::Interaction { message, reply } => (message, reply),
            other => panic!("expected an interaction, got {other:?}"),
        }
    }

    pub(crate) fn post(&self, conversation: Id, key: &str, content: &Content) -> Result<Id, SendError> {
        self.runtime
            .block_on(self.channel.post(&convert_id(conversation), &key.into(), content))
            .map(|message| to_discord_id(&message))
    }

    pub(crate) fn post_text(&self, conversation: Id, text: &str) -> Result<Id, SendError> {
        self.post(conversation, text, &Content::text(text))
    }

    pub(crate) fn edit(&self, conversation: Id, message: Id, text: &str) -> Result<Duration, SendError> {
        self.runtime.block_on(self.channel.edit(
            &convert_id(conversation),
            &convert_id(message),
            &Content::text(text),
            Urgency::Preview,
        ))
    }

    pub(crate) fn find_post(&self, conversation: Id, after: Option<Id>) -> Result<Option<Id>, SendError> {
        let (conversation, key, after) = (convert_id(conversation), "key".into(), after.map(convert_id));
        let found = self.runtime.block_on(self.channel.find_post(
            &conversation,
            &key,
            after.as_ref(),
            SystemTime::now().into(),
        ));
        found.map(|found| found.as_ref().map(to_discord_id))
    }

    pub(crate) fn open_thread(&self, parent: Id, root_message: Id, title: &str) -> Result<(), SendError> {
        self.runtime.block_on(self.channel.open_thread(&convert_id(parent), &convert_id(root_message), title)).map(drop)
    }

    pub(crate) fn read_history(&self, conversation: Id, after: Position) -> Page {
        self.runtime.block_on(self.channel.fetch_history(&convert_id(conversation), after)).unwrap()
    }
}
