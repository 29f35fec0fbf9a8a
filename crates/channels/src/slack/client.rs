//! Slack's Web API, under one token. Each request is sent at most once, and none while its method is rate-limited.

use std::sync::Mutex;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::{Account, Secret};
use threadbound_core::error::{Code, UserError};
use threadbound_core::text::truncate;
use tokio::time::{Instant, timeout};

use super::error::{Cause, Failure, classify_failure};
use crate::common::content::iterate_array;
use crate::common::error::{decode_error, intermediary_error};
use crate::common::http;
use crate::common::rate_limit::{BlockList, parse_retry_after};
use crate::common::retry::retry_rate_limited;
use crate::common::sync::lock;
use crate::common::token::{TokenStatus, parse_token};

const DEFAULT_API_BASE: &str = "https://slack.com";
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 32 << 20;
const MAX_DETAIL_UNITS: usize = 1000;
/// For a 429 without `Retry-After`. Slack's limits are per minute.
const COOL_DOWN: Duration = Duration::from_secs(60);
const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);

/// How long a live event waits for a lookup. All later events of the account wait too.
pub(super) const LIVE_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a method is not called after a lookup failed.
const LOOKUP_PAUSE: Duration = Duration::from_secs(3);

/// One of an app's two tokens.
pub(super) struct TokenKind {
    pub key: &'static str,
    pub name: &'static str,
    prefix: &'static str,
    page: &'static str,
}

pub(super) const BOT_TOKEN: TokenKind =
    TokenKind { key: "token", name: "bot token", prefix: "xoxb-", page: "OAuth & Permissions" };
pub(super) const APP_TOKEN: TokenKind =
    TokenKind { key: "appToken", name: "app-level token", prefix: "xapp-", page: "Basic Information" };

pub(super) struct Api {
    pub client: Client,
    base: String,
    /// The config key of `base`.
    base_key: String,
    token: Secret,
    pub token_status: TokenStatus,
    /// By method. Posts are limited by channel.
    blocks: Mutex<BlockList<String>>,
    kind: TokenKind,
}

impl Api {
    pub(super) fn new(
        client: Client,
        account: &Account,
        kind: TokenKind,
        raw_token: Option<&Secret>,
    ) -> Result<Self, UserError> {
        let TokenKind { key, name, prefix, page } = kind;
        let fix = format!("Copy the {name} from the app's {page} page into `{}`", account.format_key(key));
        let token = parse_token(raw_token, "Bearer", "._-").filter(|token| token.expose().starts_with(prefix));
        let token = token.ok_or_else(|| {
            let cause = format!("Missing or invalid Slack {name}: expected one word that starts with `{prefix}`.");
            UserError::new(Code::InvalidConfig, cause, format!("{fix}."))
        })?;
        let base = http::resolve_api_base(account, DEFAULT_API_BASE)?.trim_end_matches("/api").to_owned();
        let token_status = TokenStatus::new(format!("{fix}, and restart."));
        Ok(Self {
            client,
            base,
            base_key: account.format_key("apiBase"),
            token,
            token_status,
            blocks: Mutex::default(),
            kind,
        })
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, method: &str, arguments: Value) -> Result<T, Failure> {
        let json_body = self.call_raw(method, &arguments).await?.1;
        serde_json::from_value(json_body).map_err(|error| decode_error("Slack", error).into())
    }

    /// For a call that events wait for. A transient failure pauses `method`, so that a run of events waits only once.
    pub(super) async fn look_up<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: Value,
        max_wait: Duration,
    ) -> Result<T, SendError> {
        let result = match timeout(max_wait, self.call(method, arguments)).await {
            Ok(result) => result.map_err(SendError::from),
            Err(_) => Err(SendError::NotSent(format!("`{method}` timed out"))),
        };
        if let Err(SendError::NotSent(_) | SendError::MaybeSent(_)) = result {
            lock(&self.blocks).block_for(method.to_owned(), LOOKUP_PAUSE, Instant::now());
        }
        result
    }

    /// Retries after rate limits, for a call that the caller does not retry.
    pub(super) async fn call_with_retry<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: Value,
    ) -> Result<T, Failure> {
        retry_rate_limited(Duration::MAX, || self.call(method, arguments.clone())).await
    }

    /// Returns the token's scopes, if Slack lists them, and the response body. Sends a form, since only some methods
    /// accept JSON. Null arguments are omitted.
    pub(super) async fn call_raw(&self, method: &str, arguments: &Value) -> Result<(Option<String>, Value), Failure> {
        let limit_key = match method {
            "chat.postMessage" => format!("{method} {}", arguments["channel"]),
            _ => method.to_owned(),
        };
        self.token_status.check_not_rejected()?;
        lock(&self.blocks).check_not_blocked(std::slice::from_ref(&limit_key), Instant::now())?;
        let form: Vec<_> = (arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()))
            .map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
            .collect();
        let request = self.client.post(format!("{}/api/{method}", self.base)).form(&form);
        let response = self.with_auth(request).timeout(REQUEST_TIMEOUT).send().await.map_err(http::to_send_error)?;
        let wait = get_retry_after(&response);
        let scopes =
            response.headers().get("x-oauth-scopes").and_then(|header| header.to_str().ok()).map(str::to_owned);
        let json_body: Value = match response.status() {
            StatusCode::TOO_MANY_REQUESTS => return Err(self.handle_rate_limit(&limit_key, wait)),
            // Slack reports errors with status 200, so this response is from an intermediary, such as a proxy.
            status if status.is_client_error() || status.is_redirection() => {
                return Err(intermediary_error("Slack's API", status, &self.base_key).into());
            }
            _ => {
                let body = http::read_body(response, MAX_RESPONSE_BYTES)
                    .await
                    .map_err(|error| decode_error("Slack", error))?;
                serde_json::from_slice(&body).map_err(|error| decode_error("Slack", error))?
            }
        };
        match json_body["error"].as_str() {
            _ if json_body["ok"] == true => Ok((scopes, json_body)),
            Some(code) => {
                log_error_details(method, code, &json_body);
                let failure = classify_failure(method, code, json_body["needed"].as_str().unwrap_or("?"));
                Err(match failure.cause {
                    Cause::RateLimited => self.handle_rate_limit(&limit_key, wait),
                    Cause::Unauthorized => self.handle_rejected_token(code),
                    _ => failure,
                })
            }
            None => Err(decode_error("Slack", "it has neither `ok` nor `error`").into()),
        }
    }

    fn handle_rejected_token(&self, code: &str) -> Failure {
        let reason = format!("Slack rejected the {} with `{code}`.", self.kind.name);
        self.token_status.mark_rejected(&reason);
        Failure { error: SendError::NotSent(reason), cause: Cause::Unauthorized }
    }

    fn handle_rate_limit(&self, limit_key: &str, delay: Duration) -> Failure {
        lock(&self.blocks).block_for(limit_key.to_owned(), delay, Instant::now());
        SendError::RetryAfter(delay).into()
    }

    /// Parses a URL from a message or a response. Returns `None` unless it is on the API's host or a subdomain of it.
    pub(super) fn parse_trusted_url(&self, address: &str) -> Option<Url> {
        let (url, base) = (Url::parse(address).ok()?, Url::parse(&self.base).ok()?);
        let is_subdomain = url
            .domain()
            .zip(base.domain())
            .is_some_and(|(host, base_domain)| host.ends_with(&format!(".{base_domain}")));
        (url.origin() == base.origin() || (is_subdomain && url.scheme() == "https" && url.port().is_none()))
            .then_some(url)
    }

    pub(super) fn with_auth(&self, request: RequestBuilder) -> RequestBuilder {
        request.bearer_auth(self.token.expose())
    }
}

/// Slack lists the fields that it rejected beside the error code.
fn log_error_details(method: &str, code: &str, body: &Value) {
    let details = [&body["response_metadata"]["messages"], &body["errors"]].into_iter().flat_map(iterate_array);
    let details: Vec<_> =
        details.map(|detail| detail.as_str().map_or_else(|| detail.to_string(), str::to_owned)).collect();
    if !details.is_empty() {
        tracing::warn!(method, code, details = ?truncate(&details.join("; "), MAX_DETAIL_UNITS), "Slack rejected a request");
    }
}

pub(super) fn get_retry_after(response: &Response) -> Duration {
    parse_retry_after(response.headers()).unwrap_or(COOL_DOWN).max(MIN_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_api(raw_token: &str) -> Result<Api, UserError> {
        Api::new(
            http::build_client("test")?,
            &Account::new("slack.work".into()),
            BOT_TOKEN,
            Some(&Secret::new(raw_token)),
        )
    }

    #[test]
    fn wrong_token_kind_error_names_the_key_and_omits_the_token() {
        assert_eq!(make_api("\u{feff} xoxb-1-a\r\n").unwrap().token.expose(), "xoxb-1-a");
        for raw_token in ["", "xapp-hunter2", "xoxp-hunter2", "xoxb-hunter2 x"] {
            let error = make_api(raw_token).err().unwrap().to_string();
            assert!(error.contains("channels.slack.accounts.work.token") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn only_slacks_own_hosts_are_trusted() {
        let api = make_api("xoxb-1").unwrap();
        assert!(api.parse_trusted_url("https://files.slack.com/files-pri/T1-F1/a.png").is_some());
        let others = ["http://files.slack.com/", "https://notslack.com/", "https://slack.com.example/", "a.png"];
        for other in others.into_iter().chain(["https://slack.com@example.com/", "https://files.slack.com:8443/"]) {
            assert_eq!(api.parse_trusted_url(other), None, "{other}");
        }
    }
}
