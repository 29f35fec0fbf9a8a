//! The request with which a gateway asks the fork server for a keeper.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::connection::Incarnation;

/// The fork server's first argument. The parent of the keeper directories follows.
pub(crate) const SUBCOMMAND: &str = "keeper";
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(2));

/// Passed to a keeper in addition to its `LaunchSpec`. `env` holds the agent's credentials, so it is written only to an
/// unnamed file.
#[derive(Serialize, Deserialize)]
pub(crate) struct LaunchEnv {
    pub incarnation: Incarnation,
    pub env: BTreeMap<String, String>,
}

/// Sent as one byte on the fork server's socket, with these two descriptors attached. The fork server
/// acknowledges it with one byte.
pub(crate) struct ForkRequest {
    pub listener: UnixListener,
    env_file: File,
}

impl ForkRequest {
    pub(crate) fn new(directory: &Path, listener: UnixListener, launch_env: &LaunchEnv) -> io::Result<Self> {
        let mut file = tempfile::tempfile_in(directory)?;
        file.write_all(&serde_json::to_vec(launch_env)?)?;
        file.rewind()?;
        Ok(Self { listener, env_file: file })
    }

    pub(crate) fn read_launch_env(&self) -> io::Result<LaunchEnv> {
        Ok(serde_json::from_str(&io::read_to_string(&self.env_file)?)?)
    }

    pub(crate) fn send(&self, socket: &UnixStream) -> io::Result<()> {
        let (mut buffer, descriptors) =
            ([MaybeUninit::uninit(); CONTROL_BYTES], [self.listener.as_fd(), self.env_file.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut buffer);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Ok(())
    }

    /// Returns `None` if `socket` is closed.
    pub(crate) fn receive(socket: impl AsFd) -> io::Result<Option<Self>> {
        let mut buffer = [MaybeUninit::uninit(); CONTROL_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut buffer);
        recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
        let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else { return Ok(None) };
        let build_request =
            |(listener, env_file): (OwnedFd, OwnedFd)| Self { listener: listener.into(), env_file: env_file.into() };
        Ok(descriptors.next().zip(descriptors.next()).map(build_request))
    }
}
