//! Slack's part of `doctor --live`.

use async_trait::async_trait;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Attachment, Content, SendError};
use threadbound_core::id::{ConversationId, MessageId, UserId};

use super::bot::Bot;
use super::ids::Address;
use super::{files, history, outbound};
use crate::live_check::LiveCheck;

#[async_trait]
impl LiveCheck for Bot {
    fn detach(&self) {
        self.state_store.open_in_memory();
    }

    async fn can_open_thread(&self, conversation: &ConversationId) -> Result<bool, SendError> {
        Ok(Address::from_id(conversation)?.thread.is_none())
    }

    async fn fetch_attachments(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
    ) -> Result<Vec<Attachment>, SendError> {
        let message =
            history::fetch_raw_message(self, &Address::from_id(conversation)?, message.as_str().parse()?).await?;
        let mut attachments = Vec::new();
        for file in &message.files {
            attachments.push(files::resolve_attachment(&self.api, file).await);
        }
        Ok(attachments)
    }

    /// Slack rejects it for a user who is not in the conversation.
    async fn send_private_reply(
        &self,
        conversation: &ConversationId,
        users: &[UserId],
        text: &str,
    ) -> Result<Option<UserId>, SendError> {
        let (address, content, mut result) = (Address::from_id(conversation)?, Content::text(text), Ok(None));
        for user in users {
            result =
                outbound::post_ephemeral(self, &address, user.as_str(), &content).await.map(|()| Some(user.clone()));
            if !matches!(result, Err(SendError::Rejected(_))) {
                break;
            }
        }
        result
    }

    async fn delete_dependents(&self, conversation: &ConversationId, message: &MessageId) -> Result<(), SendError> {
        let (address, ts) = (Address::from_id(conversation)?, message.as_str().parse()?);
        let mut files = history::fetch_raw_message(self, &address, ts).await?.files;
        let Some(name) = files.first().map(|file| file.name.clone()) else { return Ok(()) };
        for share in history::list_file_shares(self, &address, ts).await? {
            if share.files.iter().all(|file| file.name == name) {
                outbound::delete(self, &address.channel, &share.ts.id()).await?;
                files.extend(share.files);
            }
        }
        for file in files {
            self.api.call_with_retry::<Value>("files.delete", json!({ "file": file.id })).await?;
        }
        Ok(())
    }
}
