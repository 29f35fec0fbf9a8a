//! The routes for worktrees, and for the session actions that concern one.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::request::{Action, Reply, RequestContext};
use threadbound_core::view::RequestResult;

use crate::api::buffers::limit_concurrency;
use crate::api::error::ApiResult;
use crate::api::extract::{RequestIdentity, SessionPath};
use crate::api::idempotency::Idempotency;
use crate::api::wire::WorktreeList;
use crate::requests::{Plan, SessionQueries, WorktreeInventory};

#[derive(new)]
pub(crate) struct WorktreeRoutes {
    worktrees: WorktreeInventory,
    queries: Arc<SessionQueries>,
    idempotency: Arc<Idempotency>,
}

impl WorktreeRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/worktrees", limit_concurrency(get(list_worktrees)))
            .route("/v1/worktrees/prune", post(prune_worktrees))
            .route("/v1/sessions/{session}/check", post(check))
            .route("/v1/sessions/{session}/reopen", post(reopen))
            .with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for WorktreeRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

/// List the worktrees, with their sizes and unpushed work
///
/// In a fleet, these are the worktrees on the disk of the gateway that answers.
#[utoipa::path(get, path = "/v1/worktrees", operation_id = "list_worktrees",
    responses((status = OK, description = "Every worktree in `acp.worktreeDir`", body = WorktreeList)))]
async fn list_worktrees(State(routes): State<Arc<WorktreeRoutes>>) -> ApiResult<WorktreeList> {
    let worktrees = routes.worktrees.list().await?.into_iter().map(|(usage, _)| usage).collect();
    Ok(Json(WorktreeList { worktrees }))
}

/// Remove the worktrees that have no open session and hold no work
#[utoipa::path(post, path = "/v1/worktrees/prune", operation_id = "prune_worktrees")]
async fn prune_worktrees(State(routes): State<Arc<WorktreeRoutes>>, key: RequestIdentity) -> ApiResult<RequestResult> {
    let plan = async |_: &RequestContext| Ok(Plan::Reply(Reply::from_text(routes.worktrees.prune().await?)));
    routes.idempotency.run_plan("api:worktrees:prune".into(), key, plan).await
}

/// Start the project's check command
///
/// Its result is in the session's `checkout.check`, once `checkout.checkPending` is no longer set.
#[utoipa::path(post, path = "/v1/sessions/{session}/check")]
async fn check(
    State(routes): State<Arc<WorktreeRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.idempotency.send_request("check", session, key, Action::Check).await
}

/// Reopen a closed session, on its branch and with its context
#[utoipa::path(post, path = "/v1/sessions/{session}/reopen")]
async fn reopen(
    State(routes): State<Arc<WorktreeRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.idempotency.send_request("reopen", session, key, Action::Reopen).await
}
