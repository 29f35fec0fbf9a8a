//! Snowflakes: increasing ids that encode their creation time.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Serialize, Serializer};
use serde_json::Value;

const DISCORD_EPOCH_MS: u64 = 1_420_070_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

impl Id {
    /// Returns an id for the current time that is greater than `self`.
    pub(crate) fn next(self) -> Self {
        self.next_at(SystemTime::now())
    }

    pub(crate) fn next_at(self, time: SystemTime) -> Self {
        let now = time.duration_since(UNIX_EPOCH).expect("the clock is past 1970").as_millis() as u64;
        Self(((now - DISCORD_EPOCH_MS) << 22).max(self.0 + 1))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    /// Discord accepts an id as a string or a number.
    pub(crate) fn from_json(value: &Value) -> Option<Self> {
        value.as_str().and_then(Self::parse).or(value.as_u64().map(Self))
    }

    pub(crate) fn timestamp(self) -> String {
        let created_at = jiff::Timestamp::from_millisecond(((self.0 >> 22) + DISCORD_EPOCH_MS) as i64);
        created_at.expect("42 bits of milliseconds are in range").strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}
