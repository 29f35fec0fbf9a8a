//! Discord's part of `doctor --live`.

use async_trait::async_trait;
use reqwest::Method;
use threadbound_core::chat::conversation::{Attachment, SendError};
use threadbound_core::id::{ConversationId, MessageId};

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::parse_snowflake;
use super::{files, wire};
use crate::live_check::LiveCheck;

#[async_trait]
impl LiveCheck for Bot {
    fn detach(&self) {
        self.state_store.open_in_memory();
    }

    async fn can_open_thread(&self, conversation: &ConversationId) -> Result<bool, SendError> {
        Ok(matches!(self.fetch_channel(parse_snowflake(conversation)?).await?.kind, wire::ChannelKind::Text))
    }

    async fn fetch_attachments(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
    ) -> Result<Vec<Attachment>, SendError> {
        let (channel, message) = (parse_snowflake(conversation)?, parse_snowflake(message)?);
        let request = ApiRequest::get("/channels/{}/messages/{}", &[&channel, &message]);
        Ok(files::list_attachments(&self.api.fetch::<wire::Message>(request).await?))
    }

    async fn delete_thread(&self, thread: &ConversationId) -> Result<(), SendError> {
        let request = ApiRequest::new(Method::DELETE, "/channels/{}", &[&parse_snowflake(thread)?]);
        self.api.send(&request).await?;
        Ok(())
    }
}
