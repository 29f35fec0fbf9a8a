//! The HTTP layer: authentication, faults, ETags and the record of exchanges.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Query, Request};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Response;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use threadbound_gateway::core::forge::Repository;

use super::api::{self, ApiRequest, ApiResponse};
use super::git_http::serve_git;
use super::state::{Exchange, Fault, State, parse_token};

#[derive(Clone, Default)]
pub(super) struct SharedState(Arc<Mutex<State>>);

impl SharedState {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The same routes serve the API's host and the download host.
pub(super) fn build_router(state: SharedState) -> Router {
    Router::new().fallback(move |request: Request| async move {
        let (head, body) = request.into_parts();
        let Ok(body) = to_bytes(body, usize::MAX).await else { return build_text(400, String::new()) };
        let handle = move || handle_request(&mut state.lock(), &head, &body);
        tokio::task::spawn_blocking(handle).await.unwrap_or_else(|_| build_text(500, String::new()))
    })
}

fn handle_request(state: &mut State, head: &Parts, body: &[u8]) -> Response {
    let mut exchange = Exchange {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: Query::<BTreeMap<String, String>>::try_from_uri(&head.uri).unwrap().0,
        request_body: serde_json::from_slice(body).unwrap_or_default(),
        has_authorization: head.headers.contains_key(header::AUTHORIZATION),
        status: 0,
        response_body: Value::Null,
        is_injected: false,
    };
    let fault = state.take_fault(&format!("{} {}", exchange.method, exchange.path));
    exchange.is_injected = fault.is_some();
    let response = match fault {
        None => route_request(state, head, body, &mut exchange),
        Some(Fault::Error(status, message)) => convert_response(api::build_error(status, message), head, &mut exchange),
        Some(Fault::RateLimit(seconds)) => {
            let error = api::build_error(403, "You have exceeded a secondary rate limit.");
            let mut response = convert_response(error, head, &mut exchange);
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
            response
        }
        Some(Fault::LostResponse) => {
            route_request(state, head, body, &mut exchange);
            build_text(502, "Bad Gateway".to_owned())
        }
        Some(Fault::Redirect) => {
            convert_response(ApiResponse::Redirect(307, format!("{}/moved", state.download_url)), head, &mut exchange)
        }
        Some(Fault::Body(status, text)) => build_text(status, text),
    };
    exchange.status = response.status().as_u16();
    state.exchanges.push(exchange);
    response
}

fn route_request(state: &mut State, head: &Parts, body: &[u8], exchange: &mut Exchange) -> Response {
    let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
    let segments: Vec<String> = head.uri.path().split('/').skip(1).map(decode).collect();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    let response = match segments.as_slice() {
        ["api", rest @ ..] => {
            let authorization = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
            let api_response = match authorization.and_then(|value| parse_token(value.strip_prefix("Bearer ")?)) {
                Some(login) => {
                    let (method, query, body) = (head.method.as_str(), &exchange.query, &exchange.request_body);
                    api::route_request(state, &ApiRequest { login, method, query, body }, rest)
                }
                None => Some(api::build_error(401, "Bad credentials")),
            };
            api_response.map(|response| convert_response(response, head, exchange))
        }
        ["logs", owner, name, id] => {
            let checks = &state.get_repository(&Repository { owner: owner.to_string(), name: name.to_string() }).checks;
            let log = checks.iter().find(|check| check.id.to_string() == *id).map(|check| &check.text);
            let add_timestamp = |line| format!("2020-01-01T00:00:00.0000000Z {line}\n");
            log.map(|log| build_text(200, log.lines().map(add_timestamp).collect()))
        }
        [owner, name, rest @ ..] => {
            let requested = Repository::parse(&format!("{owner}/{}", name.trim_end_matches(".git")));
            let repository = state.repositories.iter_mut().find(|state| Some(&state.repository) == requested.as_ref());
            repository.map(|repository| serve_git(repository, head, &format!("/{}", rest.join("/")), body))
        }
        _ => None,
    };
    response.unwrap_or_else(|| convert_response(api::build_error(404, "Not Found"), head, exchange))
}

fn convert_response(response: ApiResponse, head: &Parts, exchange: &mut Exchange) -> Response {
    let (status, body) = match response {
        ApiResponse::Redirect(status, location) => {
            return Response::builder().status(status).header(header::LOCATION, location).body(Body::empty()).unwrap();
        }
        ApiResponse::Json(status, Value::Null) => return build_text(status, String::new()),
        ApiResponse::Json(status, body) => (status, body),
    };
    let (text, mut hasher) = (body.to_string(), DefaultHasher::new());
    text.hash(&mut hasher);
    let etag = format!("W/\"{:x}\"", hasher.finish());
    let builder = Response::builder().header(header::ETAG, &etag);
    if status == 200 && head.headers.get(header::IF_NONE_MATCH).is_some_and(|value| *value == etag) {
        return builder.status(304).body(Body::empty()).unwrap();
    }
    exchange.response_body = body;
    builder.status(status).header(header::CONTENT_TYPE, "application/json").body(Body::from(text)).unwrap()
}

fn build_text(status: u16, text: String) -> Response {
    Response::builder().status(status).body(Body::from(text)).unwrap()
}
