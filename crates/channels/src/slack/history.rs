//! Reads a conversation's history, to backfill missed messages and to find unconfirmed posts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Message, SendError};
use threadbound_core::id::{ConversationId, DeliveryKey};
use threadbound_core::time::Timestamp;

use super::bot::Bot;
use super::client::REQUEST_TIMEOUT;
use super::ids::{Address, Ts};
use super::inbound::translate;
use super::wire::ListResponse;
use super::{misplaced, wire};
use crate::channel::Page;
use crate::common::error::search_limit_error;
use crate::common::watermark::{CLOCK_SKEW, Watermark};

const PAGE_LEN: usize = 200;
/// The largest page that Slack allows.
const MAX_PAGE_LEN: usize = 999;
const MAX_PAGES: usize = 100;
const MAX_MESSAGES: usize = PAGE_LEN * MAX_PAGES;

pub(super) async fn fetch_page(bot: &Bot, address: &Address, after: Ts) -> Result<Page, SendError> {
    // A channel is listed newest first, so its oldest missed messages are on the last page.
    let max_pages = if address.thread.is_some() { MAX_PAGES } else { usize::MAX };
    let (fetched, has_more) = fetch_after(bot, address, after, max_pages).await?;
    let next = fetched.last().filter(|_| has_more).map(|last| last.ts.position());
    // A thread's root, and a reply that was also sent to the channel, each belong to the other conversation.
    let belongs = |candidate: &&wire::Message| {
        candidate.address(&address.channel) == *address || (after.0 == 0 && address.thread.is_some())
    };
    let mut messages = Vec::new();
    for message in fetched.iter().filter(belongs) {
        messages.extend(translate(bot, address, message, REQUEST_TIMEOUT).await?);
    }
    Ok(Page { messages, next })
}

pub(super) async fn find_post(
    bot: &Arc<Bot>,
    address: &Address,
    key: &DeliveryKey,
    after: Option<Ts>,
    since: Timestamp,
) -> Result<Option<Ts>, SendError> {
    let bot_id = bot.get_user_id().await?;
    let after = Ts::from_time(since - CLOCK_SKEW).max(after.unwrap_or_default());
    let (fetched, has_more) = match fetch_after(bot, address, after, MAX_PAGES).await {
        Err(SendError::ConversationGone) => {
            let (messages, _) = fetch_after(bot, &Address::new(&address.channel, None), after, MAX_PAGES).await?;
            misplaced::delete_replies(bot, bot_id, &address.channel, &messages);
            return Err(SendError::ConversationGone);
        }
        result => result?,
    };
    let is_target = |candidate: &&wire::Message| candidate.get_delivery_field(bot_id, "key") == Some(key.as_str());
    match fetched.iter().find(is_target) {
        None if has_more => Err(search_limit_error(MAX_MESSAGES)),
        post => Ok(post.map(|post| post.ts)),
    }
}

/// Returns the bot's messages with the delivery key `key` that were created after about `since`.
pub(super) async fn list_posts(
    bot: &Bot,
    address: &Address,
    key: &DeliveryKey,
    since: Timestamp,
) -> Result<Vec<Ts>, SendError> {
    let bot_id = bot.get_user_id().await?;
    let (mut messages, _) = fetch_after(bot, address, Ts::from_time(since - CLOCK_SKEW), MAX_PAGES).await?;
    messages.retain(|message| message.get_delivery_field(bot_id, "key") == Some(key.as_str()));
    Ok(messages.into_iter().map(|message| message.ts).collect())
}

/// Returns the bot's messages that follow `after` and that Slack created for a shared file.
pub(super) async fn list_file_shares(bot: &Bot, address: &Address, after: Ts) -> Result<Vec<wire::Message>, SendError> {
    let bot_id = bot.get_user_id().await?;
    let (mut messages, _) = fetch_after(bot, address, after, MAX_PAGES).await?;
    messages.retain(|message| {
        message.user.as_deref() == Some(bot_id) && message.metadata.is_null() && !message.files.is_empty()
    });
    Ok(messages)
}

pub(super) async fn fetch_message(bot: &Bot, address: &Address, ts: Ts) -> Result<Option<Message>, SendError> {
    match fetch_raw_message(bot, address, ts).await? {
        // A deleted message that has replies leaves this behind.
        message if message.subtype.as_deref() == Some("tombstone") => Err(SendError::MessageGone),
        message => translate(bot, address, &message, REQUEST_TIMEOUT).await,
    }
}

pub(super) async fn fetch_raw_message(bot: &Bot, address: &Address, ts: Ts) -> Result<wire::Message, SendError> {
    let (method, mut arguments) = build_history_request(address, Ts(ts.0 - 1));
    arguments["latest"] = json!(Ts(ts.0 + 1));
    let found: ListResponse = bot.api.call(method, arguments).await?;
    found.messages.into_iter().find(|message| message.ts == ts).ok_or(SendError::MessageGone)
}

/// Returns the newest messages of `channel` that precede `before`, and whether older ones exist. A thread's root has
/// the time of its last reply.
pub(super) async fn list_roots(
    bot: &Bot,
    channel: &str,
    before: Option<Ts>,
) -> Result<(Vec<wire::Message>, bool), SendError> {
    let (method, mut arguments) = build_history_request(&Address::new(channel, None), Ts::default());
    if let Some(before) = before {
        (arguments["latest"], arguments["limit"]) = (json!(before), json!(MAX_PAGE_LEN));
    }
    loop {
        let page: ListResponse = bot.api.call(method, arguments.clone()).await?;
        match page.next_cursor() {
            // Slack may return an empty page before the end.
            Some(cursor) if page.messages.is_empty() => arguments["cursor"] = cursor.into(),
            cursor => return Ok((page.messages, cursor.is_some())),
        }
    }
}

/// A thread's root has the time of its last reply, so the channel is read back to the oldest root.
pub(super) async fn filter_updated_threads(
    bot: &Bot,
    channel: &Address,
    mut threads: Vec<ConversationId>,
    since: Ts,
) -> Result<Vec<ConversationId>, SendError> {
    let oldest = threads.iter().filter_map(|thread| Address::from_id(thread).ok()?.thread).min().unwrap_or_default();
    let (roots, _) = fetch_after(bot, channel, Ts(oldest.0 - 1), MAX_PAGES).await?;
    let unchanged = roots.iter().filter(|root| root.latest_reply.is_none_or(|latest| latest <= since));
    let unchanged: BTreeSet<_> = unchanged.map(|root| Address::new(&channel.channel, Some(root.ts)).id()).collect();
    threads.retain(|thread| !unchanged.contains(thread));
    Ok(threads)
}

/// The oldest [`MAX_MESSAGES`] in the first `max_pages` pages, oldest first, and whether any were left out.
async fn fetch_after(
    bot: &Bot,
    address: &Address,
    after: Ts,
    max_pages: usize,
) -> Result<(Vec<wire::Message>, bool), SendError> {
    let (method, mut arguments) = build_history_request(address, after);
    let mut page: ListResponse = bot.api.call(method, arguments.clone()).await?;
    let (mut messages, mut is_truncated) = (BTreeMap::new(), false);
    for page_count in 1.. {
        // Slack always includes a thread's root, whatever range was requested.
        messages
            .extend(page.messages.drain(..).filter(|message| message.ts > after).map(|message| (message.ts, message)));
        while messages.len() > MAX_MESSAGES {
            messages.pop_last();
            is_truncated = true;
        }
        let Some(cursor) = page.next_cursor().filter(|_| page_count < max_pages) else { break };
        arguments["cursor"] = cursor.into();
        // Starting over after each rate limit might never reach the end.
        page = bot.api.call_with_retry(method, arguments.clone()).await?;
    }
    Ok((messages.into_values().collect(), is_truncated || page.next_cursor().is_some()))
}

fn build_history_request(address: &Address, after: Ts) -> (&'static str, Value) {
    let arguments = json!({
        "channel": address.channel,
        "ts": address.thread,
        "oldest": (after.0 > 0).then_some(after),
        "limit": PAGE_LEN,
        "include_all_metadata": true,
    });
    (if address.thread.is_some() { "conversations.replies" } else { "conversations.history" }, arguments)
}
