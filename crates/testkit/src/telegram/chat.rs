//! Chats and their messages, and their Bot API serialization.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::fixture_ids::user_json;
use super::text::Text;
use crate::platform::File;

#[derive(Debug)]
pub struct Chat {
    pub id: i64,
    pub is_forum: bool,
    /// An admin may manage topics, and receives all messages regardless of privacy mode.
    pub bot_is_admin: bool,
    pub upgraded_to: Option<i64>,
    pub topics: BTreeMap<i64, Topic>,
    pub messages: BTreeMap<i64, Message>,
    pub(super) last_message: i64,
}

#[derive(Debug)]
pub struct Topic {
    pub name: String,
    pub closed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub id: i64,
    pub from: i64,
    pub topic: Option<i64>,
    pub reply_to: Option<i64>,
    pub upload: Option<Upload>,
    pub reaction: Option<String>,
    pub(super) text: Text,
    /// If set, `text` is only their rendering.
    pub(super) rich_blocks: Option<Value>,
    pub(super) date: u64,
    pub(super) keyboard: Option<Value>,
    /// Fields that nothing here reads, such as those of a service message.
    pub(super) extra: Value,
    pub(super) mentioned_ids: BTreeSet<i64>,
    pub(super) has_link_preview: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upload {
    pub media: Media,
    pub file: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Media {
    Photo,
    Document,
    Voice,
}

impl Chat {
    pub(super) fn new(id: i64, is_forum: bool) -> Self {
        let (topics, messages) = Default::default();
        Self { id, is_forum, bot_is_admin: id < 0, upgraded_to: None, topics, messages, last_message: 0 }
    }

    pub(super) fn to_json(&self) -> Value {
        match self.id {
            1.. => json!({ "id": self.id, "type": "private", "first_name": user_json(self.id)["first_name"] }),
            -999_999_999_999.. => json!({ "id": self.id, "type": "group", "title": "Group" }),
            _ if self.is_forum => json!({ "id": self.id, "type": "supergroup", "title": "Forum", "is_forum": true }),
            _ => json!({ "id": self.id, "type": "supergroup", "title": "Group" }),
        }
    }

    /// In a topic, a message without an explicit reply target replies to the topic's first message.
    pub(super) fn message_json(&self, id: i64) -> Value {
        let message = &self.messages[&id];
        let mut json = self.flat_json(message);
        let original = message.reply_to.or(message.topic).filter(|&original| original != id);
        if let Some(original) = original.and_then(|original| self.messages.get(&original)) {
            json["reply_to_message"] = self.flat_json(original);
            if json["chat"]["type"] == "supergroup" && !self.is_forum {
                json["message_thread_id"] = original.id.into();
            }
        }
        json
    }

    fn flat_json(&self, message: &Message) -> Value {
        let mut json = message.extra.clone();
        let (text, entities) =
            if message.upload.is_some() { ("caption", "caption_entities") } else { ("text", "entities") };
        let fields = [
            ("message_id", Some(message.id.into())),
            ("from", Some(user_json(message.from))),
            ("chat", Some(self.to_json())),
            ("date", Some(message.date.into())),
            ("message_thread_id", message.topic.map(Into::into)),
            ("is_topic_message", message.topic.map(|_| true.into())),
            (text, (!message.text().is_empty() && message.rich_blocks.is_none()).then(|| message.text().into())),
            ("rich_message", message.rich_blocks.as_ref().map(|blocks| json!({ "blocks": blocks }))),
            (entities, (!message.entities().is_empty()).then(|| message.entities().into())),
            ("reply_markup", message.keyboard.clone()),
        ];
        let media = message.upload.as_ref().map(|upload| upload.to_json(&format!("{}_{}", self.id, message.id)));
        for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(media) {
            json[name] = value;
        }
        json
    }
}

impl Message {
    pub fn text(&self) -> &str {
        &self.text.plain
    }

    pub fn entities(&self) -> &[Value] {
        &self.text.entities
    }

    pub(super) fn buttons(&self) -> impl Iterator<Item = &Value> {
        let rows = self.keyboard.iter().filter_map(|keyboard| keyboard["inline_keyboard"].as_array()).flatten();
        rows.filter_map(Value::as_array).flatten()
    }
}

impl Upload {
    fn to_json(&self, id: &str) -> (&'static str, Value) {
        let File { name, media_type, bytes } = &self.file;
        let file = |id: &str, mut fields: Value| {
            (fields["file_id"], fields["file_unique_id"], fields["file_size"]) =
                (id.into(), id.into(), bytes.len().into());
            fields
        };
        let size = |id, side: u32| file(id, json!({ "width": side, "height": side }));
        match self.media {
            Media::Photo => ("photo", json!([size("thumbnail", 90), size(id, 1280)])),
            Media::Document => ("document", file(id, json!({ "file_name": name, "mime_type": media_type }))),
            Media::Voice => ("voice", file(id, json!({ "duration": 1, "mime_type": media_type }))),
        }
    }
}
