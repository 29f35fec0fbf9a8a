//! Discord's HTTP API. A request is sent at most once, and not at all while a rate limit or a rejected token is known
//! to block it.

mod buckets;
mod throttle;

use std::fmt::Display;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use threadbound_core::chat::conversation::{File, SendError, Urgency};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use self::buckets::{Buckets, RateLimitHeaders, Route};
use self::throttle::Throttle;
use super::error;
use super::error::{Cause, Failure, TOKEN_REJECTED};
use crate::common::error::decode_error;
use crate::common::http;
use crate::common::rate_limit::BlockList;
use crate::common::retry::retry_rate_limited;
use crate::common::token::TokenStatus;
use crate::post_gate::PostGate;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const QUEUE_RETRY_DELAY: Duration = Duration::from_millis(500);
/// The interval between previews when a response has no rate-limit headers.
const DEFAULT_PREVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// The total time that a request which the outbox does not retry waits for rate limits.
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct ApiRequest<'a> {
    route: Route,
    major: String,
    path: String,
    json: Option<Value>,
    file: Option<&'a File>,
    priority: Urgency,
}

impl<'a> ApiRequest<'a> {
    /// Each `{}` in `template` takes one of `values`. Discord rate-limits a route separately for each first value.
    pub(super) fn new(method: Method, template: &'static str, values: &[&(dyn Display + Sync)]) -> Self {
        let path = values.iter().fold(template.to_owned(), |path, value| path.replacen("{}", &value.to_string(), 1));
        let major = values.first().map(ToString::to_string).unwrap_or_default();
        Self { route: (method, template), major, path, json: None, file: None, priority: Urgency::Final }
    }

    pub(super) fn get(template: &'static str, values: &[&(dyn Display + Sync)]) -> Self {
        Self::new(Method::GET, template, values)
    }

    pub(super) fn json(self, json: Value) -> Self {
        Self { json: Some(json), ..self }
    }

    pub(super) fn file(self, file: Option<&'a File>) -> Self {
        Self { file, ..self }
    }

    pub(super) fn priority(self, urgency: Urgency) -> Self {
        Self { priority: urgency, ..self }
    }

    /// For a limit that Discord applies to one use of a route, and reports only when it is exceeded.
    pub(super) fn with_separate_bucket(self, purpose: &str) -> Self {
        Self { major: format!("{} {purpose}", self.major), ..self }
    }

    /// Interaction routes carry their own token, and are exempt from the account's limits.
    fn is_for_interaction(&self) -> bool {
        self.path.starts_with("/interactions/") || self.path.starts_with("/webhooks/")
    }
}

pub(super) struct ApiResponse {
    body: Vec<u8>,
    rate_limit: Option<RateLimitHeaders>,
    round_trip: Duration,
}

impl ApiResponse {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, SendError> {
        serde_json::from_slice(&self.body).map_err(|error| decode_error("Discord", error))
    }
}

pub(super) struct Api {
    pub token_status: TokenStatus,
    /// The config key of `base`.
    pub base_key: String,
    client: Client,
    base: String,
    authorization: HeaderValue,
    blocks: Mutex<BlockList>,
    buckets: Mutex<Buckets>,
    throttle: Throttle,
}

impl Api {
    pub(super) fn new(
        client: Client,
        base: String,
        base_key: String,
        authorization: HeaderValue,
        token_status: TokenStatus,
    ) -> Self {
        Self {
            token_status,
            base_key,
            client,
            base,
            authorization,
            blocks: Mutex::default(),
            buckets: Mutex::default(),
            throttle: Throttle::default(),
        }
    }

    pub(super) async fn send(&self, api_request: &ApiRequest<'_>) -> Result<ApiResponse, Failure> {
        self.send_gated(api_request, PostGate::default()).await
    }

    /// A request with a file is incomplete until `gate` opens.
    pub(super) async fn send_gated(
        &self,
        api_request: &ApiRequest<'_>,
        gate: PostGate,
    ) -> Result<ApiResponse, Failure> {
        self.acquire_permit(api_request).await?;
        let started = Instant::now();
        let response = self.build_request(api_request, gate)?.send().await.map_err(http::to_send_error)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let rate_limit = buckets::parse_rate_limit(&headers);
        if let Some(rate_limit) = &rate_limit {
            self.update_bucket(api_request, rate_limit).await;
        }
        let body = response.bytes().await.map_err(http::to_send_error)?;
        if status.is_success() {
            return Ok(ApiResponse { body: body.into(), rate_limit, round_trip: started.elapsed() });
        }
        let failure = error::classify_failure(status, &headers, &body, &self.base_key);
        let (method, route) = &api_request.route;
        tracing::debug!(%method, route, %status, error = %failure.error, "a request to Discord failed");
        self.apply_failure(api_request, &failure).await;
        Err(failure)
    }

    /// Retries after short rate limits, for work that would otherwise have to start over.
    pub(super) async fn send_with_retry(&self, api_request: &ApiRequest<'_>) -> Result<ApiResponse, Failure> {
        retry_rate_limited(RETRY_TIMEOUT, || self.send(api_request)).await
    }

    pub(super) async fn fetch<T: DeserializeOwned>(&self, api_request: ApiRequest<'_>) -> Result<T, SendError> {
        self.send_with_retry(&api_request).await?.parse()
    }

    /// Returns how long to wait before repeating `api_request`, so that it exceeds neither its route's limit nor the
    /// account's.
    pub(super) async fn get_delay_after(&self, api_request: &ApiRequest<'_>, response: &ApiResponse) -> Duration {
        let route_delay = response
            .rate_limit
            .as_ref()
            .map_or(DEFAULT_PREVIEW_INTERVAL, |headers| headers.get_request_interval(response.round_trip));
        route_delay.max(self.throttle.get_stream_interval(&api_request.major).await.saturating_sub(response.round_trip))
    }

    async fn acquire_permit(&self, api_request: &ApiRequest<'_>) -> Result<(), SendError> {
        if api_request.is_for_interaction() {
            return self.acquire_from_bucket(api_request).await;
        }
        self.check_account().await?;
        self.acquire_from_bucket(api_request).await?;
        let permit = timeout(QUEUE_TIMEOUT, self.throttle.acquire(api_request.priority));
        permit.await.map_err(|_| SendError::RetryAfter(QUEUE_RETRY_DELAY))?;
        // The token may have been rejected, or the account rate-limited, during the wait.
        self.check_account().await
    }

    async fn acquire_from_bucket(&self, api_request: &ApiRequest<'_>) -> Result<(), SendError> {
        self.buckets
            .lock()
            .await
            .try_acquire(&api_request.route, &api_request.major, Instant::now())
            .map_err(SendError::RetryAfter)
    }

    async fn check_account(&self) -> Result<(), SendError> {
        self.token_status.check_not_rejected()?;
        self.blocks.lock().await.check_not_blocked(&[()], Instant::now())
    }

    fn build_request(&self, api_request: &ApiRequest<'_>, gate: PostGate) -> Result<RequestBuilder, SendError> {
        let url = format!("{}{}", self.base, api_request.path);
        let mut request = self.client.request(api_request.route.0.clone(), url).timeout(REQUEST_TIMEOUT);
        if !api_request.is_for_interaction() {
            request = request.header(AUTHORIZATION, &self.authorization);
        }
        Ok(match (&api_request.json, api_request.file) {
            (Some(json), Some(file)) => {
                let upload = build_gated_part(file, gate).file_name(file.name.clone());
                let upload = upload.mime_str(http::guess_media_type(&file.name)).map_err(http::to_send_error)?;
                let form = Form::new().text("payload_json", json.to_string()).part("files[0]", upload);
                request.multipart(form).timeout(http::TRANSFER_TIMEOUT)
            }
            (Some(json), None) => request.json(json),
            (None, _) => request,
        })
    }

    async fn update_bucket(&self, api_request: &ApiRequest<'_>, rate_limit: &RateLimitHeaders) {
        self.buckets.lock().await.update(&api_request.route, &api_request.major, rate_limit, Instant::now());
    }

    async fn apply_failure(&self, api_request: &ApiRequest<'_>, failure: &Failure) {
        match (failure.cause, &failure.error) {
            (Cause::Unauthorized, _) if !api_request.is_for_interaction() => {
                self.token_status.mark_rejected(TOKEN_REJECTED)
            }
            (Cause::RouteLimited, &SendError::RetryAfter(reset_after)) => {
                self.update_bucket(api_request, &RateLimitHeaders { bucket: None, remaining: 0, reset_after }).await;
            }
            (Cause::AccountLimited, &SendError::RetryAfter(wait)) => {
                tracing::warn!(?wait, "Discord has rate limited all requests of the account");
                self.blocks.lock().await.block_for((), wait, Instant::now());
            }
            _ => {}
        }
    }
}

/// Withholds the file's last byte until `gate` opens, since Discord creates the message as soon as it has the whole body.
fn build_gated_part(file: &File, gate: PostGate) -> Part {
    let mut head = file.bytes.clone();
    let tail = head.split_off(head.len().saturating_sub(1));
    let gated_tail = stream::once(async { gate.wait_until_open().await.map(|()| Frame::data(tail)) });
    let frames = stream::iter([Ok(Frame::data(head))]).chain(gated_tail);
    Part::stream_with_length(Body::wrap(StreamBody::new(frames)), file.bytes.len() as u64)
}
