//! The routes for the hosts that are allowed for a project.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::command::HostsCommand;
use threadbound_core::view::RequestResult;

use crate::api::buffers::limit_concurrency;
use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{HostList, RevokeHostRequest};
use crate::requests::HostPlanner;

#[derive(new)]
pub(crate) struct HostRoutes {
    hosts: HostPlanner,
    idempotency: Arc<Idempotency>,
}

impl HostRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/hosts", limit_concurrency(get(list_hosts)))
            .route("/v1/hosts/revoke", post(revoke_host))
            .with_state(Arc::new(self))
    }
}

/// List the hosts that are always allowed
///
/// These are the stored approvals, by project. `allowedHosts` of the config is not included.
#[utoipa::path(get, path = "/v1/hosts", operation_id = "list_hosts",
    responses((status = OK, description = "All stored approvals", body = HostList)))]
async fn list_hosts(State(routes): State<Arc<HostRoutes>>) -> ApiResult<HostList> {
    Ok(Json(HostList { hosts: routes.hosts.list_grants().await? }))
}

/// Revoke a host's stored approval
///
/// Running agents lose their connections to it within five seconds.
#[utoipa::path(post, path = "/v1/hosts/revoke", operation_id = "revoke_host", request_body = RevokeHostRequest)]
async fn revoke_host(
    State(routes): State<Arc<HostRoutes>>,
    key: RequestIdentity,
    Body(RevokeHostRequest { host, project }): Body<RevokeHostRequest>,
) -> ApiResult<RequestResult> {
    let command = HostsCommand::Revoke { host, project };
    routes
        .idempotency
        .run_plan("api:hosts:revoke".into(), key, async |request| routes.hosts.plan_command(request, command).await)
        .await
}
