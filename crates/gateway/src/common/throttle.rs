//! Keeps a long job from delaying requests.

use std::time::Duration;

use tokio::time::Instant;

const MAX_UNTHROTTLED_DURATION: Duration = Duration::from_millis(2);

/// Runs one batch of a long job and then pauses as long again, so that requests get half of the store's time.
pub(crate) async fn throttle<T>(batch: impl Future<Output = T>) -> T {
    let started_at = Instant::now();
    let result = batch.await;
    if started_at.elapsed() > MAX_UNTHROTTLED_DURATION {
        tokio::time::sleep(started_at.elapsed()).await;
    }
    result
}
