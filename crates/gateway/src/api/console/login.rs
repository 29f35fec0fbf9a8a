//! A one-time link is exchanged for a login, which the page sends as a bearer token. It is no cookie, since a browser
//! would send that to every port of this machine, an agent's own servers included.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use derive_new::new;
use serde::{Deserialize, Serialize};
use threadbound_core::error::Code;
use threadbound_core::time::Timestamp;
use threadbound_store::tables::tokens::{self, Token, TokenKind};
use threadbound_store::{Store, StoreError};

use crate::api::credential::{self, Credential};
use crate::api::error::{ApiError, ApiResult};
use crate::api::extract::Body;
use crate::api::wire::Scope;
use crate::common::clock::Clock;

/// Every link and login is listed and revoked under this name.
pub(crate) const LOGIN_NAME: &str = "console";
const LINK_TTL: Duration = Duration::from_secs(10 * 60);
const LOGIN_TTL: Duration = Duration::from_secs(7 * 86_400);

#[derive(Deserialize)]
pub(crate) struct LoginRequest {
    code: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoginResponse {
    token: String,
    expires_in_seconds: u64,
}

#[derive(new)]
pub(crate) struct LoginRoutes {
    store: Store,
    clock: Clock,
}

impl LoginRoutes {
    pub(crate) fn into_route(self) -> MethodRouter {
        post(log_in).with_state(Arc::new(self))
    }
}

pub(super) async fn add_link(store: &Store, now: Timestamp, digest: String) -> Result<(), StoreError> {
    let link = build_token(TokenKind::Link, now, LINK_TTL);
    store.write(move |tx| tokens::add(tx, digest, &link).map(drop)).await
}

async fn log_in(
    State(routes): State<Arc<LoginRoutes>>,
    Body(LoginRequest { code }): Body<LoginRequest>,
) -> ApiResult<LoginResponse> {
    let (Credential { secret, digest }, now) = (Credential::generate()?, routes.clock.now());
    let exchange = routes.store.write(move |tx| {
        Ok(tokens::consume_link(tx, credential::compute_digest(&code), now)?
            && tokens::add(tx, digest, &build_token(TokenKind::Login, now, LOGIN_TTL))?)
    });
    if !exchange.await? {
        let (cause, fix) =
            ("This link was already used, or is over ten minutes old.", "Run `threadbound console` again.");
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, Code::PolicyRejected, cause, fix));
    }
    Ok(Json(LoginResponse { token: secret, expires_in_seconds: LOGIN_TTL.as_secs() }))
}

fn build_token(kind: TokenKind, now: Timestamp, ttl: Duration) -> Token<Scope> {
    Token { kind, name: LOGIN_NAME.into(), scopes: vec![Scope::Admin], created_at: now, expires_at: Some(now + ttl) }
}
