//! Telegram, through its Bot API. It has no idempotency key for a post and no history, so the core posts a placeholder
//! and edits it.

mod bot;
mod cache;
mod client;
mod commands;
mod content;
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
mod outbound;
mod topics;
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
use self::ids::{Address, MessageRef, is_group};
use crate::channel::{Channel, Inbox, Page};
use crate::live_check::LiveCheck;

struct Telegram {
    bot: Arc<Bot>,
}

pub(crate) fn adapter(account: &Account) -> Result<Arc<dyn Channel>, UserError> {
    Ok(Arc::new(Telegram { bot: Arc::new(Bot::new(account)?) }))
}

#[async_trait]
impl Channel for Telegram {
    fn capabilities(&self) -> Capabilities {
        Capabilities { format: outbound::body::FORMAT, dedup: Dedup::Unavailable }
    }

    /// Telegram itself retains unacknowledged updates, so the checkpoint is only a timestamp.
    async fn listen(&self, checkpoint: Option<String>, inbox: Arc<dyn Inbox>) -> String {
        events::listen(&self.bot, checkpoint.as_deref(), inbox).await
    }

    async fn post(&self, to: &ConversationId, _key: &DeliveryKey, content: &Content) -> Result<MessageId, SendError> {
        Ok(outbound::post(&self.bot, Address::from_id(to)?, content, None).await?.id())
    }

    async fn edit(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
        content: &Content,
        priority: Urgency,
    ) -> Result<Duration, SendError> {
        outbound::edit(&self.bot, Address::from_id(conversation)?, MessageRef::from_id(message)?, content, priority)
            .await
    }

    async fn find_post(
        &self,
        _conversation: &ConversationId,
        _key: &DeliveryKey,
        _after: Option<&MessageId>,
        _since: Timestamp,
    ) -> Result<Option<MessageId>, SendError> {
        Err(SendError::Rejected("Telegram does not let a bot read a chat's history.".into()))
    }

    fn get_conversation_url(&self, conversation: &ConversationId) -> Option<String> {
        let Address { chat, topic } = Address::from_id(conversation).ok()?;
        // Only a supergroup's topics have links, and they leave out the start of its id.
        Some(format!("https://t.me/c/{}/{}", chat.to_string().strip_prefix("-100")?, topic?))
    }

    fn predict_thread_id(&self, _parent: &ConversationId, _root_message: &MessageId) -> Option<ConversationId> {
        None
    }

    async fn open_thread(
        &self,
        _parent: &ConversationId,
        root_message: &MessageId,
        title: &str,
    ) -> Result<ConversationId, SendError> {
        let (Bot { api, state_store, topics, .. }, name) = (&*self.bot, outbound::body::build_topic_name(title));
        let root_message = MessageRef::from_id(root_message)?;
        match topics.open(api, state_store, root_message, &name).await {
            Err(SendError::Rejected(reason)) if !is_group(root_message.chat) => {
                tracing::warn!(
                    reason,
                    "cannot create a topic in a private chat; sessions are bound to the chat instead"
                );
                self.bot.cache().has_private_topics = false;
                let reason = "Telegram rejected a topic in this chat. Send the message again to run it without one.";
                Err(SendError::Rejected(reason.into()))
            }
            result => Ok(result?.id()),
        }
    }

    async fn apply_action(&self, conversation: &ConversationId, action: &ConversationAction) -> Result<(), SendError> {
        outbound::apply_action(&self.bot, Address::from_id(conversation)?, action).await
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
        files::download(&self.bot.api, attachment, max_bytes).await
    }

    async fn fetch_message(
        &self,
        _conversation: &ConversationId,
        id: &MessageId,
    ) -> Result<Option<Message>, SendError> {
        self.bot.recent_edits.find_message(id).await
    }

    fn has_history(&self) -> bool {
        false
    }

    async fn fetch_history(&self, _conversation: &ConversationId, after: Position) -> Result<Page, SendError> {
        history::fetch_page(after)
    }

    async fn reply(&self, conversation: &ConversationId, to: &MessageId, text: &str) -> Result<(), SendError> {
        outbound::post(&self.bot, Address::from_id(conversation)?, &Content::text(text), MessageRef::from_id(to).ok())
            .await
            .map(drop)
    }

    async fn show_typing(&self, conversation: &ConversationId) {
        let Ok(address) = Address::from_id(conversation) else { return };
        let _ = outbound::show_typing(&self.bot, self.bot.resolve_address(address)).await;
    }

    async fn run_diagnostics(&self) -> Vec<Diagnostic> {
        diagnostics::run_diagnostics(&self.bot).await
    }

    fn get_live_check(&self) -> Option<&dyn LiveCheck> {
        Some(&*self.bot)
    }

    fn reconfigure(&self, account: &Account) {
        self.bot.reconfigure(account);
    }
}
