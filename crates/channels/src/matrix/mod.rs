//! Matrix, through its client-server API (version 1.11 or later).

mod bot;
mod choice_reactions;
mod client;
mod crypto;
mod diagnostics;
mod error;
mod events;
mod files;
mod history;
mod ids;
mod inbound;
mod interactions;
mod live_check;
mod markdown;
mod message_index;
mod outbound;
mod room_cache;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use threadbound_core::chat::conversation::{
    Attachment, Capabilities, Content, ConversationAction, Dedup, Message, SendError, Urgency,
};
use threadbound_core::config::Account;
use threadbound_core::error::UserError;
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId, Position};
use threadbound_core::time::Timestamp;
use threadbound_core::view::Diagnostic;

use self::bot::Bot;
use self::ids::{Address, build_permalink, get_event_id};
use crate::channel::{Channel, Inbox, Page};
use crate::live_check::LiveCheck;
use crate::post_gate::PostGate;

pub(crate) fn adapter(account: &Account) -> Result<Arc<dyn Channel>, UserError> {
    Ok(Arc::new(Bot::new(account)?))
}

#[async_trait]
impl Channel for Bot {
    fn capabilities(&self) -> Capabilities {
        Capabilities { format: markdown::FORMAT, dedup: Dedup::ByKey { window: outbound::DEDUP_WINDOW } }
    }

    async fn listen(&self, checkpoint: Option<String>, inbox: Arc<dyn Inbox>) -> String {
        events::listen(self, checkpoint.as_deref(), inbox).await
    }

    async fn post(&self, to: &ConversationId, key: &DeliveryKey, content: &Content) -> Result<MessageId, SendError> {
        self.post_gated(to, key, content, PostGate::default()).await
    }

    async fn post_gated(
        &self,
        to: &ConversationId,
        key: &DeliveryKey,
        content: &Content,
        gate: PostGate,
    ) -> Result<MessageId, SendError> {
        let address = Address::from_id(to);
        let message =
            self.map_removed_error(address.room, outbound::post(self, address, key, content, gate).await).await?;
        outbound::reactions::show_choices(self, to, &message, content);
        Ok(message)
    }

    async fn edit(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
        content: &Content,
        priority: Urgency,
    ) -> Result<Duration, SendError> {
        let (delay, room) =
            (self.rate_limiter().try_acquire(conversation, priority)?, Address::from_id(conversation).room);
        self.map_removed_error(room, outbound::edit(self, room, message.as_str(), content).await).await?;
        outbound::reactions::show_choices(self, conversation, message, content);
        Ok(delay)
    }

    async fn find_post(
        &self,
        conversation: &ConversationId,
        key: &DeliveryKey,
        after: Option<&MessageId>,
        since: Timestamp,
    ) -> Result<Option<MessageId>, SendError> {
        let address = Address::from_id(conversation);
        self.map_removed_error(address.room, history::find_post(self, address, key, after, since).await).await
    }

    fn get_conversation_url(&self, conversation: &ConversationId) -> Option<String> {
        let address = Address::from_id(conversation);
        Some(build_permalink(address, self.find_via_server(address.room).as_deref()))
    }

    fn predict_thread_id(&self, parent: &ConversationId, root_message: &MessageId) -> Option<ConversationId> {
        Some(Address::from_id(parent).with_root(root_message).id())
    }

    /// A thread is created implicitly by its first message, and has no title.
    async fn open_thread(
        &self,
        parent: &ConversationId,
        root_message: &MessageId,
        _title: &str,
    ) -> Result<ConversationId, SendError> {
        Ok(Address::from_id(parent).with_root(root_message).id())
    }

    async fn apply_action(&self, conversation: &ConversationId, action: &ConversationAction) -> Result<(), SendError> {
        if let ConversationAction::DeleteMessage(message) = action {
            self.rate_limiter().check_not_blocked()?;
            self.cache().choice_reactions.remove_message(message);
            return outbound::redact(self, Address::from_id(conversation).room, message.as_str()).await;
        }
        let ConversationAction::QueuedReaction { message, present } = action else { return Ok(()) };
        self.rate_limiter().try_acquire(conversation, Urgency::Preview)?;
        outbound::reactions::set_queued_reaction(
            self,
            Address::from_id(conversation).room,
            get_event_id(message),
            *present,
        )
        .await
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
        files::download(&self.api, &attachment.source, max_bytes).await
    }

    async fn fetch_message(&self, conversation: &ConversationId, id: &MessageId) -> Result<Option<Message>, SendError> {
        history::fetch_message(self, Address::from_id(conversation), id).await
    }

    async fn fetch_history(&self, conversation: &ConversationId, after: Position) -> Result<Page, SendError> {
        history::fetch_page(self, Address::from_id(conversation), after).await
    }

    fn get_position_at(&self, time: Timestamp) -> Option<Position> {
        Some(Position(time.millis()))
    }

    async fn filter_updated_threads(
        &self,
        parent: &ConversationId,
        threads: Vec<ConversationId>,
        since: Position,
    ) -> Result<Vec<ConversationId>, SendError> {
        history::filter_updated_threads(self, Address::from_id(parent).room, threads, since).await
    }

    async fn reply(&self, conversation: &ConversationId, to: &MessageId, text: &str) -> Result<(), SendError> {
        outbound::reply(self, Address::from_id(conversation), get_event_id(to), text).await
    }

    async fn show_typing(&self, conversation: &ConversationId) {
        let _ = outbound::send_typing(self, Address::from_id(conversation).room).await;
    }

    async fn run_diagnostics(&self) -> Vec<Diagnostic> {
        diagnostics::run_diagnostics(self).await
    }

    fn get_live_check(&self) -> Option<&dyn LiveCheck> {
        Some(self)
    }

    fn reconfigure(&self, account: &Account) {
        self.account.send_replace(account.clone());
    }
}
