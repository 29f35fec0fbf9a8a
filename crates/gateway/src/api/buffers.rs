//! Bounds the memory that request and response bodies occupy, across all connections of one listener.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::MethodRouter;
use futures_util::StreamExt;
use serde::Serialize;
use threadbound_core::error::{Code, UserError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::ApiError;
use crate::common::tasks::lock;

/// For request bodies, and again for response bodies.
const BUDGET_BYTES: usize = 16 << 20;
/// The connection limit bounds bodies up to this size. They need no budget, so a cancel is never refused for lack of it.
const SMALL_BODY_BYTES: usize = 16 << 10;
/// A page ends before the entry that would exceed this size, unless that is its first entry.
pub(super) const MAX_PAGE_BYTES: usize = 1 << 20;
const MAX_CONCURRENT_HANDLERS: usize = 2;

pub(super) fn limit_buffered_bytes(routes: Router) -> Router {
    let create_budget = || Arc::new(Semaphore::new(BUDGET_BYTES));
    routes
        .layer(from_fn_with_state(create_budget(), charge_request_body))
        .layer(from_fn_with_state(create_budget(), charge_response_body))
}

/// For a route that builds a large response in memory, before its size is known.
pub(super) fn limit_concurrency<S: Clone + Send + Sync + 'static>(route: MethodRouter<S>) -> MethodRouter<S> {
    let run_with_permit = async |State(permits): State<Arc<Semaphore>>, request: Request, next: Next| {
        let _permit = permits.acquire().await;
        next.run(request).await
    };
    route.route_layer(from_fn_with_state(Arc::new(Semaphore::new(MAX_CONCURRENT_HANDLERS)), run_with_permit))
}

/// Truncates `entries` to [`MAX_PAGE_BYTES`] of JSON. Returns the last entry if another page may follow.
pub(super) fn truncate_page<T: Serialize>(entries: &mut Vec<T>, max_count: usize) -> Option<&T> {
    let (loaded_count, mut byte_count) = (entries.len(), 0);
    let exceeds_limit = |entry: &T| {
        byte_count += serde_json::to_vec(entry).map_or(0, |json| json.len());
        byte_count > MAX_PAGE_BYTES
    };
    if let Some(index) = entries.iter().position(exceeds_limit) {
        entries.truncate(index.max(1));
    }
    entries.last().filter(|_| entries.len() < loaded_count || loaded_count == max_count)
}

fn reserve_bytes(budget: &Arc<Semaphore>, byte_count: usize) -> Option<OwnedSemaphorePermit> {
    // A body that is larger than the whole budget takes all of it.
    budget.clone().try_acquire_many_owned(byte_count.min(BUDGET_BYTES) as u32).ok()
}

fn buffer_full_error(body_kind: &str) -> ApiError {
    let cause = format!("This listener's {} MiB buffer for {body_kind} bodies is full.", BUDGET_BYTES >> 20);
    UserError::new(Code::LimitReached, cause, "Retry when other transfers have finished.").into()
}

#[derive(Default)]
struct RequestCharge {
    received_bytes: usize,
    permit: Option<OwnedSemaphorePermit>,
    is_rejected: bool,
}

impl RequestCharge {
    fn add_bytes(&mut self, budget: &Arc<Semaphore>, byte_count: usize) -> Result<(), axum::Error> {
        self.received_bytes += byte_count;
        if self.received_bytes > SMALL_BODY_BYTES {
            self.permit = None;
            self.permit = reserve_bytes(budget, self.received_bytes);
            self.is_rejected = self.permit.is_none();
        }
        if self.is_rejected { Err(axum::Error::new("the budget is exhausted")) } else { Ok(()) }
    }
}

/// Bytes are charged as they arrive, so a declared length alone reserves nothing. The charge lasts until the response.
async fn charge_request_body(
    State(budget): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if request.body().size_hint().upper().is_some_and(|length| length <= SMALL_BODY_BYTES as u64) {
        return Ok(next.run(request).await);
    }
    let charge = Arc::new(Mutex::new(RequestCharge::default()));
    let body_charge = charge.clone();
    let charge_chunk = move |chunk: Result<Bytes, axum::Error>| {
        chunk.and_then(|chunk| lock(&body_charge).add_bytes(&budget, chunk.len()).map(|()| chunk))
    };
    let response = next.run(request.map(|body| Body::from_stream(body.into_data_stream().map(charge_chunk)))).await;
    if lock(&charge).is_rejected { Err(buffer_full_error("request")) } else { Ok(response) }
}

/// Releases its share of the budget when the last byte is written or the connection closes.
struct ChargedBytes {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for ChargedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn charge_response_body(
    State(budget): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let is_mutation = !request.method().is_safe() && request.uri().path().starts_with("/v1/");
    let response = next.run(request).await;
    // A streamed body has no exact length, and is produced one small chunk at a time.
    let length = response.body().size_hint().exact().map_or(0, |length| length as usize);
    if length <= SMALL_BODY_BYTES {
        return Ok(response);
    }
    let Some(permit) = reserve_bytes(&budget, length) else {
        // A committed change must not be reported as refused.
        return if is_mutation { Ok(response) } else { Err(buffer_full_error("response")) };
    };
    let (parts, body) = response.into_parts();
    let bytes = axum::body::to_bytes(body, length).await.expect("a body of exact length is in memory");
    Ok(Response::from_parts(parts, Bytes::from_owner(ChargedBytes { bytes, _permit: permit }).into()))
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;
    use axum::routing::get;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::*;

    #[test]
    fn a_page_is_truncated_by_size_but_keeps_its_first_entry() {
        let truncate = |sizes: &[usize], max_count| {
            let mut entries: Vec<String> = sizes.iter().map(|size| "x".repeat(*size)).collect();
            let has_next = truncate_page(&mut entries, max_count).is_some();
            (entries.len(), has_next)
        };
        assert_eq!(truncate(&[], 2), (0, false));
        assert_eq!(truncate(&[1], 2), (1, false));
        assert_eq!(truncate(&[1, 1], 2), (2, true));
        assert_eq!(truncate(&[1, 1, MAX_PAGE_BYTES], 9), (2, true));
        assert_eq!(truncate(&[MAX_PAGE_BYTES, 1], 9), (1, true));
    }

    #[tokio::test]
    async fn unread_responses_exhaust_the_budget_until_they_are_dropped() {
        let routes = Router::new()
            .route("/large", get(async || vec![0u8; BUDGET_BYTES / 2]))
            .route("/small", get(async || "small"));
        let service = TowerToHyperService::new(limit_buffered_bytes(routes));
        let fetch = async |path| service.call(Request::get(path).body(Body::empty()).unwrap()).await.unwrap();
        let unread = [fetch("/large").await, fetch("/large").await];
        assert_eq!(fetch("/large").await.status(), StatusCode::TOO_MANY_REQUESTS);
        assert_eq!(fetch("/small").await.status(), StatusCode::OK);
        drop(unread);
        assert_eq!(fetch("/large").await.status(), StatusCode::OK);
    }
}
