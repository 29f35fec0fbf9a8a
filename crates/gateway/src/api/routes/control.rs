//! Handlers for gateway information, diagnostics and shutdown.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use serde::Deserialize;
use threadbound_core::error::{Code, UserError};
use threadbound_core::request::{Reply, RequestContext};
use threadbound_core::view::{Diagnostic, RequestResult};
use threadbound_store::Store;
use threadbound_store::tables::requests;
use tokio::sync::oneshot;
use tokio::time::timeout;
use utoipa::ToSchema;

use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity};
use crate::api::listener_set::CloseSignal;
use crate::api::wire::GatewayInfo;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::tasks::Tasks;
use crate::doctor::Doctor;
use crate::session::Shutdown;
use crate::settings::handle::SettingsHandle;

const STOPPED_TEXT: &str = "Stopped.";
/// How long a stop waits for the store to look up, or to record, its idempotency key.
const KEY_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(new)]
pub(crate) struct ControlRoutes {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
    doctor: Arc<Doctor>,
    shutdown: Arc<Shutdown>,
    process_tasks: Tasks,
    closing: CloseSignal,
}

impl ControlRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/gateway", get(get_info))
            .route("/v1/gateway/stop", post(stop))
            .route("/v1/gateway/doctor", post(run_doctor))
            .route("/v1/gateway/doctor/live", post(run_live_check))
            .with_state(Arc::new(self))
    }
}

/// Describe the gateway
#[utoipa::path(get, operation_id = "info", path = "/v1/gateway", responses((status = OK, description = "The gateway", body = GatewayInfo)))]
async fn get_info(State(routes): State<Arc<ControlRoutes>>) -> Json<GatewayInfo> {
    let settings = routes.settings.get();
    let agents = settings.check_paths(|settings| settings.catalog.list_allowed_agents()).await;
    Json(GatewayInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        pid: std::process::id(),
        accounts: routes.accounts.get_healths(),
        agents,
        projects: settings.acp.projects.keys().cloned().collect(),
    })
}

/// Run the doctor
///
/// Checks each agent and each account. Changes nothing.
#[utoipa::path(post, operation_id = "examine", path = "/v1/gateway/doctor",
    responses((status = OK, description = "The diagnostics", body = Vec<Diagnostic>)))]
async fn run_doctor(State(routes): State<Arc<ControlRoutes>>) -> Json<Vec<Diagnostic>> {
    Json(routes.doctor.run_checks().await)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LiveCheckBody {
    /// The conversation to post in, as `ACCOUNT:CHANNEL`, such as `discord:1234`.
    conversation: String,
}

/// Check a platform's calls
///
/// Makes each call that sessions depend on in one conversation, and deletes what it posted.
#[utoipa::path(post, path = "/v1/gateway/doctor/live", request_body = LiveCheckBody,
    responses((status = OK, description = "A diagnostic for each call", body = Vec<Diagnostic>)))]
async fn run_live_check(
    State(routes): State<Arc<ControlRoutes>>,
    Body(body): Body<LiveCheckBody>,
) -> ApiResult<Vec<Diagnostic>> {
    let (sender, result) = oneshot::channel();
    let doctor = routes.doctor.clone();
    // It deletes its messages even if the caller disconnects.
    routes.process_tasks.spawn(async move { drop(sender.send(doctor.run_live_checks(&body.conversation).await)) });
    let cause = "The gateway exited during the check, so test messages may remain.";
    Ok(Json(
        result
            .await
            .map_err(|_| UserError::new(Code::GatewayUnavailable, cause, "Delete them, and run it again."))??,
    ))
}

/// Stop the gateway
///
/// Cancels every turn, responds once every agent has exited, and exits. Works even if the store is unavailable.
#[utoipa::path(post, path = "/v1/gateway/stop")]
async fn stop(
    State(routes): State<Arc<ControlRoutes>>,
    headers: HeaderMap,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    let request = headers.contains_key("idempotency-key").then(|| key.into_request_context("api:stop".into()));
    let (sender, result) = oneshot::channel();
    // The stop continues even if its caller disconnects.
    routes.process_tasks.clone().spawn(async move { drop(sender.send(stop_idempotently(&routes, request).await)) });
    let cause = "The gateway exited before it had ended every agent.";
    result.await.map_err(|_| UserError::new(Code::GatewayUnavailable, cause, "Run `threadbound stop`."))??;
    Ok(Json(Reply::from_text(STOPPED_TEXT).result))
}

/// The idempotency key keeps a repeat from stopping a later gateway. It is stored only once the agents have ended.
async fn stop_idempotently(routes: &ControlRoutes, request: Option<RequestContext>) -> Result<(), UserError> {
    if let Some(key) = request.as_ref().map(|request| request.key.clone())
        && let Ok(Ok(Some(_))) = timeout(KEY_TIMEOUT, routes.store.read(move |tx| requests::get_result(tx, &key))).await
    {
        return Ok(());
    }
    let result = routes.shutdown.stop_all_agents().await;
    if let Some(request) = request.filter(|_| result.is_ok()) {
        let (writes, now) = (request.build_result_writes(&Ok(Reply::from_text(STOPPED_TEXT))), routes.clock.now());
        let _ =
            timeout(KEY_TIMEOUT, routes.store.write(move |tx| threadbound_store::apply_writes(tx, &writes, now))).await;
    }
    routes.closing.send();
    result
}
