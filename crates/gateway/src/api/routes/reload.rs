//! The handler that reloads the config. The program that started the gateway reads the config, so it does the work.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use threadbound_core::error::{Code, UserError};
use tokio::sync::{mpsc, oneshot};

use crate::api::error::ApiResult;
use crate::api::wire::ReloadResult;
use crate::common::tasks::lock;

/// Takes the result of one requested reload.
pub type ReloadResponder = oneshot::Sender<Result<ReloadResult, UserError>>;

#[derive(Clone, Default)]
pub(crate) struct ReloadRoutes {
    subscriber: Arc<Mutex<Option<mpsc::Sender<ReloadResponder>>>>,
}

impl ReloadRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new().route("/v1/gateway/reload", post(reload)).with_state(self)
    }

    /// Replaces any earlier subscriber.
    pub(crate) fn subscribe(&self) -> mpsc::Receiver<ReloadResponder> {
        let (sender, receiver) = mpsc::channel(1);
        *lock(&self.subscriber) = Some(sender);
        receiver
    }
}

/// Reload the config
///
/// As SIGHUP does, on this node only. If the file does not load, the previous config remains in effect.
#[utoipa::path(post, path = "/v1/gateway/reload",
    responses((status = OK, description = "The config is reloaded", body = ReloadResult)))]
async fn reload(State(routes): State<ReloadRoutes>) -> ApiResult<ReloadResult> {
    let subscriber = lock(&routes.subscriber).clone().ok_or_else(|| {
        let cause = "This gateway cannot reload its config, because `threadbound serve` did not start it.";
        UserError::new(Code::UnsupportedControl, cause, "Restart it to apply the config.")
    })?;
    let (responder, result) = oneshot::channel();
    // If the subscriber is gone, the responder is dropped, which the next line reports.
    let _ = subscriber.send(responder).await;
    let exiting_error = |_| UserError::new(Code::GatewayUnavailable, "The gateway is exiting.", "Start it again.");
    Ok(Json(result.await.map_err(exiting_error)??))
}
