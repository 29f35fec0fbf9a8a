//! The routes that accept an agent's credential, served on a dedicated socket.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::routing::post;
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::error::Code;
use threadbound_core::history::HistoryQuery;
use threadbound_core::id::SessionKey;
use threadbound_core::pull_request::Proposal;
use threadbound_core::request::Action;
use threadbound_core::view::RequestResult;
use tokio::sync::Mutex;

use crate::api::error::{ApiError, ApiResult};
use crate::api::extract::{Body, RequestIdentity};
use crate::api::idempotency::Idempotency;
use crate::requests::ToolPlanner;
use crate::settings::handle::SettingsHandle;
use crate::settings::tool_server::{SendFile, SpawnThread};

#[derive(new)]
pub(crate) struct ToolRoutes {
    settings: SettingsHandle,
    tools: ToolPlanner,
    idempotency: Arc<Idempotency>,
    /// Serializes child spawns, since the limit check and the spawn are separate steps.
    #[new(default)]
    spawn_lock: Mutex<()>,
}

impl ToolRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/tools/send-file", post(send_file))
            .route("/v1/tools/spawn-thread", post(spawn_thread))
            .route("/v1/tools/open-pull-request", post(open_pull_request))
            .route("/v1/tools/read-history", post(read_history))
            .fallback(async || ApiError::malformed(StatusCode::NOT_FOUND, "there is no such tool"))
            .with_state(Arc::new(self))
    }
}

struct ToolSession(SessionKey);

impl FromRequestParts<Arc<ToolRoutes>> for ToolSession {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, routes: &Arc<ToolRoutes>) -> Result<Self, ApiError> {
        let settings = routes.settings.get();
        let credential =
            parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let server = settings.tool_server.as_ref().filter(|_| settings.acp.tools.enabled);
        server
            .zip(credential)
            .and_then(|(server, credential)| server.verify_credential(credential))
            .map(Self)
            .ok_or_else(|| {
                let cause = "The credential is invalid, or `acp.tools.enabled` is false.";
                ApiError::new(StatusCode::UNAUTHORIZED, Code::PolicyRejected, cause, "Continue without this tool.")
            })
    }
}

async fn send_file(
    State(routes): State<Arc<ToolRoutes>>,
    ToolSession(session): ToolSession,
    key: RequestIdentity,
    Body(file): Body<SendFile>,
) -> ApiResult<RequestResult> {
    routes
        .idempotency
        .run_plan(format!("tool:file:{session}"), key.with_parameters(&file), async |_| {
            routes.tools.plan_send_file(session, file).await
        })
        .await
}

async fn spawn_thread(
    State(routes): State<Arc<ToolRoutes>>,

    ToolSession(session): ToolSession,
    key: RequestIdentity,
    Body(body): Body<SpawnThread>,
) -> ApiResult<RequestResult> {
    let _spawn_guard = routes.spawn_lock.lock().await;
    routes
        .idempotency
        .run_plan(format!("tool:spawn:{session}"), key.with_parameters(&body), async |request| {
            routes.tools.plan_child_spawn(request, session, body).await
        })
        .await
}

async fn read_history(
    State(routes): State<Arc<ToolRoutes>>,
    ToolSession(session): ToolSession,
    Body(query): Body<HistoryQuery>,
) -> ApiResult<RequestResult> {
    Ok(Json(RequestResult { text: routes.tools.read_history(session, query).await?, ..RequestResult::default() }))
}

async fn open_pull_request(
    State(routes): State<Arc<ToolRoutes>>,
    ToolSession(session): ToolSession,
    key: RequestIdentity,
    Body(proposal): Body<Proposal>,
) -> ApiResult<RequestResult> {
    routes.idempotency.send_request("propose", session, key, Action::ProposePullRequest(proposal)).await
}
