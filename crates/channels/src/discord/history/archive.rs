//! Lists archived threads. A new connection lists only active threads, but one that received a message during a gap may
//! have been archived since.

use std::collections::BTreeSet;

use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::ConversationId;
use threadbound_core::time::Timestamp;

use super::CLOCK_SKEW;
use crate::common::watermark::Watermark;
use crate::discord::bot::Bot;
use crate::discord::client::ApiRequest;
use crate::discord::ids::{Snowflake, parse_snowflake};
use crate::discord::wire;
use crate::discord::wire::Threads;

/// Returns a superset of the threads under `parent` that were archived after `since`.
pub(in crate::discord) async fn list_archived_since(
    bot: &Bot,
    parent: Snowflake,
    since: Snowflake,
) -> Result<Vec<wire::Channel>, SendError> {
    let mut threads = list_public_archived(bot, parent, |_| Some(since.time() - CLOCK_SKEW)).await?;
    threads.extend(list_private_archived(bot, parent).await?);
    Ok(threads)
}

/// Removes from `threads` those that Discord lists without a message after `since`. An unlisted thread may have been
/// deleted, so it is kept.
pub(in crate::discord) async fn filter_updated_threads(
    bot: &Bot,
    parent: Snowflake,
    mut threads: Vec<ConversationId>,
    since: Snowflake,
) -> Result<Vec<ConversationId>, SendError> {
    let Some(guild) = bot.fetch_channel(parent).await?.guild_id else { return Ok(threads) };
    let mut listed = bot.api.fetch::<Threads>(ApiRequest::get("/guilds/{}/threads/active", &[&guild])).await?.threads;
    listed.extend(list_private_archived(bot, parent).await?);
    let mut unlisted = threads.iter().map(parse_snowflake).collect::<Result<BTreeSet<_>, _>>()?;
    let mut remove_listed = |page: &[wire::Channel]| {
        for thread in page {
            unlisted.remove(&thread.id);
        }
        unlisted.first().map(|oldest| (oldest.time(), unlisted.len()))
    };
    if remove_listed(&listed).is_some() {
        let mut page_count = 0;
        // A thread is archived after it is created. Paging stops once a request for each thread would cost less.
        let get_limit = |page: &[wire::Channel]| {
            page_count += 1;
            remove_listed(page).filter(|&(_, unlisted_count)| page_count <= unlisted_count).map(|(time, _)| time)
        };
        listed.extend(list_public_archived(bot, parent, get_limit).await?);
    }
    let unchanged = listed.iter().filter(|thread| thread.last_message_id <= Some(since));
    let unchanged: BTreeSet<ConversationId> = unchanged.map(|thread| thread.id.id()).collect();
    threads.retain(|thread| !unchanged.contains(thread));
    Ok(threads)
}

/// Pages from the most recently archived thread. After each page, `get_limit` returns the archive time to read back to,
/// or `None` to stop.
async fn list_public_archived(
    bot: &Bot,
    parent: Snowflake,
    mut get_limit: impl FnMut(&[wire::Channel]) -> Option<Timestamp>,
) -> Result<Vec<wire::Channel>, SendError> {
    let (mut threads, mut before) = (Vec::new(), String::new());
    loop {
        let request = ApiRequest::get("/channels/{}/threads/archived/public?limit=100{}", &[&parent, &before]);
        let page: Threads = bot.api.fetch(request).await?;
        let oldest = page.threads.last().and_then(|thread| thread.thread_metadata.as_ref()?.archived_at());
        let limit = get_limit(&page.threads).filter(|_| page.has_more);
        threads.extend(page.threads);
        match oldest.filter(|time| limit.is_some_and(|limit| time.as_millisecond() >= limit.millis())) {
            Some(oldest) => before = format!("&before={oldest}"),
            None => return Ok(threads),
        }
    }
}

/// Returns the private archived threads that the bot has joined. They are sorted by creation time, so all pages are
/// read.
async fn list_private_archived(bot: &Bot, parent: Snowflake) -> Result<Vec<wire::Channel>, SendError> {
    let (mut threads, mut before) = (Vec::new(), String::new());
    loop {
        let request =
            ApiRequest::get("/channels/{}/users/@me/threads/archived/private?limit=100{}", &[&parent, &before]);
        let page: Threads = match bot.api.fetch(request).await {
            // A forum has no private threads.
            Err(SendError::Rejected(_)) => return Ok(threads),
            page => page?,
        };
        threads.extend(page.threads);
        match threads.last().filter(|_| page.has_more) {
            Some(oldest) => before = format!("&before={}", oldest.id),
            None => return Ok(threads),
        }
    }
}
