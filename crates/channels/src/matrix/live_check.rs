//! Matrix's part of `doctor --live`.

use async_trait::async_trait;
use threadbound_core::chat::conversation::{Attachment, SendError};
use threadbound_core::id::{ConversationId, MessageId};
use threadbound_core::time::Timestamp;

use super::bot::Bot;
use super::files::get_source;
use super::history::paginate_backwards;
use super::ids::Address;
use super::outbound;
use crate::live_check::LiveCheck;

#[async_trait]
impl LiveCheck for Bot {
    fn detach(&self) {
        self.crypto.set_key_store(None);
        self.device_since.send_replace(Some(Timestamp::default()));
    }

    async fn can_open_thread(&self, conversation: &ConversationId) -> Result<bool, SendError> {
        Ok(Address::from_id(conversation).root.is_none())
    }

    async fn fetch_attachments(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
    ) -> Result<Vec<Attachment>, SendError> {
        let event = self.fetch_event(Address::from_id(conversation).room, message.as_str()).await?;
        let source = event.as_ref().and_then(|event| get_source(&event.content));
        let (name, media_type, size, is_voice_note) = Default::default();
        Ok(Vec::from_iter(source.map(|source| Attachment { name, media_type, size, is_voice_note, source })))
    }

    async fn delete_dependents(&self, conversation: &ConversationId, message: &MessageId) -> Result<(), SendError> {
        let (room, bot_id) = (Address::from_id(conversation).room, self.get_user_id().await?);
        for relation in ["m.replace", "m.annotation"] {
            let request = || self.api.get("client/v1/rooms/{}/relations/{}/{}", &[room, message.as_str(), relation]);
            for event in paginate_backwards(request, None, |_| false).await?.events {
                if event.sender == bot_id && !event.is_redacted() {
                    outbound::redact(self, room, &event.event_id).await?;
                }
            }
        }
        Ok(())
    }
}
