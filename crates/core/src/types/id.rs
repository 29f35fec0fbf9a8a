//! Typed ids, so that they cannot be confused. A platform's ids are opaque text.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::time::Timestamp;

const SHORT_KEY_LENGTH: usize = 12;

macro_rules! text_ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(&self.0)
            }
        }
    )*};
}

text_ids! {
    SessionKey,
    /// `<session key>.<number>`.
    RunId,
    /// `<session key>.q<number>`. Never reused, unlike the agent's own request ids.
    ApprovalId,
    ScheduleId,
    AgentId,
    BackendId,
    /// One gateway of a fleet.
    NodeId,
    /// One bot on one platform, such as `discord` or `discord.work`.
    AccountId,
    /// A channel, thread or direct conversation.
    ConversationId,
    MessageId,
    UserId,
    RoleId,
    /// Identifies one outbox entry across all its revisions.
    OutboxKey,
    /// Identifies one attempt to create a message. It is sent to platforms that can deduplicate.
    DeliveryKey,
}

impl SessionKey {
    /// Short enough to type, and derived instead of random so that a simulation is deterministic.
    pub fn derive(request: &str, now: Timestamp) -> Self {
        let digest = Sha256::digest(format!("{request} {}", now.millis()));
        Self(hex::encode(&digest[..SHORT_KEY_LENGTH / 2]))
    }

    /// Fits in a button. Only an imported key is longer, and it is looked up by this suffix.
    pub fn short(&self) -> &str {
        self.0.get(self.0.len().saturating_sub(SHORT_KEY_LENGTH)..).unwrap_or(&self.0)
    }
}

impl AccountId {
    pub fn new(platform: &str, name: &str) -> Self {
        if name == "default" { platform.into() } else { Self(format!("{platform}.{name}")) }
    }

    pub fn platform(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(platform, _)| platform)
    }

    /// Returns `None` for a platform's default account.
    pub fn name(&self) -> Option<&str> {
        self.0.split_once('.').map(|(_, name)| name)
    }
}

macro_rules! numbered_ids {
    ($($name:ident = $mark:literal,)*) => {$(
        impl $name {
            pub fn new(session: &SessionKey, number: u64) -> Self {
                Self(format!("{session}.{}{number}", $mark))
            }

            pub fn session(&self) -> SessionKey {
                self.0.rsplit_once('.').map_or(self.as_str(), |(session, _)| session).into()
            }

            /// Returns this id with its session part replaced by `name`.
            pub fn under(&self, name: &str) -> Self {
                Self(format!("{name}.{}", self.0.rsplit('.').next().unwrap_or_default()))
            }

            pub fn short(&self) -> Self {
                self.under(self.session().short())
            }
        }
    )*};
}

impl RunId {
    /// The turn's number in its session, as text.
    pub fn number(&self) -> &str {
        self.0.rsplit('.').next().unwrap_or_default()
    }
}

numbered_ids! {
    RunId = "",
    ApprovalId = "q",
}

/// An event's sequence number in its session. The first event is 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Seq(pub i64);

/// A message's position in its conversation: later messages have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Position(pub i64);
