//! The pending approvals and questions of all sessions.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use serde::Deserialize;
use threadbound_core::id::ApprovalId;
use threadbound_core::request::Action;
use threadbound_core::view::RequestResult;
use threadbound_store::Store;
use threadbound_store::tables::approvals::{self, OpenApprovalRow};
use utoipa::IntoParams;

use crate::api::buffers::{limit_concurrency, truncate_page};
use crate::api::error::ApiResult;
use crate::api::extract::{Body, Params, PathParam, RequestIdentity, clamp_page_size};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{AnswerBody, ApprovalPage, OpenApproval};
use crate::requests::SessionQueries;

#[derive(new)]
pub(crate) struct ApprovalRoutes {
    store: Store,
    queries: Arc<SessionQueries>,
    idempotency: Arc<Idempotency>,
}

impl ApprovalRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/approvals", limit_concurrency(get(list_approvals)))
            .route("/v1/approvals/{approval}", post(answer_approval))
            .with_state(Arc::new(self))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    #[param(value_type = Option<String>)]
    after: Option<ApprovalId>,
    limit: Option<usize>,
}

/// List pending approvals and questions
#[utoipa::path(get, path = "/v1/approvals", operation_id = "list_approvals", params(PageQuery),
    responses((status = OK, description = "A page of approvals", body = ApprovalPage)))]
async fn list_approvals(
    State(routes): State<Arc<ApprovalRoutes>>,
    Params(query): Params<PageQuery>,
) -> ApiResult<ApprovalPage> {
    let (store, max_count) = (&routes.store, clamp_page_size(query.limit));
    let pending = store.read(move |tx| approvals::list_open(tx, query.after.as_ref(), max_count)).await?;
    let to_response = |OpenApprovalRow { approval, asked_at, expires_at }: OpenApprovalRow| OpenApproval {
        session: approval.id.session(),
        approval,
        asked_at,
        expires_at,
    };
    let mut approvals: Vec<_> = pending.into_iter().map(to_response).collect();
    let next = truncate_page(&mut approvals, max_count).map(|last| last.approval.id.clone());
    Ok(Json(ApprovalPage { approvals, next }))
}

/// Answer an approval or a question
#[utoipa::path(post, operation_id = "answer", path = "/v1/approvals/{approval}", params(("approval" = String, Path)), request_body = AnswerBody)]
async fn answer_approval(
    State(routes): State<Arc<ApprovalRoutes>>,
    PathParam(id): PathParam,
    key: RequestIdentity,
    Body(AnswerBody { decision }): Body<AnswerBody>,
) -> ApiResult<RequestResult> {
    let approval = ApprovalId::from(id);
    let session = routes.queries.find_session(approval.session().as_str()).await?;
    routes.idempotency.send_request("answer", session, key, Action::Answer { approval: Some(approval), decision }).await
}
