//! One WebSocket to Discord: its handshake, heartbeats and frames. It is only ever dropped, never closed, because a
//! normal close code would invalidate the session.

use std::time::{Duration, SystemTime};

use futures_util::{SinkExt, StreamExt};
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use threadbound_core::time::Timestamp;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::disconnect::{SocketError, dropped_error};
use crate::common::http;
use crate::common::http::WebSocket;

const HELLO_TIMEOUT: Duration = Duration::from_secs(12);
/// How long Discord may take to accept a frame or to answer a heartbeat.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(15);

const DISPATCH: u8 = 0;
const HEARTBEAT: u8 = 1;
pub(super) const IDENTIFY: u8 = 2;
pub(super) const RESUME: u8 = 6;
const RECONNECT: u8 = 7;
const INVALID_SESSION: u8 = 9;
const HELLO: u8 = 10;
const HEARTBEAT_ACK: u8 = 11;

#[derive(Deserialize)]
struct Frame {
    op: u8,
    s: Option<u64>,
    t: Option<String>,
    d: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Hello {
    heartbeat_interval: std::num::NonZeroU32,
}

pub(super) enum SocketEvent {
    Dispatch {
        seq: u64,
        name: String,
        data: Box<RawValue>,
    },
    /// The heartbeat that was sent at this time was acknowledged.
    HeartbeatAcked(Timestamp),
}

pub(super) struct Socket {
    stream: WebSocket,
    interval: Duration,
    next_heartbeat: Instant,
    /// The send time and the deadline of the unacknowledged heartbeat.
    unacked_heartbeat: Option<(Timestamp, Instant)>,
}

impl Socket {
    pub(super) async fn open(client: &Client, address: &str) -> Result<Self, SocketError> {
        let mut url = Url::parse(address).map_err(|_| dropped_error("Discord returned an invalid gateway URL"))?;
        url.set_query(Some("v=10&encoding=json"));
        let handshake = async {
            let mut stream = http::connect_websocket(client, url).await.map_err(dropped_error)?;
            let frame = receive_frame(&mut stream).await?;
            let hello =
                frame.d.filter(|_| frame.op == HELLO).and_then(|payload| serde_json::from_str(payload.get()).ok());
            let Hello { heartbeat_interval } =
                hello.ok_or_else(|| dropped_error("the first frame from Discord was not a hello"))?;
            let interval = Duration::from_millis(heartbeat_interval.get().into());
            let next_heartbeat = Instant::now() + interval.mul_f64(fastrand::f64());
            Ok(Self { stream, interval, next_heartbeat, unacked_heartbeat: None })
        };
        timeout(HELLO_TIMEOUT, handshake)
            .await
            .map_err(|_| dropped_error("timed out waiting for Discord's hello frame"))?
    }

    pub(super) async fn send(&mut self, op: u8, data: Value) -> Result<(), SocketError> {
        let frame = Message::text(json!({ "op": op, "d": data }).to_string());
        let sent = timeout(RESPONSE_TIMEOUT, self.stream.send(frame)).await;
        sent.map_err(|_| dropped_error("timed out sending a frame to Discord"))?.map_err(dropped_error)
    }

    /// Sends heartbeats until there is an event to return. `seq` is the sequence number of the last event.
    pub(super) async fn next_event(&mut self, seq: Option<u64>) -> Result<SocketEvent, SocketError> {
        loop {
            // Branch order: a buffered acknowledgement counts even after its deadline, but incoming frames must not
            // starve heartbeats.
            let frame = tokio::select! {
                biased;
                () = sleep_until(self.next_heartbeat), if self.unacked_heartbeat.is_none() => {
                    self.send_heartbeat(seq).await?;
                    continue;
                }
                frame = receive_frame(&mut self.stream) => frame?,
                () = sleep_until(self.unacked_heartbeat.map_or(self.next_heartbeat, |(_, deadline)| deadline)),
                    if self.unacked_heartbeat.is_some() => return Err(dropped_error("Discord stopped acknowledging heartbeats")),
            };
            match frame {
                Frame { op: DISPATCH, s: Some(seq), t: Some(name), d } => {
                    return Ok(SocketEvent::Dispatch { seq, name, data: d.unwrap_or_default() });
                }
                Frame { op: HEARTBEAT, .. } => self.send_heartbeat(seq).await?,
                Frame { op: HEARTBEAT_ACK, .. } => {
                    if let Some((sent_at, _)) = self.unacked_heartbeat.take() {
                        return Ok(SocketEvent::HeartbeatAcked(sent_at));
                    }
                }
                Frame { op: INVALID_SESSION, d, .. } if d.as_ref().is_none_or(|payload| payload.get() != "true") => {
                    return Err(SocketError::SessionInvalid);
                }
                Frame { op: RECONNECT | INVALID_SESSION, .. } => {
                    return Err(dropped_error("Discord asked to reconnect"));
                }
                _ => {}
            }
        }
    }

    async fn send_heartbeat(&mut self, seq: Option<u64>) -> Result<(), SocketError> {
        let now = Instant::now();
        self.next_heartbeat = now + self.interval;
        self.unacked_heartbeat.get_or_insert((SystemTime::now().into(), now + self.interval.min(RESPONSE_TIMEOUT)));
        self.send(HEARTBEAT, seq.into()).await
    }
}

async fn receive_frame(stream: &mut WebSocket) -> Result<Frame, SocketError> {
    loop {
        match stream.next().await.transpose().map_err(dropped_error)? {
            Some(Message::Text(text)) => match serde_json::from_str(&text) {
                Ok(frame) => return Ok(frame),
                Err(error) => tracing::warn!(%error, "skipped an undecodable frame from Discord"),
            },
            Some(Message::Close(Some(close))) => return Err(SocketError::from_close_code(close.code.into())),
            Some(Message::Close(None)) | None => return Err(dropped_error("Discord closed the connection")),
            Some(_) => {}
        }
    }
}
