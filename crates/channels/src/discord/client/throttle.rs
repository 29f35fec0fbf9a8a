//! Keeps an account under Discord's global rate limit. Requests are queued, and previews use a lower limit to leave
//! capacity for the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use threadbound_core::chat::conversation::Urgency;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::common::rate_limit::SlidingWindow;

/// Discord documents 50 a second, and no header reports it.
const LIMIT: usize = 50;
const PREVIEW_LIMIT: usize = 42;
/// A little over the second, since the network bunches requests up.
const WINDOW: Duration = Duration::from_millis(1100);
/// A conversation counts as streaming for this long after a preview.
const STREAM_TTL: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(super) struct Throttle {
    // These mutexes act as FIFO queues.
    previews: Mutex<()>,
    finals: Mutex<()>,
    usage: Mutex<Usage>,
}

impl Throttle {
    pub(super) async fn acquire(&self, priority: Urgency) {
        let (queue, limit) = match priority {
            Urgency::Preview => (&self.previews, PREVIEW_LIMIT),
            Urgency::Final => (&self.finals, LIMIT),
        };
        let _queue_guard = queue.lock().await;
        loop {
            let Err(delay) = self.usage.lock().await.window.try_acquire(limit, Instant::now()) else { return };
            sleep(delay).await;
        }
    }

    /// Returns the interval between one stream's previews that gives every stream an equal share. Waiting before the
    /// request, and not in the queue, keeps previews from going stale.
    pub(super) async fn get_stream_interval(&self, stream: &str) -> Duration {
        self.usage.lock().await.get_stream_interval(stream, Instant::now())
    }
}

struct Usage {
    window: SlidingWindow,
    streams: BTreeMap<String, Instant>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { window: SlidingWindow::new(WINDOW), streams: BTreeMap::new() }
    }
}

impl Usage {
    fn get_stream_interval(&mut self, stream: &str, now: Instant) -> Duration {
        self.streams.retain(|_, time| *time + STREAM_TTL > now);
        self.streams.insert(stream.to_owned(), now);
        WINDOW.mul_f64(self.streams.len() as f64 / PREVIEW_LIMIT as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn final_text_is_not_delayed_when_the_preview_limit_is_reached() {
        let (mut window, now) = (Usage::default().window, Instant::now());
        let mut count_granted = |limit| (0..100).filter(|_| window.try_acquire(limit, now).is_ok()).count();
        assert_eq!((count_granted(PREVIEW_LIMIT), count_granted(LIMIT)), (42, 8));
        assert_eq!(window.try_acquire(LIMIT, now), Err(WINDOW));
        assert_eq!(window.try_acquire(PREVIEW_LIMIT, now + WINDOW), Ok(()));
    }

    #[test]
    fn stream_interval_scales_with_the_number_of_active_streams() {
        let (mut usage, now) = (Usage::default(), Instant::now());
        let max_interval =
            (0..2 * PREVIEW_LIMIT).map(|stream| usage.get_stream_interval(&stream.to_string(), now)).max();
        assert_eq!(max_interval, Some(WINDOW * 2));
        assert!(usage.get_stream_interval("0", now + STREAM_TTL) < WINDOW / 40);
    }
}
