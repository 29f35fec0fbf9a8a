//! A chat with an embedded gateway hands the store over to `serve`, and continues as its client. `serve` requests this
//! by connecting to a socket, and the chat confirms by closing the connection.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use threadbound_gateway::control_socket;
use threadbound_gateway::runtime::os::socket::SocketPath;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

/// A suspended chat process never responds.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(5);

fn get_socket_path(store_path: &Path) -> PathBuf {
    control_socket(store_path).with_file_name("chat.sock")
}

/// Returns immediately if no chat holds the store. If a chat does not release it, starting the gateway reports that.
pub(crate) async fn request_handover(store_path: &Path) {
    let request = async { UnixStream::connect(SocketPath::new(&get_socket_path(store_path))?).await?.read_u8().await };
    let _: Result<io::Result<_>, _> = timeout(HANDOVER_TIMEOUT, request).await;
}

/// Only the holder of the store lock may create one.
pub(crate) struct HandoverListener(Option<UnixListener>);

impl HandoverListener {
    pub(crate) fn new(store_path: &Path) -> Self {
        let _ = fs::remove_file(get_socket_path(store_path));
        Self(SocketPath::new(&get_socket_path(store_path)).and_then(UnixListener::bind).ok())
    }

    /// Drop the returned connection once the store is released.
    pub(crate) async fn accept_request(&self) -> UnixStream {
        let Some(listener) = &self.0 else { return pending().await };
        let Ok((connection, _)) = listener.accept().await else { return pending().await };
        connection
    }
}
