//! Converts one of OpenClaw's Discord thread bindings. Its webhook token is never parsed.

use std::time::Duration;

use serde::Deserialize;
use threadbound_gateway::channels::discord;
use threadbound_gateway::core::chat::binding::{Binding, ThreadState, TimeoutOverride};
use threadbound_gateway::core::chat::conversation::ConversationRef;
use threadbound_gateway::core::id::{AccountId, ConversationId, SessionKey};
use threadbound_gateway::core::time::{Timestamp, format_duration};

use super::entry::{non_blank, parse_row};
use super::keys::{self, PLATFORM};
use super::row::Row;

/// A hundred years. A longer limit counts as none.
const MAX_LIMIT_MS: f64 = 100.0 * 365.0 * 86_400_000.0;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredBinding {
    account_id: Option<String>,
    channel_id: Option<Id>,
    thread_id: Option<Id>,
    target_kind: Option<String>,
    target_session_key: Option<String>,
    /// The oldest name of the field above.
    session_key: Option<String>,
    label: Option<String>,
    bound_by: Option<Id>,
    bound_at: Option<Timestamp>,
    /// In each of these three, zero means never.
    idle_timeout_ms: Option<f64>,
    max_age_ms: Option<f64>,
    expires_at: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an id")]
enum Id {
    Number(u64),
    Text(String),
}

impl Id {
    fn into_snowflake(self) -> Option<String> {
        match self {
            Self::Number(id) => Some(id),
            Self::Text(id) => id.trim().parse().ok(),
        }
        .map(|id| id.to_string())
    }
}

pub(super) struct ImportedBinding {
    /// OpenClaw's key for it.
    pub source_key: String,
    pub session: SessionKey,
    pub conversation_ref: ConversationRef,
    pub label: Option<String>,
    /// The user who created the binding, if any.
    pub bound_by: Option<String>,
    pub bound_at: Timestamp,
    idle: TimeoutOverride,
    max_age: TimeoutOverride,
    channel: ConversationId,
}

impl ImportedBinding {
    pub(super) fn from_row(row: &Row, now: Timestamp) -> Result<Self, String> {
        let stored: StoredBinding = parse_row(row)?;
        let target = non_blank(stored.target_session_key.or(stored.session_key)).ok_or("It has no session key.")?;
        if stored.target_kind.map_or(target.contains(":subagent:"), |kind| kind != "acp") {
            return Err("Its target is an OpenClaw subagent, not an ACP session.".into());
        }
        let thread = stored.thread_id.unwrap_or(Id::Text(row.key.clone())).into_snowflake();
        let channel = stored
            .channel_id
            .and_then(Id::into_snowflake)
            .ok_or("Its `channelId` is missing or is not a Discord id.")?;
        let account = non_blank(stored.account_id).map_or("default".into(), |name| name.to_lowercase());
        if !keys::is_simple_name(&account) {
            return Err("Its `accountId` must contain only letters, digits, `-` and `_`.".into());
        }
        let bound_at = stored.bound_at.unwrap_or(now);
        let lifetime_ms =
            stored.expires_at.filter(|&time| time > 0.0).map(|time| (time - bound_at.millis() as f64).max(1.0));
        // A limit that has already elapsed restarts now, so that the import itself unbinds no thread.
        let get_max_age_start = |limit| if bound_at + limit > now { bound_at } else { now };
        Ok(Self {
            source_key: row.key.clone(),
            session: keys::from_openclaw_key(&target).unwrap_or(target.into()),
            conversation_ref: ConversationRef {
                account: AccountId::new(PLATFORM, &account),
                conversation_id: thread.ok_or("Its `threadId` is missing or is not a Discord id.")?.into(),
            },
            label: non_blank(stored.label),
            bound_by: stored.bound_by.and_then(Id::into_snowflake),
            bound_at,
            idle: convert_limit(stored.idle_timeout_ms, |_| now),
            max_age: convert_limit(stored.max_age_ms.or(lifetime_ms), get_max_age_start),
            channel: channel.into(),
        })
    }

    /// Returns one sentence for each limit.
    pub(super) fn format_notes(&self) -> Vec<String> {
        let format_note = |(timeout, condition): (TimeoutOverride, &str)| match timeout {
            TimeoutOverride::Unbind { limit, .. } => {
                Some(format!("Its expiry is kept: it is unbound after {}{condition}.", format_duration(limit)))
            }
            _ => None,
        };
        [(self.idle, " without activity"), (self.max_age, "")].into_iter().filter_map(format_note).collect()
    }

    pub(super) fn to_binding(&self) -> Binding {
        Binding {
            idle: self.idle,
            max_age: self.max_age,
            account: self.conversation_ref.account.clone(),
            channel: self.channel.clone(),
            thread: ThreadState::Open { id: self.conversation_ref.conversation_id.clone() },
            format: discord::FORMAT,
            bound_at: self.bound_at,
            is_in_direct_thread: false,
        }
    }
}

/// In OpenClaw, an expiry unbinds the thread and leaves the session.
fn convert_limit(limit_ms: Option<f64>, get_start: impl FnOnce(Duration) -> Timestamp) -> TimeoutOverride {
    match limit_ms {
        None => TimeoutOverride::Inherit,
        Some(limit_ms) if (1.0..MAX_LIMIT_MS).contains(&limit_ms) => {
            let limit = Duration::from_millis(limit_ms as u64);
            TimeoutOverride::Unbind { limit, since: get_start(limit) }
        }
        Some(_) => TimeoutOverride::Override(None),
    }
}
