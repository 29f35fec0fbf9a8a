//! The routes for usage reports.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use derive_new::new;
use serde::Deserialize;
use threadbound_core::request::Principal;
use threadbound_core::usage::report::UsageReport;
use threadbound_core::usage::series::{SeriesGrouping, UsageSeries};
use utoipa::IntoParams;

use crate::api::buffers::limit_concurrency;
use crate::api::error::ApiResult;
use crate::api::extract::Params;
use crate::requests::UsageReader;

#[derive(new)]
pub(crate) struct UsageRoutes {
    usage: Arc<UsageReader>,
}

impl UsageRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/usage", limit_concurrency(get(get_usage)))
            .route("/v1/usage/series", limit_concurrency(get(get_usage_series)))
            .with_state(Arc::new(self))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct UsageParams {
    /// `today`, `yesterday`, `week`, `month` (the default), `all`, or a value such as `30d`, `2026-03` or `2026-03-31`.
    period: Option<String>,
}

/// Report tokens and cost
///
/// By user, project, agent and day, with the status of each budget.
#[utoipa::path(get, path = "/v1/usage", operation_id = "get_usage", params(UsageParams),
    responses((status = OK, description = "The usage of the period", body = UsageReport)))]
async fn get_usage(
    State(routes): State<Arc<UsageRoutes>>,
    Params(params): Params<UsageParams>,
) -> ApiResult<UsageReport> {
    let query = routes.usage.parse_query(&params.period.unwrap_or_default())?;
    Ok(Json(routes.usage.get_report(&Principal::operator(), query.days).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SeriesParams {
    /// As in `GET /v1/usage`.
    period: Option<String>,
    #[serde(default)]
    #[param(inline)]
    by: SeriesGrouping,
}

/// Report tokens and cost per day, for each user, project or agent
#[utoipa::path(get, path = "/v1/usage/series", operation_id = "get_usage_series", params(SeriesParams),
    responses((status = OK, description = "One series per group", body = Vec<UsageSeries>)))]
async fn get_usage_series(
    State(routes): State<Arc<UsageRoutes>>,
    Params(params): Params<SeriesParams>,
) -> ApiResult<Vec<UsageSeries>> {
    let query = routes.usage.parse_query(&params.period.unwrap_or_default())?;
    Ok(Json(routes.usage.get_series(query.days, params.by).await?))
}
