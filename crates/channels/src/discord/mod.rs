//! Discord, through its HTTP API (version 10) and its WebSocket gateway.

mod bot;
mod cache;
mod client;
mod commands;
mod content;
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
mod mentions;
mod modal;
mod outbound;
mod permissions;
mod recent_posts;
mod roles;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use threadbound_core::chat::conversation::{
    Attachment, Capabilities, Content, ConversationAction, Dedup, Message, SendError, Urgency,
};
use threadbound_core::config::Account;
use threadbound_core::error::UserError;
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId, Position, RoleId, UserId};
use threadbound_core::time::Timestamp;
use threadbound_core::view::Diagnostic;

use self::bot::Bot;
use self::client::ApiRequest;
use self::ids::{Snowflake, parse_snowflake};
pub use self::outbound::body::FORMAT;
use crate::channel::{Channel, Inbox, Page};
use crate::common::watermark::Watermark;
use crate::live_check::LiveCheck;
use crate::post_gate::PostGate;

/// Discord promises to remember a nonce for "a few minutes", and gives no number.
const DEDUP_WINDOW: Duration = Duration::from_secs(60);

struct Discord {
    bot: Arc<Bot>,
}

/// Returns a position that precedes every message sent at or after `time`.
pub fn position_at(time: Timestamp) -> Position {
    Snowflake::from_time(time).position()
}

pub(crate) fn adapter(account: &Account) -> Result<Arc<dyn Channel>, UserError> {
    Ok(Arc::new(Discord { bot: Arc::new(Bot::new(account)?) }))
}

#[async_trait]
impl Channel for Discord {
    fn capabilities(&self) -> Capabilities {
        Capabilities { format: FORMAT, dedup: Dedup::ByKey { window: DEDUP_WINDOW } }
    }

    async fn listen(&self, checkpoint: Option<String>, inbox: Arc<dyn Inbox>) -> String {
        self.bot.state_store.open(inbox.clone());
        duplicates::load_posts(&self.bot).await;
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
        let result = outbound::post(&self.bot, parse_snowflake(to)?, key, content, gate).await;
        match &result {
            Ok(message) => duplicates::confirm_post(&self.bot, key, Some(*message)).await,
            Err(SendError::MaybeSent(_)) => duplicates::track_post(&self.bot, key),
            Err(_) => {}
        }
        result.map(Snowflake::id)
    }

    async fn edit(
        &self,
        conversation: &ConversationId,
        message: &MessageId,
        content: &Content,
        priority: Urgency,
    ) -> Result<Duration, SendError> {
        outbound::edit(&self.bot, parse_snowflake(conversation)?, parse_snowflake(message)?, content, priority).await
    }

    async fn find_post(
        &self,
        conversation: &ConversationId,
        key: &DeliveryKey,
        after: Option<&MessageId>,
        since: Timestamp,
    ) -> Result<Option<MessageId>, SendError> {
        let after = after.map(parse_snowflake).transpose()?;
        duplicates::track_post(&self.bot, key);
        let found = history::find_post(&self.bot, parse_snowflake(conversation)?, after, since).await?;
        if found.is_some() {
            // The lookup is by position, so its result may have another nonce.
            duplicates::confirm_post(&self.bot, key, None).await;
        }
        Ok(found.map(Snowflake::id))
    }

    fn get_conversation_url(&self, conversation: &ConversationId) -> Option<String> {
        self.get_thread_url(conversation, conversation)
    }

    fn get_thread_url(&self, parent: &ConversationId, thread: &ConversationId) -> Option<String> {
        let (parent, channel) = (parse_snowflake(parent).ok()?, parse_snowflake(thread).ok()?);
        let guild = [channel, parent].into_iter().find_map(|id| self.bot.cache().get_guild(id))?;
        Some(format!("https://discord.com/channels/{guild}/{channel}"))
    }

    fn predict_thread_id(&self, _parent: &ConversationId, root_message: &MessageId) -> Option<ConversationId> {
        Some(root_message.as_str().into())
    }

    async fn open_thread(
        &self,
        parent: &ConversationId,
        root_message: &MessageId,
        title: &str,
    ) -> Result<ConversationId, SendError> {
        Ok(outbound::open_thread(&self.bot, parse_snowflake(parent)?, parse_snowflake(root_message)?, title)
            .await?
            .id())
    }

    async fn apply_action(&self, conversation: &ConversationId, action: &ConversationAction) -> Result<(), SendError> {
        outbound::actions::apply_action(&self.bot, parse_snowflake(conversation)?, action).await
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
        files::download(&self.bot, attachment, max_bytes).await
    }

    async fn run_diagnostics(&self) -> Vec<Diagnostic> {
        diagnostics::run_diagnostics(&self.bot).await
    }

    async fn get_invite_url(&self) -> Option<String> {
        let application: wire::IdOnly = self.bot.api.fetch(ApiRequest::get("/applications/@me", &[])).await.ok()?;
        Some(permissions::build_invite_url(application.id))
    }

    fn get_live_check(&self) -> Option<&dyn LiveCheck> {
        Some(&*self.bot)
    }

    fn reconfigure(&self, account: &Account) {
        self.bot.reconfigure(account);
    }

    async fn fetch_message(&self, conversation: &ConversationId, id: &MessageId) -> Result<Option<Message>, SendError> {
        history::fetch_message(&self.bot, parse_snowflake(conversation)?, parse_snowflake(id)?).await.map(Some)
    }

    async fn fetch_history(&self, conversation: &ConversationId, after: Position) -> Result<Page, SendError> {
        history::fetch_page(&self.bot, parse_snowflake(conversation)?, Snowflake(after.0)).await
    }

    fn get_position_at(&self, time: Timestamp) -> Option<Position> {
        Some(position_at(time))
    }

    async fn fetch_latest_history(
        &self,
        conversation: &ConversationId,
        after: Position,
        before: Position,
    ) -> Result<(Page, bool), SendError> {
        history::fetch_latest(&self.bot, parse_snowflake(conversation)?, Snowflake(after.0), Snowflake(before.0)).await
    }

    async fn filter_updated_threads(
        &self,
        parent: &ConversationId,
        threads: Vec<ConversationId>,
        since: Position,
    ) -> Result<Vec<ConversationId>, SendError> {
        history::archive::filter_updated_threads(&self.bot, parse_snowflake(parent)?, threads, Snowflake(since.0)).await
    }

    async fn get_roles(&self, user: &UserId, conversation: &ConversationId) -> Result<Vec<RoleId>, SendError> {
        let Some(guild) = self.bot.fetch_channel(parse_snowflake(conversation)?).await?.guild_id else {
            return Ok(Vec::new());
        };
        let request = ApiRequest::get("/guilds/{}/members/{}", &[&guild, &parse_snowflake(user)?]);
        Ok(self.bot.api.fetch::<wire::Member>(request).await?.roles.into_iter().map(Snowflake::id).collect())
    }

    async fn reply(&self, conversation: &ConversationId, to: &MessageId, text: &str) -> Result<(), SendError> {
        outbound::reply(&self.bot, parse_snowflake(conversation)?, to, text).await
    }

    async fn show_typing(&self, conversation: &ConversationId) {
        if let Ok(channel) = parse_snowflake(conversation) {
            outbound::show_typing(&self.bot, channel).await;
        }
    }
}
