//! Applies fault rules to a request, executes it on the simulator state, and logs it.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::bot_api::{ApiError, ApiResult};
use super::call::Call;
use super::fault_rule::FaultKind;
use super::fixture_ids::TOKEN;
use super::shared_state::SharedState;
use super::state::SimState;
use crate::platform::File;

const MAX_REQUEST_BYTES: usize = 50 << 20;
/// In a form, all other fields are JSON.
const TEXT_FIELDS: &[&str] = &["text", "caption", "document"];
const POLL_CONFLICT_DESCRIPTION: &str =
    "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running";

pub(super) fn routes(state: SharedState) -> Router {
    Router::new()
        .route("/{bot}/{method}", post(handle_api))
        .route("/file/{bot}/files/{id}", get(handle_download))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(state)
}

async fn handle_api(
    State(state): State<SharedState>,
    Path((bot, method)): Path<(String, String)>,
    request: Request,
) -> Response {
    let path = request.uri().path().to_owned();
    let Some(call) = parse_call(method, request).await else { return StatusCode::BAD_REQUEST.into_response() };
    let (call_index, fault, result) = state.update(|state| {
        state.calls.push(call.clone());
        let fault = state.fault_rules.iter_mut().find_map(|rule| rule.try_trigger(&call));
        let (call_index, result) = (state.calls.len() - 1, execute_call(state, &call, &bot, fault.as_ref(), &path));
        (call_index, fault, result.map(|result| record_response(state, call_index, result)))
    });
    let response = match (fault, result) {
        (Some(FaultKind::HtmlPage(status)), _) => return html_response(status, &path),
        (Some(FaultKind::WithholdResponse), _) => pending().await,
        (Some(FaultKind::DropResponse), _) | (_, None) => drop_connection(),
        (_, Some(response)) if response["result"] == json!([]) && call.params["timeout"].as_u64() > Some(0) => {
            long_poll(&state, &call, call_index).await
        }
        (_, Some(response)) => response,
    };
    (status_code(response["error_code"].as_u64().map_or(200, |status| status as u16)), Json(response)).into_response()
}

/// `None` if the call never reaches Telegram.
fn execute_call(
    state: &mut SimState,
    call: &Call,
    bot: &str,
    fault: Option<&FaultKind>,
    path: &str,
) -> Option<ApiResult<Value>> {
    Some(match fault {
        Some(FaultKind::DropRequest | FaultKind::HtmlPage(_)) => return None,
        Some(FaultKind::Fail(status, description)) => {
            Err(ApiError::Other(*status, description.replace("{path}", path)))
        }
        Some(&FaultKind::RateLimit(retry_after)) => {
            state
                .retry_deadlines
                .extend(call.params["chat_id"].as_i64().map(|chat| (chat, call.received_at + retry_after)));
            Err(ApiError::RateLimited(retry_after))
        }
        _ if !is_valid_token(state, bot) => Err(ApiError::Other(401, "Unauthorized".into())),
        _ => state.handle_call(call),
    })
}

fn is_valid_token(state: &SimState, bot: &str) -> bool {
    bot.strip_prefix("bot") == Some(TOKEN) && !state.token_revoked
}

fn record_response(state: &mut SimState, call_index: usize, result: ApiResult<Value>) -> Value {
    let response = result.as_ref().map_or_else(ApiError::to_json, |result| json!({ "ok": true, "result": result }));
    if result.is_err_and(|error| error.is_violation()) {
        state.violations.push(format!("{}: {}", state.calls[call_index].method, response["description"]));
    }
    state.calls[call_index].response = Some(response.clone());
    response
}

/// Clears the pending long poll on drop, however the request ends.
struct LongPollGuard<'a>(&'a SharedState, usize);

impl Drop for LongPollGuard<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.polling.pending_call.take_if(|waiting| *waiting == self.1));
    }
}

async fn long_poll(shared: &SharedState, call: &Call, call_index: usize) -> Value {
    shared.update(|state| state.polling.pending_call = Some(call_index));
    let _guard = LongPollGuard(shared, call_index);
    let poll_timeout = Duration::from_secs(call.params["timeout"].as_u64().unwrap_or_default());
    let is_poll_done = |state: &SimState| {
        !state.updates.is_empty()
            || state.polling.pending_call != Some(call_index)
            || state.polling.call_to_drop == Some(call_index)
    };
    let _ = timeout(poll_timeout, shared.wait_until(is_poll_done)).await;
    let response = shared.update(|state| {
        let result = match state.polling.pending_call {
            _ if state.polling.call_to_drop == Some(call_index) => return None,
            Some(waiting) if waiting == call_index => Ok(state.take_updates(call, usize::MAX)),
            _ => Err(ApiError::Other(409, POLL_CONFLICT_DESCRIPTION.into())),
        };
        Some(record_response(state, call_index, result))
    });
    response.unwrap_or_else(|| drop_connection())
}

async fn parse_call(method: String, request: Request) -> Option<Call> {
    let (mut params, mut uploads) = (json!({}), BTreeMap::new());
    if request.headers().get("content-type")?.as_bytes().starts_with(b"multipart/") {
        let mut form = crate::test_server::read_multipart(request).await?;
        while let Some(field) = form.next_field().await.ok()? {
            let name = field.name()?.to_owned();
            if let Some(file_name) = field.file_name().map(str::to_owned) {
                let media_type = field.content_type().unwrap_or("application/octet-stream").to_owned();
                uploads.insert(name, File { name: file_name, media_type, bytes: field.bytes().await.ok()?.into() });
            } else if TEXT_FIELDS.contains(&name.as_str()) {
                params[name] = field.text().await.ok()?.into();
            } else {
                params[name] = serde_json::from_str(&field.text().await.ok()?).ok()?;
            }
        }
    } else {
        Json(params) = Json::from_request(request, &()).await.ok()?;
    }
    Some(Call { method, params, received_at: Instant::now(), response: None, uploads })
}

/// A fault rule for the method `download` applies to this request. Only a withheld one is recorded as a call.
async fn handle_download(
    State(state): State<SharedState>,
    Path((bot, id)): Path<(String, String)>,
    request: Request,
) -> Response {
    let (params, uploads) = Default::default();
    let call = Call { method: "download".into(), params, received_at: Instant::now(), response: None, uploads };
    let (fault, file) = state.update(|state| {
        let fault = state.fault_rules.iter_mut().find_map(|rule| rule.try_trigger(&call));
        if matches!(fault, Some(FaultKind::WithholdResponse)) {
            state.calls.push(call);
        }
        (fault, state.find_file(&id).filter(|_| is_valid_token(state, &bot)).cloned())
    });
    match (fault, file) {
        (Some(FaultKind::HtmlPage(status)), _) => html_response(status, request.uri().path()),
        (Some(FaultKind::WithholdResponse), _) => pending().await,
        (Some(_), _) => drop_connection(),
        (None, Some(file)) => file.bytes.into_response(),
        (None, None) => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Unwinding ends the connection's task without a byte written, and without a panic message.
fn drop_connection() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

fn html_response(status: u16, path: &str) -> Response {
    (status_code(status), Html(format!("<!DOCTYPE html><html><body>Sign in to see {path}</body></html>")))
        .into_response()
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("a status has three digits")
}
