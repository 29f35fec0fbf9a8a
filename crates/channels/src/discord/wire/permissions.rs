//! Discord's responses about the bot's permissions and limits.

use std::num::ParseIntError;

use serde::Deserialize;

use crate::discord::ids::Snowflake;

#[derive(Debug, Deserialize)]
pub(in crate::discord) struct Application {
    pub id: Snowflake,
    #[serde(default)]
    flags: u64,
}

impl Application {
    /// One flag is for reviewed applications, the other for small ones.
    const MESSAGE_CONTENT: u64 = 1 << 18 | 1 << 19;

    pub(in crate::discord) fn may_read_messages(&self) -> bool {
        self.flags & Self::MESSAGE_CONTENT != 0
    }
}

#[derive(Debug, Deserialize)]
pub(in crate::discord) struct GatewayBotResponse {
    pub url: String,
    pub session_start_limit: StartLimit,
}

#[derive(Debug, Deserialize)]
pub(in crate::discord) struct StartLimit {
    pub remaining: u32,
    /// In milliseconds.
    pub reset_after: u64,
}

#[derive(Debug, Deserialize)]
pub(in crate::discord) struct JoinedGuild {
    pub id: Snowflake,
    pub name: String,
    /// The bot's permissions, before any channel's overwrites.
    pub permissions: PermissionBits,
}

#[derive(Debug, Deserialize)]
pub(in crate::discord) struct Overwrite {
    /// A role or a member.
    pub id: Snowflake,
    pub allow: PermissionBits,
    pub deny: PermissionBits,
}

/// The lowest 64 permissions, which hold all that matter here.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::discord) struct PermissionBits(pub u64);

impl TryFrom<String> for PermissionBits {
    type Error = ParseIntError;

    fn try_from(digits: String) -> Result<Self, ParseIntError> {
        digits.parse::<u128>().map(|bits| Self(bits as u64))
    }
}
