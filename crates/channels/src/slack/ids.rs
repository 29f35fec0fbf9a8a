//! Slack identifies a message by its channel and timestamp, and a thread by its root message.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use threadbound_core::chat::conversation::{Conversation, ConversationKind, SendError};
use threadbound_core::id::{ConversationId, MessageId, Position};
use threadbound_core::time::Timestamp;

use crate::common::watermark::Watermark;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Microseconds since the Unix epoch, written like `1712000000.000100`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ts(pub i64);

impl Ts {
    pub(super) fn position(self) -> Position {
        Position(self.0)
    }

    pub(super) fn id(self) -> MessageId {
        self.to_string().into()
    }
}

impl Watermark for Ts {
    fn from_time(time: Timestamp) -> Self {
        Self(time.millis().saturating_mul(1000).max(0))
    }

    fn time(self) -> Timestamp {
        Timestamp::from_millis(self.0 / 1000)
    }

    fn previous(self) -> Self {
        Self((self.0 - 1).max(0))
    }
}

impl FromStr for Ts {
    type Err = SendError;

    fn from_str(text: &str) -> Result<Self, SendError> {
        let parse_parts = |(seconds, micros): (&str, &str)| {
            let micros: u32 = format!("{micros:0<6}").parse().ok().filter(|_| micros.len() <= 6)?;
            i64::try_from(seconds.parse::<u64>().ok()?).ok()?.checked_mul(MICROS_PER_SECOND)?.checked_add(micros.into())
        };
        let micros = text.split_once('.').and_then(parse_parts);
        micros.map(Self).ok_or_else(|| SendError::Rejected(format!("`{text}` is not the id of a Slack message.")))
    }
}

impl fmt::Display for Ts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:06}", self.0 / MICROS_PER_SECOND, self.0 % MICROS_PER_SECOND)
    }
}

impl Serialize for Ts {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ts {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}

/// A conversation: `C123` for a channel or a direct chat, and `C123:1712000000.000100` for a thread in one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub channel: String,
    pub thread: Option<Ts>,
}

impl Address {
    pub(super) fn new(channel: &str, thread: Option<Ts>) -> Self {
        Self { channel: channel.to_owned(), thread }
    }

    pub(super) fn from_id(id: &ConversationId) -> Result<Self, SendError> {
        Ok(match id.as_str().split_once(':') {
            Some((channel, thread)) => Self::new(channel, Some(thread.parse()?)),
            None => Self::new(id.as_str(), None),
        })
    }

    pub(super) fn id(&self) -> ConversationId {
        self.thread.map_or_else(|| self.channel.clone(), |thread| format!("{}:{thread}", self.channel)).into()
    }

    pub(super) fn is_direct(&self) -> bool {
        self.channel.starts_with('D')
    }

    pub(super) fn conversation(&self) -> Conversation {
        let kind = match self.thread {
            Some(_) => ConversationKind::Thread { parent: self.channel.as_str().into() },
            None if self.is_direct() => ConversationKind::Direct,
            None => ConversationKind::Channel,
        };
        Conversation { id: self.id(), kind }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_id_survives_a_round_trip_with_its_zeros() {
        let address = Address::from_id(&"C1:1712000000.000100".into()).unwrap();
        assert_eq!(address, Address::new("C1", Some(Ts(1_712_000_000_000_100))));
        assert_eq!(address.id().as_str(), "C1:1712000000.000100");
        for id in ["C1:", "C1:12", "C1:-1.0", "C1:1.0000001", "C1:99999999999999999.0"] {
            assert!(Address::from_id(&id.into()).is_err(), "{id}");
        }
    }
}
