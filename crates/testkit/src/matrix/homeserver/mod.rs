//! A minimal homeserver: the part of the client-server API that the bot and the test users need. Every scenario that
//! runs on it also runs on Synapse.

mod keys;
mod request;
mod routes;
mod state;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::json;
use tokio::sync::watch;

use self::request::{ApiError, Parameters, Request};
use self::state::SimState;
use crate::test_server::TestServer;

/// It stops when dropped.
pub(super) struct Homeserver {
    pub(super) server: TestServer,
    state: Arc<watch::Sender<SimState>>,
}

impl Homeserver {
    pub(super) fn start() -> Self {
        let state = Arc::<watch::Sender<SimState>>::default();
        let server = TestServer::start(|_| {
            Router::new().route("/_matrix/{*path}", any(handle_request)).with_state(state.clone())
        });
        Self { server, state }
    }

    pub(super) fn forget_transaction_ids(&self) {
        self.state.send_modify(|state| state.transactions.clear());
    }
}

async fn handle_request(
    State(state): State<Arc<watch::Sender<SimState>>>,
    (Path(path), Query(query)): (Path<String>, Query<Parameters>),
    (method, headers): (Method, HeaderMap),
    body: Bytes,
) -> Response {
    let token = headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let request = Request { method, path, query, token: token.unwrap_or_default().to_owned(), body };
    let parse_param = |name| request.query.get(name)?.parse::<usize>().ok();
    if let (Some(since), Some(millis)) = (parse_param("since"), parse_param("timeout")) {
        let mut updates = state.subscribe();
        let _ = tokio::time::timeout(
            Duration::from_millis(millis as u64),
            updates.wait_for(|current| current.events.len() > since || !current.sessions.contains_key(&request.token)),
        )
        .await;
    }
    let mut result = Err(routes::UNRECOGNIZED);
    state.send_modify(|state| result = routes::route_request(state, &request));
    result.unwrap_or_else(|ApiError(status, errcode, error)| {
        let status = StatusCode::from_u16(status).expect("it is a status");
        (status, Json(json!({ "errcode": errcode, "error": error }))).into_response()
    })
}
