//! Catches up on rooms whose events could not be read, while the poll loop serves the other rooms.

use std::convert::Infallible;

use futures_util::future::join_all;

use super::backfill::Timeline;
use super::checkpoint::{Checkpoint, StalledRoom};
use super::progress::Progress;
use super::room::read_room;
use crate::common::retry::Backoff;
use crate::matrix::bot::Bot;
use crate::matrix::error::Failure;

pub(super) async fn retry_stalled_rooms(bot: &Bot, progress: &Progress<'_>) -> Infallible {
    loop {
        progress.stalled_rooms_changed.notified().await;
        let mut failure_count = 0;
        while let rooms = progress.get_checkpoint().stalled_rooms
            && !rooms.is_empty()
        {
            let mut attempts = Vec::new();
            for (room, stalled) in &rooms {
                attempts.push(catch_up(bot, progress, room, stalled));
            }
            if let Some(failure) = join_all(attempts).await.into_iter().find_map(Result::err) {
                failure_count += 1;
                tokio::time::sleep(Backoff::FAST.get_delay_after(&failure, failure_count)).await;
            }
        }
    }
}

async fn catch_up(bot: &Bot, progress: &Progress<'_>, room: &str, stalled: &StalledRoom) -> Result<(), Failure> {
    let StalledRoom { since, until, newest } = stalled;
    let update = read_room(bot, room, &Timeline::ending_at(until), since.as_deref(), *newest).await?;
    let newest = update.newest.max(*newest);
    let advance = |checkpoint: &mut Checkpoint| match checkpoint.stalled_rooms.get_mut(room) {
        // A poll has skipped more of its events meanwhile.
        Some(current) if current.until != *until => (current.since, current.newest) = (Some(until.clone()), newest),
        _ => {
            checkpoint.stalled_rooms.remove(room);
            tracing::info!(room, "caught up on a room");
        }
    };
    progress.deliver(update, advance).await;
    Ok(())
}
