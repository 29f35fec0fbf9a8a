//! The routes for turns that have ended.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use derive_new::new;
use serde::{Deserialize, Serialize};
use threadbound_core::time::Timestamp;
use threadbound_core::view::activity::{EndedTurn, TurnChanges, TurnCounts};
use threadbound_store::Store;
use threadbound_store::tables::activity;
use utoipa::{IntoParams, ToSchema};

use crate::api::buffers::limit_concurrency;
use crate::api::error::ApiResult;
use crate::api::extract::{Params, SessionPath, clamp_page_size};
use crate::common::clock::Clock;
use crate::requests::SessionQueries;

const HOUR: Duration = Duration::from_secs(3600);
const HOUR_COUNT: u32 = 24;

#[derive(new)]
pub(crate) struct ActivityRoutes {
    store: Store,
    clock: Clock,
    queries: Arc<SessionQueries>,
}

impl ActivityRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/turns", limit_concurrency(get(list_ended_turns)))
            .route("/v1/turns/counts", limit_concurrency(get(count_turns)))
            .route("/v1/sessions/{session}/changes", limit_concurrency(get(list_turn_changes)))
            .with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for ActivityRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EndedTurnsQuery {
    /// In milliseconds since the Unix epoch, inclusive. The default is the current time.
    #[param(value_type = Option<i64>)]
    since: Option<Timestamp>,
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct EndedTurnList {
    turns: Vec<EndedTurn>,
    /// The gateway's time before it read the list.
    now: Timestamp,
}

/// List the turns that have ended, in all sessions
///
/// Newest first.
#[utoipa::path(get, path = "/v1/turns", operation_id = "list_ended_turns", params(EndedTurnsQuery),
    responses((status = OK, description = "The turns", body = EndedTurnList)))]
async fn list_ended_turns(
    State(routes): State<Arc<ActivityRoutes>>,
    Params(query): Params<EndedTurnsQuery>,
) -> ApiResult<EndedTurnList> {
    let now = routes.clock.now();
    let (since, limit) = (query.since.unwrap_or(now), clamp_page_size(query.limit));
    let turns = routes.store.read(move |tx| activity::list_ended_turns(tx, since, limit)).await?;
    Ok(Json(EndedTurnList { turns, now }))
}

#[derive(Serialize, ToSchema)]
struct HourlyTurnCounts {
    /// Oldest first. The last hour ends at the time of the request.
    hours: Vec<TurnCounts>,
}

/// Count the turns of the last 24 hours
///
/// The counts come from the store, so they cover every node and survive a restart.
#[utoipa::path(get, path = "/v1/turns/counts", operation_id = "count_turns",
    responses((status = OK, description = "The counts", body = HourlyTurnCounts)))]
async fn count_turns(State(routes): State<Arc<ActivityRoutes>>) -> ApiResult<HourlyTurnCounts> {
    // An interval excludes its end, and the current millisecond must be included.
    let since = routes.clock.now() + Duration::from_millis(1) - HOUR * HOUR_COUNT;
    let hours = routes.store.read(move |tx| activity::count_turns(tx, since, HOUR, HOUR_COUNT)).await?;
    Ok(Json(HourlyTurnCounts { hours }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TurnChangesQuery {
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct TurnChangesList {
    turns: Vec<TurnChanges>,
}

/// List the turns of a session that changed files
///
/// Newest first. `diff?run=RUN` returns the diff of one.
#[utoipa::path(get, path = "/v1/sessions/{session}/changes", operation_id = "list_turn_changes",
    params(TurnChangesQuery), responses((status = OK, description = "The turns", body = TurnChangesList)))]
async fn list_turn_changes(
    State(routes): State<Arc<ActivityRoutes>>,
    SessionPath(session): SessionPath,
    Params(query): Params<TurnChangesQuery>,
) -> ApiResult<TurnChangesList> {
    let limit = clamp_page_size(query.limit);
    let turns = routes.store.read(move |tx| activity::list_turn_changes(tx, &session, limit)).await?;
    Ok(Json(TurnChangesList { turns }))
}
