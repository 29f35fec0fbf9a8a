//! The HTTP and WebSocket front end of the simulator.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Query, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use serde_json::{Value, json};

use super::call::{Call, array_items};
use super::fixture_ids::BOT_TOKEN;
use super::methods::ApiResponse;
use super::state::SimState;

const MAX_REQUEST_BYTES: usize = 25 << 20;
/// The arguments that are JSON-encoded rather than plain strings.
const JSON_ARGUMENTS: [&str; 10] = [
    "blocks",
    "exclude_archived",
    "file_ids",
    "files",
    "include_all_metadata",
    "length",
    "limit",
    "metadata",
    "unfurl_links",
    "unfurl_media",
];

#[derive(Clone)]
pub(super) struct SharedState(pub Arc<Mutex<SimState>>);

impl SharedState {
    /// Ignores poisoning: a test that panics while reading the state has not corrupted it.
    pub(super) fn lock(&self) -> MutexGuard<'_, SimState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn routes(state: SharedState) -> Router {
    Router::new()
        .route("/api/{method}", post(handle_api))
        .route("/link", get(handle_socket_upgrade))
        .route("/commands/{number}", post(handle_response_url))
        .route("/actions/{channel}/{ts}", post(handle_click_response))
        .route("/upload/{file}", post(handle_upload))
        .route("/files-pri/{file}", get(redirect_download))
        .route("/files-origin/{file}", get(handle_download))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(state)
}

async fn handle_api(State(state): State<SharedState>, Path(method): Path<String>, request: Request) -> Response {
    let token = get_bearer_token(request.headers());
    let form =
        Form::<BTreeMap<String, String>>::from_request(request, &()).await.map(|form| form.0).unwrap_or_default();
    let parse_argument = |(name, value): (String, String)| {
        let parsed = serde_json::from_str(&value).ok().filter(|_| JSON_ARGUMENTS.contains(&name.as_str()));
        (name, parsed.unwrap_or(Value::String(value)))
    };
    let mut state = state.lock();
    let scopes = [("x-oauth-scopes", Vec::from_iter(state.scopes.iter().cloned()).join(","))];
    match state
        .handle_call(&token, Call { method, arguments: form.into_iter().map(parse_argument).collect(), error: None })
    {
        ApiResponse::Json(body) => (scopes, Json(body)).into_response(),
        ApiResponse::RateLimited(retry_after) => {
            let retry_after = [(RETRY_AFTER, retry_after.as_secs_f64().ceil().to_string())];
            (StatusCode::TOO_MANY_REQUESTS, retry_after, Json(json!({ "ok": false, "error": "ratelimited" })))
                .into_response()
        }
        ApiResponse::Html(status) => {
            (StatusCode::from_u16(status).expect("it has three digits"), Html("<html></html>")).into_response()
        }
        // Unwinding ends the connection's task without a byte written, and without a panic message.
        ApiResponse::DropConnection => std::panic::resume_unwind(Box::new(())),
    }
}

async fn handle_socket_upgrade(
    State(state): State<SharedState>,
    Query(query): Query<BTreeMap<String, String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    if !query.get("ticket").is_some_and(|ticket| state.lock().sockets.redeem_ticket(ticket)) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    upgrade.on_upgrade(|stream| relay_frames(state, stream))
}

async fn relay_frames(state: SharedState, mut stream: WebSocket) {
    let mut frames = state.lock().sockets.accept();
    loop {
        tokio::select! {
            frame = frames.recv() => match frame {
                Some(frame) => drop(stream.send(Message::text(frame.to_string())).await),
                None => break,
            },
            received = stream.recv() => match received {
                Some(Ok(Message::Text(frame))) => {
                    let mut state = state.lock();
                    if !state.sockets.receive(frame.as_bytes()) {
                        state.violations.push(format!("no envelope is acknowledged by {frame}"));
                    }
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => break,
            },
        }
    }
}

async fn handle_response_url(
    State(state): State<SharedState>,
    Path(index): Path<usize>,
    Json(body): Json<Value>,
) -> StatusCode {
    // As an incoming webhook does.
    if array_items(&body["blocks"]).any(|block| block["type"] == "markdown") {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    let mut state = state.lock();
    let channel = state.response_urls.get_mut(index).and_then(|(channel, remaining_uses)| {
        *remaining_uses = remaining_uses.checked_sub(1)?;
        Some(channel.clone())
    });
    let Err(error) = channel.ok_or("used_url").and_then(|channel| state.post_ephemeral(&channel, &body)) else {
        return StatusCode::OK;
    };
    state.violations.push(format!("a command's reply: {error}"));
    StatusCode::NOT_FOUND
}

/// Supports only `replace_original`.
async fn handle_click_response(
    State(state): State<SharedState>,
    Path((channel, ts)): Path<(String, String)>,
    Json(mut body): Json<Value>,
) -> StatusCode {
    (body["channel"], body["ts"]) = (channel.into(), ts.into());
    let is_replaced = body["replace_original"] == true && state.lock().update_message(&body).is_ok();
    if is_replaced { StatusCode::OK } else { StatusCode::NOT_FOUND }
}

/// Accepts a raw body or a multipart form.
async fn handle_upload(
    State(state): State<SharedState>,
    Path(file): Path<String>,
    request: Request,
) -> Result<String, StatusCode> {
    let bytes = if get_header(request.headers(), CONTENT_TYPE).starts_with("multipart/") {
        let mut form = crate::test_server::read_multipart(request).await.ok_or(StatusCode::BAD_REQUEST)?;
        let field = form.next_field().await.ok().flatten().ok_or(StatusCode::BAD_REQUEST)?;
        field.bytes().await.map_err(|rejection| rejection.status())?
    } else {
        Bytes::from_request(request, &()).await.map_err(|rejection| rejection.status())?
    };
    let mut uploads_paused = state.lock().uploads_paused.subscribe();
    let _ = uploads_paused.wait_for(|is_paused| !is_paused).await.is_ok();
    state.lock().files.get_mut(&file).ok_or(StatusCode::NOT_FOUND)?.file.bytes = bytes.to_vec();
    Ok(format!("OK - {}", bytes.len()))
}

/// As on Enterprise Grid, where the second host needs the token too.
async fn redirect_download(Path(file): Path<String>) -> Redirect {
    Redirect::temporary(&format!("/files-origin/{file}"))
}

async fn handle_download(State(state): State<SharedState>, Path(file): Path<String>, headers: HeaderMap) -> Response {
    let state = state.lock();
    if state.files_need_login || get_bearer_token(&headers) != BOT_TOKEN || !state.scopes.contains("files:read") {
        return Html("<!DOCTYPE html><html><title>Sign in</title></html>").into_response();
    }
    match state.files.get(&file) {
        Some(upload) => ([(CONTENT_TYPE, upload.file.media_type.clone())], upload.file.bytes.clone()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

fn get_header(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn get_bearer_token(headers: &HeaderMap) -> String {
    get_header(headers, AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default().to_owned()
}
