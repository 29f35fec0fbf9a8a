//! The simulator's sockets, served from one thread. Stopping that thread drops them all.

mod http;
mod request;
mod websocket;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{any, get};
use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;

use super::shared_state::SharedState;

const MAX_REQUEST_BYTES: usize = 25 << 20;

/// Reserves a loopback port for the simulator. While no [`Server`] listens on it, connections are refused.
pub(super) struct ReservedPort(TcpSocket);

impl ReservedPort {
    pub(super) fn reserve() -> Self {
        Self(bind((Ipv4Addr::LOCALHOST, 0).into()))
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("a bound socket has an address")
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().expect("a socket can be made");
    socket.set_reuseport(true).and_then(|()| socket.bind(address)).expect("a loopback port can be bound");
    socket
}

pub(super) struct Server {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Server {
    pub(super) fn start(port: &ReservedPort, shared: Arc<SharedState>) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
        let listener = {
            let _runtime_guard = runtime.enter();
            bind(port.address())
                .listen(1024)
                .expect("the port is reserved")
                .tap_io(|stream| drop(stream.set_nodelay(true)))
        };
        let routes = Router::new()
            .route("/", get(websocket::upgrade))
            .route("/attachments/{message}/{index}", get(http::handle_attachment))
            .route("/api/v10/{*path}", any(http::handle_api))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(shared);
        runtime.spawn(axum::serve(listener, routes).into_future());
        let (stop, stopped) = oneshot::channel();
        Self { stop, thread: thread::spawn(move || drop(runtime.block_on(stopped))) }
    }

    pub(super) fn stop(self) {
        drop(self.stop);
        self.thread.join().expect("the simulator's thread only waits");
    }
}
