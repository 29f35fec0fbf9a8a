//! Telegram's part of `doctor --live`.

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::chat::conversation::{Attachment, SendError};
use threadbound_core::id::{ConversationId, MessageId};

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::{Address, MessageRef};
use super::{files, wire};
use crate::live_check::LiveCheck;

#[async_trait]
impl LiveCheck for Bot {
    fn detach(&self) {
        self.state_store.open_in_memory();
    }

    async fn can_open_thread(&self, conversation: &ConversationId) -> Result<bool, SendError> {
        let Address { chat, topic } = self.resolve_address(Address::from_id(conversation)?);
        let chat: wire::Chat = self.api.send(&ApiRequest::new("getChat", json!({ "chat_id": chat }))).await?;
        Ok(chat.is_forum && topic.is_none())
    }

    /// A bot cannot read a message, but an edit returns it.
    async fn fetch_attachments(
        &self,
        _conversation: &ConversationId,
        message: &MessageId,
    ) -> Result<Vec<Attachment>, SendError> {
        let MessageRef { chat, number, .. } = MessageRef::from_id(message)?;
        let body = json!({ "chat_id": chat, "message_id": number, "caption": "A test file." });
        let message: wire::Message = self.api.send(&ApiRequest::new("editMessageCaption", body)).await?;
        Ok(files::list_attachments(&message))
    }

    async fn delete_thread(&self, thread: &ConversationId) -> Result<(), SendError> {
        let Address { chat, topic: Some(topic) } = Address::from_id(thread)? else { return Ok(()) };
        let body = json!({ "chat_id": chat, "message_thread_id": topic });
        self.api.send::<IgnoredAny>(&ApiRequest::new("deleteForumTopic", body)).await?;
        Ok(())
    }
}
