//! The state from which a new process continues: the session to resume and, as a fallback, the watermark to backfill
//! from.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use threadbound_core::id::{ConversationId, UserId};
use threadbound_core::time::Timestamp;

use crate::channel::Inbound;
use crate::common::watermark::Watermark;
use crate::discord::ids::Snowflake;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Session {
    pub id: String,
    pub resume_url: String,
    pub seq: u64,
    pub bot: Snowflake,
    pub application: Snowflake,
    /// The fingerprint of the credentials that started the session. Other credentials cannot resume it, and must not be
    /// sent to `resume_url`.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub session: Option<Session>,
    /// No event up to this id was missed, except in `unavailable_guilds`.
    #[serde(rename = "horizon")]
    pub watermark: Snowflake,
    /// The guilds that currently send no events, each with its own watermark.
    #[serde(rename = "absent")]
    pub unavailable_guilds: BTreeMap<Snowflake, Snowflake>,
    /// The users whose direct channel has not been checked since an outage, each with the watermark of that outage.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub unchecked_users: VecDeque<(UserId, Snowflake)>,
    /// The channels whose archived threads have not been checked since an outage, each with that outage's watermark.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unchecked_channels: BTreeMap<Snowflake, Snowflake>,
    /// The conversations that this process has reported for backfill since the last outage.
    #[serde(skip)]
    pub reported: BTreeSet<ConversationId>,
}

impl Checkpoint {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            session: None,
            watermark: Snowflake::from_time(now),
            unavailable_guilds: BTreeMap::new(),
            unchecked_users: VecDeque::new(),
            unchecked_channels: BTreeMap::new(),
            reported: BTreeSet::new(),
        }
    }

    pub(super) fn parse(stored: &str, fingerprint: &str) -> Option<Self> {
        let mut checkpoint: Self = serde_json::from_str(stored)
            .inspect_err(|error| tracing::warn!(%error, "cannot decode the Discord checkpoint; skipping backfill"))
            .ok()?;
        checkpoint.session.take_if(|session| session.fingerprint != fingerprint);
        Some(checkpoint)
    }

    pub(super) fn to_event(&self) -> Inbound {
        Inbound::Checkpoint(serde_json::json!(self).to_string())
    }

    /// Records that `channels` were not watched after `since`. Returns the earliest watermark that any of them has now.
    pub(super) fn add_unchecked_channels(&mut self, channels: &[Snowflake], since: Snowflake) -> Snowflake {
        let add_channel = |channel: &Snowflake| {
            let watermark = self.unchecked_channels.entry(*channel).or_insert(since);
            *watermark = since.min(*watermark);
            *watermark
        };
        channels.iter().map(add_channel).fold(since, Snowflake::min)
    }

    /// Removes `user` from the unchecked users, and returns their watermark.
    pub(super) fn take_unchecked_user(&mut self, user: &UserId) -> Option<Snowflake> {
        let index = self.unchecked_users.iter().position(|(other, _)| other == user)?;
        self.unchecked_users.remove(index).map(|(_, watermark)| watermark)
    }
}
