//! The homeserver's state. A stream token is an index into `events`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use axum::body::Bytes;
use serde_json::{Value, json};

use super::request::ApiError;
use crate::matrix::client::string_or_empty;
use crate::matrix::view::related_event_id;

/// The 65,536-byte limit, minus a real server's hashes, signatures and references to other events.
const MAX_EVENT_BYTES: usize = 64_500;
pub(super) const FORBIDDEN: ApiError = ApiError(403, "M_FORBIDDEN", "You are not in this room");
pub(super) const NOT_FOUND: ApiError = ApiError(404, "M_NOT_FOUND", "Not found");

#[derive(Default)]
pub(super) struct SimState {
    /// The events of all rooms. Account data changes are included, with no room id.
    pub events: Vec<Value>,
    /// Users by access token, which also serves as the device.
    pub sessions: BTreeMap<String, String>,
    /// Cached responses by access token and path.
    pub transactions: BTreeMap<(String, String), Value>,
    pub media: Vec<Bytes>,
    /// The published device keys and cross-signing keys.
    pub keys: Value,
}

impl SimState {
    pub(super) fn log_in(&mut self, user: String) -> Value {
        let token = format!("syt_{}", fastrand::u64(..));
        self.sessions.insert(token.clone(), user.clone());
        json!({ "user_id": user, "access_token": token })
    }

    /// Returns the response body for the client.
    pub(super) fn append_event(&mut self, mut event: Value) -> Value {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_millis();
        event["event_id"] = format!("${}", self.events.len()).into();
        event["origin_server_ts"] = json!(now);
        let response = json!({ "event_id": event["event_id"], "room_id": event["room_id"] });
        self.events.push(event);
        response
    }

    pub(super) fn set_state(&mut self, room: &str, sender: &str, (kind, key): (&str, &str), content: Value) -> Value {
        let unsigned = json!({ "prev_content": self.get_state_event(room, kind, key).map(|event| &event["content"]) });
        self.append_event(json!({ "room_id": room, "sender": sender, "type": kind, "state_key": key, "content": content, "unsigned": unsigned }))
    }

    pub(super) fn get_state_event(&self, room: &str, kind: &str, key: &str) -> Option<&Value> {
        self.events.iter().rfind(|candidate| {
            candidate["type"] == kind && candidate["state_key"] == key && candidate["room_id"] == room
        })
    }

    pub(super) fn membership(&self, room: &str, user: &str) -> Option<&str> {
        self.get_state_event(room, "m.room.member", user)?["content"]["membership"].as_str()
    }

    /// Lists the rooms that `user` has ever joined or been invited to.
    pub(super) fn list_rooms(&self, user: &str) -> BTreeSet<String> {
        self.events
            .iter()
            .filter(|candidate| candidate["state_key"] == user)
            .map(|candidate| string_or_empty(&candidate["room_id"]))
            .collect()
    }

    pub(super) fn find_event(&self, room: &str, id: &str) -> Result<usize, ApiError> {
        self.events
            .iter()
            .position(|candidate| candidate["event_id"] == id && candidate["room_id"] == room)
            .ok_or(NOT_FOUND)
    }

    pub(super) fn send_event(
        &mut self,
        room: &str,
        sender: &str,
        kind: &str,
        content: Value,
    ) -> Result<Value, ApiError> {
        let event = json!({ "room_id": room, "sender": sender, "type": kind, "content": content });
        let is_same = |other: &Value| other["sender"] == sender && other["content"] == content;
        if event.to_string().len() > MAX_EVENT_BYTES {
            return Err(ApiError(413, "M_TOO_LARGE", "event too large"));
        } else if kind == "m.room.message" && !(content["body"].is_string() && content["msgtype"].is_string()) {
            return Err(ApiError(400, "M_UNKNOWN", "A message needs a body and a msgtype"));
        } else if kind == "m.reaction" && self.events.iter().any(is_same) {
            return Err(ApiError(400, "M_DUPLICATE_ANNOTATION", "Can't send same reaction twice"));
        }
        if let Some(root) = related_event_id(&event, "m.thread") {
            let root = self.find_event(room, root).map_err(|_| ApiError(400, "M_UNKNOWN", "Unknown thread root"))?;
            if self.events[root]["content"]["m.relates_to"].get("rel_type").is_some() {
                return Err(ApiError(400, "M_UNKNOWN", "Cannot start threads from an event with a relation"));
            }
        }
        Ok(self.append_event(event))
    }

    pub(super) fn redact(&mut self, room: &str, sender: &str, id: &str) -> Result<Value, ApiError> {
        let target = self.find_event(room, id)?;
        let is_creator =
            self.events.iter().find(|event| event["room_id"] == room).is_some_and(|first| first["sender"] == sender);
        if !is_creator && self.events[target]["sender"] != sender {
            return Err(ApiError(403, "M_FORBIDDEN", "You don't have permission to redact events"));
        }
        let redaction =
            json!({ "room_id": room, "sender": sender, "type": "m.room.redaction", "content": { "redacts": id } });
        self.events[target]["content"] = json!({});
        self.events[target]["unsigned"] = json!({ "redacted_because": redaction });
        Ok(self.append_event(redaction))
    }

    /// Returns the event at `index` with its latest edit bundled.
    pub(super) fn event_with_edit(&self, index: usize) -> Value {
        let mut event = self.events[index].clone();
        let is_edit = |candidate: &&Value| {
            related_event_id(candidate, "m.replace") == event["event_id"].as_str()
                && candidate["sender"] == event["sender"]
                && candidate["type"] == event["type"]
        };
        if let Some(edit) = self.events[index..].iter().rfind(is_edit) {
            event["unsigned"]["m.relations"]["m.replace"] = edit.clone();
        }
        event
    }
}
