//! The handler that ends one console login.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Json, Router};
use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::request::Reply;
use threadbound_core::view::RequestResult;
use threadbound_store::Store;
use threadbound_store::tables::tokens;
use tokio::sync::watch;

use crate::api::auth::Caller;
use crate::api::error::ApiResult;
use crate::fleet::{FleetHandle, Notice};

#[derive(new)]
pub(crate) struct LogoutRoutes {
    store: Store,
    fleet: FleetHandle,
    revocations: watch::Sender<()>,
}

impl LogoutRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new().route("/console/logout", post(log_out)).with_state(Arc::new(self))
    }
}

async fn log_out(
    State(routes): State<Arc<LogoutRoutes>>,
    caller: Option<Extension<Caller>>,
) -> ApiResult<RequestResult> {
    let digest = caller.map(|Extension(caller)| caller.digest).unwrap_or_default();
    if !routes.store.write(move |tx| tokens::revoke_login(tx, digest)).await? {
        let fix = "Revoke it with `threadbound token revoke`.";
        return Err(UserError::new(Code::InvalidCommand, "The token is not a console login.", fix).into());
    }
    routes.revocations.send_replace(());
    routes.fleet.broadcast(|| Notice::TokenRevoked);
    Ok(Json(Reply::from_text("Logged out.").result))
}
