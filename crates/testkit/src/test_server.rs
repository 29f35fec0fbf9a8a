//! An HTTP server on a loopback port, which stops when it is dropped.

use std::net::Ipv4Addr;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub(crate) struct TestServer {
    pub base_url: String,
    _runtime: Runtime,
}

impl TestServer {
    /// `routes` receives the server's base URL.
    pub(crate) fn start(routes: impl FnOnce(&str) -> Router) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime starts");
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a port can be bound");
        let base_url = format!("http://{}", listener.local_addr().expect("a bound socket has an address"));
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, routes(&base_url).layer(DefaultBodyLimit::disable())).into_future());
        Self { base_url, _runtime: runtime }
    }
}

/// Reads the whole body first: the multipart parser stops at the last boundary, and unread bytes would make the server
/// close a connection that the client reuses.
pub(crate) async fn read_multipart(request: Request) -> Option<Multipart> {
    let (head, body) = request.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.ok()?;
    Multipart::from_request(Request::from_parts(head, bytes.into()), &()).await.ok()
}
