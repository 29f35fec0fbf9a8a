//! Handlers to create, list and revoke tokens. Served only on the control socket, so a token cannot
//! create another that outlives its revocation.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::text;
use threadbound_core::view::RequestResult;
use threadbound_store::Store;
use threadbound_store::tables::tokens::{self, Token, TokenKind};
use tokio::sync::watch;

use crate::api::console;
use crate::api::error::ApiResult;
use crate::api::extract::{Body, PathParam, RequestIdentity};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{NewToken, TokenInfo};
use crate::common::clock::Clock;
use crate::fleet::{FleetHandle, Notice};

const MAX_NAME_LENGTH: usize = 40;

#[derive(new)]
pub(crate) struct TokenRoutes {
    store: Store,
    clock: Clock,
    fleet: FleetHandle,
    revocations: watch::Sender<()>,
    idempotency: Arc<Idempotency>,
}

impl TokenRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/tokens", get(list_tokens).post(create_token))
            .route("/v1/tokens/{name}/revoke", post(revoke_token))
            .with_state(Arc::new(self))
    }
}

async fn create_token(
    State(routes): State<Arc<TokenRoutes>>,
    key: RequestIdentity,
    Body(body): Body<NewToken>,
) -> ApiResult<RequestResult> {
    let key = key.with_parameters(&body);
    let (name, created_at) = (body.name.to_lowercase(), routes.clock.now());
    let has_valid_characters = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !has_valid_characters || !(1..=MAX_NAME_LENGTH).contains(&name.len()) || name == console::LOGIN_NAME {
        let fix = format!("Use 1 to {MAX_NAME_LENGTH} letters, digits, `-` or `_`, and not `{}`.", console::LOGIN_NAME);
        return Err(UserError::new(Code::InvalidCommand, "Invalid token name.", fix).into());
    }
    let token = Token { kind: TokenKind::Token, name, scopes: body.scopes, created_at, expires_at: None };
    let added = routes.idempotency.run_write("api:token".into(), key, move |tx| {
        let name = &token.name;
        Ok(match tokens::add(tx, body.digest, &token)? {
            true => Ok((format!("Token `{name}` is created."), ())),
            false => {
                let cause = format!("A token named `{name}` already exists.");
                Err(UserError::new(Code::InvalidCommand, cause, "Choose another name, or revoke that one."))
            }
        })
    });
    Ok(Json(added.await?.0))
}

async fn list_tokens(State(routes): State<Arc<TokenRoutes>>) -> ApiResult<Vec<TokenInfo>> {
    let now = routes.clock.now();
    let stored_tokens = routes.store.read(move |tx| tokens::list(tx, now)).await?;
    let to_response = |Token { kind, name, scopes, created_at, expires_at }| {
        (kind != TokenKind::Link).then_some(TokenInfo { name, scopes, created_at, expires_at })
    };
    Ok(Json(stored_tokens.into_iter().filter_map(to_response).collect()))
}

async fn revoke_token(
    State(routes): State<Arc<TokenRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    let revoked = routes.idempotency.run_write("api:revoke".into(), key.with_parameters(&name), move |tx| {
        let quoted_name = text::format_inline_code(&text::truncate(&name, MAX_NAME_LENGTH));
        Ok(match tokens::revoke(tx, name.to_lowercase())? {
            0 => {
                let cause = format!("There is no token named {quoted_name}.");
                Err(UserError::new(Code::InvalidCommand, cause, "List the tokens with `threadbound token list`."))
            }
            _ => Ok((format!("Token {quoted_name} is revoked."), ())),
        })
    });
    let (request_result, _) = revoked.await?;

    routes.revocations.send_replace(());
    routes.fleet.broadcast(|| Notice::TokenRevoked);
    Ok(Json(request_result))
}
