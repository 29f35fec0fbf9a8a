//! The simulator's state, and the lookups that every route shares.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::interactions::Interaction;
use super::sockets::Sockets;
use crate::discord::model::call::Call;
use crate::discord::model::channel::{Channel, Kind};
use crate::discord::model::error::{ApiResult, MISSING_ACCESS, UNKNOWN_CHANNEL, UNKNOWN_MESSAGE};
use crate::discord::model::fault_rule::FaultRule;
use crate::discord::model::fixture_ids::*;
use crate::discord::model::id::Id;
use crate::discord::model::limits::RateLimits;
use crate::discord::model::message::{Message, Origin};

/// Settings that a test may change at any time with `Discord::update_settings`.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Send `X-RateLimit-*` headers and enforce them.
    pub rate_limits: bool,
    /// AutoMod rejects the bot's messages that contain any of these.
    pub blocked_words: Vec<String>,
    /// The bot lacks Read Message History, so history comes back empty.
    pub history_hidden: bool,
    /// Channels that the bot can no longer see.
    pub inaccessible: BTreeSet<Id>,
    /// The Developer Portal toggle. If `false`, requesting the intent closes the socket with 4014.
    pub message_content_intent: bool,
    pub reject_resumes: bool,
    pub suppress_hello: bool,
    pub ignore_heartbeats: bool,
    pub heartbeat_interval: Duration,
    pub nonce_window: Duration,
    /// Discord allows three seconds. The default is generous, so that a busy machine fails no test.
    pub callback_window: Duration,
    pub identifies_remaining: u32,
    /// Subtracted from the timestamp of new messages. Ids only increase, so set this before the first message.
    pub backdate: Duration,
    pub roles: BTreeMap<Id, Vec<Id>>,
    /// The bot's guild permissions. Only Add Reactions and Attach Files are enforced.
    pub permissions: u64,
    /// The base URL for file links. `None` uses the simulator itself.
    pub cdn: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rate_limits: false,
            blocked_words: Vec::new(),
            history_hidden: false,
            inaccessible: BTreeSet::new(),
            message_content_intent: true,
            reject_resumes: false,
            suppress_hello: false,
            ignore_heartbeats: false,
            heartbeat_interval: Duration::from_millis(41_250),
            nonce_window: Duration::from_secs(180),
            callback_window: Duration::from_secs(60),
            identifies_remaining: 1000,
            backdate: Duration::ZERO,
            roles: BTreeMap::from([(COLLEAGUE, vec![DEVELOPERS]), (BOT, vec![BOT_ROLE])]),
            permissions: PERMISSIONS,
            cdn: None,
        }
    }
}

pub struct SimState {
    pub(crate) settings: Settings,
    pub(crate) base_url: String,
    pub(crate) channels: BTreeMap<Id, Channel>,
    pub(crate) messages: BTreeMap<Id, Message>,
    /// The bot's nonces: the message that each created, and when.
    pub(crate) nonces: BTreeMap<String, (Id, Instant)>,
    pub(crate) commands: Vec<Value>,
    pub(crate) interactions: BTreeMap<Id, Interaction>,
    pub(crate) sockets: Sockets,
    pub(crate) calls: Vec<Call>,
    pub(crate) fault_rules: Vec<FaultRule>,
    pub(crate) rate_limits: RateLimits,
    /// The signature that a file URL must have.
    pub(crate) url_signature: u32,
    pub(crate) downloads: Vec<Option<String>>,
    last_id: Id,
}

impl SimState {
    pub(crate) fn new(base_url: String) -> Self {
        let channels =
            [(GENERAL, Kind::Text, "general"), (RANDOM, Kind::Text, "random"), (FORUM, Kind::Forum, "forum")];
        Self {
            settings: Settings::default(),
            base_url,
            channels: channels.into_iter().map(|(id, kind, name)| (id, Channel::new(id, kind, name))).collect(),
            messages: BTreeMap::new(),
            nonces: BTreeMap::new(),
            commands: Vec::new(),
            interactions: BTreeMap::new(),
            sockets: Sockets::default(),
            calls: Vec::new(),
            fault_rules: Vec::new(),
            rate_limits: RateLimits::default(),
            url_signature: 0,
            downloads: Vec::new(),
            last_id: Id(0),
        }
    }

    pub(crate) fn new_id(&mut self) -> Id {
        self.last_id = self.last_id.next_at(SystemTime::now() - self.settings.backdate);
        self.last_id
    }

    pub(crate) fn existing_channel(&self, id: Id) -> ApiResult<&Channel> {
        self.channels.get(&id).filter(|channel| !channel.deleted).ok_or(UNKNOWN_CHANNEL)
    }

    /// The channel, if the bot can see it. A thread is as visible as its parent.
    pub(crate) fn visible_channel(&self, id: Id) -> ApiResult<&Channel> {
        let channel = self.existing_channel(id)?;
        let hidden = [id].into_iter().chain(channel.parent()).any(|id| self.settings.inaccessible.contains(&id));
        if hidden { Err(MISSING_ACCESS) } else { Ok(channel) }
    }

    /// The JSON of each channel that the bot can see and `predicate` accepts.
    pub(crate) fn list_channels(&self, predicate: impl Fn(&Channel) -> bool) -> Value {
        let visible = self.channels.keys().filter_map(|id| self.visible_channel(*id).ok());
        visible.filter(|channel| predicate(channel)).map(Channel::to_json).collect()
    }

    pub(crate) fn guild_channels(&self) -> Value {
        self.list_channels(|channel| matches!(channel.kind, Kind::Text | Kind::Forum))
    }

    pub(crate) fn active_threads(&self) -> Value {
        self.list_channels(|channel| channel.parent().is_some() && !channel.archived)
    }

    pub(crate) fn public_message(&self, channel: Id, id: Id) -> ApiResult<&Message> {
        let is_public = |message: &&Message| {
            message.channel == channel && !message.deleted && message.ephemeral_recipient.is_none()
        };
        self.messages.get(&id).filter(is_public).ok_or(UNKNOWN_MESSAGE)
    }

    pub(crate) fn message_json(&self, id: Id) -> Value {
        let message = &self.messages[&id];
        let cdn = self.settings.cdn.as_ref().unwrap_or(&self.base_url);
        let mut json = message.to_json(cdn, self.url_signature);
        if let Some(original) = message.reply_to {
            let original = self.public_message(message.channel, original).ok();
            json["referenced_message"] = original.map(|original| original.to_json(cdn, self.url_signature)).into();
        }
        if let Origin::Interaction(interaction) = message.origin {
            let user = user_json(self.interactions[&interaction].user);
            json["interaction_metadata"] =
                json!({ "id": interaction, "type": 2, "user": user, "authorizing_integration_owners": { "0": GUILD } });
        }
        if let Some(thread) = self.existing_channel(id).ok().filter(|thread| thread.id != message.channel) {
            json["thread"] = thread.to_json();
        }
        json
    }

    pub(crate) fn member_json(&self, user: Id) -> Value {
        let roles = self.settings.roles.get(&user).cloned().unwrap_or_default();
        json!({ "user": user_json(user), "roles": roles, "nick": null, "joined_at": GUILD.timestamp(),
                "deaf": false, "mute": false, "flags": 0 })
    }

    pub(crate) fn gateway_url(&self) -> String {
        self.base_url.replacen("http", "ws", 1)
    }
}
