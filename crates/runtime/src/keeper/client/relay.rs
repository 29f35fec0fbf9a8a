//! The task behind a `KeeperConnection`. It relays requests and output while the keeper runs, then reads the remaining
//! output from the spool.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Interval, MissedTickBehavior};

use super::outbound::OutboundQueue;
use super::shutdown;
use crate::keeper::connection::{ExitInfo, ExitReason, KeeperEvent, KeeperRequest};
use crate::keeper::keeper_dir::{ExitRecord, KeeperDir};
use crate::keeper::spool::Cursor;
use crate::keeper::tree::{self, TreeIdentity};
use crate::keeper::wire::{CHUNK_BYTES, Decoder, Message, ProtocolError};
use crate::util::blocking;

/// A heartbeat tick that is this late means that the process was frozen.
const FREEZE_THRESHOLD: Duration = Duration::from_secs(2);
const RESUME_DELAY: Duration = Duration::from_millis(20);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long to keep sending queued requests after the `KeeperConnection` is dropped.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Relay {
    keeper_dir: KeeperDir,
    position: u64,
    last_accepted_frame: u64,
    requests: mpsc::UnboundedReceiver<KeeperRequest>,
    /// Requests made before the handshake completed.
    queued_messages: Vec<Message>,
    events: mpsc::Sender<KeeperEvent>,
}

/// Why the relay stopped using the socket.
enum Disconnect {
    /// The `KeeperConnection` was dropped, or the socket broke while the keeper was running.
    Detached,
    /// The keeper has exited, or must be killed.
    KeeperGone,
}

impl Relay {
    pub(super) fn new(
        keeper_dir: KeeperDir,
        start_position: u64,
        requests: mpsc::UnboundedReceiver<KeeperRequest>,
        events: mpsc::Sender<KeeperEvent>,
    ) -> Self {
        Self {
            keeper_dir,
            position: start_position,
            last_accepted_frame: 0,
            requests,
            queued_messages: Vec::new(),
            events,
        }
    }

    pub(super) async fn run(mut self) {
        if let Err(Disconnect::KeeperGone) = self.relay_messages().await {
            self.drain_spool().await;
        }
    }

    async fn relay_messages(&mut self) -> Result<(), Disconnect> {
        let (stream, unread_bytes) = self.connect().await?;
        self.run_connection(stream, unread_bytes).await?;
        // Only a new handshake distinguishes an evicted connection from a dead keeper.
        self.connect().await.map(drop)
    }

    async fn connect(&mut self) -> Result<(UnixStream, u64), Disconnect> {
        let mut pending_handshake = std::pin::pin!(handshake(&self.keeper_dir));
        loop {
            tokio::select! {
                biased;
                Some(request) = self.requests.recv() => self.queued_messages.push(convert_request(request)?),
                () = self.events.closed() => return Err(Disconnect::Detached),
                result = &mut pending_handshake => return result.ok_or(Disconnect::KeeperGone),
            }
        }
    }

    /// Returns when the connection breaks.
    async fn run_connection(&mut self, stream: UnixStream, unread_bytes: u64) -> Result<(), Disconnect> {
        let mut outbound = OutboundQueue::attach(self.position, unread_bytes);
        self.queued_messages.drain(..).for_each(|message| outbound.push(message));
        let (mut decoder, mut inbound) = (Decoder::default(), VecDeque::new());
        let mut heartbeat = None;
        loop {
            if outbound.encoder.flush(|bytes| stream.try_write(bytes)).is_err() {
                return Ok(());
            }
            tokio::select! {
                biased;
                Some(request) = self.requests.recv() => outbound.push(convert_request(request)?),
                () = self.events.closed() => break,
                // This task never waits for a commit or a reader, so heartbeats stop only if the gateway has stopped.
                Some(()) = wait_for_heartbeat(&mut heartbeat) => outbound.push(Message::Heartbeat),
                Ok(permit) = self.events.reserve(), if !inbound.is_empty() => match inbound.pop_front() {
                    Some(Message::Output { last_accepted_frame, bytes }) => {
                        self.position += bytes.len() as u64;
                        self.last_accepted_frame = last_accepted_frame;
                        permit.send(KeeperEvent::Output { bytes, last_accepted_frame });
                    }
                    Some(Message::CaughtUp) => permit.send(KeeperEvent::CaughtUp),
                    Some(Message::WaitingHosts(hosts)) => permit.send(KeeperEvent::WaitingHosts(hosts)),
                    Some(Message::Credit) => outbound.handle_credit(),
                    _ => return Err(Disconnect::KeeperGone),
                },
                _ = stream.writable(), if !outbound.encoder.is_empty() => {}
                _ = stream.readable(), if inbound.is_empty() => {
                    let mut buffer = [0; CHUNK_BYTES];
                    let mut input = match stream.try_read(&mut buffer) {
                        Ok(count @ 1..) => &buffer[..count],
                        Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                        _ => return Ok(()),
                    };
                    while let Some(message) = decoder.decode_next(&mut input).map_err(|ProtocolError| Disconnect::KeeperGone)? {
                        match message {
                            Message::HeartbeatInterval(period) => heartbeat = Some(create_heartbeat_interval(period)),
                            other => inbound.push_back(other),
                        }
                    }
                }
            }
        }
        let flush = async {
            while !outbound.encoder.is_empty() {
                stream.writable().await?;
                outbound.encoder.flush(|bytes| stream.try_write(bytes))?;
            }
            io::Result::Ok(())
        };
        // The next connection resends any request that was not sent.
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, flush).await;
        Err(Disconnect::Detached)
    }

    /// Returns `None` if the `KeeperConnection` is dropped or the runtime shuts down.
    async fn drain_spool(self) -> Option<()> {
        let Self { keeper_dir, position, last_accepted_frame, events, .. } = self;
        let mut cursor = Cursor::new(keeper_dir.clone(), position);
        let (exit_record, never_ran, is_cancelled) = spawn_blocking(move || {
            if keeper_dir.read_record::<ExitRecord>().is_err() {
                tree::kill_keeper_and_tree(&keeper_dir);
            }
            let never_ran = position == 0 && keeper_dir.0.exists() && !keeper_dir.has_record::<TreeIdentity>();
            (keeper_dir.read_record::<ExitRecord>().ok(), never_ran, shutdown::is_cancelled(&keeper_dir))
        })
        .await
        .ok()?;
        let lost = ExitInfo {
            reason: ExitReason::KeeperLost,
            stderr: String::new(),
            last_written_frame: never_ran.then_some(0),
        };
        let ExitRecord { mut exit, last_accepted_frame, output_length, wrote_nul } = exit_record
            .unwrap_or(ExitRecord { exit: lost, last_accepted_frame, output_length: u64::MAX, wrote_nul: false });
        let mut delivered = position;
        while delivered < output_length && delivered == cursor.position() {
            let mut bytes;
            (bytes, cursor) = spawn_blocking(move || (cursor.read(output_length), cursor)).await.ok()?;
            bytes.truncate(bytes.iter().position(|&byte| byte == 0 && !wrote_nul).unwrap_or(bytes.len()));
            if bytes.is_empty() {
                break;
            }
            delivered += bytes.len() as u64;
            events.send(KeeperEvent::Output { bytes, last_accepted_frame }).await.ok()?;
        }
        if is_cancelled {
            exit.reason = ExitReason::Cancelled;
        } else if delivered != output_length {
            exit.reason = ExitReason::KeeperLost;
        }
        events.send(KeeperEvent::Exit(exit)).await.ok()
    }
}

fn create_heartbeat_interval(period: Duration) -> Interval {
    let period = period.max(MIN_RETRY_DELAY);
    let mut heartbeat = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    heartbeat
}

async fn wait_for_heartbeat(heartbeat: &mut Option<Interval>) -> Option<()> {
    let heartbeat = heartbeat.as_mut()?;
    // After a freeze, let the node detect an expired lease first. A heartbeat would restart the grace period.
    while heartbeat.tick().await.elapsed() > FREEZE_THRESHOLD {
        heartbeat.reset_after(RESUME_DELAY);
    }
    Some(())
}

fn convert_request(request: KeeperRequest) -> Result<Message, Disconnect> {
    match request {
        KeeperRequest::Frame { number, bytes } => Ok(Message::Frame { number, bytes }),
        KeeperRequest::Ack(position) => Ok(Message::Ack(position)),
        KeeperRequest::SetHostRules(rules) => Ok(Message::HostRules(rules)),
        KeeperRequest::Stop => Ok(Message::Stop),
        KeeperRequest::Kill => Err(Disconnect::KeeperGone),
    }
}

/// Returns `true` if the connect `error` proves that no keeper is listening. Descriptor exhaustion, for example, does
/// not.
pub(super) fn is_keeper_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

/// Connects, with exponential backoff, until the keeper sends `Hello`. Returns `None` if it has exited or has an
/// unknown version.
async fn handshake(keeper_dir: &KeeperDir) -> Option<(UnixStream, u64)> {
    let mut retry_delay = MIN_RETRY_DELAY;
    let has_exited = || {
        let keeper_dir = keeper_dir.clone();
        blocking::run(move || keeper_dir.has_record::<ExitRecord>())
    };
    while !has_exited().await {
        match connect_once(keeper_dir).await {
            Ok((stream, Ok(Message::Hello { unread_bytes }))) => return Some((stream, unread_bytes)),
            Ok(_) => {
                tracing::warn!(keeper = %keeper_dir.0.display(), "killing a keeper with an unsupported protocol version");
                break;
            }
            Err(error) if is_keeper_absent(&error) => break,
            Err(error) if retry_delay < MAX_RETRY_DELAY && retry_delay * 2 >= MAX_RETRY_DELAY => {
                tracing::warn!(keeper = %keeper_dir.0.display(), %error, "a keeper closed the connection, as it does if an agent started this gateway");
            }
            Err(_) => {}
        }
        tokio::time::sleep(retry_delay).await;
        retry_delay = MAX_RETRY_DELAY.min(retry_delay * 2);
    }
    None
}

async fn connect_once(keeper_dir: &KeeperDir) -> io::Result<(UnixStream, Result<Message, ProtocolError>)> {
    let keeper_dir = keeper_dir.clone();
    let mut stream = UnixStream::connect(&blocking::run(move || keeper_dir.socket_path()).await?).await?;
    let (mut decoder, mut buffer) = (Decoder::default(), [0; 16]);
    loop {
        // A keeper sends nothing between `Hello` and `Attach`, so this cannot read past the first message.
        let count @ 1.. = stream.read(&mut buffer).await? else { return Err(ErrorKind::UnexpectedEof.into()) };
        if let Some(first) = decoder.decode_next(&mut &buffer[..count]).transpose() {
            return Ok((stream, first));
        }
    }
}
