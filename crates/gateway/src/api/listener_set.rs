//! Runs the API's listeners, and closes them together.

use std::time::Duration;

use axum::Router;
use derive_new::new;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;

use super::auth::{TcpPeer, UnixPeer};
use super::listener::{self, Limits};
use crate::common::tasks::Tasks;

/// How long in-flight responses may take once the gateway is closing.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// Tells listeners and event streams to finish.
#[derive(Clone, Default)]
pub(crate) struct CloseSignal(watch::Sender<bool>);

impl CloseSignal {
    pub(super) fn send(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn wait_for_close(&self) -> impl Future<Output = ()> + use<> {
        let mut closing = self.0.subscribe();
        async move { drop(closing.wait_for(|closing| *closing).await) }
    }
}

#[derive(Clone, new)]
pub(super) struct ListenerSet {
    tasks: Tasks,
    closing: CloseSignal,
    /// Each listener holds a receiver until it has sent its last response.
    #[new(default)]
    serving: watch::Sender<()>,
}

impl ListenerSet {
    pub(super) fn serve_tcp(&self, listener: TcpListener, routes: Router) {
        let (limits, closed) = (Limits::from_descriptor_limit(), self.closing.wait_for_close());
        self.spawn_listener(listener::serve(listener, TcpPeer::new, routes, limits, closed));
    }

    pub(super) fn serve_unix(&self, listener: UnixListener, routes: Router) {
        let (limits, closed) = (Limits::from_descriptor_limit(), self.closing.wait_for_close());
        self.spawn_listener(listener::serve(listener, UnixPeer::new, routes, limits, closed));
    }

    pub(super) async fn close(&self) {
        self.closing.send();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.serving.closed()).await;
    }

    fn spawn_listener(&self, listener: impl Future<Output: Send> + Send + 'static) {
        let serving = self.serving.subscribe();
        self.tasks.spawn(async move {
            // The accept loop handles all of its own errors.
            listener.await;
            drop(serving);
        });
    }
}
