//! Retries for an adapter's own requests. A message from the outbox is never retried here: the outbox decides that.

use std::time::Duration;

use backon::Retryable;
use threadbound_core::time::{backoff, iterate_backoff};
use tokio::time::Instant;

use super::error::RequestError;

/// The range of an exponential backoff.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    initial_delay: Duration,
    max_delay: Duration,
}

impl Backoff {
    /// For a request that users' messages depend on.
    pub(crate) const FAST: Self = Self::up_to(Duration::from_secs(15));
    /// For a request that nothing waits for.
    pub(crate) const SLOW: Self = Self { initial_delay: Duration::from_secs(2), max_delay: Duration::from_secs(600) };

    pub(crate) const fn up_to(max_delay: Duration) -> Self {
        Self { initial_delay: Duration::from_millis(200), max_delay }
    }

    pub(crate) fn get_delay(self, failure_count: u32) -> Duration {
        backoff(failure_count, self.initial_delay, self.max_delay)
    }

    /// Returns the delay that `error` asks for, or else the backoff delay.
    pub(crate) fn get_delay_after(self, error: &impl RequestError, failure_count: u32) -> Duration {
        error.get_retry_after().unwrap_or_else(|| self.get_delay(failure_count))
    }
}

/// Repeats `request` for as long as its error is transient.
pub(crate) async fn retry_transient<T, E: RequestError, F: Future<Output = Result<T, E>>>(
    Backoff { initial_delay, max_delay }: Backoff,
    request: impl FnMut() -> F,
) -> Result<T, E> {
    let retry = request.retry(iterate_backoff(initial_delay, max_delay));
    retry.when(E::is_transient).adjust(|error, delay| error.get_retry_after().or(delay)).await
}

/// Repeats `request` after each rate limit whose delay ends within `timeout` from now.
pub(crate) async fn retry_rate_limited<T, E: RequestError, F: Future<Output = Result<T, E>>>(
    timeout: Duration,
    request: impl FnMut() -> F,
) -> Result<T, E> {
    let started_at = Instant::now();
    let retry = request.retry(std::iter::empty::<Duration>());
    retry.adjust(|error, _| error.get_retry_after().filter(|delay| started_at.elapsed() + *delay < timeout)).await
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use threadbound_core::chat::conversation::SendError;

    use super::*;

    const RATE_LIMITED: SendError = SendError::RetryAfter(Duration::ZERO);

    #[tokio::test]
    async fn transient_errors_are_retried_until_a_permanent_one() {
        let mut errors = [RATE_LIMITED, SendError::NotSent("reset".into()), SendError::MessageGone].into_iter();
        let result = retry_transient(Backoff::up_to(Duration::ZERO), || ready(errors.next().map_or(Ok(()), Err))).await;
        assert_eq!(result, Err(SendError::MessageGone));
    }

    #[tokio::test]
    async fn only_rate_limits_within_the_timeout_are_retried() {
        let timeout = Duration::from_secs(600);
        for last in [SendError::RetryAfter(timeout), SendError::MaybeSent("reset".into())] {
            let mut errors = [RATE_LIMITED, RATE_LIMITED, last.clone()].into_iter();
            assert_eq!(retry_rate_limited(timeout, || ready(errors.next().map_or(Ok(()), Err))).await, Err(last));
        }
    }
}
