//! User actions. A conversation is `CHAT_ID` or `CHAT_ID:TOPIC_ID`.

use serde_json::{Value, json};

use super::chat::{Chat, Message, Upload};
use super::fixture_ids::{OWNER, user_json};
use super::handle::Telegram;
use super::state::CallbackQuery;
use super::text::{Text, utf16_length};

const MAX_TEXT: usize = 4096;
/// The difference between a group's id and its supergroup's in the simulator. On Telegram the two are unrelated.
const SUPERGROUP_ID_OFFSET: i64 = -1_000_000_000_000;

/// A message that a user is about to send.
#[derive(Clone, Debug)]
pub struct Post {
    pub from: i64,
    /// The text as typed. A client splits a long text into several messages.
    pub text: String,
    pub upload: Option<Upload>,
    pub album: Option<&'static str>,
    pub reply_to: Option<i64>,
}

impl Post {
    /// From the owner.
    pub fn text(text: &str) -> Self {
        Self { from: OWNER, text: text.to_owned(), upload: None, album: None, reply_to: None }
    }
}

pub(super) fn parse_conversation(conversation: &str) -> (i64, Option<i64>) {
    let mut numbers =
        conversation.split(':').map(|number| number.parse().expect("a conversation id consists of numbers"));
    (numbers.next().expect("a conversation id starts with a chat id"), numbers.next())
}

impl Telegram {
    /// Returns the id of the last message that the text was split into.
    pub fn send_post(&self, conversation: &str, Post { from, text, upload, album, reply_to }: Post) -> i64 {
        let (chat, topic) = parse_conversation(conversation);
        let extra = album.map(|album| json!({ "media_group_id": album })).unwrap_or_default();
        let template = Message { from, topic, reply_to, upload, extra, ..Message::default() };
        self.update(|state| {
            for chunk in split_message(&text) {
                let id = state.add_message(chat, Message { text: Text::from_user_input(chunk), ..template.clone() });
                state.deliver_user_message("message", chat, id);
            }
            state.chats[&chat].last_message
        })
    }

    /// The owner sends a rich message, which has blocks and no text.
    pub fn send_rich_message(&self, conversation: &str, blocks: &Value) {
        let ((chat, topic), extra) =
            (parse_conversation(conversation), json!({ "rich_message": { "blocks": blocks } }));
        self.update(|state| {
            let id = state.add_message(chat, Message { from: OWNER, topic, extra, ..Message::default() });
            state.deliver_user_message("message", chat, id);
        });
    }

    pub(super) fn edit_message(&self, conversation: &str, id: i64, text: &str) {
        let (chat, _) = parse_conversation(conversation);
        self.update(|state| {
            let message = state.chat_mut(chat).messages.get_mut(&id).expect("there is such a message");
            (message.text, message.extra["edit_date"]) = (Text::from_user_input(text), message.date.into());
            state.deliver_user_message("edited_message", chat, id);
        });
    }

    pub(super) fn click_button(&self, user_id: i64, conversation: &str, id: i64, label: &str) {
        let (chat, topic) = parse_conversation(conversation);
        self.update(|state| {
            let button = state.chats[&chat].messages[&id].buttons().find(|button| button["text"] == label);
            let query = json!({
                "id": state.callback_queries.len().to_string(),
                "from": user_json(user_id),
                "message": state.chats[&chat].message_json(id),
                "chat_instance": chat.to_string(),
                "data": button.expect("there is such a button")["callback_data"],
            });
            state.callback_queries.push(CallbackQuery { chat, topic, answer: None });
            state.push_update("callback_query", query);
        });
    }

    /// Returns the topic's conversation id.
    pub fn create_topic(&self, chat: i64, name: &str) -> String {
        format!("{chat}:{}", self.update(|state| state.create_topic(chat, OWNER, name)))
    }

    pub fn set_topic_closed(&self, conversation: &str, closed: bool) {
        let (chat, topic) = parse_conversation(conversation);
        let service_field = if closed { "forum_topic_closed" } else { "forum_topic_reopened" };
        self.update(|state| {
            state.chat_mut(chat).topics.entry(topic.expect("it is a topic")).and_modify(|topic| topic.closed = closed);
            state.add_service_message(chat, topic, OWNER, json!({ service_field: {} }));
        });
    }

    /// The bot receives no update.
    pub fn delete_topic(&self, conversation: &str) {
        let (chat, topic) = parse_conversation(conversation);
        self.update(|state| {
            state.chat_mut(chat).topics.remove(&topic.expect("it is a topic"));
            state.chat_mut(chat).messages.retain(|_, message| message.topic != topic);
        });
    }

    /// Upgrades a group to a supergroup, as enabling topics does. Returns the new id.
    pub fn upgrade_group(&self, old: i64, with_topics: bool) -> i64 {
        let new = old + SUPERGROUP_ID_OFFSET;
        self.update(|state| {
            state.chat_mut(old).upgraded_to = Some(new);
            state.chats.insert(new, Chat::new(new, with_topics));
            state.add_service_message(old, None, OWNER, json!({ "migrate_to_chat_id": new }));
            state.add_service_message(new, None, OWNER, json!({ "migrate_from_chat_id": old }));
        });
        new
    }
}

/// Splits as a client does: at the last line break that fits, or else at the length limit.
fn split_message(mut text: &str) -> Vec<&str> {
    let mut chunks = Vec::new();
    while utf16_length(text) > MAX_TEXT {
        let fitting = &text[..text.floor_char_boundary(MAX_TEXT)];
        let (chunk, rest) =
            text.split_at(fitting.rfind('\n').filter(|&index| index > MAX_TEXT / 2).unwrap_or(fitting.len()));
        chunks.push(chunk);
        text = rest;
    }
    chunks.push(text);
    chunks
}
