//! The routes for a session's reviews and races.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use serde::{Deserialize, Serialize};
use threadbound_core::delegation::{DelegationCommand, Race, Review};
use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::request::Action;
use threadbound_core::view::RequestResult;
use threadbound_store::Store;
use threadbound_store::tables::sessions;
use utoipa::ToSchema;

use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity, SessionPath};
use crate::api::idempotency::Idempotency;
use crate::requests::SessionQueries;

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewReview {
    /// Defaults to an available agent other than the session's own.
    pub agent: Option<String>,
    /// What the reviewer should look at.
    pub instructions: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReviewReport {
    #[serde(flatten)]
    pub review: Review,
    /// The reviewer's answer, in Markdown.
    pub findings: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRace {
    /// Two to four agents. One may be named more than once.
    pub agents: Vec<String>,
    pub prompt: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RaceChoice {
    /// An agent's name, or its 1-based position as text.
    pub contender: String,
}

#[derive(new)]
pub(crate) struct DelegationRoutes {
    store: Store,
    queries: Arc<SessionQueries>,
    idempotency: Arc<Idempotency>,
}

impl DelegationRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/sessions/{session}/review", get(get_review).post(start_review))
            .route("/v1/sessions/{session}/review/apply", post(apply_review))
            .route("/v1/sessions/{session}/review/stop", post(stop_review))
            .route("/v1/sessions/{session}/race", get(get_race).post(start_race))
            .route("/v1/sessions/{session}/race/keep", post(keep_contender))
            .route("/v1/sessions/{session}/race/stop", post(stop_race))
            .route("/v1/sessions/{session}/race/discard", post(discard_race))
            .with_state(Arc::new(self))
    }

    async fn send_command(
        &self,
        session: SessionKey,
        key: RequestIdentity,
        command: DelegationCommand,
    ) -> ApiResult<RequestResult> {
        self.idempotency.send_request("delegation", session, key, Action::Delegate { command, number: None }).await
    }
}

impl AsRef<SessionQueries> for DelegationRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

type Routes = State<Arc<DelegationRoutes>>;

/// Get a session's last review, with its findings
#[utoipa::path(get, path = "/v1/sessions/{session}/review",
    responses((status = OK, description = "`null` if it has had none", body = Option<ReviewReport>)))]
async fn get_review(State(routes): Routes, SessionPath(key): SessionPath) -> ApiResult<Option<ReviewReport>> {
    let loaded = routes.store.read(move |tx| sessions::load(tx, &key)).await.map_err(UserError::from)?;
    Ok(Json(loaded.and_then(|(session, _)| {
        let findings = session.get_review_findings().map(str::to_owned);
        Some(ReviewReport { review: session.profile.review?, findings })
    })))
}

/// Have a second agent review a session's changes, read-only
///
/// The response is sent once the review is stored. The session's `profile.review` then gives its state.
#[utoipa::path(post, path = "/v1/sessions/{session}/review", request_body = Option<NewReview>)]
async fn start_review(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(NewReview { agent, instructions }): Body<NewReview>,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::StartReview { agent, instructions }).await
}

/// Send the last review's findings to the session's agent
#[utoipa::path(post, path = "/v1/sessions/{session}/review/apply")]
async fn apply_review(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::ApplyReview).await
}

/// Stop a running review
#[utoipa::path(post, path = "/v1/sessions/{session}/review/stop")]
async fn stop_review(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::StopReview).await
}

/// Get a session's last race, with its results
#[utoipa::path(get, path = "/v1/sessions/{session}/race",
    responses((status = OK, description = "`null` if it has had none", body = Option<Race>)))]
async fn get_race(State(routes): Routes, SessionPath(session): SessionPath) -> ApiResult<Option<Race>> {
    Ok(Json(routes.queries.get_summary(session).await?.profile.race))
}

/// Give one prompt to several agents, each in a worktree of its own
///
/// The response is sent once the race is stored. The session's `profile.race` then gives its state.
#[utoipa::path(post, path = "/v1/sessions/{session}/race", request_body = NewRace)]
async fn start_race(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(NewRace { agents, prompt }): Body<NewRace>,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::StartRace { agents, prompt }).await
}

/// Keep one result of a race, and discard the others
///
/// The contender's session takes over the thread, if there is one. The race's state then changes from `keeping` to `kept`.
#[utoipa::path(post, path = "/v1/sessions/{session}/race/keep", request_body = RaceChoice)]
async fn keep_contender(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(RaceChoice { contender }): Body<RaceChoice>,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::KeepContender(contender)).await
}

/// Stop a race's contenders, and keep their results so far
#[utoipa::path(post, path = "/v1/sessions/{session}/race/stop")]
async fn stop_race(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::StopRace).await
}

/// Discard every result of a race
#[utoipa::path(post, path = "/v1/sessions/{session}/race/discard")]
async fn discard_race(
    State(routes): Routes,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    routes.send_command(session, key, DelegationCommand::DiscardRace).await
}
