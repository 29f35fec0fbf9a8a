//! Maintains a session with Discord, reconnecting as needed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};

use super::checkpoint::Session;
use super::disconnect::{SocketError, dropped_error, should_resume};
use super::event::{GatewayEvent, SequencedEvent};
use super::identify_limiter::IdentifyLimiter;
use super::socket::{IDENTIFY, RESUME, Socket, SocketEvent};
use super::{event, identify_limiter};
use crate::channel::Inbox;
use crate::common::reconnect::{Connection, ConnectionState, Disconnect};
use crate::common::retry::Backoff;
use crate::discord::bot::Bot;
use crate::discord::client::ApiRequest;
use crate::discord::error::TOKEN_REJECTED;
use crate::discord::ids::Snowflake;
use crate::discord::interactions::Arrival;
use crate::discord::wire;
use crate::discord::wire::GatewayBotResponse;

/// Guilds; messages and typing, in guilds and direct; and message content.
const INTENTS: u32 = 1 | 1 << 9 | 1 << 11 | 1 << 12 | 1 << 14 | 1 << 15;
/// How long Discord may take to start a session or to replay one. An interrupted replay continues on the next
/// connection.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// Session starts that are left unused, for whatever else uses the token.
const RESERVED_SESSION_STARTS: u32 = 5;

pub(super) struct ConnectionSupervisor<'a> {
    pub bot: &'a Arc<Bot>,
    pub inbox: &'a dyn Inbox,
    pub event_sender: mpsc::Sender<SequencedEvent>,
    /// Receives the application id whenever a session is established.
    pub application: &'a watch::Sender<Option<Snowflake>>,
    pub session: Option<Session>,
}

impl Connection for ConnectionSupervisor<'_> {
    const FAILURE_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(20));
    const FLAP_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(2));

    async fn serve(&mut self, state: &mut ConnectionState<'_>) -> Result<Infallible, Disconnect> {
        let Err(error) = self.receive_events(state).await;
        Err(match error {
            SocketError::SessionInvalid => {
                self.session = None;
                Disconnect::dropped("Discord ended the session")
            }
            SocketError::TokenRejected => {
                let token_status = &self.bot.api.token_status;
                token_status.mark_rejected(TOKEN_REJECTED);
                Disconnect::Fatal(token_status.wait_for_rejection().await)
            }
            SocketError::Other(disconnect) => disconnect,
        })
    }
}

impl ConnectionSupervisor<'_> {
    async fn receive_events(&mut self, state: &mut ConnectionState<'_>) -> Result<Infallible, SocketError> {
        let (mut socket, mut seq) = match self.session.as_ref().filter(|_| should_resume(state.failure_count())) {
            Some(session) => (self.resume(session).await?, Some(session.seq)),
            None => (self.identify(state).await?, None),
        };
        let deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        loop {
            let socket_event = if state.is_connected() {
                socket.next_event(seq).await
            } else {
                timeout_at(deadline, socket.next_event(seq))
                    .await
                    .map_err(|_| dropped_error("the handshake timed out"))?
            };
            match (socket_event?, seq) {
                (SocketEvent::Dispatch { seq: number, name, data }, _) => {
                    self.dispatch(number, &name, &data, state)?;
                    seq = Some(number);
                }
                // During a replay, older events are still to come.
                (SocketEvent::HeartbeatAcked(time), Some(seq)) if state.is_connected() => {
                    self.forward_event(seq, GatewayEvent::HeartbeatAcked(time))?
                }
                (SocketEvent::HeartbeatAcked(_), _) => {}
            }
        }
    }

    async fn resume(&self, session: &Session) -> Result<Socket, SocketError> {
        let mut socket = Socket::open(&self.bot.client, &session.resume_url).await?;
        let resume = json!({ "token": self.bot.token.expose(), "session_id": session.id, "seq": session.seq });
        socket.send(RESUME, resume).await?;
        self.forward_event(session.seq, GatewayEvent::Resuming)?;
        Ok(socket)
    }

    async fn identify(&self, state: &ConnectionState<'_>) -> Result<Socket, SocketError> {
        let limiter = IdentifyLimiter::from_state(
            self.inbox.get_state(identify_limiter::STATE_KEY).await.map_err(dropped_error)?.as_deref(),
        );
        state
            .wait_degraded(
                "The limit on new Discord connections is reached",
                limiter.get_delay(SystemTime::now().into()),
            )
            .await;
        let mut socket = Socket::open(&self.bot.client, &self.fetch_gateway_url().await?).await?;
        self.inbox
            .set_state(identify_limiter::STATE_KEY, limiter.acquire(SystemTime::now().into()))
            .await
            .map_err(dropped_error)?;
        let properties = json!({ "os": std::env::consts::OS, "browser": "threadbound", "device": "threadbound" });
        let identify = json!({ "token": self.bot.token.expose(), "intents": INTENTS, "properties": properties });
        socket.send(IDENTIFY, identify).await?;
        Ok(socket)
    }

    /// Returns the gateway URL, if Discord allows another session.
    async fn fetch_gateway_url(&self) -> Result<String, Disconnect> {
        let GatewayBotResponse { url, session_start_limit: limit } =
            self.bot.api.fetch(ApiRequest::get("/gateway/bot", &[])).await?;
        if limit.remaining <= RESERVED_SESSION_STARTS {
            let delay = Duration::from_millis(limit.reset_after);
            return Err(Disconnect::RateLimited { reason: "Discord's daily limit on new sessions is reached", delay });
        }
        Ok(url)
    }

    fn dispatch(
        &mut self,
        seq: u64,
        name: &str,
        data: &RawValue,
        state: &mut ConnectionState<'_>,
    ) -> Result<(), SocketError> {
        match name {
            "READY" => {
                self.begin_session(seq, serde_json::from_str(data.get()).map_err(dropped_error)?)?;
                self.mark_connected(state);
            }
            "RESUMED" => {
                self.forward_event(seq, GatewayEvent::Resumed)?;
                self.mark_connected(state);
            }
            _ => {
                let arrival = if state.is_connected() { Arrival::Live } else { Arrival::Replayed };
                match event::decode_event(self.bot, name, data, arrival) {
                    Ok(Some(event)) => self.forward_event(seq, event)?,
                    Ok(None) => {}
                    Err(error) => tracing::warn!(name, %error, "skipped an undecodable event from Discord"),
                }
            }
        }
        if let Some(session) = &mut self.session {
            session.seq = seq;
        }
        Ok(())
    }

    fn begin_session(&mut self, seq: u64, ready: wire::Ready) -> Result<(), SocketError> {
        let session = Session {
            id: ready.session_id,
            resume_url: ready.resume_gateway_url,
            seq,
            bot: ready.user.id,
            application: ready.application.id,
            fingerprint: self.bot.fingerprint.clone(),
        };
        let guilds = ready.guilds.iter().map(|guild| guild.id).collect();
        self.forward_event(seq, GatewayEvent::Ready { session: session.clone(), guilds })?;
        self.bot.cache().bot_id = Some(session.bot);
        self.session = Some(session);
        Ok(())
    }

    fn mark_connected(&self, state: &mut ConnectionState<'_>) {
        self.application.send_replace(self.session.as_ref().map(|session| session.application));
        state.mark_connected();
    }

    /// If the queue is full, drops the connection. Resuming replays the event.
    fn forward_event(&self, seq: u64, event: GatewayEvent) -> Result<(), SocketError> {
        self.event_sender.try_send((seq, event)).map_err(|_| Disconnect::queue_full().into())
    }
}
