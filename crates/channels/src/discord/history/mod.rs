//! Reads a conversation's history, to backfill missed messages and to find unconfirmed posts.

pub(super) mod archive;

use std::collections::BTreeSet;

use threadbound_core::chat::conversation::{Conversation, ConversationKind, Message, SendError};
use threadbound_core::time::Timestamp;

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::Snowflake;
use super::roles::add_roles;
use super::{inbound, wire};
use crate::channel::Page;
use crate::common::watermark::{CLOCK_SKEW, Watermark};

const PAGE_LEN: usize = 100;
/// How far back a thread is read to quote its latest messages.
const MAX_LATEST_PAGES: usize = 10;

pub(super) async fn fetch_page(bot: &Bot, channel: Snowflake, after: Snowflake) -> Result<Page, SendError> {
    let mut fetched = fetch_after_verified(bot, channel, after).await?;
    let next = fetched.get(PAGE_LEN - 1).map(|last| last.id.position());
    let parent = fetched.first().and_then(wire::Message::starter_channel).filter(|_| after == Snowflake::default());
    if let Some(parent) = parent {
        fetched.splice(..0, fetch_root_message(bot, parent, channel).await?);
    }
    let mut messages = translate_all(bot, &fetched).await?;
    if let Some((parent, first)) = parent.zip(messages.first_mut()) {
        first.conversation = Conversation { id: channel.id(), kind: ConversationKind::Thread { parent: parent.id() } };
    }
    add_roles(bot, channel, &mut messages).await?;
    Ok(Page { messages, next })
}

/// Reads backwards from `before`. Also returns whether it stopped before it reached `after`.
pub(super) async fn fetch_latest(
    bot: &Bot,
    channel: Snowflake,
    after: Snowflake,
    mut before: Snowflake,
) -> Result<(Page, bool), SendError> {
    let (mut fetched, mut has_gap) = (Vec::new(), true);
    for _ in 0..MAX_LATEST_PAGES {
        let request = ApiRequest::get("/channels/{}/messages?limit={}&before={}", &[&channel, &PAGE_LEN, &before]);
        let mut page: Vec<wire::Message> = bot.api.fetch(request).await?;
        page.retain(|message| message.id > after);
        has_gap = page.len() >= PAGE_LEN;
        before = page.iter().map(|message| message.id).min().unwrap_or(before);
        fetched.extend(page);
        if !has_gap {
            break;
        }
    }
    fetched.sort_by_key(|message| message.id);
    let mut messages = translate_all(bot, &fetched).await?;
    add_roles(bot, channel, &mut messages).await?;
    Ok((Page { messages, next: None }, has_gap))
}

/// Leaves out system messages and the bot's own.
async fn translate_all(bot: &Bot, fetched: &[wire::Message]) -> Result<Vec<Message>, SendError> {
    let bot_id = bot.get_user_id().await?;
    let mut messages = Vec::new();
    for message in fetched.iter().filter(|message| message.is_user_content() && message.author.id != bot_id) {
        messages.push(translate(bot, message).await?);
    }
    Ok(messages)
}

pub(super) async fn fetch_message(bot: &Bot, channel: Snowflake, id: Snowflake) -> Result<Message, SendError> {
    let fetched = bot.api.fetch(ApiRequest::get("/channels/{}/messages/{}", &[&channel, &id])).await?;
    let mut message = translate(bot, &fetched).await?;
    add_roles(bot, channel, std::slice::from_mut(&mut message)).await?;
    Ok(message)
}

/// A thread's root message has the thread's id, and is in the parent channel.
async fn fetch_root_message(
    bot: &Bot,
    parent: Snowflake,
    thread: Snowflake,
) -> Result<Option<wire::Message>, SendError> {
    match bot.api.fetch(ApiRequest::get("/channels/{}/messages/{}", &[&parent, &thread])).await {
        Err(SendError::MessageGone) => Ok(None),
        result => result.map(Some),
    }
}

async fn translate(bot: &Bot, message: &wire::Message) -> Result<Message, SendError> {
    let mut attempted = BTreeSet::new();
    loop {
        let translated = inbound::translate(&bot.cache(), message);
        match translated {
            Ok(message) => return Ok(message),
            Err(cache_miss) if attempted.insert(cache_miss) => bot.fetch_missing(cache_miss).await?,
            Err(_) => return Err(SendError::Rejected("This kind of Discord channel is not supported.".into())),
        }
    }
}

/// Whether a user, not the bot, made the latest change to the name of `thread`. Discord records each change as a system
/// message that cannot be deleted.
pub(super) async fn is_renamed_by_user(bot: &Bot, thread: Snowflake) -> Result<bool, SendError> {
    let (bot_id, mut before) = (bot.get_user_id().await?, String::new());
    loop {
        let request = ApiRequest::get("/channels/{}/messages?limit={}{}", &[&thread, &PAGE_LEN, &before]);
        let page: Vec<wire::Message> = bot.api.fetch(request).await?;
        if let Some(notice) = page.iter().filter(|message| message.is_rename_notice()).max_by_key(|notice| notice.id) {
            return Ok(notice.author.id != bot_id);
        }
        match page.iter().map(|message| message.id).min().filter(|_| page.len() >= PAGE_LEN) {
            Some(oldest) => before = format!("&before={oldest}"),
            None => return Ok(false),
        }
    }
}

/// History includes no nonce, so the post is identified as the bot's first after `after`, the last confirmed one.
pub(super) async fn find_post(
    bot: &Bot,
    channel: Snowflake,
    after: Option<Snowflake>,
    since: Timestamp,
) -> Result<Option<Snowflake>, SendError> {
    let bot_id = bot.get_user_id().await?;
    let mut cursor = Snowflake::from_time(since - CLOCK_SKEW).max(after.unwrap_or_default());
    let mut page = fetch_after_verified(bot, channel, cursor).await?;
    loop {
        let is_post = |message: &&wire::Message| message.author.id == bot_id && message.is_plain_post();
        if let Some(post) = page.iter().find(is_post) {
            return Ok(Some(post.id));
        }
        let Some(last) = page.get(PAGE_LEN - 1).filter(|last| last.id > cursor) else { return Ok(None) };
        cursor = last.id;
        page = fetch_after(bot, channel, cursor).await?;
    }
}

/// Without Read Message History, Discord returns an empty list and no error. This distinguishes that case from an empty
/// history.
async fn fetch_after_verified(
    bot: &Bot,
    channel: Snowflake,
    after: Snowflake,
) -> Result<Vec<wire::Message>, SendError> {
    let page = fetch_after(bot, channel, after).await?;
    if page.is_empty() && has_messages_after(bot, channel, after).await? {
        return fetch_after(bot, channel, after).await;
    }
    Ok(page)
}

async fn has_messages_after(bot: &Bot, channel: Snowflake, cursor: Snowflake) -> Result<bool, SendError> {
    if bot.fetch_channel(channel).await?.last_message_id.is_none_or(|last| last <= cursor) {
        return Ok(false);
    }
    // The last message may have been deleted since, so see whether any at all can be read.
    let newest: Vec<wire::IdOnly> =
        bot.api.fetch(ApiRequest::get("/channels/{}/messages?limit=1", &[&channel])).await?;
    let unreadable = "The bot cannot read this channel's history. Grant it Read Message History there.";
    newest.first().map(|newest| newest.id > cursor).ok_or_else(|| SendError::Rejected(unreadable.into()))
}

/// Oldest first.
async fn fetch_after(bot: &Bot, channel: Snowflake, after: Snowflake) -> Result<Vec<wire::Message>, SendError> {
    let request = ApiRequest::get("/channels/{}/messages?after={}&limit={}", &[&channel, &after, &PAGE_LEN]);
    let mut messages: Vec<wire::Message> = bot.api.fetch(request).await?;
    messages.sort_by_key(|message| message.id);
    Ok(messages)
}
