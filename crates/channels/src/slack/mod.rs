//! Slack, through its Web API and Socket Mode.

mod agent_sessions;
mod blocks;
mod bot;
mod client;
mod diagnostics;
mod duplicates;
mod error;
mod events;
mod files;
mod history;
mod ids;
mod inbound;
mod interactions;
mod live_check;
mod markdown;
mod misplaced;
mod names;
mod outbound;
mod resends;
mod table;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use threadbound_core::chat::conversation::{
    Attachment, Capabilities, Content, ConversationAction, Dedup, Message, SendError, Urgency,
};
use threadbound_core::config::Account;
use threadbound_core::error::UserError;
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId, Position, RoleId, UserId};
use threadbound_core::text::truncate;
use threadbound_core::time::Timestamp;
use threadbound_core::view::Diagnostic;
use tokio::time::Instant;

use self::agent_sessions::AgentSessions;
use self::bot::Bot;
use self::ids::{Address, Ts};
use self::outbound::body::FORMAT;
use crate::channel::{Channel, Inbox, Page};
use crate::common::rate_limit::RateLimiter;
use crate::common::sync::lock;
use crate::common::watermark::Watermark;
use crate::live_check::LiveCheck;
use crate::post_gate::PostGate;

/// Slack's documented limit for an app in one workspace.
const EDITS_PER_MINUTE: usize = 50;

struct Slack {
    bot: Arc<Bot>,
    edit_limiter: Mutex<RateLimiter>,
    agent_sessions: AgentSessions,
}

pub(crate) fn adapter(account: &Account) -> Result<Arc<dyn Channel>, UserError> {
    let edit_limiter = Mutex::new(RateLimiter::new(EDITS_PER_MINUTE, Duration::from_secs(60)));
    Ok(Arc::new(Slack { bot: Arc::new(Bot::new(account)?), edit_limiter, agent_sessions: AgentSessions::default() }))
}

#[async_trait]
impl Channel for Slack {
    fn capabilities(&self) -> Capabilities {
        Capabilities { format: FORMAT, dedup: Dedup::ByLookup }
    }

    async fn listen(&self, checkpoint: Option<String>, inbox: Arc<dyn Inbox>) -> String {
        self.bot.state_store.open(inbox.clone());
        events::listen(&self.bot, checkpoint.as_deref(), &*inbox).await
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
        let ts = outbound::post(&self.bot, &Address::from_id(to)?, Some(key), content, gate).await?;
        duplicates::confirm_post(&self.bot, key, ts).await;
        Ok(ts.id())
    }

    async fn edit(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
        content: &Content,
        priority: Urgency,
    ) -> Result<Duration, SendError> {
        let (address, ts) = (Address::from_id(conversation)?, message.as_str().parse()?);
        if outbound::edit_clicked_message(&self.bot, &address, ts, content).await? {
            return Ok(Duration::ZERO);
        }
        let delay = lock(&self.edit_limiter).try_acquire(conversation, priority, Instant::now())?;
        let result = outbound::edit(&self.bot, &address, ts, content, priority).await;
        if let Err(SendError::RetryAfter(wait)) = result {
            lock(&self.edit_limiter).block_for(wait, Instant::now());
        }
        result.map(|()| delay)
    }

    async fn find_post(
        &self,
        conversation: &ConversationId,
        key: &DeliveryKey,
        after: Option<&MessageId>,
        since: Timestamp,
    ) -> Result<Option<MessageId>, SendError> {
        let after = after.map(|after| after.as_str().parse()).transpose()?;
        Ok(duplicates::find_post(&self.bot, &Address::from_id(conversation)?, key, after, since).await?.map(Ts::id))
    }

    fn get_conversation_url(&self, conversation: &ConversationId) -> Option<String> {
        let Address { channel, thread } = Address::from_id(conversation).ok()?;
        let message = thread.map(|thread| format!("/p{}", thread.0)).unwrap_or_default();
        Some(format!("https://slack.com/archives/{channel}{message}"))
    }

    fn predict_thread_id(&self, parent: &ConversationId, root_message: &MessageId) -> Option<ConversationId> {
        Some(Address::new(parent.as_str(), Some(root_message.as_str().parse().ok()?)).id())
    }

    /// A thread begins with its first reply, and gets its title from a rename.
    async fn open_thread(
        &self,
        parent: &ConversationId,
        root_message: &MessageId,
        _title: &str,
    ) -> Result<ConversationId, SendError> {
        self.predict_thread_id(parent, root_message).ok_or(SendError::MessageGone)
    }

    async fn apply_action(&self, conversation: &ConversationId, action: &ConversationAction) -> Result<(), SendError> {
        let (bot, address) = (&self.bot, Address::from_id(conversation)?);
        match action {
            ConversationAction::DeleteMessage(message) => outbound::delete(bot, &address.channel, message).await,
            ConversationAction::QueuedReaction { message, present } => {
                outbound::set_queued_reaction(bot, &address.channel, message, *present).await
            }
            ConversationAction::Rename(title) | ConversationAction::ForceRename(title) => {
                self.agent_sessions.set_title(&bot.api, &address, title).await
            }
            ConversationAction::SetActivity(activity) => {
                self.agent_sessions.set_activity(&bot.api, &address, *activity).await
            }
            ConversationAction::AddMember(_) => Ok(()),
        }
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
        files::download(&self.bot.api, attachment, max_bytes).await
    }

    async fn fetch_message(&self, conversation: &ConversationId, id: &MessageId) -> Result<Option<Message>, SendError> {
        history::fetch_message(&self.bot, &Address::from_id(conversation)?, id.as_str().parse()?).await
    }

    async fn fetch_history(&self, conversation: &ConversationId, after: Position) -> Result<Page, SendError> {
        history::fetch_page(&self.bot, &Address::from_id(conversation)?, Ts(after.0)).await
    }

    fn get_position_at(&self, time: Timestamp) -> Option<Position> {
        Some(Ts::from_time(time).position())
    }

    async fn filter_updated_threads(
        &self,
        parent: &ConversationId,
        threads: Vec<ConversationId>,
        since: Position,
    ) -> Result<Vec<ConversationId>, SendError> {
        history::filter_updated_threads(&self.bot, &Address::from_id(parent)?, threads, Ts(since.0)).await
    }

    async fn reply(&self, conversation: &ConversationId, _to: &MessageId, text: &str) -> Result<(), SendError> {
        let content = Content::text(truncate(text, FORMAT.max_len));
        outbound::post(&self.bot, &Address::from_id(conversation)?, None, &content, PostGate::default()).await.map(drop)
    }

    /// Slack has no typing indicator for an ordinary bot.
    async fn show_typing(&self, _conversation: &ConversationId) {}

    async fn run_diagnostics(&self) -> Vec<Diagnostic> {
        diagnostics::run_diagnostics(&self.bot).await
    }

    async fn get_roles(&self, user: &UserId, _conversation: &ConversationId) -> Result<Vec<RoleId>, SendError> {
        Ok(self.bot.resolve_sender(user.as_str(), client::REQUEST_TIMEOUT).await?.roles)
    }

    fn get_live_check(&self) -> Option<&dyn LiveCheck> {
        Some(&*self.bot)
    }

    fn reconfigure(&self, account: &Account) {
        self.bot.reconfigure(account);
    }
}
