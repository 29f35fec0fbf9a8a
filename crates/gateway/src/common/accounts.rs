//! The gateway's platform accounts: the adapter of each, and its health.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use threadbound_channels::Channel;
use threadbound_core::chat::conversation::{
    Conversation, ConversationKind, ConversationRef, Destination, Health, SendError,
};
use threadbound_core::delivery::SendFailures;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AccountId;
use threadbound_core::text;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::tasks::lock;

/// Longer than the interval at which a console polls the status, even in a hidden tab.
const STATUS_POLL_TIMEOUT: Duration = Duration::from_secs(7);

pub(crate) type Channels = BTreeMap<AccountId, Arc<dyn Channel>>;
pub(crate) type Healths = BTreeMap<AccountId, Health>;

#[derive(Clone)]
pub(crate) struct Accounts {
    channels: Arc<Channels>,
    /// The health of each connection.
    healths: watch::Sender<Healths>,
    send_failures: Arc<Mutex<SendFailures>>,
    last_status_poll: Arc<Mutex<Option<Instant>>>,
}

impl Accounts {
    pub(crate) fn new(channels: Channels) -> Self {
        let healths = channels.keys().map(|account| (account.clone(), Health::Connecting)).collect();
        Self {
            channels: Arc::new(channels),
            healths: watch::Sender::new(healths),
            send_failures: Arc::default(),
            last_status_poll: Arc::default(),
        }
    }

    pub(crate) fn channels(&self) -> &Channels {
        &self.channels
    }

    pub(crate) fn get_channel(&self, account: &AccountId) -> Option<&Arc<dyn Channel>> {
        self.channels.get(account)
    }

    /// An account that is connected, but whose sends keep failing, is degraded.
    pub(crate) fn get_healths(&self) -> Healths {
        let (healths, send_failures) = (self.get_connection_healths(), lock(&self.send_failures));
        healths.into_iter().map(|(id, health)| (id.clone(), send_failures.adjust_health(&id, health))).collect()
    }

    pub(crate) fn get_connection_healths(&self) -> Healths {
        self.healths.borrow().clone()
    }

    /// `error` is `None` if the request succeeded, or if the conversation has nothing left to send.
    pub(crate) fn record_send_result(&self, conversation: &ConversationRef, error: Option<&SendError>) {
        lock(&self.send_failures).record_result(conversation, error);
    }

    pub(crate) fn record_status_poll(&self) {
        *lock(&self.last_status_poll) = Some(Instant::now());
    }

    /// Gives every open console time to read the current healths. Returns at once if none is open.
    pub(crate) async fn wait_for_status_polls(&self) {
        let last_poll = *lock(&self.last_status_poll);
        if last_poll.is_some_and(|time| time.elapsed() < STATUS_POLL_TIMEOUT) {
            sleep(STATUS_POLL_TIMEOUT).await;
        }
    }

    pub(crate) fn subscribe_healths(&self) -> watch::Receiver<Healths> {
        self.healths.subscribe()
    }

    /// Returns the previous health.
    pub(crate) fn set_health(&self, account: &AccountId, health: Health) -> Option<Health> {
        let mut previous = None;
        self.healths.send_if_modified(|healths| {
            previous = healths.insert(account.clone(), health.clone());
            previous.as_ref() != Some(&health)
        });
        previous
    }

    /// `channel_name` has the form `ACCOUNT:CHANNEL`, such as `discord:123456789`.
    pub(crate) fn resolve_channel(&self, channel_name: &str) -> Result<(Destination, Conversation), UserError> {
        let channels = &self.channels;
        let (account, id) = channel_name.trim().split_once(':').unwrap_or((channel_name, ""));
        let found =
            channels.iter().find(|(account_id, _)| account_id.as_str().eq_ignore_ascii_case(account) && !id.is_empty());
        let (account, channel) = found.ok_or_else(|| {
            let examples: Vec<String> = channels.keys().map(|account| format!("`{account}:CHANNEL`")).collect();
            let fix = if examples.is_empty() {
                "Configure a platform first, with `threadbound init`.".into()
            } else {
                format!("Use the form {}.", examples.join(" or "))
            };
            UserError::new(
                Code::InvalidCommand,
                format!(
                    "{} is not a channel of this gateway.",
                    text::format_inline_code(&text::truncate(channel_name, 80))
                ),
                fix,
            )
        })?;
        let to = Destination {
            conversation: ConversationRef { account: account.clone(), conversation_id: id.into() },
            format: channel.capabilities().format,
        };
        Ok((to, Conversation { id: id.into(), kind: ConversationKind::Channel }))
    }
}
