//! Handlers to list, retry and discard messages that a platform permanently rejected.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use serde::Deserialize;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::OutboxKey;
use threadbound_core::text::format_count;
use threadbound_core::view::RequestResult;
use threadbound_store::Store;
use threadbound_store::tables::parked::{self, ParkedEntry};
use tokio::time::{Instant, sleep};
use utoipa::IntoParams;

use crate::api::buffers::{limit_concurrency, truncate_page};
use crate::api::error::ApiResult;
use crate::api::extract::{Params, PathParam, RequestIdentity, clamp_page_size};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{ParkedMessage, ParkedPage};
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::outbox::Outbox;

/// How long a retry with `wait` waits for its result.
const RESULT_TIMEOUT: Duration = Duration::from_secs(5);
/// The store is polled, since another node may deliver the messages.
const RESULT_POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(new)]
pub(crate) struct ParkedRoutes {
    store: Store,
    clock: Clock,
    accounts: Accounts,
    outbox: Arc<Outbox>,
    idempotency: Arc<Idempotency>,
}

impl ParkedRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/parked", limit_concurrency(get(list_parked)))
            .route("/v1/parked/retry", post(retry_all))
            .route("/v1/parked/{message}/retry", post(retry))
            .route("/v1/parked/{message}/discard", post(discard))
            .with_state(Arc::new(self))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    after: Option<i64>,
    limit: Option<usize>,
}

/// List the messages that a platform rejected
///
/// Oldest first.
#[utoipa::path(get, path = "/v1/parked", operation_id = "list_parked", params(PageQuery),
    responses((status = OK, description = "A page of messages", body = ParkedPage)))]
async fn list_parked(
    State(routes): State<Arc<ParkedRoutes>>,
    Params(query): Params<PageQuery>,
) -> ApiResult<ParkedPage> {
    let (after, max_count) = (query.after.unwrap_or_default(), clamp_page_size(query.limit));
    let parked_entries = routes.store.read(move |tx| parked::list(tx, after, max_count)).await?;
    let to_response = |ParkedEntry { id, conversation, session, reason, queued_at, content }| ParkedMessage {
        id,
        url: (routes.accounts.get_channel(&conversation.account))
            .and_then(|channel| channel.get_conversation_url(&conversation.conversation_id)),
        conversation,
        session,
        reason,
        queued_at,
        text: content.text,
    };
    let mut messages: Vec<_> = parked_entries.into_iter().map(to_response).collect();
    let next = truncate_page(&mut messages, max_count).map(|last| last.id);
    Ok(Json(ParkedPage { messages, next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RetryQuery {
    /// Wait up to 5 seconds, and report what was delivered, rejected again or is still queued.
    #[serde(default)]
    wait: bool,
}

/// Send a parked message again
///
/// It is queued after the conversation's pending messages. If it is rejected again, it is parked under a new id.
#[utoipa::path(post, path = "/v1/parked/{message}/retry", params(("message" = i64, Path), RetryQuery))]
async fn retry(
    State(routes): State<Arc<ParkedRoutes>>,
    PathParam(id): PathParam<i64>,
    Params(query): Params<RetryQuery>,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    retry_messages(routes, Some(id), query, key).await
}

/// Send all parked messages again, in their order
#[utoipa::path(post, path = "/v1/parked/retry", operation_id = "retry_all_parked", params(RetryQuery))]
async fn retry_all(
    State(routes): State<Arc<ParkedRoutes>>,
    Params(query): Params<RetryQuery>,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    retry_messages(routes, None, query, key).await
}

/// Retries every parked message if `id` is `None`.
async fn retry_messages(
    routes: Arc<ParkedRoutes>,
    id: Option<i64>,
    query: RetryQuery,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    let (store, now) = (routes.store.clone(), routes.clock.now());
    let scope = id.map_or("api:retry-all".into(), |id| format!("api:retry:{id}"));
    // Spawned so that a client disconnect cannot commit the messages without waking their delivery queues.
    let retry_task = tokio::spawn(async move {
        let queued = routes.idempotency.run_write(scope, key, move |tx| {
            let retried = parked::retry_matching(tx, id, now)?;
            Ok(match (id, retried.len()) {
                (Some(id), 0) => Err(not_parked_error(id)),
                (Some(_), _) => Ok(("The message is queued for delivery again.".into(), retried)),
                (None, count) => {
                    Ok((format!("Queued {} for delivery again.", format_count(count, "message")), retried))
                }
            })
        });
        let (request_result, retried) = queued.await?;
        let (keys, conversations): (Vec<_>, BTreeSet<_>) = retried.into_iter().flatten().unzip();
        conversations.iter().for_each(|conversation| routes.outbox.wake(conversation));
        Ok::<_, UserError>((request_result, keys))
    });
    let (mut request_result, keys) = retry_task.await.expect("a retry does not panic")?;
    if query.wait
        && !keys.is_empty()
        && let Some(text) = wait_for_result(&store, keys.into()).await
    {
        request_result.text = text;
    }
    Ok(Json(request_result))
}

/// Returns `None` if the store cannot be read.
async fn wait_for_result(store: &Store, keys: Arc<[OutboxKey]>) -> Option<String> {
    let deadline = Instant::now() + RESULT_TIMEOUT;
    loop {
        sleep(RESULT_POLL_INTERVAL).await;
        let keys = keys.clone();
        let report = store.read(move |tx| parked::get_retry_report(tx, &keys)).await.ok()?;
        if report.queued_count == 0 || Instant::now() >= deadline {
            return Some(report.format_summary());
        }
    }
}

/// Discard a parked message
///
/// Its text remains in its session's events.
#[utoipa::path(post, path = "/v1/parked/{message}/discard", params(("message" = i64, Path)))]
async fn discard(
    State(routes): State<Arc<ParkedRoutes>>,
    PathParam(id): PathParam<i64>,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    let discarded = routes.idempotency.run_write(format!("api:discard:{id}"), key, move |tx| {
        Ok(if parked::discard(tx, id)? {
            Ok(("The message is discarded.".into(), ()))
        } else {
            Err(not_parked_error(id))
        })
    });
    Ok(Json(discarded.await?.0))
}

fn not_parked_error(id: i64) -> UserError {
    UserError::new(
        Code::InvalidCommand,
        format!("Message {id} is not parked."),
        "It may already have been retried or discarded.",
    )
}
