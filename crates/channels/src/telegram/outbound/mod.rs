//! Posts, edits, reactions, renames and the typing indicator.

pub(super) mod body;

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::chat::conversation::{Content, ConversationAction, SendError, Urgency};

use self::body::Outgoing;
use super::bot::Bot;
use super::client::ApiRequest;
use super::error::{Cause, Failure};
use super::ids::{Address, MessageRef};
use super::wire;

/// A bot may react only with one of a fixed list, which has no hourglass.
const QUEUED_REACTION: &str = "👀";

/// If `failure` reports that the group has a new id, records the migration and lets the caller retry immediately.
async fn handle_migration(bot: &Bot, chat: i64, failure: Failure) -> SendError {
    let Cause::Migrated(new) = failure.cause else { return failure.error };
    bot.record_migration(chat, new).await.err().unwrap_or(SendError::RetryAfter(Duration::ZERO))
}

pub(super) async fn post(
    bot: &Bot,
    to: Address,
    content: &Content,
    replying_to: Option<MessageRef>,
) -> Result<MessageRef, SendError> {
    let to = bot.resolve_address(to);
    bot.api.acquire_permit(to, Urgency::Final).await?;
    let sent: wire::Message = match bot.api.send(&build_outgoing(bot, content).build_post(to, replying_to)).await {
        Ok(sent) => sent,
        Err(failure) => return Err(handle_migration(bot, to.chat, failure).await),
    };
    // Once a group's topics are turned off, Telegram puts what is sent to one in the group itself.
    if to.topic.is_some() && sent.message_thread_id.is_none() && sent.chat.kind == "supergroup" && !sent.chat.is_forum {
        let misplaced = json!({ "chat_id": to.chat, "message_id": sent.message_id });
        let _ = bot.api.send::<IgnoredAny>(&ApiRequest::new("deleteMessage", misplaced)).await;
        return Err(SendError::ConversationGone);
    }
    Ok(MessageRef { bot: bot.api.bot_id, chat: to.chat, number: sent.message_id })
}

pub(super) async fn edit(
    bot: &Bot,
    address: Address,
    message_ref: MessageRef,
    content: &Content,
    priority: Urgency,
) -> Result<Duration, SendError> {
    if message_ref.bot != bot.api.bot_id {
        return Err(SendError::MessageGone);
    }
    let (address, outgoing) = (Address { chat: message_ref.chat, ..address }, build_outgoing(bot, content));
    let delay = bot.api.acquire_permit(address, priority).await?;
    match send_edit(bot, &outgoing, message_ref).await {
        Ok(_) | Err(Failure { cause: Cause::NotModified, .. }) => Ok(delay),
        // A message from before a migration can no longer be edited, so it must be posted again.
        Err(Failure { cause: Cause::Migrated(_), .. }) => Err(SendError::MessageGone),
        Err(Failure { error: SendError::Rejected(_), .. }) if has_migrated(bot, address).await => {
            Err(SendError::MessageGone)
        }
        Err(failure) => Err(failure.error),
    }
}

/// Tries a rich message, then text, then a caption.
async fn send_edit(bot: &Bot, outgoing: &Outgoing<'_>, message_ref: MessageRef) -> Result<IgnoredAny, Failure> {
    if let Some(request) = outgoing.build_rich_edit(message_ref) {
        match bot.api.send(&request).await {
            Err(Failure { cause: Cause::Other | Cause::HasNoText, error: SendError::Rejected(reason) }) => {
                tracing::debug!(reason, "Telegram rejected a rich message; sending it as text")
            }
            result => return result,
        }
    }
    match bot.api.send(&outgoing.build_edit(message_ref)).await {
        Err(Failure { cause: Cause::HasNoText, .. }) => bot.api.send(&outgoing.build_caption_edit(message_ref)).await,
        result => result,
    }
}

/// Only a request that would write to a group is guaranteed to report its migration.
async fn has_migrated(bot: &Bot, address: Address) -> bool {
    matches!(show_typing(bot, address).await, Err(Failure { cause: Cause::Migrated(_), .. }))
}

pub(super) async fn show_typing(bot: &Bot, address: Address) -> Result<IgnoredAny, Failure> {
    let body = json!({ "chat_id": address.chat, "message_thread_id": address.topic, "action": "typing" });
    bot.api.send(&ApiRequest::new("sendChatAction", body)).await
}

fn build_outgoing<'a>(bot: &Bot, content: &'a Content) -> Outgoing<'a> {
    Outgoing {
        content,
        notify: content.list_notified_users().into_iter().filter_map(|id| bot.cache().get_user(id)).collect(),
    }
}

pub(super) async fn apply_action(bot: &Bot, address: Address, action: &ConversationAction) -> Result<(), SendError> {
    let request = match (action, address) {
        (ConversationAction::DeleteMessage(message), _) => match MessageRef::from_id(message)? {
            // Another bot's numbers may denote other messages.
            MessageRef { bot: author, .. } if author != bot.api.bot_id => return Ok(()),
            MessageRef { chat, number, .. } => {
                ApiRequest::new("deleteMessage", json!({ "chat_id": chat, "message_id": number }))
            }
        },
        (ConversationAction::QueuedReaction { message, present }, _) => {
            let MessageRef { chat, number, .. } = MessageRef::from_id(message)?;
            let reaction = Vec::from_iter(present.then(|| json!({ "type": "emoji", "emoji": QUEUED_REACTION })));
            ApiRequest::new(
                "setMessageReaction",
                json!({ "chat_id": chat, "message_id": number, "reaction": reaction }),
            )
        }
        (
            ConversationAction::Rename(title) | ConversationAction::ForceRename(title),
            Address { chat, topic: Some(topic) },
        ) => {
            let body = json!({ "chat_id": chat, "message_thread_id": topic, "name": body::build_topic_name(title) });
            ApiRequest::new("editForumTopic", body)
        }
        _ => return Ok(()),
    };
    match bot.api.send::<IgnoredAny>(&request).await {
        Ok(_) | Err(Failure { cause: Cause::NotModified, .. }) => Ok(()),
        Err(failure) => Err(failure.error),
    }
}
