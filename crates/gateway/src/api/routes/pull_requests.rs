//! The handler for a session's pull request commands.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use derive_new::new;
use threadbound_core::pull_request::PullRequestCommand;
use threadbound_core::request::Action;
use threadbound_core::view::RequestResult;

use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity, SessionPath};
use crate::api::idempotency::Idempotency;
use crate::requests::SessionQueries;

#[derive(new)]
pub(crate) struct PullRequestRoutes {
    queries: Arc<SessionQueries>,
    idempotency: Arc<Idempotency>,
}

impl PullRequestRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new().route("/v1/sessions/{session}/pull-request", post(send_command)).with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for PullRequestRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

/// Push a session's branch, or open, watch or merge its pull request
///
/// The response is sent once the command is stored. The session's `profile.pullRequestProgress` then gives its outcome,
/// and `profile.pullRequest` the state of the pull request.
#[utoipa::path(post, path = "/v1/sessions/{session}/pull-request", request_body = Option<PullRequestCommand>)]
async fn send_command(
    State(routes): State<Arc<PullRequestRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(command): Body<PullRequestCommand>,
) -> ApiResult<RequestResult> {
    routes.idempotency.send_request("pull-request", session, key, Action::PullRequest(command)).await
}
