//! Caches the metadata that a message lacks: whether it is in a thread, the thread's parent channel, and what its
//! mentions refer to. Events keep it current, so that a live message rarely needs a lookup.

use std::collections::BTreeMap;

use threadbound_core::chat::conversation::ConversationKind;
use threadbound_core::id::ConversationId;

use super::ids::Snowflake;
use super::wire;
use super::wire::ChannelKind;

/// Above this size the oldest channel is evicted, and fetched again on its next message.
const MAX_CHANNELS: usize = 20_000;

#[derive(Default)]
pub(super) struct Cache {
    pub bot_id: Option<Snowflake>,
    channels: BTreeMap<Snowflake, Entry>,
    /// The role that Discord made for the bot in each guild. The mention picker offers it under the bot's own name.
    bot_roles: BTreeMap<Snowflake, Option<Snowflake>>,
    role_names: BTreeMap<Snowflake, String>,
    channel_names: BTreeMap<Snowflake, String>,
}

struct Entry {
    kind: ConversationKind,
    guild: Option<Snowflake>,
}

/// What must be looked up before a message can be translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CacheMiss {
    Channel(Snowflake),
    Roles { guild: Snowflake },
}

impl Cache {
    pub(super) fn cache_channel(&mut self, channel: &wire::Channel) {
        self.insert(channel.id, channel.conversation_kind(), channel.guild_id);
        self.cache_channel_name(channel);
    }

    pub(super) fn cache_guild_channels(&mut self, guild: &wire::Guild) {
        for channel in guild.channels.iter().chain(&guild.threads) {
            self.insert(channel.id, channel.conversation_kind(), Some(guild.id));
            self.cache_channel_name(channel);
        }
    }

    fn cache_channel_name(&mut self, channel: &wire::Channel) {
        if self.channel_names.len() >= MAX_CHANNELS {
            self.channel_names.pop_first();
        }
        self.channel_names.extend(channel.name.clone().map(|name| (channel.id, name)));
    }

    pub(super) fn cache_role_name(&mut self, role: &wire::Role) {
        self.role_names.extend(role.name.clone().map(|name| (role.id, name)));
    }

    pub(super) fn get_channel_name(&self, channel: Snowflake) -> Option<&str> {
        self.channel_names.get(&channel).map(String::as_str)
    }

    pub(super) fn get_role_name(&self, role: Snowflake) -> Option<&str> {
        self.role_names.get(&role).map(String::as_str)
    }

    /// A live message reveals the kind of any conversation except a thread, whose parent it does not include.
    pub(super) fn cache_message_channel(&mut self, message: &wire::Message) {
        if self.channels.contains_key(&message.channel_id) {
            return;
        }
        let kind = match (message.guild_id, message.channel_type) {
            (None, _) => Some(ConversationKind::Direct),
            (_, Some(ChannelKind::Text | ChannelKind::Voice)) => Some(ConversationKind::Channel),
            _ => None,
        };
        self.insert(message.channel_id, kind, message.guild_id);
    }

    pub(super) fn cache_roles(&mut self, guild: Snowflake, roles: &[wire::Role]) {
        let is_bot_role = |tags: &wire::RoleTags| tags.bot_id.is_some() && tags.bot_id == self.bot_id;
        let bot_role = roles.iter().find(|role| role.tags.as_ref().is_some_and(is_bot_role));
        self.bot_roles.insert(guild, bot_role.map(|role| role.id));
        roles.iter().for_each(|role| self.cache_role_name(role));
    }

    fn insert(&mut self, id: Snowflake, kind: Option<ConversationKind>, guild: Option<Snowflake>) {
        let Some(kind) = kind else { return };
        if self.channels.len() >= MAX_CHANNELS && !self.channels.contains_key(&id) {
            self.channels.pop_first();
        }
        self.channels.insert(id, Entry { kind, guild });
    }

    pub(super) fn get_guild(&self, channel: Snowflake) -> Option<Snowflake> {
        self.channels.get(&channel)?.guild
    }

    pub(super) fn list_threads(&self, channel: Snowflake) -> Vec<ConversationId> {
        let child = ConversationKind::Thread { parent: channel.id() };
        self.channels.iter().filter(|(_, entry)| entry.kind == child).map(|(id, _)| id.id()).collect()
    }

    pub(super) fn get_kind(&self, channel: Snowflake) -> Result<ConversationKind, CacheMiss> {
        self.channels.get(&channel).map(|entry| entry.kind.clone()).ok_or(CacheMiss::Channel(channel))
    }

    pub(super) fn get_bot_role(&self, guild: Snowflake) -> Result<Option<Snowflake>, CacheMiss> {
        self.bot_roles.get(&guild).copied().ok_or(CacheMiss::Roles { guild })
    }
}
