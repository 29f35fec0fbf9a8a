//! Completes a room's timeline: a poll returns only the newest events of a busy room, and too many of a newly joined
//! room.

use serde::Deserialize;
use serde_json::json;
use threadbound_core::chat::conversation::SendError;

use crate::matrix::bot::Bot;
use crate::matrix::error::Failure;
use crate::matrix::history;
use crate::matrix::history::{PaginationResult, paginate_backwards};
use crate::matrix::wire::{EVENT_TYPES, Event, Events};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Timeline {
    pub events: Events,
    /// Events before these were left out.
    pub limited: bool,
    prev_batch: Option<String>,
}

pub(super) struct RoomEvents {
    pub events: Vec<Event>,
    /// Earlier events could not be fetched, or were too many to hold at once.
    pub is_incomplete: bool,
}

/// Returns all events in `room` after the token `since`, oldest first. For a newly joined room it returns all since the
/// invitation, because users write before the bot joins.
pub(super) async fn fetch_events_since(
    bot: &Bot,
    room: &str,
    timeline: &Timeline,
    since: &str,
) -> Result<RoomEvents, Failure> {
    let bot_id = bot.get_user_id().await?;
    let is_invitation = |event: &Event| event.changes_membership_to(bot_id, "invite");
    let find_join_index =
        |events: &[Event]| events.iter().rposition(|event| event.changes_membership_to(bot_id, "join"));
    let mut room_events = timeline.extend_backwards(bot, room, Some(since), is_invitation).await?;
    let was_invited =
        find_join_index(&room_events.events).is_some_and(|index| room_events.events[index].had_membership("invite"));
    if was_invited && !room_events.events.iter().any(is_invitation) {
        room_events = timeline.extend_backwards(bot, room, None, is_invitation).await?;
    }
    if let Some(index) = find_join_index(&room_events.events) {
        let start =
            room_events.events[..index].iter().rposition(is_invitation).filter(|_| was_invited).unwrap_or(index);
        room_events.events.drain(..start);
        // A backfill would run what was written before the invitation.
        room_events.is_incomplete = false;
    }
    Ok(room_events)
}

impl Timeline {
    /// Returns a timeline whose events, up to the sync token `token`, must all be fetched.
    pub(super) fn ending_at(token: &str) -> Self {
        Self { events: Events::default(), limited: true, prev_batch: Some(token.to_owned()) }
    }

    async fn extend_backwards(
        &self,
        bot: &Bot,
        room: &str,
        to: Option<&str>,
        is_last: impl Fn(&Event) -> bool,
    ) -> Result<RoomEvents, Failure> {
        let (mut earlier, mut is_incomplete) = (Vec::new(), false);
        if self.limited && self.prev_batch.is_some() && !self.events.0.iter().any(&is_last) {
            let request =
                || history::build_timeline_request(bot, room, &json!({ "types": EVENT_TYPES })).query(&[("to", to)]);
            match paginate_backwards(request, self.prev_batch.clone(), is_last).await {
                Ok(PaginationResult { events, continuation }) => {
                    (earlier, is_incomplete) = (events, continuation.is_some())
                }
                // One room must not block the others indefinitely.
                Err(Failure { error: SendError::Rejected(_), .. }) => is_incomplete = true,
                Err(failure) => return Err(failure),
            }
        }
        earlier.extend_from_slice(&self.events.0);
        Ok(RoomEvents { events: earlier, is_incomplete })
    }
}
