//! What `doctor --live` needs from an adapter, beyond the calls that a session makes.

use async_trait::async_trait;
use threadbound_core::chat::conversation::{Attachment, SendError};
use threadbound_core::id::{ConversationId, MessageId, UserId};

#[async_trait]
pub trait LiveCheck: Send + Sync {
    /// Lets an adapter that will never listen send requests. Listening would take events from a gateway.
    fn detach(&self);

    /// Whether a thread can be opened on a message in `conversation`.
    async fn can_open_thread(&self, conversation: &ConversationId) -> Result<bool, SendError>;

    /// Returns the files of one of the bot's messages, as they would arrive in a user's.
    async fn fetch_attachments(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
    ) -> Result<Vec<Attachment>, SendError>;

    /// Sends `text` so that only one of `users` sees it, and returns that user. Returns `None` if the platform allows
    /// that only in response to an interaction, or not at all.
    async fn send_private_reply(
        &self,
        _conversation: &ConversationId,
        _users: &[UserId],
        _text: &str,
    ) -> Result<Option<UserId>, SendError> {
        Ok(None)
    }

    /// Deletes what the bot added to `message` and would outlive it, such as a file or an edit.
    async fn delete_dependents(&self, _conversation: &ConversationId, _message: &MessageId) -> Result<(), SendError> {
        Ok(())
    }

    /// Does nothing where a thread consists only of its messages.
    async fn delete_thread(&self, _thread: &ConversationId) -> Result<(), SendError> {
        Ok(())
    }
}
