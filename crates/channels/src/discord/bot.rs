//! One bot account: its validated credentials, and the state that inbound and outbound traffic share.

use std::sync::{Arc, Mutex, MutexGuard};

use reqwest::header::HeaderValue;
use reqwest::{Client, Url};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::{Account, Secret};
use threadbound_core::error::{Code, UserError};
use tokio::sync::oneshot;

use super::cache::{Cache, CacheMiss};
use super::client::{Api, ApiRequest};
use super::ids::{Snowflake, short_hash};
use super::recent_posts::RecentPosts;
use super::wire;
use crate::common::http;
use crate::common::recent_clicks::RecentClicks;
use crate::common::state::StateStore;
use crate::common::sync::lock;
use crate::common::token::{TokenStatus, build_authorization, format_token_source, parse_token};

const DEFAULT_API_BASE: &str = "https://discord.com";
const TOKEN_VARIABLE: &str = "DISCORD_BOT_TOKEN";
const API_PATH: &str = "/api/v10";
/// Discord requires the form `DiscordBot ($url, $version)`.
const USER_AGENT: &str = concat!("DiscordBot (https://threadbound.invalid, ", env!("CARGO_PKG_VERSION"), ")");

pub(super) struct Bot {
    pub token: Secret,
    /// A hash of the token and the API URL. It reveals neither.
    pub fingerprint: String,
    /// The scheme, host and port of the API.
    pub api_origin: String,
    pub client: Client,
    pub api: Api,
    pub clicks: RecentClicks<ClickToken>,
    pub posts: Mutex<RecentPosts>,
    pub state_store: StateStore,
    account: Mutex<Arc<Account>>,
    cache: Mutex<Cache>,
}

/// Edits the message that was clicked.
pub(super) struct ClickToken {
    /// The application's id and the interaction's token, as a path.
    pub webhook: String,
    /// The token is valid only once this has fired.
    pub acknowledged: oneshot::Receiver<()>,
}

impl Bot {
    pub(super) fn new(account: &Account) -> Result<Self, UserError> {
        let (token, authorization) = parse_credentials(account)?;
        let source = format_token_source(account, TOKEN_VARIABLE);
        let token_status = TokenStatus::new(format!(
            "Reset it on the Bot page of the Developer Portal, put the new token in {source}, and restart."
        ));
        let base = build_api_root(account)?;
        let client = http::build_client(USER_AGENT)?;
        Ok(Self {
            fingerprint: short_hash(&format!("{base} {}", token.expose())),
            token,
            api_origin: base.origin().ascii_serialization(),
            account: Mutex::new(Arc::new(account.clone())),
            api: Api::new(client.clone(), base.into(), account.format_key("apiBase"), authorization, token_status),
            client,
            posts: Mutex::default(),
            state_store: StateStore::default(),
            cache: Mutex::default(),
            clicks: RecentClicks::default(),
        })
    }

    /// Returns the most recently loaded account config.
    pub(super) fn account(&self) -> Arc<Account> {
        lock(&self.account).clone()
    }

    pub(super) fn reconfigure(&self, account: &Account) {
        *lock(&self.account) = Arc::new(account.clone());
    }

    pub(super) fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    /// Returns the bot's user id. The outbox may need it before the first connection provides it.
    pub(super) async fn get_user_id(&self) -> Result<Snowflake, SendError> {
        if let Some(id) = self.cache().bot_id {
            return Ok(id);
        }
        let wire::IdOnly { id } = self.api.fetch(ApiRequest::get("/users/@me", &[])).await?;
        self.cache().bot_id = Some(id);
        Ok(id)
    }

    pub(super) async fn fetch_channel(&self, id: Snowflake) -> Result<wire::Channel, SendError> {
        let channel = self.api.fetch(ApiRequest::get("/channels/{}", &[&id])).await?;
        self.cache().cache_channel(&channel);
        Ok(channel)
    }

    pub(super) async fn fetch_missing(&self, cache_miss: CacheMiss) -> Result<(), SendError> {
        match cache_miss {
            CacheMiss::Channel(id) => self.fetch_channel(id).await.map(drop),
            CacheMiss::Roles { guild } => {
                let roles = match self.api.fetch(ApiRequest::get("/guilds/{}/roles", &[&guild])).await {
                    // A mention that goes unrecognised is better than a message that is never delivered.
                    Err(SendError::Rejected(_)) => Vec::new(),
                    result => result?,
                };
                self.cache().cache_roles(guild, &roles);
                Ok(())
            }
        }
    }
}

fn parse_credentials(account: &Account) -> Result<(Secret, HeaderValue), UserError> {
    let token = parse_token(account.token.as_ref(), "Bot", "._-");
    let authorization = token.as_ref().and_then(|token| build_authorization("Bot", token));
    token.zip(authorization).ok_or_else(|| {
        let cause = "Invalid Discord bot token: expected one word of letters, digits, dots, dashes and underscores.";
        let source = format_token_source(account, TOKEN_VARIABLE);
        UserError::new(
            Code::InvalidConfig,
            cause,
            format!("Copy it from the Bot page of the Developer Portal into {source}."),
        )
    })
}

fn build_api_root(account: &Account) -> Result<Url, UserError> {
    let base = http::resolve_api_base(account, DEFAULT_API_BASE)?;
    Url::parse(&format!("{base}{API_PATH}")).ok().filter(|_| !base.ends_with(API_PATH)).ok_or_else(|| {
        let cause = format!("`{}` must not end in {API_PATH}.", account.format_key("apiBase"));
        UserError::new(Code::InvalidConfig, cause, format!("Use a URL such as {DEFAULT_API_BASE}, or remove the key."))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_account() -> Account {
        Account::new("discord".into())
    }

    #[test]
    fn token_parsing_ignores_whitespace_bom_and_scheme() {
        for raw_token in ["a.b-c_d.e", " Bot a.b-c_d.e\r\n", "\u{feff}bot  a.b-c_d.e"] {
            let (token, authorization) =
                parse_credentials(&Account { token: Some(Secret::new(raw_token)), ..make_account() }).unwrap();
            assert_eq!((token.expose(), authorization.to_str().unwrap()), ("a.b-c_d.e", "Bot a.b-c_d.e"));
        }
    }

    #[test]
    fn malformed_token_is_rejected_without_being_echoed() {
        for raw_token in ["", "hunter2 hunter2", "\"hunter2\"", "hunter2…"] {
            let error = parse_credentials(&Account { token: Some(Secret::new(raw_token)), ..make_account() })
                .unwrap_err()
                .to_string();
            assert!(error.contains("DISCORD_BOT_TOKEN") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn api_base_must_be_a_plain_http_url() {
        let root = |base: &str| build_api_root(&Account { api_base: Some(base.into()), ..make_account() });
        assert_eq!(root("http://localhost:8080/discord/").unwrap().as_str(), "http://localhost:8080/discord/api/v10");
        for base in ["discord.com", "wss://discord.com", "https://discord.com/api/v10/", "https://discord.com?x"] {
            assert_eq!(root(base).unwrap_err().code, Code::InvalidConfig);
        }
    }
}
