//! Reads one room's new events, and translates them to inbox events.

use std::time::SystemTime;

use threadbound_core::id::Position;
use threadbound_core::time::Timestamp;

use super::backfill::{RoomEvents, Timeline, fetch_events_since};
use super::checkpoint::UndecryptedEvent;
use super::progress::Update;
use crate::channel::Inbound;
use crate::matrix::bot::Bot;
use crate::matrix::error::Failure;
use crate::matrix::history::{RoomActivity, fetch_room_activity};
use crate::matrix::ids::Address;
use crate::matrix::inbound;
use crate::matrix::wire::{Event, MESSAGE, REACTION, REDACTION};

/// Reads from the sync token `since` to the end of `timeline`. What that misses is backfilled from `newest`.
pub(super) async fn read_room(
    bot: &Bot,
    room: &str,
    timeline: &Timeline,
    since: Option<&str>,
    newest: Option<Position>,
) -> Result<Update, Failure> {
    let RoomEvents { events, is_incomplete } = match since {
        Some(since) => fetch_events_since(bot, room, timeline, since).await?,
        None => RoomEvents { events: Vec::new(), is_incomplete: true },
    };
    let mut update = match newest.filter(|_| is_incomplete) {
        Some(newest) => read_gap(bot, room, newest).await?,
        None => Update::default(),
    };
    let (bot_id, now) = (bot.get_user_id().await?, Timestamp::from(SystemTime::now()));
    for mut event in events {
        update.newest = update.newest.max(Some(Position(event.origin_server_ts.min(now.millis()))));
        if event.sender != bot_id
            && decrypt_or_defer(bot, room, &mut event, &mut update).await?
            && let Some(inbound_event) = translate_event(bot, room, &event).await?
        {
            push_or_merge_edit(&mut update.inbound, inbound_event);
        }
    }
    Ok(update)
}

/// Has the gateway backfill `room` and its threads, or tell them why it cannot. A thread's history omits reactions and
/// undecryptable messages, so those follow the gap.
async fn read_gap(bot: &Bot, room: &str, since: Position) -> Result<Update, Failure> {
    let RoomActivity { threads, reactions_and_encrypted } = fetch_room_activity(bot, room, since).await?;
    let missed = [room.into()].into_iter().chain(threads).collect();
    let mut update = Update { gap_since: Some(since), missed, ..Update::default() };
    for mut event in reactions_and_encrypted {
        if decrypt_or_defer(bot, room, &mut event, &mut update).await? && event.kind == REACTION {
            update.inbound.extend(inbound::translate_inbound(bot, room, &event).await?);
        }
    }
    Ok(update)
}

/// Returns `false` if `event` cannot be read. An allowlisted user's event is then retried.
async fn decrypt_or_defer(bot: &Bot, room: &str, event: &mut Event, update: &mut Update) -> Result<bool, Failure> {
    bot.decrypt(room, event).await?;
    if event.decryption_failure.is_some() && bot.is_allowlisted(&event.sender) {
        let (room, id, received_at) = (room.to_owned(), event.event_id.clone(), SystemTime::now().into());
        update.undecrypted.push(UndecryptedEvent { room, id, received_at, is_reported: false });
    }
    Ok(event.decryption_failure.is_none())
}

/// Merges an edit into its original message if both are in the same batch.
pub(super) fn push_or_merge_edit(inbound: &mut Vec<Inbound>, inbound_event: Inbound) {
    let Inbound::Edited(edited) = inbound_event else { return inbound.push(inbound_event) };
    match inbound.iter_mut().rfind(|earlier| matches!(earlier, Inbound::Message(original) if original.id == edited.id))
    {
        Some(original) => *original = Inbound::Message(edited),
        None => inbound.push(Inbound::Edited(edited)),
    }
}

pub(super) async fn translate_event(bot: &Bot, room: &str, event: &Event) -> Result<Option<Inbound>, Failure> {
    if event.is_partial && event.kind == MESSAGE && !event.content["body"].is_string() {
        let conversation = Address { room, root: event.thread_root() }.id();
        let id = event.event_id.as_str().into();
        return Ok(bot.is_allowlisted(&event.sender).then_some(Inbound::Undecodable(conversation, id)));
    }
    if event.kind != REDACTION {
        return inbound::translate_inbound(bot, room, event).await;
    }
    let Some(message) = event.redacts() else { return Ok(None) };
    let conversation = bot.cache().messages.find_conversation(&message.into()).cloned();
    let Some(conversation) = conversation.filter(|conversation| Address::from_id(conversation).room == room) else {
        return Ok(None);
    };
    // A redaction is relayed even if its sender was not authorized, so fetch the message to verify it.
    let is_deleted = bot.fetch_event(room, message).await?.is_none_or(|target| target.is_redacted());
    Ok(is_deleted.then(|| Inbound::MessageDeleted(conversation, message.into())))
}
