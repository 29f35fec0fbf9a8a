//! The client of the fork server. One process forks all keepers, so that they share the program's relocated data, which
//! would otherwise be most of each keeper's memory.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::keeper::fork_request::{ForkRequest, SUBCOMMAND};
use crate::keeper::keeper_dir::ENV_MARKER;
use crate::os;

/// A fork server that blocks a write for this long is replaced.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
/// So is one that takes this long to acknowledge a request, which it may still serve.
const ACK_TIMEOUT: Duration = Duration::from_secs(10);
/// A signal can end a new fork server before it has read its first request.
const MAX_START_ATTEMPTS: usize = 3;

/// The gateway's end of the socket. The fork server exits with its last keeper, so it is started on demand.
#[derive(Default)]
pub(crate) struct ForkServerClient(Option<UnixStream>);

impl ForkServerClient {
    /// Returns once a fork server holds the request's descriptors. Until then the caller's copies keep them open: macOS
    /// can close a socket that only a message in transit refers to.
    pub(crate) fn request_fork(&mut self, directory: &Path, request: &ForkRequest) -> io::Result<()> {
        if self.0.take().is_some_and(|socket| request.send(&socket).is_ok() && self.wait_for_ack(socket)) {
            return Ok(());
        }
        for _ in 0..MAX_START_ATTEMPTS {
            if self.wait_for_ack(start_server(directory, request)?) {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("the fork server exited at startup {MAX_START_ATTEMPTS} times")))
    }

    /// Returns `false` if the fork server exited without forking, so that the request can be repeated.
    fn wait_for_ack(&mut self, mut socket: UnixStream) -> bool {
        match socket.read_exact(&mut [0]) {
            Ok(()) => {
                self.0 = Some(socket);
                true
            }
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut),
        }
    }
}

fn start_server(directory: &Path, request: &ForkRequest) -> io::Result<UnixStream> {
    let (socket, server_socket) = UnixStream::pair()?;
    socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
    socket.set_read_timeout(Some(ACK_TIMEOUT))?;
    request.send(&socket)?;
    let server = tokio::process::Command::new(os::get_current_exe()?)
        .arg0("threadbound")
        .arg(SUBCOMMAND)
        .arg(directory)
        .env_clear()
        // No incarnation has this name. Every keeper inherits the marker, which associates it with `directory`.
        .env(ENV_MARKER, directory.join(".nursery"))
        .process_group(0)
        .stdin(OwnedFd::from(server_socket))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    // Tokio reaps a dropped child when it exits.
    drop(server);
    Ok(socket)
}
