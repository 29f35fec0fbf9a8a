//! Tracks unacknowledged updates. Polling from an offset acknowledges all earlier updates, so the offset advances past
//! an update only once it is stored. Until then Telegram resends it, and it is deduplicated by id.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct UnackedUpdates {
    offset: Option<i64>,
    unstored: VecDeque<Batch>,
}

struct Batch {
    ids: Vec<i64>,
    received_at: Instant,
    barrier: oneshot::Receiver<()>,
}

impl UnackedUpdates {
    pub(super) fn offset(&self) -> Option<i64> {
        self.offset
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unstored.is_empty()
    }

    pub(super) fn contains(&self, id: i64) -> bool {
        self.unstored.iter().any(|batch| batch.ids.contains(&id))
    }

    /// Returns the sender to fire once the updates `ids` are stored.
    pub(super) fn add(&mut self, ids: Vec<i64>) -> oneshot::Sender<()> {
        let (stored, barrier) = oneshot::channel();
        self.unstored.push_back(Batch { ids, received_at: Instant::now(), barrier });
        stored
    }

    /// How long the oldest update has waited to be stored.
    pub(super) fn get_oldest_age(&self) -> Duration {
        self.unstored.front().map_or(Duration::ZERO, |batch| batch.received_at.elapsed())
    }

    /// Advances the offset past all updates, once they are spooled. Returns the barrier that follows the last.
    pub(super) fn acknowledge_all(&mut self) -> Option<oneshot::Receiver<()>> {
        let Batch { ids, barrier, .. } = std::mem::take(&mut self.unstored).pop_back()?;
        self.offset = ids.last().map(|id| id + 1);
        Some(barrier)
    }

    /// Call when Telegram has no updates left. After a week without updates its ids restart at any value, so the old
    /// offset must not be reused.
    pub(super) fn reset_offset(&mut self) {
        self.offset = None;
    }

    /// Returns once all updates are stored, advancing the offset as each batch is. Cancel-safe.
    pub(super) async fn wait_until_stored(&mut self) {
        while let Some(Batch { ids, barrier, .. }) = self.unstored.front_mut() {
            wait_for_barrier(barrier).await;
            self.offset = ids.last().map(|id| id + 1);
            self.unstored.pop_front();
        }
    }
}

/// Never returns if the sender was dropped, which only a gateway that is stopping does. Cancel-safe.
pub(super) async fn wait_for_barrier(barrier: &mut oneshot::Receiver<()>) {
    if barrier.is_terminated() || barrier.await.is_err() {
        pending::<()>().await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn offset_advances_only_past_stored_updates_and_may_decrease() {
        let mut unacked = UnackedUpdates::default();
        let (first, second, never) = (unacked.add(vec![900, 901]), unacked.add(vec![5]), unacked.add(vec![6]));
        let mut offset_after = |step: &mut dyn FnMut()| {
            step();
            assert_eq!(unacked.wait_until_stored().now_or_never(), None);
            (unacked.offset(), unacked.contains(5))
        };
        let mut senders = [first, second].into_iter();
        assert_eq!(offset_after(&mut || {}), (None, true));
        assert_eq!(offset_after(&mut || senders.next().unwrap().send(()).unwrap()), (Some(902), true));
        assert_eq!(offset_after(&mut || senders.next().unwrap().send(()).unwrap()), (Some(6), false));
        drop(never);
        assert_eq!([offset_after(&mut || {}), offset_after(&mut || {})], [(Some(6), false); 2]);
    }
}
