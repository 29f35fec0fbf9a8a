//! The gateway calls a [`Channel`] for outbound traffic, and the channel delivers inbound events to the gateway's
//! [`Inbox`].

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use threadbound_core::chat::conversation::{
    Attachment, Capabilities, Content, Conversation, ConversationAction, Health, Message, SendError, Sender, Urgency,
};
use threadbound_core::config::Account;
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId, Position, RoleId, UserId};
use threadbound_core::time::Timestamp;
use threadbound_core::view::Diagnostic;
use tokio::sync::oneshot;

use crate::live_check::LiveCheck;
use crate::post_gate::PostGate;

/// One account on one platform. Each call is tried once; its error says what the caller should do next.
#[async_trait]
pub trait Channel: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// Connects, reconnects and delivers events to `inbox`, starting from the last stored [`Inbound::Checkpoint`].
    /// Returns only on a fatal error, with the cause and the fix.
    async fn listen(&self, checkpoint: Option<String>, inbox: Arc<dyn Inbox>) -> String;

    /// Where the platform deduplicates by key, a repeated `key` returns the first message and creates nothing.
    async fn post(&self, to: &ConversationId, key: &DeliveryKey, content: &Content) -> Result<MessageId, SendError>;

    /// Posts a message with a large file, which must not take effect before `gate` opens. Until then the gateway may post
    /// control messages, so an adapter should transfer the file first.
    async fn post_gated(
        &self,
        to: &ConversationId,
        key: &DeliveryKey,
        content: &Content,
        gate: PostGate,
    ) -> Result<MessageId, SendError> {
        gate.wait_until_open().await?;
        self.post(to, key, content).await
    }

    /// Replaces a message's text and buttons. Returns the delay before the conversation's next preview that spreads the
    /// remaining rate limit evenly.
    async fn edit(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
        content: &Content,
        priority: Urgency,
    ) -> Result<Duration, SendError>;

    /// Searches for an unconfirmed post. It was sent no earlier than `since`, and is the only post of the bot that can
    /// follow `after`, the last confirmed one. `None` must mean that it definitely does not exist.
    async fn find_post(
        &self,
        conversation: &ConversationId,
        key: &DeliveryKey,
        after: Option<&MessageId>,
        since: Timestamp,
    ) -> Result<Option<MessageId>, SendError>;

    /// Returns the id that a thread on `root_message` will have, if it is predictable. The thread is bound before it
    /// exists, so that no message is missed.
    fn predict_thread_id(&self, parent: &ConversationId, root_message: &MessageId) -> Option<ConversationId>;

    /// Returns a URL that opens the conversation in the platform's client, if one is known without a request.
    fn get_conversation_url(&self, _conversation: &ConversationId) -> Option<String> {
        None
    }

    /// As [`Channel::get_conversation_url`], for an adapter that needs the `parent` of a thread that it has not seen.
    fn get_thread_url(&self, _parent: &ConversationId, thread: &ConversationId) -> Option<String> {
        self.get_conversation_url(thread)
    }

    /// Also succeeds if the thread already exists.
    async fn open_thread(
        &self,
        parent: &ConversationId,
        root_message: &MessageId,
        title: &str,
    ) -> Result<ConversationId, SendError>;

    /// An action that the platform does not support succeeds as a no-op.
    async fn apply_action(&self, conversation: &ConversationId, action: &ConversationAction) -> Result<(), SendError>;

    /// Fails as soon as the file is known to exceed `max_bytes`.
    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError>;

    /// Returns the messages that follow `after`, oldest first, without the bot's own. From position 0, a thread's
    /// history begins with its root message. Empty on a platform that keeps no history.
    async fn fetch_history(&self, conversation: &ConversationId, after: Position) -> Result<Page, SendError>;

    /// Returns a position that precedes every message sent after `time`, or `None` if [`Channel::fetch_history`] cannot
    /// start there.
    fn get_position_at(&self, _time: Timestamp) -> Option<Position> {
        None
    }

    /// Returns `false` if a message cannot be fetched again, in which case a full queue must keep it.
    fn has_history(&self) -> bool {
        true
    }

    /// As [`Channel::fetch_history`], but may skip to the latest messages that precede `before`. Also returns whether
    /// it skipped any.
    async fn fetch_latest_history(
        &self,
        conversation: &ConversationId,
        after: Position,
        _before: Position,
    ) -> Result<(Page, bool), SendError> {
        Ok((self.fetch_history(conversation, after).await?, false))
    }

    /// The current version of a user's message, to check a queued prompt after an outage. Returns
    /// [`SendError::MessageGone`] if it was deleted, and `None` if the platform cannot tell.
    async fn fetch_message(
        &self,
        _conversation: &ConversationId,
        _id: &MessageId,
    ) -> Result<Option<Message>, SendError> {
        Ok(None)
    }

    /// Removes from `threads` those that definitely have no message after `since`, if a few calls can determine that.
    async fn filter_updated_threads(
        &self,
        _parent: &ConversationId,
        threads: Vec<ConversationId>,
        _since: Position,
    ) -> Result<Vec<ConversationId>, SendError> {
        Ok(threads)
    }

    /// Replies to a message without the outbox, when the store is unavailable. [`Channel::find_post`] must never return
    /// such a reply.
    async fn reply(&self, conversation: &ConversationId, to: &MessageId, text: &str) -> Result<(), SendError>;

    /// Shows the typing indicator. Failures are ignored.
    async fn show_typing(&self, conversation: &ConversationId);

    /// Checks the token and the bot's permissions, for the doctor. It neither requires nor affects [`Channel::listen`].
    async fn run_diagnostics(&self) -> Vec<Diagnostic>;

    /// Returns `None` if the adapter does not support `doctor --live`.
    fn get_live_check(&self) -> Option<&dyn LiveCheck> {
        None
    }

    /// Returns the user's current roles, to authorize a request that was scheduled earlier.
    async fn get_roles(&self, _user: &UserId, _conversation: &ConversationId) -> Result<Vec<RoleId>, SendError> {
        Ok(Vec::new())
    }

    /// The link that adds the bot to a server, where the platform has one.
    async fn get_invite_url(&self) -> Option<String> {
        None
    }

    /// Applies a reloaded config. Tokens and URLs do not change.
    fn reconfigure(&self, _account: &Account) {}
}

#[derive(Debug, Default)]
pub struct Page {
    pub messages: Vec<Message>,
    /// Where the next page starts, if there may be one.
    pub next: Option<Position>,
}

/// The gateway's side of an account.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Never blocks. Events that are delivered together are processed as a batch, so deliver a replay in one call.
    fn deliver(&self, events: Vec<Inbound>);

    fn report_health(&self, health: Health);

    /// Reads a value of the adapter's key-value state, which persists across restarts.
    async fn get_state(&self, name: &str) -> Result<Option<String>, StoreUnavailable>;

    /// Returns once `value` is durable.
    async fn set_state(&self, name: &str, value: String) -> Result<(), StoreUnavailable>;

    /// `None` outside a gateway, where an adapter must neither create keys nor consume those that are sent to it.
    fn get_key_store(self: Arc<Self>) -> Option<Arc<dyn KeyStore>> {
        None
    }
}

/// A restore from a backup deletes the [`KeyStore`] records whose name starts with this, since they may have advanced.
pub(crate) const RATCHET_PREFIX: &str = "ratchet/";

/// Durable storage for an account's end-to-end encryption keys.
#[async_trait]
pub trait KeyStore: Send + Sync {
    async fn get_record(&self, name: &str) -> Result<Option<String>, StoreUnavailable>;

    /// Writes each name and value in one transaction, and returns once it is durable.
    async fn set_records(&self, records: Vec<(String, String)>) -> Result<(), StoreUnavailable>;
}

#[derive(Debug, thiserror::Error)]
#[error("the store is unavailable: {0}")]
pub struct StoreUnavailable(pub String);

#[derive(Debug)]
pub enum Inbound {
    /// May be delivered more than once.
    Message(Message),
    /// A slash command or a button press, as the equivalent typed text. The reply is visible only to its sender; `None`
    /// means that the conversation already shows the result.
    Interaction {
        message: Message,
        reply: oneshot::Sender<Option<String>>,
    },
    /// An autocomplete request for an argument of a slash command.
    Suggest {
        conversation: Conversation,
        sender: Sender,
        field: String,
        partial_value: String,
        reply: oneshot::Sender<Vec<Suggestion>>,
    },
    /// A user started typing.
    Typing(Conversation, Sender),
    /// The message was edited by its author.
    Edited(Message),
    MessageDeleted(ConversationId, MessageId),
    /// A user, not the bot, renamed the thread.
    Renamed(ConversationId),
    Archived(ConversationId),
    Deleted(ConversationId),
    /// Events were missed. It comes before any event that follows the gap.
    Gap(Gap),
    /// One conversation's events after `since` were missed. It comes before any later event of that conversation.
    Missed {
        conversation: ConversationId,
        since: Position,
    },
    /// A message arrived that the adapter could not decode. The gateway notifies the conversation.
    Undecodable(ConversationId, MessageId),
    /// Where to listen from after a restart. It is stored only once every earlier event has been.
    Checkpoint(String),
    /// Fires once every earlier event is stored, so that the adapter can acknowledge them to the platform.
    Barrier(oneshot::Sender<()>),
}

#[derive(Debug)]
pub struct Gap {
    /// No event up to this position was missed.
    pub since: Position,
    /// The conversations that the platform lists, each with the position of its newest message. Bound conversations
    /// that are not listed are also queried, unless [`Channel::filter_updated_threads`] excludes them.
    pub latest: Vec<(ConversationId, Position)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suggestion {
    pub label: String,
    pub value: String,
}
