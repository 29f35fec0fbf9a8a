//! Joins the rooms that allowlisted users invite the bot to. Any other invitation stays pending, and is accepted if its
//! sender is added to the allowlist.

use std::convert::Infallible;

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::chat::conversation::SendError;
use tokio::sync::watch;

use super::batch::{Batch, Rooms};
use super::checkpoint::Invitation;
use crate::common::retry::Backoff;
use crate::matrix::bot::Bot;
use crate::matrix::client::fetch;
use crate::matrix::error::Failure;

const MAX_UNAUTHORIZED_INVITATIONS: usize = 50;

/// Returns `true` if `batch` contains an invitation.
pub(super) fn update_invitations(bot: &Bot, bot_id: &str, pending: &mut Vec<Invitation>, batch: &Batch) -> bool {
    let Rooms { join, invite, leave } = &batch.rooms;
    pending.retain(|Invitation { room, .. }| {
        !(join.contains_key(room) || invite.contains_key(room) || leave.contains_key(room))
    });
    for (room, invited) in invite {
        // The inviter's server supplies the other events, and ours adds the real invitation last.
        let Some(event) = invited.state.events.0.iter().rfind(|event| event.is_member_event_for(bot_id)) else {
            continue;
        };
        if !bot.is_allowlisted(&event.sender) {
            tracing::info!(room, user = event.sender, "ignored an invitation from a user who is not on the allowlist");
        }
        let is_direct = event.content["is_direct"] == true;
        pending.insert(0, Invitation { room: room.clone(), from: event.sender.clone(), is_direct });
    }
    let mut unauthorized_count = 0..;
    pending.retain(|invitation| {
        bot.is_allowlisted(&invitation.from) || unauthorized_count.next() < Some(MAX_UNAUTHORIZED_INVITATIONS)
    });
    !invite.is_empty()
}

/// Runs concurrently with polling, since joining a room on another server can take minutes.
pub(super) async fn accept_invitations(bot: &Bot, pending: &watch::Sender<Vec<Invitation>>) -> Infallible {
    let (mut updates, mut reloads, mut failure_count) = (pending.subscribe(), bot.account.subscribe(), 0);
    loop {
        let authorized: Vec<_> = updates
            .borrow_and_update()
            .iter()
            .filter(|invitation| bot.is_allowlisted(&invitation.from))
            .cloned()
            .collect();
        let mut last_error = None;
        for invitation in authorized {
            match join_room(bot, &invitation).await.map_err(SendError::from) {
                Ok(()) => tracing::info!(room = invitation.room, user = invitation.from, "accepted an invitation"),
                Err(SendError::Rejected(reason)) => {
                    tracing::warn!(room = invitation.room, reason, "cannot join a room")
                }
                Err(error) => {
                    last_error = Some(error);
                    continue;
                }
            }
            pending.send_if_modified(|pending| {
                pending.retain(|other| *other != invitation);
                false
            });
        }
        failure_count = if last_error.is_some() { failure_count + 1 } else { 0 };
        match last_error {
            Some(error) => tokio::time::sleep(Backoff::FAST.get_delay_after(&error, failure_count)).await,
            None => tokio::select! {
                _ = updates.changed() => {}
                _ = reloads.changed() => {}
            },
        }
    }
}

async fn join_room(bot: &Bot, Invitation { room, from, is_direct }: &Invitation) -> Result<(), Failure> {
    if *is_direct {
        bot.record_direct_room(room, from).await?;
    }
    let request = bot.api.request(Method::POST, "client/v3/rooms/{}/join", &[room]);
    fetch::<IgnoredAny>(request.json(&json!({}))).await.map(drop)
}
