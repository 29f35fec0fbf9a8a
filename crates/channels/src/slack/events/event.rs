//! The events that the socket forwards to the translator.

use serde::Deserialize;
use serde_json::Value;
use threadbound_core::time::Timestamp;
use tokio::sync::oneshot;

use crate::slack::ids::{Address, Ts};
use crate::slack::wire::{AgentSessionEvent, BlockActions, MessageEvent, SlashCommand};

pub(super) enum SocketEvent {
    /// A socket opened while no other was open, so events may have been missed.
    Connected,
    /// The socket was alive at this time.
    Alive(Timestamp),
    Message(Box<MessageEvent>),
    /// A new message that could not be decoded.
    Undecodable(Address, Ts),
    Command(SlashCommand),
    TitleChanged(AgentSessionEvent),
    BlockActions(Box<BlockActions>),
    /// Fires once all earlier events are stored.
    Barrier(oneshot::Sender<()>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Envelope {
    #[serde(rename = "type")]
    pub kind: String,
    pub envelope_id: Option<String>,
    pub reason: String,
    pub num_connections: u32,
    payload: Value,
}

impl Envelope {
    pub(super) fn decode_event(&self) -> Option<SocketEvent> {
        let (payload, event) = (&self.payload, &self.payload["event"]);
        let decoded = match self.kind.as_str() {
            "events_api" if event["type"] == "message" => Deserialize::deserialize(event).map(SocketEvent::Message),
            "events_api" if event["type"] == "agent_session_stopped" => AgentSessionEvent::deserialize(event)
                .map(|stop| SocketEvent::BlockActions(Box::new(stop.into_stop_press()))),
            "events_api" if event["type"] == "agent_session_title_changed" => {
                Deserialize::deserialize(event).map(SocketEvent::TitleChanged)
            }
            "slash_commands" => Deserialize::deserialize(payload).map(SocketEvent::Command),
            "interactive" if payload["type"] == "block_actions" => {
                Deserialize::deserialize(payload).map(SocketEvent::BlockActions)
            }
            _ => return None,
        };
        decoded
            .inspect_err(|error| tracing::warn!(self.kind, %error, "skipped an undecodable event from Slack"))
            .ok()
            .or_else(|| identify_message(event))
    }
}

/// Locates a user's new message from the few fields that can still be decoded.
fn identify_message(event: &Value) -> Option<SocketEvent> {
    let parse_ts = |field: &str| event[field].as_str()?.parse::<Ts>().ok();
    let ts = parse_ts("ts").filter(|_| event["user"].is_string() && event["bot_id"].is_null())?;
    let thread = parse_ts("thread_ts").filter(|root| *root != ts);
    Some(SocketEvent::Undecodable(Address::new(event["channel"].as_str()?, thread), ts))
}
