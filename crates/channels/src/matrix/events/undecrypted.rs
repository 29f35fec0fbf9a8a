//! Retries events that could not be decrypted when keys arrive, and reports each of them once.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use threadbound_core::time::Timestamp;

use super::checkpoint::{Checkpoint, UndecryptedEvent};
use super::progress::{Progress, Update};
use super::room::{push_or_merge_edit, translate_event};
use crate::channel::Inbound;
use crate::common::retry::Backoff;
use crate::matrix::bot::Bot;
use crate::matrix::error::Failure;
use crate::matrix::inbound::{self, KEY_TIMEOUT};

/// A key from another homeserver can arrive shortly after its event.
const NOTICE_DELAY: Duration = Duration::from_secs(3);

/// Reports new events after [`NOTICE_DELAY`], and repeats retries that failed.
pub(super) async fn report_undecrypted_events(bot: &Bot, progress: &Progress<'_>) -> Infallible {
    loop {
        progress.undecrypted_changed.notified().await;
        // Events that are added during the delay wait for the next iteration.
        let due_events = progress.get_checkpoint().undecrypted;
        tokio::time::sleep(NOTICE_DELAY).await;
        let mut failure_count = 0;
        while let Err(failure) = retry_undecrypted_events(bot, progress, &due_events).await {
            failure_count += 1;
            tokio::time::sleep(Backoff::FAST.get_delay_after(&failure, failure_count)).await;
        }
    }
}

/// Delivers the events that can now be decrypted, and a notice for the others of `due_events`. The gateway drops a
/// duplicate of either. One event's failure does not affect the others.
pub(super) async fn retry_undecrypted_events(
    bot: &Bot,
    progress: &Progress<'_>,
    due_events: &[UndecryptedEvent],
) -> Result<(), Failure> {
    let (mut update, mut outcomes, mut result) = (Update::default(), Vec::new(), Ok(()));
    for pending in progress.get_checkpoint().undecrypted {
        let is_due = due_events.iter().any(|due| due.id == pending.id);
        match retry_event(bot, &pending, is_due, &mut update.inbound).await {
            Ok(outcome) => outcomes.push((pending.id, outcome)),
            Err(failure) => result = Err(failure),
        }
    }
    let record_outcomes = |checkpoint: &mut Checkpoint| {
        checkpoint.undecrypted.retain_mut(|pending| {
            let outcome = outcomes.iter().find(|(id, _)| *id == pending.id).map(|(_, outcome)| *outcome);
            pending.is_reported |= outcome == Some(Outcome::Reported);
            outcome != Some(Outcome::Finished)
        });
    };
    progress.deliver(update, record_outcomes).await;
    result
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Unchanged,
    Reported,
    Finished,
}

/// The event is fetched again, since its sender may have edited or deleted it.
async fn retry_event(
    bot: &Bot,
    pending: &UndecryptedEvent,
    is_due: bool,
    events: &mut Vec<Inbound>,
) -> Result<Outcome, Failure> {
    if pending.is_reported && Timestamp::from(SystemTime::now()).since(pending.received_at) > KEY_TIMEOUT {
        return Ok(Outcome::Finished);
    }
    let event = bot.fetch_event(&pending.room, &pending.id).await?;
    let Some(event) = event.filter(|event| !event.is_redacted()) else { return Ok(Outcome::Finished) };
    let Some(failure) = event.decryption_failure else {
        for revision in [Some(&event), event.get_latest_edit()].into_iter().flatten() {
            if let Some(inbound_event) = translate_event(bot, &pending.room, revision).await? {
                push_or_merge_edit(events, inbound_event);
            }
        }
        return Ok(Outcome::Finished);
    };
    if pending.is_reported || !is_due {
        return Ok(Outcome::Unchanged);
    }
    tracing::warn!(room = pending.room, event = pending.id, user = event.sender, ?failure, "cannot decrypt an event");
    events.extend(inbound::translate_undecrypted(bot, &pending.room, &event, failure).await?.map(Inbound::Message));
    Ok(Outcome::Reported)
}
