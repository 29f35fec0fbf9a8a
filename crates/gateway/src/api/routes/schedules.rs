//! The routes for schedules.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::command::{NewSchedule, ScheduleCommand};
use threadbound_core::request::{Principal, RequestContext};
use threadbound_core::schedule::Change;
use threadbound_core::view::RequestResult;

use crate::api::buffers::limit_concurrency;
use crate::api::error::ApiResult;
use crate::api::extract::{Body, PathParam, RequestIdentity};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{ScheduleList, ScheduleRequest};
use crate::common::accounts::Accounts;
use crate::requests::{SchedulePlanner, SessionQueries};

#[derive(new)]
pub(crate) struct ScheduleRoutes {
    accounts: Accounts,
    queries: Arc<SessionQueries>,
    schedules: Arc<SchedulePlanner>,
    idempotency: Arc<Idempotency>,
}

impl ScheduleRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/schedules", limit_concurrency(get(list_schedules)).post(add_schedule))
            .route("/v1/schedules/{schedule}/{change}", post(change_schedule))
            .with_state(Arc::new(self))
    }
}

/// List the schedules
///
/// Soonest first.
#[utoipa::path(get, path = "/v1/schedules", operation_id = "list_schedules",
    responses((status = OK, description = "All schedules", body = ScheduleList)))]
async fn list_schedules(State(routes): State<Arc<ScheduleRoutes>>) -> ApiResult<ScheduleList> {
    Ok(Json(ScheduleList { schedules: routes.schedules.list_schedules(&Principal::operator()).await? }))
}

/// Schedule a one-off or recurring prompt
#[utoipa::path(post, path = "/v1/schedules", operation_id = "add_schedule", request_body = ScheduleRequest)]
async fn add_schedule(
    State(routes): State<Arc<ScheduleRoutes>>,
    key: RequestIdentity,
    Body(body): Body<ScheduleRequest>,
) -> ApiResult<RequestResult> {
    let key = key.with_parameters(&body);
    let ScheduleRequest { when, zone, prompt, session, to, agent } = body;
    let plan = async |request: &RequestContext| {
        let destination = to.map(|to| routes.accounts.resolve_channel(&to)).transpose()?;
        let session = match session {
            Some(name) => Some(routes.queries.find_session(&name).await?),
            None => None,
        };
        let new_schedule = NewSchedule { when, zone, new_thread: Some(destination.is_some()), agent, prompt };
        routes.schedules.add_schedule(request, session.as_ref(), destination, new_schedule).await
    };
    routes.idempotency.run_plan("api:schedule".into(), key, plan).await
}

/// Pause, resume or delete a schedule
#[utoipa::path(post, path = "/v1/schedules/{schedule}/{change}", operation_id = "change_schedule",
    params(("schedule" = String, Path), ("change" = String, Path, pattern = "^(pause|resume|delete)$")))]
async fn change_schedule(
    State(routes): State<Arc<ScheduleRoutes>>,
    PathParam((id, change)): PathParam<(String, Change)>,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    let (scope, command) = (format!("api:schedule:{change:?}:{id}"), ScheduleCommand::Change(id.into(), change));
    routes
        .idempotency
        .run_plan(scope, key, async |request| routes.schedules.plan_schedule(request, None, command).await)
        .await
}
