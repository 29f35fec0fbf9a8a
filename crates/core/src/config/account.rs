//! One bot account: its platform's settings, with the account's overrides applied.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::{AccountKeys, OnArchive, Secret};
use crate::id::{AccountId, ConversationId, RoleId, UserId};

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub id: AccountId,
    pub token: Option<Secret>,
    /// Slack's second token, which opens its socket.
    pub app_token: Option<Secret>,
    pub api_base: Option<String>,
    pub allow_from: Vec<UserId>,
    /// Not a key: the users whom an admin allowed, which are in the store.
    pub granted_users: Vec<UserId>,
    pub allow_roles: Vec<RoleId>,
    pub allow_channels: Vec<ConversationId>,
    pub admins: Vec<UserId>,
    pub max_concurrent_sessions: Option<NonZeroUsize>,
    pub binds_threads: bool,
    pub idle: Option<Duration>,
    pub max_age: Option<Duration>,
    pub on_archive: OnArchive,
    /// The keys that its own table sets.
    pub own_keys: Vec<&'static str>,
}

impl Account {
    /// All settings are defaults, so no user is authorized.
    pub fn new(id: AccountId) -> Self {
        Self::resolve(id, &AccountKeys::default(), &AccountKeys::default())
    }

    /// Returns the accounts of a platform's table. The table is an account itself if it has a token or lists no others.
    pub fn list_from_table(platform: &str, table: &AccountKeys) -> Vec<Self> {
        let is_account =
            (table.token.is_some() || table.accounts.is_empty()) && !table.accounts.contains_key("default");
        let default_account = is_account.then(|| Self::resolve(platform.into(), table, &AccountKeys::default()));
        let named = table
            .accounts
            .iter()
            .map(|(name, overrides)| Self::resolve(AccountId::new(platform, name), table, overrides));
        default_account.into_iter().chain(named).collect()
    }

    fn resolve(id: AccountId, platform: &AccountKeys, overrides: &AccountKeys) -> Self {
        let mut own_keys = Vec::new();
        macro_rules! pick {
            ($name:literal, $($field:ident).+) => {{
                own_keys.extend(overrides.$($field).+.is_some().then_some($name));
                overrides.$($field).+.clone().or_else(|| platform.$($field).+.clone())
            }};
        }
        // Two accounts with one token would answer every message twice.
        let may_inherit = id.name().is_none();
        Self {
            token: pick!("token", token).filter(|_| may_inherit || overrides.token.is_some()),
            app_token: pick!("appToken", app_token).filter(|_| may_inherit || overrides.app_token.is_some()),
            api_base: pick!("apiBase", api_base),
            allow_from: pick!("allowFrom", allow_from).unwrap_or_default(),
            granted_users: Vec::new(),
            allow_roles: pick!("allowRoles", allow_roles).unwrap_or_default(),
            allow_channels: pick!("allowChannels", allow_channels).unwrap_or_default(),
            admins: pick!("admins", admins).unwrap_or_default(),
            max_concurrent_sessions: pick!("maxConcurrentSessions", max_concurrent_sessions),
            binds_threads: pick!("threadBindings.spawnAcpSessions", thread_bindings.spawn_acp_sessions).unwrap_or(true),
            idle: pick!("threadBindings.idleHours", thread_bindings.idle_hours).and_then(|hours| hours.0),
            max_age: pick!("threadBindings.maxAgeHours", thread_bindings.max_age_hours).and_then(|hours| hours.0),
            on_archive: pick!("threadBindings.onArchive", thread_bindings.on_archive).unwrap_or_default(),
            id,
            own_keys,
        }
    }

    /// Returns the full config key that sets `name` for this account, such as `channels.discord.accounts.work.token`.
    pub fn format_key(&self, name: &str) -> String {
        let (platform, account_name) = (self.id.platform(), self.id.name());
        if self.own_keys.contains(&name) || (account_name.is_some() && matches!(name, "token" | "appToken")) {
            format!("channels.{platform}.accounts.{}.{name}", account_name.unwrap_or("default"))
        } else {
            format!("channels.{platform}.{name}")
        }
    }

    pub fn has_empty_allowlist(&self) -> bool {
        self.allow_from.is_empty() && self.allow_roles.is_empty() && self.admins.is_empty()
    }
}
