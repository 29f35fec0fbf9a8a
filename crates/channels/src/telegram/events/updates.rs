//! Turns updates into the inbox's events.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use threadbound_core::chat::conversation::SendError;

use crate::channel::Inbound;
use crate::telegram::bot::Bot;
use crate::telegram::ids::{MessageRef, is_group};
use crate::telegram::wire::{Chat, Me, Message, Update};
use crate::telegram::{inbound, interactions, topics};

/// If the metadata cannot be stored, fails before any update is acted on.
pub(super) async fn translate(bot: &Arc<Bot>, me: &Me, updates: Vec<Value>) -> Result<Vec<Inbound>, SendError> {
    let mut undecodable = Vec::new();
    let decode = |update: Value| {
        let report = |error: &serde_json::Error| {
            tracing::warn!(%error, "skipped an undecodable update from Telegram");
            undecodable.extend(identify_message(bot, &update["message"]));
        };
        Update::deserialize(&update).inspect_err(report).ok()
    };
    let updates: Vec<_> = updates.into_iter().filter_map(decode).collect();
    for Update { message, edited_message, callback_query } in &updates {
        let pressed = callback_query.iter().flat_map(|query| &query.message);
        for message in Vec::from_iter(message.iter().chain(edited_message).chain(pressed)) {
            record_metadata(bot, message).await?;
        }
    }
    let is_outside_private_topics = |message: &Message| !is_group(message.chat.id) && message.topic().is_none();
    if updates.iter().filter_map(|update| update.message.as_ref()).any(is_outside_private_topics) {
        bot.confirm_private_topics().await;
    }
    Ok(updates.into_iter().filter_map(|update| translate_update(bot, me, update)).chain(undecodable).collect())
}

/// Locates a user's new message from the few fields that can still be decoded.
fn identify_message(bot: &Bot, message: &Value) -> Option<Inbound> {
    let chat = Chat::deserialize(&message["chat"]).ok().filter(|_| message["from"]["is_bot"] != true)?;
    let message_ref = MessageRef { bot: bot.api.bot_id, chat: chat.id, number: message["message_id"].as_i64()? };
    let header = Message {
        chat,
        message_thread_id: message["message_thread_id"].as_i64(),
        is_topic_message: message["is_topic_message"] == true,
        ..Message::default()
    };
    Some(Inbound::Undecodable(inbound::build_conversation(&header, &bot.cache()).id, message_ref.id()))
}

async fn record_metadata(bot: &Bot, message: &Message) -> Result<(), SendError> {
    let chat = message.chat.id;
    if let Some(new) = message.migrate_to_chat_id {
        bot.record_migration(chat, new).await?;
    } else if let Some(old) = message.migrate_from_chat_id {
        bot.record_migration(old, chat).await?;
    } else if message.chat.kind == "supergroup" {
        bot.load_origin(chat).await?;
    }
    if let Some(created) = message.forum_topic_created.as_ref().filter(|_| message.is_from(bot.api.bot_id)) {
        let topic = message.message_thread_id.unwrap_or(message.message_id);
        topics::record_created_topic(&bot.state_store, chat, topic, created.name.as_deref().unwrap_or_default())
            .await?;
    }
    if let Some(user) = &message.from {
        bot.cache().cache_user(user);
    }
    Ok(())
}

fn translate_update(
    bot: &Arc<Bot>,
    me: &Me,
    Update { message, edited_message, callback_query }: Update,
) -> Option<Inbound> {
    if let Some(query) = callback_query {
        return interactions::translate_query(bot, query);
    }
    let cache = bot.cache();
    if let Some(edited) = edited_message {
        return inbound::translate(&edited, me, &cache).map(Inbound::Edited);
    }
    let message = message.filter(|message| !message.is_from(me.id))?;
    // A reopened topic needs no event: its next message resumes its session.
    if message.forum_topic_closed.is_some() {
        Some(Inbound::Archived(inbound::build_conversation(&message, &cache).id))
    } else if message.forum_topic_edited.as_ref().is_some_and(|edit| edit.name.is_some()) {
        Some(Inbound::Renamed(inbound::build_conversation(&message, &cache).id))
    } else {
        inbound::translate(&message, me, &cache).map(Inbound::Message)
    }
}
