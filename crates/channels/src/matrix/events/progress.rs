//! Delivers events to the inbox, and then the checkpoint that follows them. The poll loop and the retry loops share it.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;
use threadbound_core::id::{ConversationId, Position};
use tokio::sync::{Notify, oneshot};

use super::checkpoint::{Checkpoint, UndecryptedEvent};
use crate::channel::{Gap, Inbound, Inbox};
use crate::common::sync::lock;

pub(super) const MAX_POSITION: Position = Position(i64::MAX);
/// A longer replay is delivered in chunks, so that no conversation's queue overflows.
const DELIVERY_CHUNK_SIZE: usize = 500;
/// A slow message must not hold up a later cancel. If a queue then overflows, its messages are backfilled.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(2);

/// What was read from one or more rooms.
#[derive(Default)]
pub(super) struct Update {
    /// If set, the gateway must backfill from this position.
    pub gap_since: Option<Position>,
    /// The conversations that are known to need that backfill.
    pub missed: Vec<ConversationId>,
    pub inbound: Vec<Inbound>,
    pub undecrypted: Vec<UndecryptedEvent>,
    /// The time of the newest event.
    pub newest: Option<Position>,
}

impl Update {
    pub(super) fn merge(&mut self, other: Self) {
        self.gap_since = self.gap_since.into_iter().chain(other.gap_since).min();
        self.missed.extend(other.missed);
        self.inbound.extend(other.inbound);
        self.undecrypted.extend(other.undecrypted);
        self.newest = self.newest.max(other.newest);
    }
}

pub(super) struct Progress<'a> {
    inbox: &'a dyn Inbox,
    checkpoint: Mutex<Checkpoint>,
    pub stalled_rooms_changed: Notify,
    pub undecrypted_changed: Notify,
}

impl<'a> Progress<'a> {
    pub(super) fn new(inbox: &'a dyn Inbox, checkpoint: Checkpoint) -> Self {
        let (stalled_rooms_changed, undecrypted_changed) = Default::default();
        Self { inbox, checkpoint: Mutex::new(checkpoint), stalled_rooms_changed, undecrypted_changed }
    }

    pub(super) fn get_checkpoint(&self) -> Checkpoint {
        lock(&self.checkpoint).clone()
    }

    /// Every event that the new checkpoint passes must have been delivered.
    pub(super) fn update_checkpoint<T>(&self, change: impl FnOnce(&mut Checkpoint) -> T) -> T {
        let mut checkpoint = lock(&self.checkpoint);
        let previous = checkpoint.clone();
        let result = change(&mut checkpoint);
        // One without a token would delay the first real one, and a restart from it would skip messages.
        if *checkpoint != previous && checkpoint.since.is_some() {
            self.inbox.deliver(vec![Inbound::Checkpoint(json!(*checkpoint).to_string())]);
        }
        result
    }

    /// Delivers `update`, and then applies `change`, in one checkpoint with the rest of `update`.
    pub(super) async fn deliver(&self, update: Update, change: impl FnOnce(&mut Checkpoint)) {
        let Update { gap_since, missed, inbound, undecrypted, newest } = update;
        let latest = missed.into_iter().map(|conversation| (conversation, MAX_POSITION)).collect();
        let gap = gap_since.map(|since| Inbound::Gap(Gap { since, latest }));
        let mut events: Vec<_> = gap.into_iter().chain(inbound).collect();
        while events.len() > DELIVERY_CHUNK_SIZE {
            let (stored, done) = oneshot::channel();
            self.inbox.deliver(events.drain(..DELIVERY_CHUNK_SIZE).chain([Inbound::Barrier(stored)]).collect());
            let _ = tokio::time::timeout(CHUNK_TIMEOUT, done).await;
        }
        if !events.is_empty() {
            self.inbox.deliver(events);
        }
        self.update_checkpoint(|checkpoint| {
            checkpoint.newest = checkpoint.newest.max(newest);
            for event in undecrypted {
                if checkpoint.undecrypted.iter().all(|known| known.id != event.id) {
                    checkpoint.undecrypted.push(event);
                    self.undecrypted_changed.notify_one();
                }
            }
            change(checkpoint);
        });
    }
}
