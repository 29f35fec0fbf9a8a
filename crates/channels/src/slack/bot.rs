//! One Slack app: its two tokens, and its caches of user names and groups.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use threadbound_core::access::allowlist;
use threadbound_core::chat::conversation::{SendError, Sender};
use threadbound_core::config::Account;
use threadbound_core::error::UserError;
use threadbound_core::id::RoleId;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::client::{APP_TOKEN, Api, BOT_TOKEN};
use super::names::{Entity, EntityKind, NameCache};
use super::resends::Resends;
use super::wire::{Identity, ListResponse};
use crate::common::http;
use crate::common::recent_clicks::RecentClicks;
use crate::common::state::StateStore;
use crate::common::sync::lock;

/// How long someone keeps their access after leaving a user group.
const GROUP_CACHE_TTL: Duration = Duration::from_secs(60);

pub(super) struct Bot {
    pub api: Api,
    /// The client with the app-level token, used only to open sockets.
    pub app: Api,
    pub resends: Mutex<Resends>,
    pub state_store: StateStore,
    /// Each click's `response_url`.
    pub clicks: RecentClicks<String>,
    account: Mutex<Arc<Account>>,
    user_id: OnceCell<String>,
    names: NameCache,
    groups: Mutex<BTreeMap<RoleId, (Instant, Vec<String>)>>,
}

#[derive(Deserialize)]
struct Members {
    users: Vec<String>,
}

impl Bot {
    pub(super) fn new(account: &Account) -> Result<Self, UserError> {
        let client = http::build_client(http::USER_AGENT)?;
        Ok(Self {
            api: Api::new(client.clone(), account, BOT_TOKEN, account.token.as_ref())?,
            app: Api::new(client, account, APP_TOKEN, account.app_token.as_ref())?,
            account: Mutex::new(Arc::new(account.clone())),
            resends: Mutex::default(),
            state_store: StateStore::default(),
            clicks: RecentClicks::default(),
            user_id: OnceCell::new(),
            names: NameCache::default(),
            groups: Mutex::default(),
        })
    }

    pub(super) fn account(&self) -> Arc<Account> {
        lock(&self.account).clone()
    }

    pub(super) fn reconfigure(&self, account: &Account) {
        *lock(&self.account) = Arc::new(account.clone());
        lock(&self.groups).clear();
    }

    pub(super) async fn get_user_id(&self) -> Result<&str, SendError> {
        let fetch_user_id =
            async || self.api.call::<Identity>("auth.test", json!({})).await.map(|identity| identity.user_id);
        Ok(self.user_id.get_or_try_init(fetch_user_id).await?)
    }

    /// The channels and direct chats that the bot is in.
    pub(super) async fn list_conversations(&self) -> Result<Vec<String>, SendError> {
        let (mut channel_ids, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let types = "public_channel,private_channel,mpim,im";
            let arguments = json!({ "types": types, "exclude_archived": true, "limit": 200, "cursor": cursor });
            let page: ListResponse = match cursor {
                None => self.api.call("users.conversations", arguments).await?,
                // Starting over after each rate limit might never reach the end.
                Some(_) => self.api.call_with_retry("users.conversations", arguments).await?,
            };
            cursor = page.next_cursor();
            channel_ids.extend(page.channels.into_iter().map(|channel| channel.id));
            if cursor.is_none() {
                return Ok(channel_ids);
            }
        }
    }

    /// `max_wait` limits each request for a user group.
    pub(super) async fn resolve_sender(&self, user: &str, max_wait: Duration) -> Result<Sender, SendError> {
        let (account, id) = (self.account(), user.into());
        let mut roles = Vec::new();
        for group in account.allow_roles.iter().filter(|_| allowlist::needs_roles(&account, user)) {
            if self.is_member(user, group, max_wait).await? {
                roles.push(group.clone());
            }
        }
        Ok(Sender { id, name: self.look_up_entity(EntityKind::User, user).await.name, roles, is_bot: false })
    }

    pub(super) async fn look_up_entity(&self, kind: EntityKind, id: &str) -> Entity {
        self.names.look_up(&self.api, kind, id).await
    }

    async fn is_member(&self, user: &str, group: &RoleId, max_wait: Duration) -> Result<bool, SendError> {
        let contains_user = |members: &[String]| members.iter().any(|member| member == user);
        if let Some((_, members)) =
            lock(&self.groups).get(group).filter(|(fetched_at, _)| fetched_at.elapsed() < GROUP_CACHE_TTL)
        {
            return Ok(contains_user(members));
        }
        let members = match self.fetch_group_members(group, max_wait).await {
            Err(SendError::Rejected(reason)) => {
                tracing::warn!(%group, "cannot read a Slack user group, so it authorizes nobody: {reason}");
                Vec::new()
            }
            result => result?,
        };
        let is_member = contains_user(&members);
        lock(&self.groups).insert(group.clone(), (Instant::now(), members));
        Ok(is_member)
    }

    pub(super) async fn fetch_group_members(
        &self,
        group: &RoleId,
        max_wait: Duration,
    ) -> Result<Vec<String>, SendError> {
        Ok(self.api.look_up::<Members>("usergroups.users.list", json!({ "usergroup": group }), max_wait).await?.users)
    }
}
