//! The metrics, the health check and the status.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use derive_new::new;
use serde::Serialize;
use threadbound_core::chat::conversation::Health;
use threadbound_core::time::Timestamp;
use threadbound_store::admin::maintenance;
use threadbound_store::{Store, StoreError, Tx};
use utoipa::ToSchema;

use crate::api::buffers::limit_concurrency;
use crate::api::wire::Healthz;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::common::panic_flag::PanicFlag;

const OPEN_METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(new)]
pub(crate) struct MonitoringRoutes {
    store: Store,
    clock: Clock,
    accounts: Accounts,
    metrics: Arc<Metrics>,
    panic_flag: PanicFlag,
}

impl MonitoringRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get(healthz))
            .route("/v1/gateway/status", limit_concurrency(get(get_status)))
            .with_state(Arc::new(self))
    }
}

/// Read the metrics
#[utoipa::path(get, path = "/metrics",
    responses((status = OK, description = "OpenMetrics", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(routes): State<Arc<MonitoringRoutes>>) -> impl IntoResponse {
    let store_stats =
        routes.store.read(maintenance::get_stats).await.ok().filter(|_| routes.store.last_commit_error().is_none());
    (
        [(header::CONTENT_TYPE, OPEN_METRICS_CONTENT_TYPE)],
        routes.metrics.encode(store_stats, &routes.accounts.get_connection_healths()),
    )
}

/// Check the gateway's health
#[utoipa::path(get, path = "/healthz", responses(
    (status = OK, description = "The gateway is healthy", body = Healthz),
    (status = SERVICE_UNAVAILABLE, description = "The store, an account or a task has failed", body = Healthz)))]
async fn healthz(State(routes): State<Arc<MonitoringRoutes>>) -> (StatusCode, Json<Healthz>) {
    let store_error = routes.store.read(maintenance::probe).await.err().or_else(|| routes.store.last_commit_error());
    let health = get_health(&routes, store_error);
    (if health.ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

fn get_health(routes: &MonitoringRoutes, store_error: Option<StoreError>) -> Healthz {
    let (accounts, gateway) = (routes.accounts.get_healths(), routes.panic_flag.get_error());
    let has_failed_account = accounts.values().any(|health| matches!(health, Health::Failed(_)));
    let ok = store_error.is_none() && gateway.is_none() && !has_failed_account;
    Healthz { ok, store: store_error.map(Into::into), gateway, accounts }
}

#[derive(Serialize, ToSchema)]
struct GatewayStatus {
    now: Timestamp,
    health: Healthz,
    /// `null` if the store cannot be read.
    counts: Option<StatusCounts>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct StatusCounts {
    open_sessions: usize,
    live_agents: usize,
    pending_messages: usize,
    parked_messages: usize,
    /// When the oldest message that has not been posted was queued.
    oldest_unsent_at: Option<Timestamp>,
}

/// Read the gateway's health and current counts
///
/// Unlike `/healthz`, it takes the store's write lock, so it detects a locked store before any commit has failed.
#[utoipa::path(get, path = "/v1/gateway/status", operation_id = "get_status",
    responses((status = OK, description = "The status, healthy or not", body = GatewayStatus)))]
async fn get_status(State(routes): State<Arc<MonitoringRoutes>>) -> Json<GatewayStatus> {
    routes.accounts.record_status_poll();
    let counts = routes.store.read(read_counts).await;
    let store_error = match &counts {
        Ok(_) => routes.store.check_writable().await.err(),
        Err(error) => Some(error.clone()),
    };
    Json(GatewayStatus { now: routes.clock.now(), health: get_health(&routes, store_error), counts: counts.ok() })
}

fn read_counts(tx: &mut dyn Tx) -> Result<StatusCounts, StoreError> {
    maintenance::probe(tx)?;
    let stats = maintenance::get_stats(tx)?;
    Ok(StatusCounts {
        open_sessions: stats.sessions.iter().map(|(_, count)| count).sum(),
        live_agents: stats.live_agents,
        pending_messages: stats.pending_messages,
        parked_messages: stats.parked_messages,
        oldest_unsent_at: maintenance::get_oldest_unsent_time(tx)?,
    })
}
