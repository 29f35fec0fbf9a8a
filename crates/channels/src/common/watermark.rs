//! The watermark: the point in time up to which no event was missed. A backfill starts from it.

use std::time::Duration;

use threadbound_core::time::Timestamp;

/// How far this machine's clock may be ahead of the platform's.
pub(crate) const CLOCK_SKEW: Duration = Duration::from_secs(300);
/// How much later than a newer message an older one may arrive.
const REORDER_WINDOW: Duration = Duration::from_secs(10);

/// A message id that encodes its creation time, and can therefore serve as a watermark.
pub(crate) trait Watermark: Copy + Ord {
    /// Returns the smallest id that can be generated at `time`.
    fn from_time(time: Timestamp) -> Self;

    fn time(self) -> Timestamp;

    /// Returns the next smaller id.
    fn previous(self) -> Self;

    /// Records that the message `id` arrived.
    fn record_message(&mut self, id: Self) {
        // A watermark later than a new message was set by a local clock that runs fast.
        *self = (*self).max(Self::from_time(id.time() - REORDER_WINDOW)).min(id.previous());
    }

    /// Records that the connection was alive at the local `time`.
    fn record_connected(&mut self, time: Timestamp) {
        *self = (*self).max(Self::from_time(time - CLOCK_SKEW));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

    impl Watermark for Timestamp {
        fn from_time(time: Timestamp) -> Self {
            time
        }

        fn time(self) -> Timestamp {
            self
        }

        fn previous(self) -> Self {
            self - Duration::from_millis(1)
        }
    }

    #[test]
    fn the_watermark_trails_messages_and_the_local_clock() {
        let mut watermark = Timestamp::default();
        watermark.record_connected(NOW);
        assert_eq!(watermark, NOW - CLOCK_SKEW);
        watermark.record_message(NOW);
        watermark.record_connected(NOW);
        assert_eq!(watermark, NOW - REORDER_WINDOW);
    }

    #[test]
    fn a_message_moves_back_a_watermark_that_a_fast_clock_set() {
        let mut watermark = NOW + CLOCK_SKEW;
        watermark.record_message(NOW);
        assert_eq!(watermark, NOW.previous());
    }
}
