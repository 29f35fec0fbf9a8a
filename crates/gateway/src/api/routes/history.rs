//! Handlers that replace a session's agent, fork it and rewind it.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use derive_new::new;
use serde::{Deserialize, Serialize};
use threadbound_core::command::{Command, ForkCommand, HistoryCommand, RewindCommand};
use threadbound_core::id::SessionKey;
use threadbound_core::request::RequestContext;
use threadbound_core::route::Route;
use threadbound_core::view::RequestResult;
use utoipa::ToSchema;

use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity, SessionPath};
use crate::api::idempotency::Idempotency;
use crate::requests::{RequestPlanner, SessionQueries};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AgentChoice {
    agent: String,
}

#[derive(new)]
pub(crate) struct HistoryRoutes {
    queries: Arc<SessionQueries>,
    planner: Arc<RequestPlanner>,
    idempotency: Arc<Idempotency>,
}

impl HistoryRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/sessions/{session}/agent", post(switch_agent))
            .route("/v1/sessions/{session}/fork", post(fork_session))
            .route("/v1/sessions/{session}/rewind", post(rewind_session))
            .with_state(Arc::new(self))
    }

    async fn run_command(
        &self,
        operation: &str,
        session: SessionKey,
        key: RequestIdentity,
        command: HistoryCommand,
    ) -> ApiResult<RequestResult> {
        let route = Route::Command(Command::History { session: None, command });
        let plan = async |request: &RequestContext| self.planner.plan_request(request, Some(&session), route).await;
        self.idempotency.run_plan(format!("api:{operation}:{session}"), key, plan).await
    }
}

impl AsRef<SessionQueries> for HistoryRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

/// Replace a session's agent
///
/// The switch waits for a running turn. The event `agent_switched` or `switch_failed` follows.
#[utoipa::path(post, path = "/v1/sessions/{session}/agent", request_body = AgentChoice)]
async fn switch_agent(
    State(routes): State<Arc<HistoryRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<AgentChoice>,
) -> ApiResult<RequestResult> {
    routes.run_command("agent", session, key.with_parameters(&body), HistoryCommand::SwitchAgent(body.agent)).await
}

/// Start a session with another's files and conversation
///
/// The result names the new session. Its event `agent_ready` follows, or `closed` if it cannot start.
#[utoipa::path(post, path = "/v1/sessions/{session}/fork", request_body = Option<ForkCommand>)]
async fn fork_session(
    State(routes): State<Arc<HistoryRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<ForkCommand>,
) -> ApiResult<RequestResult> {
    routes.run_command("fork", session, key.with_parameters(&body), HistoryCommand::Fork(body)).await
}

/// Take a session's files and conversation back to the end of a turn
///
/// A `notice` follows whose `undo` is `applied`, after the event `rewound`, or else `failed`.
#[utoipa::path(post, path = "/v1/sessions/{session}/rewind", request_body = RewindCommand)]
async fn rewind_session(
    State(routes): State<Arc<HistoryRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<RewindCommand>,
) -> ApiResult<RequestResult> {
    routes.run_command("rewind", session, key.with_parameters(&body), HistoryCommand::Rewind(body)).await
}
