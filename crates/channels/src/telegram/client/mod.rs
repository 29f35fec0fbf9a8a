//! The Bot API. A request is sent at most once, and not at all while a rate limit or a rejected token is known to block
//! it.
//!
//! The token is part of every URL. So no URL leaves this module, and a response is redacted before it is quoted.

mod limits;

use std::time::Duration;

use reqwest::multipart::{Form, Part};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use threadbound_core::chat::conversation::{File, SendError, Urgency};
use threadbound_core::config::{Account, Secret};
use threadbound_core::error::{Code, UserError};
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::limits::Limits;
use super::error;
use super::error::{Cause, Failure, TOKEN_REJECTED};
use super::ids::Address;
use crate::common::error::decode_error;
use crate::common::http;
use crate::common::token::{TokenStatus, format_token_source, parse_token};

const DEFAULT_API_BASE: &str = "https://api.telegram.org";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// The name of the part that holds an upload.
pub(super) const UPLOAD: &str = "upload";

pub(super) struct ApiRequest<'a> {
    method: &'static str,
    body: Value,
    file: Option<&'a File>,
    timeout: Duration,
}

impl<'a> ApiRequest<'a> {
    /// Fields that are null are left out.
    pub(super) fn new(method: &'static str, mut body: Value) -> Self {
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Self { method, body, file: None, timeout: REQUEST_TIMEOUT }
    }

    pub(super) fn upload(self, file: &'a File) -> Self {
        Self { file: Some(file), timeout: http::TRANSFER_TIMEOUT, ..self }
    }

    /// Extends the timeout by `wait`, the long-poll duration.
    pub(super) fn with_long_poll(self, wait: Duration) -> Self {
        Self { timeout: wait + REQUEST_TIMEOUT, ..self }
    }

    fn chat(&self) -> Option<i64> {
        self.body["chat_id"].as_i64()
    }
}

#[derive(Deserialize)]
struct SuccessBody<T> {
    result: T,
}

pub(super) struct Api {
    /// The bot's user id, with which its token begins.
    pub bot_id: i64,
    pub token_status: TokenStatus,
    secret: Secret,
    client: Client,
    base: String,
    base_key: String,
    limits: Mutex<Limits>,
}

impl Api {
    pub(super) fn new(account: &Account) -> Result<Self, UserError> {
        let source = format_token_source(account, "TELEGRAM_BOT_TOKEN");
        let token_fix = format!("Copy it from BotFather into {source}, and restart.");
        let (bot_id, secret) = account.token.as_ref().and_then(parse_credentials).ok_or_else(|| {
            let cause = "Invalid Telegram bot token: expected a number, a colon and one word.";
            UserError::new(Code::InvalidConfig, cause, &token_fix)
        })?;
        Ok(Self {
            bot_id,
            token_status: TokenStatus::new(token_fix),
            secret,
            client: http::build_client(http::USER_AGENT)?,
            base: http::resolve_api_base(account, DEFAULT_API_BASE)?,
            base_key: account.format_key("apiBase"),
            limits: Mutex::new(Limits::new()),
        })
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, api_request: &ApiRequest<'_>) -> Result<T, Failure> {
        self.check_not_blocked(api_request.chat()).await?;
        let response = self.build_request(api_request).send().await.map_err(http::to_send_error)?;
        let status = response.status();
        let body = response.text().await.map_err(http::to_send_error)?;
        if status.is_success() {
            let to_error = |error: serde_json::Error| decode_error("Telegram", self.redact_token(&error.to_string()));
            return Ok(serde_json::from_str::<SuccessBody<T>>(&body).map_err(to_error)?.result);
        }
        let failure = error::classify_failure(status, &self.redact_token(&body), &self.base_key);
        tracing::debug!(method = api_request.method, %status, "a request to Telegram failed");
        self.apply_failure(api_request, &failure).await;
        Err(failure)
    }

    /// Acquires a permit for a post or an edit, and returns the delay before the next preview at `address`.
    pub(super) async fn acquire_permit(&self, address: Address, priority: Urgency) -> Result<Duration, SendError> {
        self.check_not_blocked(Some(address.chat)).await?;
        self.limits.lock().await.try_acquire(address, priority, Instant::now())
    }

    pub(super) async fn download(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>, SendError> {
        let request = self.client.get(self.build_url("file/bot", path)).timeout(http::TRANSFER_TIMEOUT);
        http::read_body(request.send().await.map_err(http::to_send_error)?, max_bytes).await
    }

    async fn check_not_blocked(&self, chat: Option<i64>) -> Result<(), SendError> {
        self.token_status.check_not_rejected()?;
        self.limits.lock().await.check_not_blocked(chat, Instant::now())
    }

    fn redact_token(&self, text: &str) -> String {
        let token_forms = [":", "%3A", "%3a"].map(|colon| format!("{}{colon}{}", self.bot_id, self.secret.expose()));
        token_forms.iter().fold(text.to_owned(), |text, token| text.replace(token, "[redacted]"))
    }

    fn build_url(&self, prefix: &str, path: &str) -> String {
        format!("{}/{prefix}{}:{}/{path}", self.base, self.bot_id, self.secret.expose())
    }

    fn build_request(&self, api_request: &ApiRequest<'_>) -> RequestBuilder {
        let request = self.client.post(self.build_url("bot", api_request.method)).timeout(api_request.timeout);
        let Some(file) = api_request.file else { return request.json(&api_request.body) };
        let form = api_request.body.as_object().into_iter().flatten().fold(Form::new(), |form, (name, value)| {
            form.text(name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        });
        request.multipart(form.part(UPLOAD, Part::stream(file.bytes.clone()).file_name(file.name.clone())))
    }

    async fn apply_failure(&self, api_request: &ApiRequest<'_>, failure: &Failure) {
        match (failure.cause, &failure.error, api_request.chat()) {
            (Cause::Unauthorized, ..) => self.token_status.mark_rejected(TOKEN_REJECTED),
            (Cause::AccountLimited, &SendError::RetryAfter(wait), _) => {
                tracing::warn!(?wait, "Telegram has rate limited all requests of the account");
                self.limits.lock().await.block_for(None, wait, Instant::now());
            }
            (_, &SendError::RetryAfter(wait), chat @ Some(_)) => {
                self.limits.lock().await.block_for(chat, wait, Instant::now());
            }
            _ => {}
        }
    }
}

/// The bot's id, and the secret that follows it.
fn parse_credentials(raw_token: &Secret) -> Option<(i64, Secret)> {
    let token = parse_token(Some(raw_token), "bot", ":_-")?;
    let (id, secret) = token.expose().trim_start_matches("bot").split_once(':')?;
    let is_valid = !secret.is_empty() && !secret.contains(':');
    Some((id.parse().ok().filter(|id| is_valid && *id > 0)?, Secret::new(secret)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_api(token: &str) -> Result<Api, UserError> {
        Api::new(&Account { token: Some(Secret::new(token)), ..Account::new("telegram".into()) })
    }

    #[test]
    fn token_parsing_ignores_whitespace_bom_and_prefix() {
        for raw_token in ["12:a-b_C", " 12:a-b_C\r\n", "\u{feff}bot12:a-b_C"] {
            assert_eq!(
                make_api(raw_token).unwrap().build_url("bot", "getMe"),
                "https://api.telegram.org/bot12:a-b_C/getMe"
            );
        }
    }

    #[test]
    fn malformed_token_is_rejected_without_being_echoed() {
        for raw_token in ["", "hunter2", "12:", "12:hunter2/x", "\"12:hunter2\"", "hunter2:12"] {
            let error = make_api(raw_token).err().unwrap().to_string();
            assert!(error.contains("TELEGRAM_BOT_TOKEN") && !error.contains("hunter2"), "{error}");
        }
    }
}
