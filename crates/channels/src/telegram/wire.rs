//! The fields of Telegram's objects that are used. All else is skipped, so that additions cannot break anything.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::content::RichContent;

#[derive(Deserialize)]
pub(super) struct Update {
    pub message: Option<Message>,
    pub edited_message: Option<Message>,
    pub callback_query: Option<CallbackQuery>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct User {
    pub id: i64,
    #[serde(default)]
    pub is_bot: bool,
    #[serde(default)]
    pub first_name: String,
}

#[derive(Clone, Deserialize)]
pub(super) struct Me {
    pub id: i64,
    pub username: String,
    #[serde(default)]
    pub can_read_all_group_messages: bool,
    /// Its private chats can have topics.
    #[serde(default)]
    pub has_topics_enabled: bool,
}

#[derive(Default, Deserialize)]
pub(super) struct Chat {
    pub id: i64,
    #[serde(rename = "type", default)]
    pub kind: String,
    #[serde(default)]
    pub is_forum: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub message_id: i64,
    pub chat: Chat,
    /// Zero if the bot may no longer read the message.
    pub date: i64,
    pub message_thread_id: Option<i64>,
    pub is_topic_message: bool,
    pub from: Option<User>,
    /// Set when the sender is a channel or an anonymous admin.
    pub sender_chat: Option<IgnoredAny>,
    pub forward_origin: Option<IgnoredAny>,
    #[serde(alias = "caption")]
    pub text: String,
    #[serde(alias = "caption_entities")]
    pub entities: Vec<Entity>,
    pub rich_message: Option<serde_json::Value>,
    pub reply_to_message: Option<Box<Message>>,
    /// A replied-to message in another chat or topic. It has media, but no text.
    pub external_reply: Option<Box<Message>>,
    pub quote: Option<Quote>,
    pub media_group_id: Option<IgnoredAny>,
    /// The same picture in several sizes, the largest last.
    pub photo: Vec<File>,
    pub document: Option<File>,
    pub voice: Option<File>,
    pub audio: Option<File>,
    pub video: Option<File>,
    pub video_note: Option<File>,
    pub animation: Option<File>,
    pub live_photo: Option<LivePhoto>,
    #[serde(flatten)]
    pub rich_content: RichContent,
    pub migrate_to_chat_id: Option<i64>,
    pub migrate_from_chat_id: Option<i64>,
    pub forum_topic_created: Option<TopicName>,
    pub forum_topic_edited: Option<TopicName>,
    pub forum_topic_closed: Option<IgnoredAny>,
}

impl Message {
    /// Outside topics, `message_thread_id` names a chain of replies.
    pub(super) fn topic(&self) -> Option<i64> {
        self.message_thread_id.filter(|_| self.is_topic_message)
    }

    pub(super) fn is_from(&self, user: i64) -> bool {
        self.from.as_ref().is_some_and(|from| from.id == user)
    }
}

/// Formatting, or something that Telegram has recognised. Offsets are in UTF-16 units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Entity {
    #[serde(rename = "type")]
    pub kind: String,
    pub offset: usize,
    pub length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<User>,
}

#[derive(Deserialize)]
pub(super) struct Quote {
    pub text: String,
}

#[derive(Deserialize)]
pub(super) struct File {
    pub file_id: String,
    pub file_name: Option<String>,
    pub mime_type: Option<String>,
    pub file_size: Option<u64>,
    pub file_path: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct LivePhoto {
    #[serde(default)]
    pub photo: Vec<File>,
}

#[derive(Deserialize)]
pub(super) struct TopicName {
    pub name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Topic {
    pub message_thread_id: i64,
}

#[derive(Deserialize)]
pub(super) struct CallbackQuery {
    pub id: String,
    pub from: User,
    pub message: Option<Message>,
    pub data: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Webhook {
    pub url: String,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub status: String,
    #[serde(default)]
    pub can_manage_topics: bool,
}
