//! A proxy between the bot and any homeserver. It injects faults and records the bot's invalid requests.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::platform::PlatformFault;
use crate::test_server::TestServer;

type Parameters = BTreeMap<String, String>;

pub struct Proxy {
    shared: Arc<Shared>,
    server: TestServer,
}

struct Shared {
    upstream: String,
    http: reqwest::Client,
    state: Mutex<ProxyState>,
    /// Drops every open long poll when signalled.
    disconnect: watch::Sender<()>,
}

#[derive(Default)]
struct ProxyState {
    /// Each applies to the bot's next new message.
    faults: VecDeque<PostFault>,
    next_sync_fault: Option<SyncFault>,
    is_down: bool,
    /// An outage starts once a request whose path contains this has taken effect.
    outage_trigger: Option<String>,
    /// Every read of this room fails.
    failing_room: Option<String>,
    forbids_plaintext: bool,
    rejects_next_timeline_read: bool,
    /// The retry deadline of each rate-limited request path.
    limited_until: BTreeMap<String, Instant>,
    violations: Vec<String>,
    rate_limit_count: usize,
    /// The files served through a redirect. `None` if downloads are not redirected.
    redirected_files: Option<Vec<Bytes>>,
}

enum PostFault {
    DropResponse { starts_outage: bool },
    RateLimit(Duration),
}

enum SyncFault {
    NewestEventOnly,
    UnknownToken,
}

impl Proxy {
    pub(super) fn start(upstream: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().expect("HTTP can be set up");
        let shared = Arc::new(Shared {
            upstream: upstream.into(),
            http,
            state: Mutex::default(),
            disconnect: watch::Sender::new(()),
        });
        Self {
            server: TestServer::start(|_| {
                Router::new()
                    .route("/elsewhere/{number}", get(serve_redirected_file))
                    .fallback(proxy_request)
                    .with_state(shared.clone())
            }),
            shared,
        }
    }

    pub(super) fn base_url(&self) -> &str {
        &self.server.base_url
    }

    pub(super) fn has_open_poll(&self) -> bool {
        self.shared.disconnect.receiver_count() > 0
    }

    pub(super) fn inject(&self, fault: PlatformFault) {
        let mut state = self.shared.lock_state();
        match fault {
            PlatformFault::DropResponse => state.faults.push_back(PostFault::DropResponse { starts_outage: false }),
            PlatformFault::RateLimit(retry_after) => state.faults.push_back(PostFault::RateLimit(retry_after)),
            PlatformFault::DropConnection => self.shared.disconnect.send_replace(()),
            PlatformFault::DiscardMissedEvents => state.next_sync_fault = Some(SyncFault::NewestEventOnly),
        }
    }

    /// The bot's next new message is posted, and all later requests fail until [`Self::end_outage`].
    pub fn start_outage_after_next_post(&self) {
        self.shared.lock_state().faults.push_back(PostFault::DropResponse { starts_outage: true });
    }

    /// As [`Self::start_outage_after_next_post`], for the next request whose path contains `path_part`.
    pub fn start_outage_after(&self, path_part: &str) {
        self.shared.lock_state().outage_trigger = Some(path_part.into());
    }

    pub fn is_down(&self) -> bool {
        self.shared.lock_state().is_down
    }

    /// Makes every read of `room` fail with a server error, until it is called with `None`.
    pub fn set_failing_room(&self, room: Option<&str>) {
        self.shared.lock_state().failing_room = room.map(Into::into);
    }

    pub(super) fn forbid_plaintext(&self) {
        self.shared.lock_state().forbids_plaintext = true;
    }

    pub fn end_outage(&self) {
        self.shared.lock_state().is_down = false;
    }

    pub fn invalidate_next_sync_token(&self) {
        self.shared.lock_state().next_sync_fault = Some(SyncFault::UnknownToken);
    }

    pub fn reject_next_timeline_read(&self) {
        self.shared.lock_state().rejects_next_timeline_read = true;
    }

    /// Redirects all later downloads, as a homeserver with an external media host does.
    pub fn redirect_downloads(&self) {
        self.shared.lock_state().redirected_files = Some(Vec::new());
    }

    pub(super) fn has_pending_faults(&self) -> bool {
        !self.shared.lock_state().faults.is_empty()
    }

    pub(super) fn violations(&self) -> Vec<String> {
        self.shared.lock_state().violations.clone()
    }

    /// The number of 429 responses from the homeserver itself.
    pub fn rate_limit_count(&self) -> usize {
        self.shared.lock_state().rate_limit_count
    }
}

async fn serve_redirected_file(
    State(shared): State<Arc<Shared>>,
    Path(index): Path<usize>,
    headers: HeaderMap,
) -> Bytes {
    let mut state = shared.lock_state();
    state.violations.extend(headers.get(AUTHORIZATION).map(|_| "the token followed a redirect".into()));
    state.redirected_files.as_ref().expect("the download was redirected")[index].clone()
}

async fn proxy_request(
    State(shared): State<Arc<Shared>>,
    Query(mut query): Query<Parameters>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: Bytes,
) -> Response {
    let path = uri.path();
    let content: Value = serde_json::from_slice(&body).unwrap_or_default();
    let is_post = path.contains("/send/m.room.") && content["m.relates_to"]["rel_type"] != "m.replace";
    let drops_response = {
        let mut state = shared.lock_state();
        if state.is_down {
            return StatusCode::BAD_GATEWAY.into_response();
        }
        if method == Method::GET && state.failing_room.as_ref().is_some_and(|room| path.contains(room)) {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        }
        if state.forbids_plaintext && (path.contains("/send/m.room.message/") || query.contains_key("filename")) {
            state.violations.push(format!("{path} was not encrypted"));
        }
        if state.limited_until.get(path).is_some_and(|deadline| Instant::now() < *deadline) {
            state.violations.push(format!("{path} came again before its wait was over"));
        }
        if path.ends_with("/messages") && std::mem::take(&mut state.rejects_next_timeline_read) {
            return (StatusCode::FORBIDDEN, Json(json!({ "errcode": "M_FORBIDDEN" }))).into_response();
        }
        if path.ends_with("/sync")
            && let Some(sync_fault) = state.next_sync_fault.take()
        {
            sync_fault.apply(&mut query);
        }
        match state.faults.front().filter(|_| is_post) {
            Some(&PostFault::RateLimit(retry_after)) => {
                state.faults.pop_front();
                state.limited_until.insert(path.to_owned(), Instant::now() + retry_after);
                let seconds = [(RETRY_AFTER, retry_after.as_secs_f64().ceil().to_string())];
                return (StatusCode::TOO_MANY_REQUESTS, seconds, Json(json!({ "errcode": "M_LIMIT_EXCEEDED" })))
                    .into_response();
            }
            fault => fault.is_some(),
        }
    };
    let mut request = shared.http.request(method, format!("{}{path}", shared.upstream)).query(&query).body(body);
    for name in [AUTHORIZATION, CONTENT_TYPE] {
        request = headers.get(&name).into_iter().fold(request, |request, value| request.header(&name, value));
    }
    if query.get("timeout").is_some_and(|millis| millis != "0") {
        let mut disconnect = shared.disconnect.subscribe();
        return tokio::select! {
            response = shared.forward(path, request) => response,
            _ = disconnect.changed() => aborted_response(),
        };
    }
    let response = shared.forward(path, request).await;
    let mut state = shared.lock_state();
    if state.outage_trigger.take_if(|path_part| path.contains(path_part.as_str())).is_some() {
        state.is_down = true;
        return aborted_response();
    }
    if drops_response && let Some(PostFault::DropResponse { starts_outage }) = state.faults.pop_front() {
        state.is_down = starts_outage;
        return aborted_response();
    }
    response
}

impl Shared {
    fn lock_state(&self) -> MutexGuard<'_, ProxyState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn forward(&self, path: &str, request: reqwest::RequestBuilder) -> Response {
        let Ok(response) = request.send().await else { return StatusCode::BAD_GATEWAY.into_response() };
        let (status, mut headers) = (response.status(), HeaderMap::new());
        headers.extend(response.headers().get(RETRY_AFTER).map(|retry_after| (RETRY_AFTER, retry_after.clone())));
        let Ok(body) = response.bytes().await else { return aborted_response() };
        match status.as_u16() {
            200 if path.contains("/media/download/") => {
                if let Some(files) = &mut self.lock_state().redirected_files {
                    files.push(body);
                    return Redirect::temporary(&format!("/elsewhere/{}", files.len() - 1)).into_response();
                }
            }
            429 => self.lock_state().rate_limit_count += 1,
            400 | 404 | 405 | 413 => {
                let error_body = String::from_utf8_lossy(&body);
                let expected_errors = ["M_NOT_FOUND", "M_DUPLICATE_ANNOTATION", "Invalid stream token"];
                if !expected_errors.iter().any(|expected| error_body.contains(expected)) {
                    self.lock_state().violations.push(format!("{path} was refused: {error_body}"));
                }
            }
            _ => {}
        }
        (status, headers, body).into_response()
    }
}

impl SyncFault {
    fn apply(self, query: &mut Parameters) {
        match self {
            Self::UnknownToken => query.insert("since".into(), "unknown".into()),
            Self::NewestEventOnly => {
                let mut filter: Value = serde_json::from_str(&query["filter"]).expect("the filter is inline");
                filter["room"]["timeline"]["limit"] = 1.into();
                query.insert("filter".into(), filter.to_string())
            }
        };
    }
}

/// Returns a response whose connection is dropped mid-body.
fn aborted_response() -> Response {
    Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>(io::Error::other("cut"))])).into_response()
}
