//! The fork server's loop. It forks a keeper for each request, and exits with its last keeper or with its gateway.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};
use rustix::process::{WaitOptions, wait};

use crate::keeper::fork_request::ForkRequest;
use crate::keeper::keeper_dir::{ExitRecord, KeeperDir};
use crate::os::{self, Forked, Signals};

/// Returns the request in each forked keeper, and `None` in the fork server when it should exit.
pub(super) fn run_fork_server(directory: &Path) -> io::Result<Option<ForkRequest>> {
    os::close_inherited_descriptors()?;
    os::set_process_name(c"tb-nursery")?;
    let (mut signals, socket) = (Signals::install_handlers()?, rustix::stdio::stdin());
    loop {
        let mut poll_fds = [socket, signals.as_fd()].map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        retry_on_intr(|| poll(&mut poll_fds, None))?;
        let has_request = !poll_fds[0].revents().is_empty();
        if signals.poll_sigterm() {
            return Ok(None);
        }
        if has_request {
            let Some(request) = ForkRequest::receive(socket)? else { return Ok(None) };
            // The gateway may have exited, or may be too old to read this.
            let _ = send(socket, &[0], SendFlags::DONTWAIT);
            match os::fork() {
                Ok(Forked::Child) => return Ok(Some(request)),
                Ok(Forked::Parent) => {}
                Err(error) => {
                    let keeper_dir = KeeperDir(directory.join(request.read_launch_env()?.incarnation.0));
                    // Without this record the gateway still detects that the keeper is missing, and only the reason is
                    // lost.
                    let _ = keeper_dir
                        .write_record(&ExitRecord::spawn_failed(format!("no keeper could be forked: {error}")));
                }
            }
        }
        if !reap_children() {
            // The gateway sends an unacknowledged request to another fork server.
            return Ok(None);
        }
    }
}

/// Reaps the keepers that have exited. Returns `true` if any remain.
fn reap_children() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            outcome => return outcome.is_ok(),
        }
    }
}
