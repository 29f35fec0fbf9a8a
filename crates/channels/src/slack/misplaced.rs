//! Slack posts a reply to a deleted thread in its channel instead. The bot deletes such a reply.

use std::sync::Arc;

use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;

use super::bot::Bot;
use super::ids::Ts;
use super::wire;
use crate::common::retry::{Backoff, retry_transient};

/// Retries in the background. If the process exits first, the next channel scan finds the reply.
pub(super) fn delete_reply(bot: &Arc<Bot>, channel: &str, ts: Ts) {
    let (bot, channel) = (bot.clone(), channel.to_owned());
    tokio::spawn(async move {
        let delete = || bot.api.call::<Value>("chat.delete", json!({ "channel": channel, "ts": ts }));
        match retry_transient(Backoff::FAST, delete).await.map_err(SendError::from) {
            Ok(_) | Err(SendError::MessageGone) => {}
            Err(error) => tracing::warn!(channel, %ts, %error, "cannot delete a misplaced or duplicate Slack message"),
        }
    });
}

/// Deletes those of `messages`, from the history of `channel`, that `bot_id` sent to a thread.
pub(super) fn delete_replies(bot: &Arc<Bot>, bot_id: &str, channel: &str, messages: &[wire::Message]) {
    for message in messages {
        if message.get_delivery_field(bot_id, "thread_ts").is_some() && message.address(channel).thread.is_none() {
            delete_reply(bot, channel, message.ts);
        }
    }
}
