//! Streams a session's events as they are committed. They are read from the store, so a client that reconnects with its
//! last `seq` gets no gaps or duplicates.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use derive_new::new;
use futures_util::stream;
use serde::Deserialize;
use threadbound_core::event::EventRecord;
use threadbound_core::id::Seq;
use threadbound_core::time::Timestamp;
use threadbound_core::view::SessionState;
use threadbound_store::StoreError;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use utoipa::IntoParams;

use crate::api::auth::Caller;
use crate::api::error::ApiError;
use crate::api::event_reader::{EventReader, Framing, SharedReads};
use crate::api::extract::{Params, SessionPath};
use crate::api::listener_set::CloseSignal;
use crate::common::clock::Clock;
use crate::requests::SessionQueries;
use crate::session::CommitSubscribers;

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(new)]
pub(crate) struct StreamRoutes {
    clock: Clock,
    queries: Arc<SessionQueries>,
    subscribers: Arc<CommitSubscribers>,
    shared_reads: Arc<SharedReads>,
    revocations: watch::Sender<()>,
    closing: CloseSignal,
}

impl StreamRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new().route("/v1/sessions/{session}/stream", get(stream_events)).with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for StreamRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StreamQuery {
    /// Only events with a greater `seq` are sent.
    #[param(value_type = Option<i64>)]
    after: Option<Seq>,
}

struct Subscription {
    clock: Clock,
    closing: CloseSignal,
    reader: EventReader,
    /// The session was closed before the requested position.
    is_past_end: bool,
    commits: watch::Receiver<()>,
    revocations: watch::Receiver<()>,
    token_expires_at: Option<Timestamp>,
}

/// Follow a session's events
///
/// Server-sent events, each with its `seq` as its id. The stream ends permanently after `closed`. If it ends before
/// that, reconnect with `Last-Event-ID`.
#[utoipa::path(get, operation_id = "stream", path = "/v1/sessions/{session}/stream",
    params(StreamQuery, ("Last-Event-ID" = Option<i64>, Header, nullable = false, description = "Overrides `after`")),
    responses((status = OK, description = "Events", body = EventRecord, content_type = "text/event-stream")))]
async fn stream_events(
    State(routes): State<Arc<StreamRoutes>>,
    SessionPath(session): SessionPath,
    Params(query): Params<StreamQuery>,
    caller: Option<Extension<Caller>>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let last_event_id = headers.get("last-event-id").map(|id| {
        let seq = id.to_str().ok().and_then(|id| id.parse().ok()).map(Seq);
        seq.ok_or_else(|| ApiError::malformed(StatusCode::BAD_REQUEST, "Last-Event-ID is not an event's `seq`"))
    });
    let after = last_event_id.transpose()?.or(query.after).unwrap_or_default();
    let (revocations, token_expires_at) = match caller {
        Some(Extension(caller)) => (caller.revocations, caller.expires_at),
        None => (routes.revocations.subscribe(), None),
    };
    let commits = routes.subscribers.subscribe(&session);
    let summary = routes.queries.get_summary(session.clone()).await?;
    let is_past_end = summary.state == SessionState::Closed && summary.last_seq <= after;
    let reader = EventReader::new(routes.shared_reads.clone(), session, after, Framing::ServerSentEvents);
    let (clock, closing) = (routes.clock.clone(), routes.closing.clone());
    let subscription = Subscription { clock, closing, reader, is_past_end, commits, revocations, token_expires_at };
    let chunks = stream::unfold(subscription, async |mut subscription| {
        subscription.wait_for_chunk().await.map(|chunk| (Ok::<_, StoreError>(chunk), subscription))
    });
    Ok(([(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")], Body::from_stream(chunks)))
}

impl Subscription {
    /// Returns `None` to end the stream.
    async fn wait_for_chunk(&mut self) -> Option<Bytes> {
        let keep_alive_at = Instant::now() + KEEP_ALIVE_INTERVAL;
        while self.reader.is_inside_event()
            || (!self.is_past_end && !self.reader.has_read_closed() && self.is_authorized())
        {
            self.commits.mark_unchanged();
            if let Some(chunk) = self.reader.read_chunk(Seq(i64::MAX)).await.ok()? {
                return Some(chunk);
            }
            tokio::select! {
                biased;
                _ = self.commits.changed() => {}
                _ = self.revocations.changed() => break,
                () = self.closing.wait_for_close() => break,
                () = sleep_until(keep_alive_at) => return Some(Bytes::from_static(b":\n\n")),
            }
        }
        None
    }

    fn is_authorized(&self) -> bool {
        let now = self.clock.now();
        self.revocations.has_changed().is_ok_and(|is_revoked| !is_revoked)
            && self.token_expires_at.is_none_or(|expires_at| now < expires_at)
    }
}
