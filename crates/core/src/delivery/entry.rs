//! Outbox entries, as they are written and as they are loaded for delivery.

use serde::{Deserialize, Serialize};

use crate::chat::conversation::{Content, ConversationAction, ConversationRef, Urgency};
use crate::id::{ApprovalId, DeliveryKey, MessageId, OutboxKey, RunId, Seq, SessionKey};
use crate::time::Timestamp;

/// Appended to the key of a parked entry, it gives the key of the notice about that entry.
pub(super) const PARKED_SUFFIX: &str = "/parked";

#[derive(Clone, Debug, PartialEq)]
pub struct OutboxEntry {
    pub key: OutboxKey,
    pub conversation: ConversationRef,
    pub payload: Payload,
    /// The message's file, if its bytes are in a blob and not in `payload`.
    pub file: Option<StoredFile>,
    pub urgency: Urgency,
    pub priority: Priority,
    /// `None` for the reply to a command.
    pub source: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    pub name: String,
    pub blob_id: String,
    pub byte_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Approvals, the Stop button, command replies, and cancel and close notices. They overtake a backlog.
    Control,
    /// An agent's output, and what must be read in sequence with it.
    Normal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "almost every entry is a message")]
pub enum Payload {
    Action(ConversationAction),
    Message(Content),
}

/// The events that an entry renders: those up to `seq`.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub session: SessionKey,
    pub run: Option<RunId>,
    pub seq: Seq,
}

impl OutboxEntry {
    pub fn new(key: String, conversation: &ConversationRef, content: Content) -> Self {
        Self {
            key: key.into(),
            conversation: conversation.clone(),
            payload: Payload::Message(content),
            file: None,
            urgency: Urgency::Final,
            priority: Priority::Control,
            source: None,
        }
    }

    /// Whether it tells the conversation that another entry was parked.
    pub fn is_parked_notice(&self) -> bool {
        self.key.as_str().ends_with(PARKED_SUFFIX)
    }

    pub fn get_content(&self) -> Option<&Content> {
        if let Payload::Message(content) = &self.payload { Some(content) } else { None }
    }

    pub(crate) fn action(key: String, conversation: &ConversationRef, action: ConversationAction) -> Self {
        Self {
            payload: Payload::Action(action),
            urgency: Urgency::Preview,
            priority: Priority::Normal,
            ..Self::new(key, conversation, Content::default())
        }
    }
}

/// An entry whose current revision the platform has not confirmed.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingEntry {
    pub entry: OutboxEntry,
    /// Starts at 1 and increases with each change of content.
    pub revision: i64,
    /// How often the message was deleted and had to be reposted.
    pub generation: i64,
    pub message: Option<MessageId>,
    /// No attempt to post it was made before this.
    pub queued_at: Timestamp,
    pub acked: Option<AckedRevision>,
    /// Set if the entry was parked while its post was unconfirmed. That post is looked up before it is repeated.
    pub parked_post: Option<ParkedPost>,
    /// Set for a running turn's control message, once it is posted.
    pub posted_control: Option<PostedControl>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PostedControl {
    /// The [`Content::placement`] that it was posted with.
    pub placement: u32,
    /// The bot has posted nothing after it.
    pub is_last: bool,
    /// The last approval that it showed.
    pub approval: Option<ApprovalId>,
}

/// The confirmed posts of a conversation that an unconfirmed post lies between, if it exists.
#[derive(Clone, Debug, PartialEq)]
pub struct ParkedPost {
    pub previous_message: Option<MessageId>,
    /// `None` if nothing has been posted since.
    pub next_message: Option<MessageId>,
}

/// A revision that the platform acknowledged while an older request could still overwrite it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AckedRevision {
    pub revision: i64,
    /// Resending the revision at or after this time confirms it, on any gateway.
    pub repeat_at: Timestamp,
}

impl PendingEntry {
    pub fn is_unposted(&self) -> bool {
        self.message.is_none() && matches!(self.entry.payload, Payload::Message(_))
    }

    /// Includes `queued_at`, since a restored or imported session reuses its outbox keys.
    pub fn delivery_key(&self) -> DeliveryKey {
        format!("{}#{}@{}", self.entry.key, self.generation, self.queued_at.millis()).into()
    }
}
