//! Gateway sockets and sessions. A session numbers and keeps its events, so that it can be resumed.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::traffic::Traffic;
use crate::discord::model::fixture_ids::BOT;

pub(crate) const GUILDS: u64 = 1;
pub(crate) const GUILD_MESSAGES: u64 = 1 << 9;
pub(crate) const GUILD_TYPING: u64 = 1 << 11;
pub(crate) const DIRECT_MESSAGES: u64 = 1 << 12;
pub(crate) const DIRECT_TYPING: u64 = 1 << 14;
pub(crate) const MESSAGE_CONTENT: u64 = 1 << 15;

/// Counters of the bot's Gateway activity.
#[derive(Clone, Debug, Default)]
pub struct GatewayStats {
    pub connections: Vec<Instant>,
    /// Attempts, including rejected ones.
    pub identifies: usize,
    /// Attempts, including rejected ones.
    pub resumes: usize,
    pub heartbeats: usize,
    /// The codes with which the bot closed its sockets.
    pub close_codes: Vec<u16>,
}

pub(crate) enum Frame {
    Json(Value),
    Close(u16),
}

struct Session {
    intents: u64,
    socket: Option<usize>,
    events: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct Sockets {
    pub(crate) stats: GatewayStats,
    /// `None` unless a test records it.
    pub(crate) traffic: Option<Traffic>,
    /// Dropping a sender disconnects its socket.
    open: BTreeMap<usize, UnboundedSender<Frame>>,
    sessions: BTreeMap<String, Session>,
}

impl Sockets {
    pub(crate) fn accept(&mut self, frames: UnboundedSender<Frame>) -> usize {
        self.stats.connections.push(Instant::now());
        let socket = self.stats.connections.len();
        self.open.insert(socket, frames);
        socket
    }

    pub(crate) fn open_socket_ids(&self) -> Vec<usize> {
        self.open.keys().copied().collect()
    }

    pub(crate) fn send(&self, socket: usize, frame: Frame) {
        if let Some(frames) = self.open.get(&socket) {
            // A socket that has just ended loses the frame, as a real one would.
            frames.send(frame).ok();
        }
    }

    pub(crate) fn send_op(&self, socket: usize, op: u8, data: Value) {
        self.send(socket, Frame::Json(json!({ "op": op, "d": data, "s": null, "t": null })));
    }

    pub(crate) fn close(&mut self, socket: usize, code: u16) {
        self.send(socket, Frame::Close(code));
        if [4004, 4007, 4009].contains(&code) {
            self.end_session_on(socket);
        }
        self.disconnect(socket);
    }

    pub(crate) fn handle_bot_close(&mut self, socket: usize, code: u16) {
        self.stats.close_codes.push(code);
        if [1000, 1001].contains(&code) {
            self.end_session_on(socket);
        }
        self.disconnect(socket);
    }

    pub(crate) fn disconnect(&mut self, socket: usize) {
        self.open.remove(&socket);
        for session in self.sessions.values_mut() {
            session.socket.take_if(|current| *current == socket);
        }
    }

    fn end_session_on(&mut self, socket: usize) {
        self.sessions.retain(|_, session| session.socket != Some(socket));
    }

    pub(crate) fn invalidate_sessions(&mut self) {
        for socket in std::mem::take(&mut self.sessions).values().filter_map(|session| session.socket) {
            self.send_op(socket, 9, false.into());
        }
    }

    pub(crate) fn has_session(&self, socket: usize) -> bool {
        self.sessions.values().any(|session| session.socket == Some(socket))
    }

    pub(crate) fn any_session_connected(&self) -> bool {
        self.sessions.values().any(|session| session.socket.is_some())
    }

    pub(crate) fn start_session(&mut self, socket: usize, intents: u64) -> String {
        let id = format!("{:032x}", self.stats.identifies);
        self.sessions.insert(id.clone(), Session { intents, socket: Some(socket), events: Vec::new() });
        id
    }

    pub(crate) fn resume(&mut self, socket: usize, id: &str, seq: usize) {
        let Some(session) = self.sessions.get_mut(id) else { return self.send_op(socket, 9, false.into()) };
        let missed = session.events.get(seq..).map(<[Value]>::to_vec);
        if let Some(previous) = session.socket.replace(socket) {
            self.disconnect(previous);
        }
        let Some(missed) = missed else { return self.close(socket, 4007) };
        for event in missed.into_iter().filter(|event| event["t"] != "RESUMED") {
            self.send(socket, Frame::Json(event));
        }
        self.dispatch_to(id, "RESUMED", json!({}));
    }

    /// Dispatches an event to every session that has `intent`, connected or not.
    pub(crate) fn dispatch(&mut self, intent: u64, name: &str, data: &Value) {
        let subscribed = self.sessions.iter().filter(|(_, session)| session.intents & intent == intent);
        let subscribed: Vec<_> = subscribed.map(|(id, session)| (id.clone(), session.intents)).collect();
        for (id, intents) in subscribed {
            let strips_content = intent == GUILD_MESSAGES && intents & MESSAGE_CONTENT == 0;
            self.dispatch_to(&id, name, if strips_content { without_content(data.clone()) } else { data.clone() });
        }
    }

    pub(crate) fn dispatch_to(&mut self, id: &str, name: &str, data: Value) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let event = json!({ "op": 0, "t": name, "s": session.events.len() + 1, "d": data });
        session.events.push(event.clone());
        if let Some(traffic) = &mut self.traffic {
            traffic.events.push(event.clone());
        }
        if let Some(socket) = session.socket {
            self.send(socket, Frame::Json(event));
        }
    }
}

/// Without the intent, the bot reads only its own guild messages and those that mention it.
fn without_content(mut message: Value) -> Value {
    let mentions = message["mentions"].as_array().into_iter().flatten();
    let involves_bot = mentions.chain([&message["author"]]).any(|user| user["id"] == json!(BOT));
    if !involves_bot && message["content"].is_string() {
        message["content"] = "".into();
        for field in ["attachments", "embeds", "components"] {
            message[field] = json!([]);
        }
    }
    message
}
