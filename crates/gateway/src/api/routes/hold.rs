//! Handlers for a session whose queue is held after a provider error.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use derive_new::new;
use threadbound_core::provider::HoldCommand;
use threadbound_core::request::Action;
use threadbound_core::view::RequestResult;

use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity, SessionPath};
use crate::api::idempotency::Idempotency;
use crate::api::wire::WaitBody;
use crate::requests::SessionQueries;

#[derive(new)]
pub(crate) struct HoldRoutes {
    queries: Arc<SessionQueries>,
    idempotency: Arc<Idempotency>,
}

impl HoldRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/sessions/{session}/wait", post(wait_for_reset))
            .route("/v1/sessions/{session}/retry", post(retry_now))
            .with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for HoldRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

/// Continue a held queue once the usage limit resets
///
/// The response is sent at once. Its `run` continues the interrupted turn at `profile.hold.resumesAt`, and the queued
/// prompts follow it.
#[utoipa::path(post, path = "/v1/sessions/{session}/wait", request_body = Option<WaitBody>)]
async fn wait_for_reset(
    State(routes): State<Arc<HoldRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<WaitBody>,
) -> ApiResult<RequestResult> {
    let action = Action::Hold(HoldCommand::parse_wait(body.duration.as_deref())?);
    routes.idempotency.send_request("wait", session, key, action).await
}

/// Continue a held queue now
#[utoipa::path(post, path = "/v1/sessions/{session}/retry")]
async fn retry_now(
    State(routes): State<Arc<HoldRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.idempotency.send_request("retry", session, key, Action::Hold(HoldCommand::Retry)).await
}
