//! Read-only session handlers.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use derive_new::new;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use threadbound_core::command::Scope;
use threadbound_core::id::{RunId, Seq, SessionKey};
use threadbound_core::view::SessionSummary;
use threadbound_runtime::{Native, build_acp_view};
use threadbound_store::Store;
use threadbound_store::tables::events;
use threadbound_store::tables::sessions::{self, ListFilter};
use utoipa::IntoParams;

use crate::api::buffers::{MAX_PAGE_BYTES, limit_concurrency, truncate_page};
use crate::api::error::{ApiError, ApiResult};
use crate::api::event_reader::{EventReader, Framing, SharedReads};
use crate::api::extract::{Params, SessionPath, clamp_page_size};
use crate::api::wire::{Diff, EventPage, SessionPage};
use crate::common::accounts::Accounts;
use crate::requests::{DiffReader, SessionQueries};

#[derive(new)]
pub(crate) struct SessionRoutes {
    store: Store,
    accounts: Accounts,
    queries: Arc<SessionQueries>,
    diffs: Arc<DiffReader>,
    shared_reads: Arc<SharedReads>,
}

impl SessionRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/sessions", limit_concurrency(get(list_sessions)))
            .route("/v1/sessions/{session}", get(get_session))
            .route("/v1/sessions/{session}/events", get(list_events))
            .route("/v1/sessions/{session}/diff", limit_concurrency(get(get_diff)))
            .with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for SessionRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListSessionsQuery {
    /// Include closed sessions.
    all: Option<bool>,
    #[param(value_type = Option<String>)]
    after: Option<SessionKey>,
    limit: Option<usize>,
}

/// List the sessions
///
/// Newest first.
#[utoipa::path(get, path = "/v1/sessions", operation_id = "list_sessions", params(ListSessionsQuery),
    responses((status = OK, description = "A page of sessions", body = SessionPage)))]
async fn list_sessions(
    State(routes): State<Arc<SessionRoutes>>,
    Params(query): Params<ListSessionsQuery>,
) -> ApiResult<SessionPage> {
    let max_count = clamp_page_size(query.limit);
    let listing =
        ListFilter { include_closed: query.all.unwrap_or_default(), owner: None, after: query.after, limit: max_count };
    let sessions = routes.store.read(move |tx| sessions::list(tx, &listing)).await?;
    let mut sessions: Vec<_> = sessions.into_iter().map(|session| add_derived_fields(&routes, session)).collect();
    let next = truncate_page(&mut sessions, max_count).map(|last| last.key.clone());
    Ok(Json(SessionPage { sessions, next }))
}

/// Describe a session
#[utoipa::path(get, operation_id = "summary", path = "/v1/sessions/{session}",
    responses((status = OK, description = "The session", body = SessionSummary)))]
async fn get_session(
    State(routes): State<Arc<SessionRoutes>>,
    SessionPath(session): SessionPath,
) -> ApiResult<SessionSummary> {
    Ok(Json(add_derived_fields(&routes, routes.queries.get_summary(session).await?)))
}

fn add_derived_fields(routes: &SessionRoutes, session: SessionSummary) -> SessionSummary {
    let session = routes.queries.verify_handle(session);
    // While an agent runs, a native handle contains its in-flight input, so expose the session key instead.
    let handle = session.handle.as_deref().filter(|_| !session.has_process || session.backend.as_str() != Native::ID);
    let channels = routes.accounts.channels();
    SessionSummary {
        acp: Some(build_acp_view(&session, handle)),
        thread_url: session.thread.as_ref().and_then(|conversation| {
            channels.get(&conversation.account)?.get_conversation_url(&conversation.conversation_id)
        }),
        ..session
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    #[param(value_type = Option<i64>)]
    after: Option<Seq>,
    limit: Option<usize>,
}

/// List a session's events
///
/// Oldest first.
#[utoipa::path(get, operation_id = "events", path = "/v1/sessions/{session}/events", params(PageQuery),
    responses((status = OK, description = "A page of events", body = EventPage)))]
async fn list_events(
    State(routes): State<Arc<SessionRoutes>>,
    SessionPath(session): SessionPath,
    Params(query): Params<PageQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let (after, max_count, key) = (query.after.unwrap_or_default(), clamp_page_size(query.limit), session.clone());
    let store = &routes.store;
    let span = store.read(move |tx| events::measure_range(tx, &key, after, max_count, MAX_PAGE_BYTES)).await?;
    let (last, next) = span.map_or((after, None), |span| (span.last, span.is_truncated.then_some(span.last)));
    // The `EventPage` is streamed, since one event may have megabytes.
    let reader = EventReader::new(routes.shared_reads.clone(), session, after, Framing::ArrayElements);
    let elements = stream::try_unfold(reader, move |mut reader| async move {
        reader.read_chunk(last).await.map(|chunk| chunk.map(|chunk| (chunk, reader)))
    });
    let emit_text = |text: String| stream::iter([Ok(Bytes::from(text))]);
    let (head, tail) = (r#"{"events":["#.into(), format!(r#"],"next":{}}}"#, serde_json::json!(next)));
    let body = Body::from_stream(emit_text(head).chain(elements).chain(emit_text(tail)));
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct DiffQuery {
    /// The last turn that changed anything, the whole session, or its branch against its base.
    #[serde(default)]
    #[param(inline)]
    scope: Scope,
    /// With the scope `turn`, the run of any turn that changed files, or its number.
    #[param(value_type = Option<String>)]
    run: Option<RunId>,
    /// Only this file or directory, relative to the root of the repository.
    path: Option<String>,
}

/// Show what a session changed in its repository
#[utoipa::path(get, operation_id = "diff", path = "/v1/sessions/{session}/diff", params(DiffQuery),
    responses((status = OK, description = "A unified diff", body = Diff)))]
async fn get_diff(
    State(routes): State<Arc<SessionRoutes>>,
    SessionPath(session): SessionPath,
    Params(DiffQuery { scope, run, path }): Params<DiffQuery>,
) -> ApiResult<Diff> {
    let result = routes.diffs.get_diff(&session, scope, run, path).await?;
    Ok(Json(result.map(|(changes, diff)| Diff { changes: Some(changes), diff }).unwrap_or_default()))
}
