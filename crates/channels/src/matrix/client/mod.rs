//! Sends one request to the homeserver, without retries, and classifies its failure.

pub(super) mod limits;

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::Account;
use threadbound_core::error::{Code, UserError};

use super::error::{Cause, Failure, classify_failure};
use crate::common::error::decode_error;
use crate::common::rate_limit::parse_retry_after;
use crate::common::token::parse_token;
use crate::common::{http, token};

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
const EXAMPLE_BASE: &str = "https://matrix.example.org";
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
const TOKEN_PUNCTUATION: &str = "!#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";

#[derive(Clone)]
pub(super) struct Api {
    pub client: Client,
    pub base: Url,
    authorization: HeaderValue,
}

impl Api {
    pub(super) fn new(account: &Account) -> Result<Self, UserError> {
        Ok(Self {
            base: parse_homeserver_url(account)?,
            authorization: build_authorization(account)?,
            client: http::build_client(http::USER_AGENT)?,
        })
    }

    /// `path` follows `/_matrix/`. Each `{}` in it stands for the next of `ids`, which stays one segment.
    pub(super) fn request(&self, method: Method, path: &str, ids: &[&str]) -> RequestBuilder {
        let (mut url, mut ids) = (self.base.clone(), ids.iter().copied());
        if let Ok(mut segments) = url.path_segments_mut() {
            let filled =
                path.split('/').map(|segment| if segment == "{}" { ids.next().unwrap_or_default() } else { segment });
            segments.pop_if_empty().push("_matrix").extend(filled);
        }
        self.client.request(method, url).header(AUTHORIZATION, self.authorization.clone()).timeout(TIMEOUT)
    }

    pub(super) fn get(&self, path: &str, ids: &[&str]) -> RequestBuilder {
        self.request(Method::GET, path, ids)
    }
}

pub(super) async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Failure> {
    serde_json::from_slice(&fetch_bytes(request).await?).map_err(|error| decode_error("the homeserver", error).into())
}

pub(super) async fn fetch_bytes(request: RequestBuilder) -> Result<Vec<u8>, Failure> {
    Ok(http::read_body(send_request(request).await?, MAX_RESPONSE_BYTES).await?)
}

/// Returns `None` only if the homeserver confirms that the resource does not exist.
pub(super) async fn fetch_if_found<T: DeserializeOwned>(request: RequestBuilder) -> Result<Option<T>, Failure> {
    match fetch(request).await {
        Err(Failure { cause: Cause::NotFound, .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns `None` if the resource does not exist, or the bot may not access it.
pub(super) async fn fetch_optional<T: DeserializeOwned>(request: RequestBuilder) -> Result<Option<T>, Failure> {
    match fetch(request).await {
        Err(Failure { error: SendError::Rejected(_), .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns a success or redirect response, with its body unread.
pub(super) async fn send_request(request: RequestBuilder) -> Result<Response, Failure> {
    let mut response = request.send().await.map_err(http::to_send_error)?;
    let status = response.status();
    if status.is_success() || (status.is_redirection() && response.url().path().contains("/media/download/")) {
        return Ok(response);
    }
    let wait = parse_retry_after(response.headers());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.ok().flatten().filter(|_| body.len() < MAX_ERROR_BODY_BYTES) {
        body.extend_from_slice(&chunk);
    }
    Err(classify_failure(status, wait, &body))
}

fn parse_homeserver_url(account: &Account) -> Result<Url, UserError> {
    let invalid = |cause| {
        let fix = format!("Set it to the homeserver's URL, such as {EXAMPLE_BASE}.");
        UserError::new(Code::InvalidConfig, format!("`{}` {cause}.", account.format_key("apiBase")), fix)
    };
    if account.api_base.is_none() {
        return Err(invalid("is not set"));
    }
    let url = Url::parse(&http::resolve_api_base(account, EXAMPLE_BASE)?).ok();
    url.filter(|url| !url.path().contains("/_matrix")).ok_or_else(|| invalid("must not include `/_matrix`"))
}

fn build_authorization(account: &Account) -> Result<HeaderValue, UserError> {
    let access_token = parse_token(account.token.as_ref(), "Bearer", TOKEN_PUNCTUATION);
    access_token.and_then(|access_token| token::build_authorization("Bearer", &access_token)).ok_or_else(|| {
        let cause = format!("Invalid Matrix access token in `{}`: expected one word.", account.format_key("token"));
        UserError::new(Code::InvalidConfig, cause, "Log in as the bot, and copy `access_token` without its quotes.")
    })
}

#[cfg(test)]
mod tests {
    use threadbound_core::config::Secret;

    use super::*;

    fn make_account(base: Option<&str>, token: &str) -> Account {
        Account { api_base: base.map(Into::into), token: Some(Secret::new(token)), ..Account::new("matrix".into()) }
    }

    #[test]
    fn id_is_escaped_as_one_segment_under_the_base_path() {
        let api = Api::new(&make_account(Some("http://localhost/chat/"), "\u{feff} Bearer syt_a\r\n")).unwrap();
        let request = api.get("client/v3/rooms/{}/event/{}", &["!r:x", "$a/../b?c#d"]).build().unwrap();
        assert_eq!(request.url().path(), "/chat/_matrix/client/v3/rooms/!r:x/event/$a%2F..%2Fb%3Fc%23d");
        assert_eq!(request.headers()[AUTHORIZATION], "Bearer syt_a");
    }

    #[test]
    fn invalid_url_or_token_error_names_the_key_and_omits_the_token() {
        let get_error = |base, token| Api::new(&make_account(base, token)).err().unwrap().to_string();
        for base in [None, Some("matrix.org"), Some("https://matrix.org/_matrix/client")] {
            assert!(get_error(base, "hunter2").contains("`channels.matrix.apiBase`"));
        }
        for token in ["", "hunter2 hunter2", "\"hunter2\"", "hunter2…"] {
            let error = get_error(Some(EXAMPLE_BASE), token);
            assert!(error.contains("`channels.matrix.token`") && !error.contains("hunter2"), "{error}");
        }
    }
}
