//! Discord's ids. Each holds the time at which it was made, so ids are also positions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::Position;
use threadbound_core::time::Timestamp;

use crate::common::watermark::Watermark;

const EPOCH_MILLIS: i64 = 1_420_070_400_000;
const TIME_SHIFT: u32 = 22;
const MAX_NONCE: usize = 25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Snowflake(pub i64);

impl Snowflake {
    pub(super) fn position(self) -> Position {
        Position(self.0)
    }

    /// As one of the core's ids.
    pub(super) fn id<T: From<String>>(self) -> T {
        self.to_string().into()
    }
}

impl Watermark for Snowflake {
    fn from_time(time: Timestamp) -> Self {
        Self(time.millis().saturating_sub(EPOCH_MILLIS).max(0).saturating_mul(1 << TIME_SHIFT))
    }

    fn time(self) -> Timestamp {
        Timestamp::from_millis((self.0 >> TIME_SHIFT) + EPOCH_MILLIS)
    }

    fn previous(self) -> Self {
        Self((self.0 - 1).max(0))
    }
}

/// Ids are parsed here before they are put in a URL, so only a number can reach it.
impl FromStr for Snowflake {
    type Err = SendError;

    fn from_str(text: &str) -> Result<Self, SendError> {
        text.parse().map(Self).map_err(|_| SendError::Rejected(format!("{text:?} is not a Discord id.")))
    }
}

impl fmt::Display for Snowflake {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Serialize for Snowflake {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Snowflake {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}

pub(super) fn parse_snowflake(id: &impl ToString) -> Result<Snowflake, SendError> {
    id.to_string().parse()
}

/// A hash that is short enough to be a nonce.
pub(super) fn short_hash(text: &str) -> String {
    Sha256::digest(text).iter().take(MAX_NONCE).map(|byte| char::from(b'a' + byte % 26)).collect()
}
