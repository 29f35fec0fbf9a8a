//! The parts of Slack's JSON that are used.

use serde::Deserialize;
use serde_json::{Value, json};
use threadbound_core::id::DeliveryKey;

use super::ids::{Address, Ts};

const DELIVERY_EVENT_TYPE: &str = "threadbound_delivery";
/// The message subtypes that hold user content. The others are system messages about joins, topics and the like.
const USER_CONTENT_SUBTYPES: [&str; 4] = ["file_share", "thread_broadcast", "me_message", "bot_message"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub ts: Ts,
    pub thread_ts: Option<Ts>,
    pub latest_reply: Option<Ts>,
    pub subtype: Option<String>,
    pub user: Option<String>,
    pub bot_id: Option<String>,
    pub text: Option<String>,
    pub files: Vec<File>,
    pub blocks: Value,
    /// Shared messages, pasted tables, link previews and the legacy layout of apps.
    pub attachments: Value,
    /// The name of an app that posts without a user.
    pub username: Option<String>,
    pub bot_profile: Value,
    pub metadata: Value,
}

impl Message {
    pub(super) fn is_user_content(&self) -> bool {
        self.subtype.as_deref().is_none_or(|subtype| USER_CONTENT_SUBTYPES.contains(&subtype))
    }

    /// Returns a field that [`build_delivery_metadata`] wrote, if `bot_id` posted this message.
    pub(super) fn get_delivery_field(&self, bot_id: &str, name: &str) -> Option<&str> {
        let is_delivery = self.user.as_deref() == Some(bot_id) && self.metadata["event_type"] == DELIVERY_EVENT_TYPE;
        self.metadata["event_payload"][name].as_str().filter(|_| is_delivery)
    }

    /// A thread's root message belongs to the channel, not to the thread.
    pub(super) fn address(&self, channel: &str) -> Address {
        Address::new(channel, self.thread_ts.filter(|root| *root != self.ts))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    pub id: String,
    pub file_access: Option<String>,
    pub name: Option<String>,
    pub mimetype: Option<String>,
    pub size: Option<u64>,
    pub subtype: Option<String>,
    pub url_private: Option<String>,
    /// `external` for a link to another service, and `tombstone` or `hidden_by_limit` if the content is gone.
    pub mode: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct MessageEvent {
    pub channel: String,
    #[serde(flatten)]
    pub outer: Message,
    /// The message after a change.
    pub message: Option<Message>,
    pub previous_message: Option<Message>,
    pub deleted_ts: Option<Ts>,
}

#[derive(Debug, Deserialize)]
pub(super) struct SlashCommand {
    #[serde(default)]
    pub text: String,
    pub user_id: String,
    pub channel_id: String,
    pub trigger_id: String,
    pub response_url: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct BlockActions {
    pub user: IdOnly,
    pub channel: IdOnly,
    pub message: Message,
    pub trigger_id: String,
    pub actions: Vec<Action>,
    pub response_url: Option<String>,
}

/// A user's action on a thread's agent session.
#[derive(Debug, Deserialize)]
pub(super) struct AgentSessionEvent {
    pub channel: String,
    pub thread_ts: Ts,
    pub user: String,
    pub event_ts: Ts,
}

impl AgentSessionEvent {
    /// Slack's own Stop button has the effect of a button with the cancel command.
    pub(super) fn into_stop_press(self) -> BlockActions {
        BlockActions {
            user: IdOnly { id: self.user },
            channel: IdOnly { id: self.channel },
            message: Message { thread_ts: Some(self.thread_ts), ..Message::default() },
            trigger_id: format!("stop:{}", self.event_ts),
            actions: vec![Action { value: Some("/acp cancel".into()), selected_option: None }],
            response_url: None,
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Action {
    pub value: Option<String>,
    pub selected_option: Option<Box<Action>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct IdOnly {
    pub id: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct Identity {
    pub user_id: String,
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub team: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ListResponse {
    pub messages: Vec<Message>,
    pub channels: Vec<IdOnly>,
    response_metadata: Value,
}

impl ListResponse {
    pub(super) fn next_cursor(&self) -> Option<String> {
        self.response_metadata["next_cursor"].as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned)
    }
}

/// Marks a post with its delivery `key`, by which it can be found, and with the `thread` that it was sent to.
pub(super) fn build_delivery_metadata(key: Option<&DeliveryKey>, thread: Option<Ts>) -> Value {
    let fields = [key.map(|key| ("key", json!(key))), thread.map(|thread| ("thread_ts", json!(thread)))];
    json!({ "event_type": DELIVERY_EVENT_TYPE, "event_payload": fields.into_iter().flatten().collect::<Value>() })
}
