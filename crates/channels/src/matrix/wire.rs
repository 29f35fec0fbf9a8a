//! Room events. Any room member can send arbitrary content, so it is read field by field and never assumed to match a
//! schema.

use std::collections::BTreeMap;

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) const MESSAGE: &str = "m.room.message";
pub(super) const ENCRYPTED: &str = "m.room.encrypted";
pub(super) const ENCRYPTION: &str = "m.room.encryption";
pub(super) const MEMBER: &str = "m.room.member";
pub(super) const REACTION: &str = "m.reaction";
pub(super) const REDACTION: &str = "m.room.redaction";
pub(super) const STICKER: &str = "m.sticker";
pub(super) const POLL: &str = "m.poll.start";
pub(super) const UNSTABLE_POLL: &str = "org.matrix.msc3381.poll.start";
pub(super) const LIVE_LOCATION: &str = "org.matrix.msc3672.beacon_info";
/// The event types that hold a user's content.
pub(super) const CONTENT_TYPES: [&str; 6] = [MESSAGE, ENCRYPTED, STICKER, POLL, UNSTABLE_POLL, LIVE_LOCATION];
/// The event types that the bot requests.
pub(super) const EVENT_TYPES: [&str; 10] =
    [MESSAGE, ENCRYPTED, STICKER, POLL, UNSTABLE_POLL, LIVE_LOCATION, REACTION, REDACTION, MEMBER, ENCRYPTION];
/// The field of a post's content that holds its transaction id, where every device can read it.
pub(super) const TRANSACTION_FIELD: &str = "threadbound.transaction";
/// The depth of the deepest field that is read: the new body of a bundled edit.
const MAX_PARTIAL_DEPTH: usize = 6;

/// Invite-state and account-data events have only some of these fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    pub event_id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub sender: String,
    pub origin_server_ts: i64,
    pub state_key: Option<String>,
    pub content: Value,
    /// From room version 11 on, this is in the content.
    redacts: Option<String>,
    unsigned: Unsigned,
    /// Parts of it could not be decoded, and are missing.
    #[serde(skip)]
    pub is_partial: bool,
    /// Its type and content are those of its decrypted payload.
    #[serde(skip)]
    pub is_decrypted: bool,
    #[serde(skip)]
    pub decryption_failure: Option<DecryptionFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecryptionFailure {
    MissingKey,
    /// The sender's client has refused to send the key.
    WithheldKey,
    /// The sender uses cross-signing, and has not signed the device that wrote the event.
    UnverifiedDevice,
    Invalid,
    /// The bot has no usable keys.
    NoEncryption,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Unsigned {
    redacted_because: Option<IgnoredAny>,
    prev_content: Value,
    #[serde(rename = "m.relations")]
    relations: BundledRelations,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct BundledRelations {
    #[serde(rename = "m.replace")]
    latest_edit: Option<Box<Event>>,
}

/// An event without the values that cannot be decoded, such as one that is nested too deeply.
pub(super) struct LenientEvent(pub Event);

impl<'de> Deserialize<'de> for LenientEvent {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        decode_event(&Box::<RawValue>::deserialize(input)?).map(Self).map_err(D::Error::custom)
    }
}

/// A list of [`LenientEvent`]s. It skips an entry whose envelope is invalid, which no homeserver accepts from a user.
#[derive(Debug, Default)]
pub(super) struct Events(pub Vec<Event>);

impl<'de> Deserialize<'de> for Events {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = Vec::<Box<RawValue>>::deserialize(input)?;
        let log_error = |error: &serde_json::Error| tracing::warn!(%error, "skipped an invalid Matrix event");
        Ok(Self(raw.iter().filter_map(|event| decode_event(event).inspect_err(log_error).ok()).collect()))
    }
}

fn decode_event(raw: &RawValue) -> serde_json::Result<Event> {
    serde_json::from_str(raw.get()).or_else(|_| {
        let event: Event = serde_json::from_value(decode_partially(raw, MAX_PARTIAL_DEPTH))?;
        Ok(Event { is_partial: true, ..event })
    })
}

/// Decodes an object field by field, down to `max_depth`. An undecodable value becomes `null`.
fn decode_partially(raw: &RawValue, max_depth: usize) -> Value {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| {
        let fields = serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(raw.get()).ok().filter(|_| max_depth > 0);
        fields.map_or(Value::Null, |fields| {
            fields.into_iter().map(|(name, value)| (name, decode_partially(&value, max_depth - 1))).collect()
        })
    })
}

impl Event {
    /// Returns the id of the event that this one relates to by `relation_type`.
    pub(super) fn get_related_id(&self, relation_type: &str) -> Option<&str> {
        let relation = &self.content["m.relates_to"];
        relation["event_id"].as_str().filter(|id| relation["rel_type"] == relation_type && id.starts_with('$'))
    }

    pub(super) fn thread_root(&self) -> Option<&str> {
        self.get_related_id("m.thread")
    }

    /// Ignores the fallback reply that every thread message carries for clients without threads.
    pub(super) fn replies_to(&self) -> Option<&str> {
        let relation = &self.content["m.relates_to"];
        relation["m.in_reply_to"]["event_id"].as_str().filter(|_| relation["is_falling_back"] != true)
    }

    pub(super) fn reaction_key(&self) -> &str {
        self.content["m.relates_to"]["key"].as_str().unwrap_or_default()
    }

    pub(super) fn redacts(&self) -> Option<&str> {
        self.redacts.as_deref().or(self.content["redacts"].as_str())
    }

    pub(super) fn is_redacted(&self) -> bool {
        self.unsigned.redacted_because.is_some()
    }

    pub(super) fn get_latest_edit(&self) -> Option<&Self> {
        self.unsigned.relations.latest_edit.as_deref()
    }

    pub(super) fn get_latest_edit_mut(&mut self) -> Option<&mut Self> {
        self.unsigned.relations.latest_edit.as_deref_mut()
    }

    /// Takes the type and content of the decrypted `payload`. The relation that the homeserver saw has precedence.
    pub(super) fn apply_payload(&mut self, payload: Self) {
        let relation = self.content.get("m.relates_to").cloned();
        (self.kind, self.content, self.is_partial) = (payload.kind, payload.content, payload.is_partial);
        self.is_decrypted = true;
        if let Some((content, relation)) = self.content.as_object_mut().zip(relation) {
            content.insert("m.relates_to".into(), relation);
        }
    }

    /// The content as its author last edited it.
    pub(super) fn current_content(&self) -> &Value {
        self.get_latest_edit().and_then(|edit| edit.new_content_for(self)).unwrap_or(&self.content)
    }

    /// Only its author can edit a message, and only while it exists. An encrypted message needs an encrypted edit.
    pub(super) fn new_content_for(&self, original: &Self) -> Option<&Value> {
        let is_same_kind = self.kind == original.kind && (self.is_decrypted || !original.is_decrypted);
        let valid = self.sender == original.sender && is_same_kind && !original.is_redacted();
        self.content.get("m.new_content").filter(|content| valid && content.is_object())
    }

    /// Returns `true` if the event changes `user`'s membership to `membership`. A display name change does not.
    pub(super) fn changes_membership_to(&self, user: &str, membership: &str) -> bool {
        self.is_member_event_for(user) && self.content["membership"] == membership && !self.had_membership(membership)
    }

    pub(super) fn is_member_event_for(&self, user: &str) -> bool {
        self.kind == MEMBER && self.state_key.as_deref() == Some(user)
    }

    pub(super) fn had_membership(&self, membership: &str) -> bool {
        self.unsigned.prev_content["membership"] == membership
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_undecodable_value_drops_neither_its_event_nor_others() {
        let nested = "[".repeat(5000) + &"]".repeat(5000);
        let deep = format!(r#"{{"event_id":"$deep","content":{{"body":"text","extra":{nested}}}}}"#);
        let list = format!(r#"[{{"event_id":"$a"}},{deep},{{"sender":7}},{{"event_id":"$b","content":"odd"}}]"#);
        let Events(events) = serde_json::from_str(&list).unwrap();
        assert_eq!(
            events.iter().map(|event| (event.event_id.as_str(), event.thread_root())).collect::<Vec<_>>(),
            [("$a", None), ("$deep", None), ("$b", None)]
        );
        assert!(events[1].is_partial && events[1].content["body"] == "text");
    }

    #[test]
    fn only_the_authors_edit_is_applied() {
        let edited_by = |sender| {
            let edit = json!({ "sender": sender, "content": { "m.new_content": { "body": "new" } } });
            let unsigned = json!({ "m.relations": { "m.replace": edit } });
            let event = json!({ "sender": "@a:x", "content": { "body": "old" }, "unsigned": unsigned });
            serde_json::from_value::<Event>(event).unwrap().current_content()["body"].clone()
        };
        assert_eq!([edited_by("@a:x"), edited_by("@b:x")], ["new", "old"]);
    }
}
