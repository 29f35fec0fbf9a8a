//! Creates, renames and deletes topics.

use serde_json::{Value, json};

use super::{ApiError, ApiResult};
use crate::telegram::call::Call;
use crate::telegram::chat::Topic;
use crate::telegram::fixture_ids::BOT;
use crate::telegram::state::SimState;
use crate::telegram::text::utf16_length;

const MAX_NAME: usize = 128;
const ICON_COLOR: u32 = 0x6F_B9F0;

impl SimState {
    pub(super) fn create_forum_topic(&mut self, call: &Call) -> ApiResult<Value> {
        let (chat, name) =
            (self.resolve_managed_forum(call, "not enough rights to create a topic")?, parse_topic_name(call)?);
        self.check_rate_limit(chat)?;
        Ok(json!({ "message_thread_id": self.create_topic(chat, BOT, name), "name": name, "icon_color": ICON_COLOR }))
    }

    pub(super) fn edit_forum_topic(&mut self, call: &Call) -> ApiResult<Value> {
        let (chat, name) =
            (self.resolve_managed_forum(call, "not enough rights to edit the topic")?, parse_topic_name(call)?);
        let id = call.params["message_thread_id"].as_i64().unwrap_or_default();
        match self.chats[&chat].topics.get(&id) {
            None => return Err(ApiError::Denied("TOPIC_ID_INVALID")),
            Some(topic) if topic.name == name => return Err(ApiError::Denied("TOPIC_NOT_MODIFIED")),
            Some(_) => self.rename_topic(chat, id, BOT, name),
        }
        Ok(true.into())
    }

    pub(super) fn delete_forum_topic(&mut self, call: &Call) -> ApiResult<Value> {
        let chat = self.resolve_managed_forum(call, "not enough rights to delete the topic")?;
        let (chat, id) = (self.chat_mut(chat), call.params["message_thread_id"].as_i64().unwrap_or_default());
        chat.topics.remove(&id).ok_or(ApiError::Denied("TOPIC_ID_INVALID"))?;
        chat.messages.retain(|_, message| message.topic != Some(id));
        Ok(true.into())
    }

    /// A topic has the id of the service message that announces it.
    pub(in crate::telegram) fn create_topic(&mut self, chat: i64, user_id: i64, name: &str) -> i64 {
        let id = self.chats[&chat].last_message + 1;
        self.chat_mut(chat).topics.insert(id, Topic { name: name.to_owned(), closed: false });
        self.add_service_message(
            chat,
            Some(id),
            user_id,
            json!({ "forum_topic_created": { "name": name, "icon_color": ICON_COLOR } }),
        )
    }

    pub(in crate::telegram) fn rename_topic(&mut self, chat: i64, topic: i64, user_id: i64, name: &str) {
        self.chat_mut(chat).topics.entry(topic).and_modify(|topic| topic.name = name.to_owned());
        self.add_service_message(chat, Some(topic), user_id, json!({ "forum_topic_edited": { "name": name } }));
    }

    fn resolve_managed_forum(&self, call: &Call, permission_error: &'static str) -> ApiResult<i64> {
        match &self.chats[&self.resolve_writable_chat(call)?] {
            chat if chat.id > 0 && self.has_private_topics => Ok(chat.id),
            chat if !chat.is_forum => Err(ApiError::Denied("the chat is not a forum")),
            chat if !chat.bot_is_admin => Err(ApiError::Denied(permission_error)),
            chat => Ok(chat.id),
        }
    }
}

fn parse_topic_name(call: &Call) -> ApiResult<&str> {
    let name = call.params["name"].as_str().map(str::trim).filter(|name| (1..=MAX_NAME).contains(&utf16_length(name)));
    name.ok_or_else(|| ApiError::Malformed("name must be non-empty".into()))
}
