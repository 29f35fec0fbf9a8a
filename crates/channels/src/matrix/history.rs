//! Reads a room's history, to backfill missed messages and to find unconfirmed posts.

use std::collections::BTreeSet;

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Message, SendError};
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId, Position};
use threadbound_core::time::Timestamp;

use super::bot::Bot;
use super::client::fetch;
use super::error::Failure;
use super::ids::{Address, build_transaction_id, get_event_id};
use super::inbound;
use super::wire::{CONTENT_TYPES, ENCRYPTED, Event, Events, LenientEvent, MESSAGE, REACTION, TRANSACTION_FIELD};
use crate::channel::Page;
use crate::common::error::search_limit_error;
use crate::common::watermark::CLOCK_SKEW;

const PAGE_LEN: usize = 100;
const MAX_PAGES: usize = 200;
const MAX_EVENTS: usize = PAGE_LEN * MAX_PAGES;

#[derive(Deserialize)]
struct Chunk {
    chunk: Events,
    /// A room's timeline and an event's relations name the next page differently.
    #[serde(alias = "next_batch")]
    end: Option<String>,
}

pub(super) struct PaginationResult {
    /// Oldest first.
    pub events: Vec<Event>,
    /// The token of the next older page, if pagination stopped at [`MAX_PAGES`].
    pub continuation: Option<String>,
}

/// Pages backwards from `from`, or from the newest event, up to and including the first that `is_last` accepts.
pub(super) async fn paginate_backwards(
    request: impl Fn() -> RequestBuilder,
    mut from: Option<String>,
    is_last: impl Fn(&Event) -> bool,
) -> Result<PaginationResult, Failure> {
    let mut events = Vec::new();
    for _ in 0..MAX_PAGES {
        let page = request().query(&[("dir", Some("b")), ("from", from.as_deref())]).query(&[("limit", PAGE_LEN)]);
        let Chunk { chunk: Events(chunk), end } = fetch(page).await?;
        let last = chunk.iter().position(&is_last);
        events.extend(chunk.into_iter().take(last.map_or(usize::MAX, |index| index + 1)));
        if last.is_some() || end.is_none() || end == from {
            from = None;
            break;
        }
        from = end;
    }
    events.reverse();
    Ok(PaginationResult { events, continuation: from })
}

pub(super) fn build_timeline_request(bot: &Bot, room: &str, filter: &Value) -> RequestBuilder {
    bot.api.get("client/v3/rooms/{}/messages", &[room]).query(&[("filter", filter.to_string())])
}

/// `filter` narrows a room's timeline. A thread's cannot be narrowed.
fn build_events_request(bot: &Bot, address: Address<'_>, filter: &Value) -> RequestBuilder {
    match address.root {
        Some(root) => bot.api.get("client/v1/rooms/{}/relations/{}/m.thread", &[address.room, root]),
        None => build_timeline_request(bot, address.room, filter),
    }
}

/// Matrix cannot paginate from a timestamp, so this pages backwards to `after` and keeps the oldest events.
pub(super) async fn fetch_page(bot: &Bot, address: Address<'_>, Position(after): Position) -> Result<Page, SendError> {
    bot.require_membership(address.room).await?;
    let filter = json!({ "types": CONTENT_TYPES, "not_senders": [bot.get_user_id().await?] });
    let is_old = |event: &Event| event.origin_server_ts <= after;
    let request = || build_events_request(bot, address, &filter);
    let PaginationResult { mut events, mut continuation } = paginate_backwards(request, None, is_old).await?;
    let mut is_truncated = false;
    while continuation.is_some() {
        let older = paginate_backwards(request, continuation, is_old).await?;
        events.splice(..0, older.events);
        is_truncated |= events.len() > MAX_EVENTS;
        events.truncate(MAX_EVENTS);
        continuation = older.continuation;
    }
    // The next page overlaps by one millisecond, which may hold several events.
    let next = events.last().filter(|_| is_truncated).map(|last| Position((last.origin_server_ts - 1).max(after + 1)));
    events.retain(|event| !is_old(event) && event.thread_root() == address.root);
    for event in &mut events {
        bot.decrypt(address.room, event).await?;
    }
    if let Some(root) = address.root.filter(|_| after == 0) {
        events.splice(..0, bot.fetch_event(address.room, root).await?);
    }
    let mut messages = Vec::new();
    for event in &events {
        messages.extend(inbound::translate_message(bot, address, event, event.current_content()).await?);
    }
    Ok(Page { messages, next })
}

pub(super) async fn fetch_message(
    bot: &Bot,
    address: Address<'_>,
    id: &MessageId,
) -> Result<Option<Message>, SendError> {
    // A deleted event is still served, as redacted. A rejection therefore does not mean that it was deleted.
    let LenientEvent(mut event) =
        fetch(bot.api.get("client/v3/rooms/{}/event/{}", &[address.room, get_event_id(id)])).await?;
    if event.is_redacted() {
        return Err(SendError::MessageGone);
    }
    bot.decrypt(address.room, &mut event).await?;
    if event.get_latest_edit().is_some_and(|edit| edit.decryption_failure.is_some()) {
        return Ok(None);
    }
    Ok(inbound::translate_message(bot, address, &event, event.current_content()).await?)
}

/// What allowlisted users did in a room during a gap.
#[derive(Default)]
pub(super) struct RoomActivity {
    pub threads: BTreeSet<ConversationId>,
    /// Oldest first.
    pub reactions_and_encrypted: Vec<Event>,
}

/// The result is empty if the timeline cannot be read.
pub(super) async fn fetch_room_activity(
    bot: &Bot,
    room: &str,
    Position(since): Position,
) -> Result<RoomActivity, Failure> {
    let types = [&CONTENT_TYPES[..], &[REACTION]].concat();
    let (filter, is_old) = (json!({ "types": types }), |event: &Event| event.origin_server_ts <= since);
    let (mut activity, mut from) = (RoomActivity::default(), None);
    loop {
        let PaginationResult { events, continuation } =
            match paginate_backwards(|| build_timeline_request(bot, room, &filter), from, is_old).await {
                // The room's own backfill reports this.
                Err(Failure { error: SendError::Rejected(_), .. }) => return Ok(activity),
                pagination => pagination?,
            };
        let missed = events.iter().filter(|event| !is_old(event) && bot.is_allowlisted(&event.sender));
        let is_listed = |event: &&Event| event.kind == REACTION || event.kind == ENCRYPTED;
        activity.reactions_and_encrypted.splice(..0, missed.clone().filter(is_listed).cloned());
        activity
            .threads
            .extend(missed.filter_map(Event::thread_root).map(|root| Address { room, root: Some(root) }.id()));
        from = continuation;
        if from.is_none() {
            return Ok(activity);
        }
    }
}

/// Reads the room back to a post of the bot's own, since other users' events are dated by their own servers' clocks.
pub(super) async fn filter_updated_threads(
    bot: &Bot,
    room: &str,
    mut threads: Vec<ConversationId>,
    Position(since): Position,
) -> Result<Vec<ConversationId>, SendError> {
    bot.require_membership(room).await?;
    let (bot_id, filter) = (bot.get_user_id().await?, json!({ "types": CONTENT_TYPES }));
    let is_last = |event: &Event| event.sender == bot_id && event.origin_server_ts <= since;
    let PaginationResult { events, continuation } =
        paginate_backwards(|| build_timeline_request(bot, room, &filter), None, is_last).await?;
    let missed = events.iter().filter(|event| event.sender != bot_id && event.origin_server_ts > since);
    let updated_threads: BTreeSet<_> = missed.map(|event| Address { room, root: event.thread_root() }.id()).collect();
    threads.retain(|thread| continuation.is_some() || updated_threads.contains(thread));
    Ok(threads)
}

pub(super) async fn find_post(
    bot: &Bot,
    address: Address<'_>,
    key: &DeliveryKey,
    after: Option<&MessageId>,
    since: Timestamp,
) -> Result<Option<MessageId>, SendError> {
    let (bot_id, transaction) = (bot.get_user_id().await?, build_transaction_id(key));
    let is_target = |event: &Event| event.sender == bot_id && event.content[TRANSACTION_FIELD] == transaction;
    // Other users' events are dated by their own servers' clocks.
    let is_too_old = |event: &Event| event.sender == bot_id && event.origin_server_ts < (since - CLOCK_SKEW).millis();
    let is_last =
        |event: &Event| is_target(event) || is_too_old(event) || after.is_some_and(|id| id.as_str() == event.event_id);
    let filter = json!({ "types": [MESSAGE, ENCRYPTED], "senders": [bot_id] });
    let pagination = paginate_backwards(|| build_events_request(bot, address, &filter), None, is_last).await?;
    if pagination.continuation.is_some() {
        return Err(search_limit_error(MAX_EVENTS));
    }
    Ok(pagination.events.into_iter().find(is_target).map(|event| event.event_id.into()))
}
