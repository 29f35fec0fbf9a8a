//! Applies fault rules and rate limits to a REST call, executes it on the simulator state, and logs it.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use serde_json::{Value, json};

use super::request;
use crate::discord::model::call::Call;
use crate::discord::model::error::{ApiResult, ceil_seconds};
use crate::discord::model::fault_rule::{FaultKind, FaultRuleId};
use crate::discord::model::id::Id;
use crate::discord::model::limits::{Headers, LimitExceeded, bucket_headers};
use crate::discord::shared_state::SharedState;
use crate::discord::simulation::state::SimState;

pub(super) async fn handle_api(
    State(shared): State<Arc<SharedState>>,
    Path(path): Path<String>,
    request: Request,
) -> Response {
    let (call, parse_result) = request::parse_call(path, request).await;
    // Spawned as a task so that a received call is executed even if the client disconnects.
    match tokio::spawn(process_call(shared, call, parse_result)).await {
        Ok(Some(response)) => response,
        // Unwinding ends the connection's task without a byte written, and without a panic message.
        Ok(None) | Err(_) => std::panic::resume_unwind(Box::new(())),
    }
}

/// Returns `None` if the connection must be dropped.
async fn process_call(shared: Arc<SharedState>, call: Call, parse_result: ApiResult<()>) -> Option<Response> {
    let (triggered, immediate_response) = shared.update(|state| {
        let mut rules = state.fault_rules.iter_mut().enumerate();
        let triggered = rules.find_map(|(index, rule)| Some((FaultRuleId(index), rule.try_trigger(&call)?)));
        let call_index = state.calls.len();
        state.calls.push(call.clone());
        // Process the call under the same lock, so that a test that sees the rule triggered also sees the call's
        // effect.
        match triggered {
            Some((rule, FaultKind::HoldRequest)) => (triggered, Err((rule, call_index, parse_result))),
            _ => (triggered, Ok(build_response(state, call_index, parse_result, triggered.map(|(_, fault)| fault)))),
        }
    });
    let response = match immediate_response {
        Ok(response) => response,
        Err((rule, call_index, parse_result)) => {
            shared.wait_for_release(rule).await;
            shared.update(|state| build_response(state, call_index, parse_result, None))
        }
    };
    match triggered {
        Some((_, FaultKind::DropResponse)) => return None,
        Some((_, FaultKind::BadGatewayAfterProcessing)) => return Some(html_response(502)),
        Some((rule, FaultKind::HoldResponse)) => shared.wait_for_release(rule).await,
        _ => {}
    }
    response
}

fn build_response(
    state: &mut SimState,
    call_index: usize,
    parse_result: ApiResult<()>,
    fault: Option<FaultKind>,
) -> Option<Response> {
    let call = state.calls[call_index].clone();
    let (status, body, headers) = match fault {
        Some(FaultKind::DropRequest) => return None,
        Some(FaultKind::HtmlRateLimit) => {
            state.calls[call_index].status = Some(429);
            return Some(html_response(429));
        }
        Some(FaultKind::Fail(status)) => {
            (status, json!({ "code": 0, "message": status_code(status).to_string() }), Vec::new())
        }
        Some(FaultKind::RateLimit(retry_after)) => {
            rate_limit_response(LimitExceeded { retry_after, bucket: Some(bucket_headers(call.route, 0, retry_after)) })
        }
        _ => execute_call(state, &call, parse_result),
    };
    state.calls[call_index].status = Some(status);
    state.calls[call_index].error = (status >= 400).then(|| body.clone());
    if let Some(traffic) = &mut state.sockets.traffic {
        traffic.exchanges.push((state.calls[call_index].clone(), body.clone()));
    }
    let head = (status_code(status), AppendHeaders(headers));
    Some(if body.is_null() {
        (head.0, head.1, ()).into_response()
    } else {
        (head.0, head.1, Json(body)).into_response()
    })
}

fn execute_call(state: &mut SimState, call: &Call, parse_result: ApiResult<()>) -> (u16, Value, Headers) {
    let limit_result =
        if state.settings.rate_limits { state.rate_limits.try_acquire(call, Instant::now()) } else { Ok(Vec::new()) };
    let headers = match limit_result {
        Ok(headers) => headers,
        Err(exceeded) => return rate_limit_response(exceeded),
    };
    let (status, body) = match parse_result.and_then(|()| state.handle_call(call)) {
        Ok(Value::Null) => (204, Value::Null),
        Ok(body) => (200, body),
        Err(error) => error.to_response(),
    };
    (status, body, headers)
}

fn rate_limit_response(LimitExceeded { retry_after, bucket }: LimitExceeded) -> (u16, Value, Headers) {
    let global = bucket.is_none();
    let mut headers = bucket.unwrap_or_else(|| vec![("x-ratelimit-global", "true".to_owned())]);
    headers.push(("x-ratelimit-scope", if global { "global" } else { "user" }.to_owned()));
    headers.push(("retry-after", ceil_seconds(retry_after).ceil().to_string()));
    (
        429,
        json!({ "message": "You are being rate limited.", "retry_after": ceil_seconds(retry_after), "global": global }),
        headers,
    )
}

fn html_response(status: u16) -> Response {
    (status_code(status), Html(format!("<!DOCTYPE html><html><body><h1>{}</h1></body></html>", status_code(status))))
        .into_response()
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("a status has three digits")
}

pub(super) async fn handle_attachment(
    State(shared): State<Arc<SharedState>>,
    Path((message, index)): Path<(u64, usize)>,
    request: Request,
) -> Response {
    let file = shared.update(|state| {
        let authorization = request.headers().get("authorization");
        state.downloads.push(authorization.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let signed = request.uri().query() == Some(&format!("hm={}", state.url_signature));
        state.messages.get(&Id(message)).filter(|message| signed && !message.deleted)?.files.get(index).cloned()
    });
    match file {
        Some(file) => ([("content-type", file.content_type)], file.bytes).into_response(),
        None => html_response(404),
    }
}
