//! One bot account: the state that inbound and outbound traffic share.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde_json::json;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::Account;
use threadbound_core::error::UserError;
use threadbound_core::id::AccountId;
use tokio::time::timeout;

use super::cache::Cache;
use super::client::{Api, ApiRequest};
use super::history::RecentEdits;
use super::ids::Address;
use super::topics::Topics;
use super::wire::Me;
use crate::common::state::StateStore;
use crate::common::sync::lock;

/// All later updates wait for this lookup.
const SETTING_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Bot {
    pub account: AccountId,
    pub api: Api,
    pub state_store: StateStore,
    pub topics: Topics,
    pub recent_edits: RecentEdits,
    cache: Mutex<Cache>,
}

impl Bot {
    pub(super) fn new(account: &Account) -> Result<Self, UserError> {
        let (state_store, topics, recent_edits, cache) = Default::default();
        let bot =
            Self { account: account.id.clone(), api: Api::new(account)?, state_store, topics, recent_edits, cache };
        bot.reconfigure(account);
        Ok(bot)
    }

    pub(super) fn reconfigure(&self, account: &Account) {
        self.cache().allowed_channels.clone_from(&account.allow_channels);
    }

    pub(super) fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    /// Records that the group `old` was upgraded to the supergroup `new`.
    pub(super) async fn record_migration(&self, old: i64, new: i64) -> Result<(), SendError> {
        self.state_store.write(&origin_state_key(new), &old).await?;
        self.cache().cache_origin(new, Some(old));
        Ok(())
    }

    pub(super) async fn load_origin(&self, supergroup: i64) -> Result<(), SendError> {
        if !self.cache().has_origin(supergroup) {
            let old = self.state_store.read(&origin_state_key(supergroup)).await?;
            let mut cache = self.cache();
            // A concurrent send may have recorded a migration meanwhile.
            if !cache.has_origin(supergroup) {
                cache.cache_origin(supergroup, old);
            }
        }
        Ok(())
    }

    /// Call this before a message may start a private topic. Telegram sends no update when the setting is turned off.
    pub(super) async fn confirm_private_topics(&self) {
        let request = ApiRequest::new("getMe", json!({}));
        let is_enabled = self.cache().has_private_topics;
        if is_enabled && let Ok(Ok(me)) = timeout(SETTING_LOOKUP_TIMEOUT, self.api.send::<Me>(&request)).await {
            self.cache().has_private_topics &= me.has_topics_enabled;
        }
    }

    pub(super) fn resolve_address(&self, address: Address) -> Address {
        Address { chat: self.cache().get_current_id(address.chat), ..address }
    }
}

fn origin_state_key(supergroup: i64) -> String {
    format!("origin/{supergroup}")
}
