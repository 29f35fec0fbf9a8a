//! One Socket Mode connection. An event is acknowledged only once it is stored, so Slack redelivers events that a crash
//! loses.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, SinkExt, StreamExt};
use reqwest::Client;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::event::{Envelope, SocketEvent};
use crate::common::http;
use crate::common::http::WebSocket;
use crate::common::reconnect::Disconnect;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// The next socket is not read meanwhile, and its events must be acknowledged within three seconds.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_UNANSWERED_PINGS: u32 = 2;
const MAX_UNACKNOWLEDGED: usize = 10_000;

pub(super) struct Socket {
    stream: WebSocket,
    pings: Interval,
    unanswered_pings: u32,
    /// Each future yields its envelope's id once that may be acknowledged.
    pending_acks: FuturesUnordered<BoxFuture<'static, Option<String>>>,
}

impl Socket {
    /// Also returns how many sockets the app has now.
    pub(super) async fn open(client: &Client, url: &str) -> Result<(Self, u32), Disconnect> {
        let handshake = async {
            let mut stream = http::connect_websocket(client, url.parse().map_err(Disconnect::dropped)?)
                .await
                .map_err(Disconnect::dropped)?;
            loop {
                match decode_frame(stream.next().await)? {
                    Some(hello) if hello.kind == "hello" => return Ok((stream, hello.num_connections)),
                    Some(other) if other.kind == "disconnect" => {
                        return Err(Disconnect::dropped("Slack rejected the connection"));
                    }
                    _ => {}
                }
            }
        };
        let (stream, socket_count) = timeout(HELLO_TIMEOUT, handshake)
            .await
            .map_err(|_| Disconnect::dropped("timed out waiting for Slack's hello frame"))??;
        let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok((Self { stream, pings, unanswered_pings: 0, pending_acks: FuturesUnordered::new() }, socket_count))
    }

    /// Returns `Ok` when Slack is about to close this socket and asks for a new one.
    pub(super) async fn serve(&mut self, event_sender: &mpsc::Sender<SocketEvent>) -> Result<(), Disconnect> {
        while self.process_next(event_sender).await?.is_continue() {}
        Ok(())
    }

    /// Forwards and acknowledges the events that are in transit. Slack redelivers any message that this misses.
    pub(super) async fn drain(mut self, event_sender: &mpsc::Sender<SocketEvent>) {
        let draining = async {
            // The pong follows every frame that Slack has sent.
            self.unanswered_pings = 1;
            self.send(Frame::Ping(Default::default())).await?;
            while self.unanswered_pings > 0 || !self.pending_acks.is_empty() {
                let _ = self.process_next(event_sender).await?;
            }
            Ok::<_, Disconnect>(())
        };
        let _ = timeout(DRAIN_TIMEOUT, draining).await;
    }

    async fn process_next(&mut self, event_sender: &mpsc::Sender<SocketEvent>) -> Result<ControlFlow<()>, Disconnect> {
        tokio::select! {
            biased;
            Some(stored) = self.pending_acks.next() => self.acknowledge(stored).await?,
            frame = self.stream.next() => {
                if let Some(Ok(Frame::Pong(_))) = frame {
                    self.unanswered_pings = 0;
                    forward_event(event_sender, SocketEvent::Alive(SystemTime::now().into()))?;
                }
                match decode_frame(frame)? {
                    Some(envelope) if envelope.kind == "disconnect" => return Ok(ControlFlow::Break(())),
                    Some(envelope) => self.handle_envelope(envelope, event_sender).await?,
                    None => {}
                }
            }
            _ = self.pings.tick() => {
                self.unanswered_pings += 1;
                if self.unanswered_pings > MAX_UNANSWERED_PINGS {
                    return Err(Disconnect::dropped("Slack stopped answering pings"));
                }
                self.send(Frame::Ping(Default::default())).await?;
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn handle_envelope(
        &mut self,
        envelope: Envelope,
        event_sender: &mpsc::Sender<SocketEvent>,
    ) -> Result<(), Disconnect> {
        let Some(event) = envelope.decode_event() else { return self.acknowledge(envelope.envelope_id).await };
        let is_redeliverable = matches!(event, SocketEvent::Message(_));
        forward_event(event_sender, event)?;
        if !is_redeliverable {
            // Slack never redelivers an interaction, and shows it as failed after three seconds.
            return self.acknowledge(envelope.envelope_id).await;
        }
        let (barrier, stored) = oneshot::channel();
        if self.pending_acks.len() < MAX_UNACKNOWLEDGED {
            self.pending_acks.push(stored.map(|stored| stored.ok().and(envelope.envelope_id)).boxed());
            forward_event(event_sender, SocketEvent::Barrier(barrier))?;
        }
        Ok(())
    }

    async fn acknowledge(&mut self, envelope: Option<String>) -> Result<(), Disconnect> {
        let Some(id) = envelope else { return Ok(()) };
        self.send(Frame::text(json!({ "envelope_id": id }).to_string())).await
    }

    async fn send(&mut self, frame: Frame) -> Result<(), Disconnect> {
        timeout(PING_INTERVAL, self.stream.send(frame))
            .await
            .map_err(|_| Disconnect::dropped("timed out sending a frame to Slack"))?
            .map_err(Disconnect::dropped)
    }
}

/// If the queue is full, drops the connection. The backfill recovers the missed messages.
pub(super) fn forward_event(event_sender: &mpsc::Sender<SocketEvent>, event: SocketEvent) -> Result<(), Disconnect> {
    event_sender.try_send(event).map_err(|_| Disconnect::queue_full())
}

fn decode_frame(frame: Option<Result<Frame, impl Display>>) -> Result<Option<Envelope>, Disconnect> {
    let envelope: Envelope = match frame.transpose().map_err(Disconnect::dropped)? {
        Some(Frame::Text(text)) => serde_json::from_str(&text).unwrap_or_default(),
        Some(Frame::Close(_)) | None => return Err(Disconnect::dropped("Slack closed the connection")),
        Some(_) => return Ok(None),
    };
    match (envelope.kind.as_str(), envelope.reason.as_str()) {
        ("disconnect", "link_disabled") => Err(Disconnect::Fatal(
            "Socket Mode is disabled for this Slack app. Enable it in the app's settings, and restart.".into(),
        )),

        _ => Ok(Some(envelope)),
    }
}
