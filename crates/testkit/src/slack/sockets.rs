//! Socket Mode. An event that was not acknowledged is sent again on the next socket.

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::fixture_ids::{APP, TEAM};

#[derive(Default)]
pub struct Sockets {
    /// Events are kept for a retry, and not sent.
    pub muted: bool,
    /// The next socket is accepted, and sent nothing.
    pub stall_next: bool,
    /// The number of sockets opened so far.
    pub opened_count: usize,
    open: Vec<UnboundedSender<Value>>,
    stalled: Option<UnboundedSender<Value>>,
    ticket_count: usize,
    unused_tickets: Vec<String>,
    envelopes: Vec<Envelope>,
}

struct Envelope {
    json: Value,
    attempts: u32,
    acknowledged: bool,
    /// It is sent again until it is acknowledged.
    needs_redelivery: bool,
}

impl Sockets {
    pub fn connected_count(&self) -> usize {
        self.open.iter().filter(|socket| !socket.is_closed()).count()
    }

    /// Whether the event of the message with this id was acknowledged.
    pub fn is_acknowledged(&self, message: &str) -> bool {
        self.envelopes
            .iter()
            .any(|envelope| envelope.acknowledged && envelope.json["payload"]["event"]["ts"] == message)
    }

    pub fn unacknowledged_count(&self) -> usize {
        self.envelopes.iter().filter(|envelope| !envelope.acknowledged).count()
    }

    pub fn are_commands_acknowledged(&self) -> bool {
        self.envelopes.iter().all(|envelope| envelope.acknowledged || envelope.json["type"] != "slash_commands")
    }

    /// Sends a message's event once more, as if its acknowledgement had been lost.
    pub fn redeliver_event(&mut self, message: &str) {
        let event = self.envelopes.iter().position(|envelope| envelope.json["payload"]["event"]["ts"] == message);
        let event = event.expect("the message had an event");
        self.envelopes[event].acknowledged = false;
        self.deliver_envelope(event);
    }

    /// Stops redelivering all pending events.
    pub fn discard_pending_events(&mut self) {
        self.envelopes.iter_mut().for_each(|envelope| envelope.needs_redelivery = false);
    }

    /// Sends a `disconnect` warning on each socket, and leaves it open.
    pub fn send_disconnect_warning(&mut self, reason: &str) {
        for socket in &self.open {
            socket.send(json!({ "type": "disconnect", "reason": reason })).ok();
        }
    }

    /// Drops the sockets without a close frame.
    pub fn drop_connections(&mut self) {
        self.open.clear();
    }

    pub(super) fn issue_ticket(&mut self) -> String {
        self.ticket_count += 1;
        self.unused_tickets.push(self.ticket_count.to_string());
        self.ticket_count.to_string()
    }

    pub(super) fn redeem_ticket(&mut self, ticket: &str) -> bool {
        self.unused_tickets.extract_if(.., |unused| unused == ticket).count() > 0
    }

    pub(super) fn accept(&mut self) -> UnboundedReceiver<Value> {
        let (socket, frames) = unbounded_channel();
        if std::mem::take(&mut self.stall_next) {
            self.stalled = Some(socket);
            return frames;
        }
        let connection_count = self.connected_count() + 1;
        socket
            .send(json!({ "type": "hello", "num_connections": connection_count, "connection_info": { "app_id": APP } }))
            .ok();
        self.open.push(socket);
        self.opened_count += 1;
        for index in 0..self.envelopes.len() {
            if self.envelopes[index].needs_redelivery && !self.envelopes[index].acknowledged && !self.muted {
                self.deliver_envelope(index);
            }
        }
        frames
    }

    /// Returns `true` if `frame` acknowledges a known envelope.
    pub(super) fn receive(&mut self, frame: &[u8]) -> bool {
        let frame: Value = serde_json::from_slice(frame).unwrap_or_default();
        let envelope = self.envelopes.iter_mut().find(|envelope| envelope.json["envelope_id"] == frame["envelope_id"]);
        envelope.map(|envelope| envelope.acknowledged = true).is_some()
    }

    pub(super) fn send_event(&mut self, event: Value) {
        let id = format!("Ev{}", self.envelopes.len());
        self.send(
            "events_api",
            json!({ "type": "event_callback", "team_id": TEAM, "api_app_id": APP, "event_id": id, "event": event }),
        );
    }

    pub(super) fn send(&mut self, kind: &str, payload: Value) {
        let (index, needs_redelivery) = (self.envelopes.len(), kind == "events_api");
        let id = format!("envelope-{index}");
        let json = json!({ "envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": !needs_redelivery });
        self.envelopes.push(Envelope { json, attempts: 0, acknowledged: false, needs_redelivery });
        if !(needs_redelivery && self.muted) {
            self.deliver_envelope(index);
        }
    }

    fn deliver_envelope(&mut self, index: usize) {
        let envelope = &mut self.envelopes[index];
        envelope.json["retry_attempt"] = envelope.attempts.into();
        envelope.attempts += 1;
        if let Some(socket) = self.open.iter().rfind(|socket| !socket.is_closed()) {
            socket.send(envelope.json.clone()).ok();
        }
    }
}
