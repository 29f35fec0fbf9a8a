//! Converts between Telegram's numeric ids and the core's ids.

use std::fmt;
use std::str::FromStr;

use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::{ConversationId, MessageId};

/// A chat, or a topic in one: `-1001234` or `-1001234:56`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub chat: i64,
    pub topic: Option<i64>,
}

impl Address {
    pub(super) fn chat(chat: i64) -> Self {
        Self { chat, topic: None }
    }

    pub(super) fn from_id(id: &ConversationId) -> Result<Self, SendError> {
        match parse_numbers(id.as_str()).as_deref() {
            Some(&[chat]) => Ok(Self::chat(chat)),
            Some(&[chat, topic]) => Ok(Self { chat, topic: Some(topic) }),
            _ => Err(invalid_id_error(id)),
        }
    }

    pub(super) fn id(self) -> ConversationId {
        self.topic.map_or_else(|| self.chat.to_string(), |topic| format!("{}:{topic}", self.chat)).into()
    }
}

/// Identifies a message. `number` alone is not unique: it restarts when a group is upgraded, and with each new bot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MessageRef {
    pub bot: i64,
    pub chat: i64,
    pub number: i64,
}

impl MessageRef {
    pub(super) fn from_id(id: &MessageId) -> Result<Self, SendError> {
        match parse_numbers(id.as_str()).as_deref() {
            Some(&[bot, chat, number]) => Ok(Self { bot, chat, number }),
            _ => Err(invalid_id_error(id)),
        }
    }

    pub(super) fn id(self) -> MessageId {
        format!("{}:{}:{}", self.bot, self.chat, self.number).into()
    }
}

/// User ids are positive, and so are the ids of private chats.
pub(super) fn is_group(chat: i64) -> bool {
    chat < 0
}

fn parse_numbers(id: &str) -> Option<Vec<i64>> {
    id.split(':').map(|number| i64::from_str(number).ok()).collect()
}

fn invalid_id_error(id: &impl fmt::Display) -> SendError {
    SendError::Rejected(format!("`{id}` is not a Telegram id."))
}
