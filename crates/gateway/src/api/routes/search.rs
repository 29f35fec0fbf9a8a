//! The routes that search and filter sessions.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use derive_new::new;
use serde::Deserialize;
use threadbound_core::search::SearchQuery;
use threadbound_core::view::listing::SearchResults;
use threadbound_core::view::session_list::{SessionList, StateFilter};
use threadbound_store::tables::search::SearchFilter;
use threadbound_store::tables::session_list::SessionListFilter;
use utoipa::IntoParams;

use crate::api::buffers::{limit_concurrency, truncate_page};
use crate::api::error::ApiResult;
use crate::api::extract::{Params, clamp_page_size};
use crate::requests::SessionFinder;

const DEFAULT_RESULT_COUNT: usize = 20;
const MAX_RESULT_COUNT: usize = 100;

#[derive(new)]
pub(crate) struct SearchRoutes {
    finder: Arc<SessionFinder>,
}

impl SearchRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/search", limit_concurrency(get(search_sessions)))
            .route("/v1/session-list", limit_concurrency(get(filter_sessions)))
            .with_state(Arc::new(self))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SearchParams {
    /// The words that a session must contain. No character is an operator.
    text: String,
    /// The maximum number of results: 20 by default, and at most 100.
    limit: Option<usize>,
}

/// Search the sessions
///
/// It covers the titles, prompts, answers and tool calls of open and closed sessions.
#[utoipa::path(get, path = "/v1/search", operation_id = "search_sessions", params(SearchParams),
    responses((status = OK, description = "The matching sessions", body = SearchResults)))]
async fn search_sessions(
    State(routes): State<Arc<SearchRoutes>>,
    Params(params): Params<SearchParams>,
) -> ApiResult<SearchResults> {
    let limit = params.limit.unwrap_or(DEFAULT_RESULT_COUNT).clamp(1, MAX_RESULT_COUNT);
    Ok(Json(routes.finder.search_sessions(&params.text, SearchFilter { limit, ..SearchFilter::default() }).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FilterParams {
    #[serde(default)]
    #[param(inline)]
    state: StateFilter,
    /// Words that a session must contain, the start of its key, or part of its label.
    text: Option<String>,
    agent: Option<String>,
    project: Option<String>,
    /// Session keys, separated by commas.
    keys: Option<String>,
    /// The number of matches to skip.
    offset: Option<usize>,
    limit: Option<usize>,
}

/// Filter the sessions
///
/// Those that need attention come first, then running ones, then the most recently active. An empty parameter is ignored.
#[utoipa::path(get, path = "/v1/session-list", operation_id = "filter_sessions", params(FilterParams),
    responses((status = OK, description = "A page of the matching sessions", body = SessionList)))]
async fn filter_sessions(
    State(routes): State<Arc<SearchRoutes>>,
    Params(params): Params<FilterParams>,
) -> ApiResult<SessionList> {
    let [text, agent, project, keys] = [params.text, params.agent, params.project, params.keys]
        .map(|value| value.filter(|value| !value.trim().is_empty()));
    let limit = clamp_page_size(params.limit);
    let filter = SessionListFilter {
        state: params.state,
        search: text.map(|text| SearchQuery::parse(&text).map(|query| (text, query))).transpose()?,
        agent,
        project,
        keys: keys.map(|keys| keys.split(',').map(|key| key.trim().into()).collect()),
        offset: params.offset.unwrap_or_default(),
        limit,
    };
    let mut list = routes.finder.list_sessions(filter).await?;
    truncate_page(&mut list.sessions, limit);
    Ok(Json(list))
}
