//! Serves HTTP on one listener, with a bounded number of connections. Idle or stalled clients can neither take the
//! descriptors that the store and the keepers need, nor keep out a request that stops an agent.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::serve::Listener;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use threadbound_core::error::{Code, UserError};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

use super::error::ApiError;
use super::write_timeout::WriteTimeout;
use super::{access, buffers};

const MAX_CONNECTIONS: u64 = 1024;
const MAX_OVERFLOW_CONNECTIONS: usize = 64;
/// Bounds both a request's head and the output that is queued for one connection.
const CONNECTION_BUFFER_BYTES: usize = 32 << 10;

pub(super) struct Limits {
    /// How long a request's head may take to arrive, and how long a write may make no progress.
    stall_timeout: Duration,
    max_connections: usize,
    /// Connections past `max_connections`. Each serves one request, and a new one evicts the oldest.
    max_overflow_connections: usize,
}

impl Limits {
    /// The four listeners together use at most three quarters of the process's descriptors.
    pub(super) fn from_descriptor_limit() -> Self {
        let descriptor_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_connections = (descriptor_limit / 8).clamp(2, MAX_CONNECTIONS) as usize;
        Self {
            stall_timeout: Duration::from_secs(30),
            max_connections,
            max_overflow_connections: MAX_OVERFLOW_CONNECTIONS.min(max_connections / 2),
        }
    }
}

/// Returns once `shutdown` has resolved and the responses in progress are complete. Handlers get the result of
/// `identify_peer` as `ConnectInfo`.
pub(super) async fn serve<L: Listener, Peer: Clone + Send + Sync + 'static>(
    mut listener: L,
    identify_peer: fn(&L::Io, L::Addr) -> Peer,
    routes: Router,
    limits: Limits,
    shutdown: impl Future<Output = ()>,
) {
    let routes = buffers::limit_buffered_bytes(routes).layer(from_fn(catch_panic));
    let overflow_routes = routes.clone().layer(from_fn_with_state(limits.max_connections, admit_urgent_only));
    let (slots, graceful) = (Arc::new(Semaphore::new(limits.max_connections)), GracefulShutdown::new());
    let (mut connections, mut overflow) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.stall_timeout).max_buf_size(CONNECTION_BUFFER_BYTES);
    let accept_loop = async {
        loop {
            let (stream, address) = listener.accept().await;
            while connections.try_join_next().is_some() {}
            let slot = slots.clone().try_acquire_owned().ok();
            let (peer, is_overflow) = (identify_peer(&stream, address), slot.is_none());
            let routes = TowerToHyperService::new(if is_overflow { &overflow_routes } else { &routes }.clone());
            let service = service_fn(move |mut request: hyper::Request<_>| {
                request.extensions_mut().insert(ConnectInfo(peer.clone()));
                routes.call(request)
            });
            let stream = TokioIo::new(WriteTimeout::new(stream, limits.stall_timeout));
            let connection = graceful.watch(http.keep_alive(!is_overflow).serve_connection(stream, service));
            let task = connections.spawn(async move { drop((connection.await, slot)) });
            if is_overflow {
                overflow.retain(|task| !task.is_finished());
                overflow.push_back(task);
                if overflow.len() > limits.max_overflow_connections
                    && let Some(oldest) = overflow.pop_front()
                {
                    oldest.abort();
                }
            }
            // A burst of connections must not starve other tasks, nor evict a connection before it is read.
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        () = accept_loop => {}
        () = shutdown => {}
    }
    drop(listener);
    graceful.shutdown().await;
}

async fn admit_urgent_only(State(limit): State<usize>, request: Request, next: Next) -> Result<Response, ApiError> {
    if access::is_urgent(request.method(), request.uri().path()) {
        return Ok(next.run(request).await);
    }
    let cause = format!("This listener has reached its limit of {limit} connections.");
    Err(UserError::new(Code::LimitReached, cause, "Close unused connections and streams, then retry.").into())
}

/// A handler holds no state of its own, so its panic fails that request only.
async fn catch_panic(request: Request, next: Next) -> Result<Response, ApiError> {
    AssertUnwindSafe(next.run(request)).catch_unwind().await.map_err(|_| {
        let (cause, fix) = ("The request's handler panicked.", "Report this bug with the gateway's log.");
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, Code::BackendUnavailable, cause, fix)
    })
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::future::pending;
    use std::net::{Ipv4Addr, SocketAddr};

    use axum::body::Body;
    use axum::routing::{get, post};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    const LONG_TIMEOUT: Duration = Duration::from_secs(3600);

    async fn start_server(stall_timeout: Duration, max_connections: usize) -> SocketAddr {
        async fn panic_in_handler() {
            panic!("a bug in a handler")
        }
        let stream_forever =
            async || Body::from_stream(futures_util::stream::repeat(Ok::<_, Infallible>(&[0u8; 4096][..])));
        let routes = Router::new()
            .route("/v1/gateway/stop", post(async || "stopped"))
            .route("/panic", get(panic_in_handler))
            .route("/endless", get(stream_forever));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let limits = Limits { stall_timeout, max_connections, max_overflow_connections: 2 };
        tokio::spawn(serve(listener, |_, _| (), routes, limits, pending()));
        address
    }

    async fn send_text(address: SocketAddr, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn read_response(mut stream: TcpStream) -> String {
        let mut response = String::new();
        // An eviction may arrive as a reset.
        let _ = stream.read_to_string(&mut response).await;
        response
    }

    async fn send_request(address: SocketAddr, request_line: &str) -> String {
        read_response(send_text(address, &format!("{request_line} HTTP/1.1\r\nConnection: close\r\n\r\n")).await).await
    }

    #[tokio::test]
    async fn a_connection_with_an_incomplete_request_head_is_closed() {
        let address = start_server(Duration::from_millis(100), 4).await;
        for text in ["", "GET / HT"] {
            assert_eq!(read_response(send_text(address, text).await).await, "");
        }
    }

    #[tokio::test]
    async fn past_the_connection_limit_only_urgent_requests_are_served() {
        let address = start_server(LONG_TIMEOUT, 1).await;
        let mut idle_connections = Vec::new();
        for _ in 0..10 {
            idle_connections.push(send_text(address, "").await);
        }
        let rejection = send_request(address, "GET /v1/sessions").await;
        assert!(rejection.starts_with("HTTP/1.1 429") && rejection.contains("limit of 1 connections"), "{rejection}");
        assert!(send_request(address, "POST /v1/gateway/stop").await.ends_with("stopped"));
        assert_eq!(read_response(idle_connections.remove(1)).await, "");
    }

    #[tokio::test]
    async fn a_client_that_stops_reading_loses_its_slot() {
        let address = start_server(Duration::from_millis(100), 1).await;
        let _stalled = send_text(address, "GET /endless HTTP/1.1\r\n\r\n").await;
        let slot_freed = async { while !send_request(address, "GET /").await.starts_with("HTTP/1.1 404") {} };
        tokio::time::timeout(Duration::from_secs(20), slot_freed).await.unwrap();
    }

    #[tokio::test]
    async fn a_panic_in_a_handler_fails_that_request_only() {
        let address = start_server(LONG_TIMEOUT, 4).await;
        assert!(send_request(address, "GET /panic").await.starts_with("HTTP/1.1 503"));
        assert!(send_request(address, "POST /v1/gateway/stop").await.ends_with("stopped"));
    }
}
