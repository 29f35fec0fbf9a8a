//! A cache of chat and user metadata. All of it can be reloaded, so it is cleared when it grows too large.

use std::collections::BTreeMap;

use threadbound_core::id::{ConversationId, UserId};

use super::ids::Address;
use super::wire::User;
use crate::common::label::normalize_label;

const MAX_ENTRIES: usize = 10_000;
const MAX_NAME: usize = 40;

#[derive(Default)]
pub(super) struct Cache {
    pub allowed_channels: Vec<ConversationId>,
    /// The bot can create topics in private chats.
    pub has_private_topics: bool,
    names: BTreeMap<i64, String>,
    /// For each supergroup that has been looked up, the group that it was made from.
    origins: BTreeMap<i64, Option<i64>>,
}

impl Cache {
    pub(super) fn cache_user(&mut self, user: &User) {
        insert_bounded(&mut self.names, user.id, user.first_name.clone());
    }

    /// A mention needs non-empty text, so a placeholder replaces an unknown name.
    pub(super) fn get_user(&self, id: &UserId) -> Option<User> {
        let id = id.as_str().parse().ok()?;
        let name = self.names.get(&id).map_or("", String::as_str);
        Some(User { id, is_bot: false, first_name: normalize_label(name, MAX_NAME, "🔔") })
    }

    pub(super) fn has_origin(&self, supergroup: i64) -> bool {
        self.origins.contains_key(&supergroup)
    }

    pub(super) fn cache_origin(&mut self, supergroup: i64, group: Option<i64>) {
        insert_bounded(&mut self.origins, supergroup, group);
    }

    /// Returns the id under which the core knows `chat`. An upgraded group keeps its original id, and with it its
    /// session and its entry in `allowChannels`, unless that list has only the new id.
    pub(super) fn get_canonical_id(&self, chat: i64) -> i64 {
        let is_listed = |chat| self.allowed_channels.contains(&Address::chat(chat).id());
        self.origins.get(&chat).copied().flatten().filter(|&old| is_listed(old) || !is_listed(chat)).unwrap_or(chat)
    }

    /// The id under which Telegram knows a chat now.
    pub(super) fn get_current_id(&self, chat: i64) -> i64 {
        self.origins.iter().find(|(_, old)| **old == Some(chat)).map_or(chat, |(new, _)| *new)
    }
}

fn insert_bounded<T>(map: &mut BTreeMap<i64, T>, key: i64, value: T) {
    if map.len() >= MAX_ENTRIES {
        map.clear();
    }
    map.insert(key, value);
}
