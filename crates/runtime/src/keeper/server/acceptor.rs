//! The keeper's non-blocking socket: peer authorization, and the output position of the one attached gateway.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::geteuid;
use threadbound_core::network::Endpoint;

use crate::keeper::keeper_dir::KeeperDir;
use crate::keeper::spool::Cursor;
use crate::keeper::tree::{is_agent_process, is_hidden_outsider};
use crate::keeper::wire::{Decoder, Encoder, Message};
use crate::os;

/// The limit on connections that have not attached yet. A new one evicts the oldest.
const MAX_PENDING_CONNECTIONS: usize = 8;

pub(super) struct Acceptor {
    pub listener: UnixListener,
    pub pending: VecDeque<Connection>,
}

impl Acceptor {
    pub(super) fn accept_connection(&mut self, keeper_dir: &KeeperDir, unread_bytes: u64) {
        let Ok((stream, _)) = self.listener.accept() else { return };
        if !is_peer_allowed(keeper_dir, &stream) || stream.set_nonblocking(true).is_err() {
            return;
        }
        let mut connection = Connection { stream, decoder: Decoder::default(), encoder: Encoder::default() };
        connection.send(Message::Hello { unread_bytes });
        if self.pending.len() == MAX_PENDING_CONNECTIONS {
            self.pending.pop_front();
        }
        self.pending.push_back(connection);
    }

    /// Returns the newest connection that sent `Attach`, with its start position and its remaining messages. Older
    /// connections are closed.
    pub(super) fn take_attach_request(&mut self, buffer: &mut [u8]) -> Option<(Connection, u64, Vec<Message>)> {
        for index in (0..self.pending.len()).rev() {
            let messages = self.pending[index].receive(buffer);
            match messages.as_deref() {
                Some([]) => {}
                Some(&[Message::Attach { start_position }, ..]) => {
                    return Some((self.pending.drain(..=index).next_back()?, start_position, messages?.split_off(1)));
                }
                _ => drop(self.pending.remove(index)),
            }
        }
        None
    }
}

/// If `/proc` is mounted with `hidepid`, a gateway cannot be inspected, since it is non-dumpable.
fn is_peer_allowed(keeper_dir: &KeeperDir, stream: &UnixStream) -> bool {
    os::get_peer(stream).is_ok_and(|peer| {
        peer.user == geteuid().as_raw()
            && (is_hidden_outsider(keeper_dir.parent_dir(), peer.pid)
                || !is_agent_process(keeper_dir.parent_dir(), peer.pid))
    })
}

pub(super) struct Connection {
    pub stream: UnixStream,
    decoder: Decoder,
    encoder: Encoder,
}

impl Connection {
    /// Returns the complete messages received so far, or `None` if the connection is closed.
    pub(super) fn receive(&mut self, buffer: &mut [u8]) -> Option<Vec<Message>> {
        let mut input = match self.stream.read(buffer) {
            Ok(count @ 1..) => &buffer[..count],
            Err(error) if error.kind() == ErrorKind::WouldBlock => &[],
            _ => return None,
        };
        std::iter::from_fn(|| self.decoder.decode_next(&mut input).transpose()).collect::<Result<_, _>>().ok()
    }

    pub(super) fn has_unsent_bytes(&self) -> bool {
        !self.encoder.is_empty()
    }

    pub(super) fn send(&mut self, message: Message) {
        self.encoder.push(message);
        // A write error is detected again by the next read.
        let _ = self.flush();
    }

    /// A connection that fails is shut but kept, so that the gateway's last requests are still read.
    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush(|bytes| self.stream.write(bytes)).inspect_err(|_| drop(self.stream.shutdown(Shutdown::Both)))
    }
}

/// The attached gateway.
pub(super) struct AttachedGateway {
    pub connection: Connection,
    /// `None` once the spool is found to be truncated.
    pub cursor: Option<Cursor>,
    /// The position at which to send `CaughtUp`.
    pub catch_up_position: Option<u64>,
    pub wants_credit: bool,
    /// The proxy's latest state, until it is sent. A slow gateway skips the states in between.
    pub waiting_hosts: Option<Vec<Endpoint>>,
}

impl AttachedGateway {
    /// Sends the spool up to `end`, or until the socket would block.
    pub(super) fn send_output(&mut self, end: u64, last_accepted_frame: u64) {
        while self.connection.flush().is_ok()
            && !self.connection.has_unsent_bytes()
            && let Some(cursor) = &mut self.cursor
        {
            let position = cursor.position();
            let message = if let Some(hosts) = self.waiting_hosts.take() {
                Message::WaitingHosts(hosts)
            } else if position <= end && self.catch_up_position.take_if(|target| position >= *target).is_some() {
                Message::CaughtUp
            } else if position == end {
                return;
            } else {
                match cursor.read(end) {
                    bytes if bytes.is_empty() => {
                        self.cursor = None;
                        Message::SpoolTruncated
                    }
                    bytes => Message::Output { last_accepted_frame, bytes },
                }
            };
            self.connection.encoder.push(message);
        }
    }
}
