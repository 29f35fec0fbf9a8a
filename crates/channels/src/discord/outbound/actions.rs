//! Queued reactions, deletions, thread members and renames. None unarchives an archived thread.

use reqwest::Method;
use serde_json::json;
use threadbound_core::chat::conversation::{ConversationAction, ConversationKind, SendError};

use super::body;
use crate::discord::bot::Bot;
use crate::discord::client::ApiRequest;
use crate::discord::error::{Cause, Failure};
use crate::discord::history;
use crate::discord::ids::{Snowflake, parse_snowflake};

/// The emoji is an hourglass.
const QUEUED_REACTION_PATH: &str = "/channels/{}/messages/{}/reactions/%E2%8F%B3/@me";

pub(in crate::discord) async fn apply_action(
    bot: &Bot,
    channel: Snowflake,
    action: &ConversationAction,
) -> Result<(), SendError> {
    let request = match action {
        ConversationAction::DeleteMessage(message) => {
            ApiRequest::new(Method::DELETE, "/channels/{}/messages/{}", &[&channel, &parse_snowflake(message)?])
        }
        ConversationAction::QueuedReaction { message, present: true } => {
            ApiRequest::new(Method::PUT, QUEUED_REACTION_PATH, &[&channel, &parse_snowflake(message)?]).json(json!({}))
        }
        ConversationAction::QueuedReaction { message, present: false } => {
            ApiRequest::new(Method::DELETE, QUEUED_REACTION_PATH, &[&channel, &parse_snowflake(message)?])
        }
        ConversationAction::AddMember(user) => {
            ApiRequest::new(Method::PUT, "/channels/{}/thread-members/{}", &[&channel, &parse_snowflake(user)?])
                .json(json!({}))
        }
        ConversationAction::SetActivity(_) => return Ok(()),
        ConversationAction::Rename(title) | ConversationAction::ForceRename(title) => {
            let (current, requested) = (bot.fetch_channel(channel).await?, body::build_thread_body(title));
            // A session may be bound to a whole channel, which it must not rename.
            if !matches!(current.conversation_kind(), Some(ConversationKind::Thread { .. }))
                || current.name.as_deref() == requested["name"].as_str()
            {
                return Ok(());
            }
            // The gateway may have missed a user's rename during an outage.
            if matches!(action, ConversationAction::Rename(_)) && history::is_renamed_by_user(bot, channel).await? {
                return Ok(());
            }
            // Discord allows two renames in ten minutes. That limit must not delay unarchiving the thread.
            ApiRequest::new(Method::PATCH, "/channels/{}", &[&channel]).json(requested).with_separate_bucket("name")
        }
    };
    match bot.api.send(&request).await {
        Ok(_) | Err(Failure { cause: Cause::ThreadArchived, .. } | Failure { error: SendError::MessageGone, .. }) => {
            Ok(())
        }
        Err(failure) => Err(failure.error),
    }
}
