//! A session's binding to its thread, which may not exist yet.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chat::conversation::{ConversationRef, Destination, Format};
use crate::id::{AccountId, ConversationId, MessageId};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub account: AccountId,
    /// The thread's parent, or the conversation itself where there are no threads.
    pub channel: ConversationId,
    pub thread: ThreadState,
    pub format: Format,
    pub bound_at: Timestamp,
    #[serde(default)]
    pub idle: TimeoutOverride,
    #[serde(default)]
    pub max_age: TimeoutOverride,
    /// Each account has its own direct conversations, whose ids may equal those of another account.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_direct_thread: bool,
}

/// A per-binding override of the idle timeout or the maximum age.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeoutOverride {
    #[default]
    #[serde(rename = "as_configured")]
    Inherit,
    #[serde(rename = "own")]
    Override(Option<Duration>),
    /// An imported limit, which unbinds the thread instead of closing the session. It counts from `since` at the
    /// earliest.
    #[serde(rename = "unbind")]
    Unbind {
        #[serde(rename = "after")]
        limit: Duration,
        since: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    /// The thread's root message is still in the outbox.
    #[serde(rename = "anchoring")]
    AwaitingRoot {
        title: String,
    },
    Opening {
        /// `None` if the platform assigns the id.
        id: Option<ConversationId>,
        #[serde(rename = "anchor")]
        root_message: MessageId,
        title: String,
    },
    Open {
        id: ConversationId,
    },
}

impl Binding {
    /// Where possible, this is known before the thread is created, so that its first message is routed to the session.
    pub fn conversation_ref(&self) -> Option<ConversationRef> {
        let (ThreadState::Opening { id: Some(id), .. } | ThreadState::Open { id }) = &self.thread else { return None };
        Some(ConversationRef { account: self.account.clone(), conversation_id: id.clone() })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.thread, ThreadState::Open { .. })
    }

    pub fn destination(&self) -> Option<Destination> {
        self.conversation_ref()
            .filter(|_| self.is_open())
            .map(|conversation| Destination { conversation, format: self.format })
    }
}
