//! Retries of store operations and platform requests.

use std::time::Duration;

use backon::{Backoff, Retryable};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::time::{backoff, iterate_backoff};
use threadbound_store::StoreError;

const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);
pub(crate) const MAX_RETRY_DELAY: Duration = Duration::from_secs(3);

/// For a loop that does other work between its attempts. `failure_count` counts consecutive failures.
pub(crate) fn compute_retry_delay(failure_count: u32) -> Duration {
    backoff(failure_count, INITIAL_RETRY_DELAY, MAX_RETRY_DELAY)
}

pub(crate) fn iterate_retry_delays() -> impl Backoff {
    iterate_backoff(INITIAL_RETRY_DELAY, MAX_RETRY_DELAY)
}

/// Retries the store operation `call` until it succeeds. Only the first failure is logged.
pub(crate) async fn retry_forever<T, F: Future<Output = Result<T, StoreError>>>(call: impl FnMut() -> F) -> T {
    let mut has_warned = false;
    let warn_once = move |error: &StoreError, _| {
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(%error, "waiting for the store");
        }
    };
    call.retry(iterate_retry_delays()).notify(warn_once).await.expect("the retries are unlimited")
}

pub(crate) fn is_transient(error: &SendError) -> bool {
    matches!(error, SendError::RetryAfter(_) | SendError::NotSent(_) | SendError::MaybeSent(_))
}

/// Retries the idempotent platform request `call` after a transient error, up to `max_retries` times. A rate limit is
/// waited out for at most `max_rate_limit_delay`.
pub(crate) async fn retry_transient<T, F: Future<Output = Result<T, SendError>>>(
    call: impl FnMut() -> F,
    max_retries: usize,
    max_rate_limit_delay: Duration,
) -> Result<T, SendError> {
    let apply_rate_limit = move |error: &SendError, delay: Option<Duration>| match error {
        SendError::RetryAfter(requested_delay) => delay.and(Some(max_rate_limit_delay.min(*requested_delay))),
        _ => delay,
    };
    call.retry(iterate_retry_delays().take(max_retries)).when(is_transient).adjust(apply_rate_limit).await
}

/// Retries the idempotent platform request `call` until it succeeds or fails permanently.
pub(crate) async fn retry_transient_forever<T, F: Future<Output = Result<T, SendError>>>(
    call: impl FnMut() -> F,
) -> Result<T, SendError> {
    retry_transient(call, usize::MAX, Duration::MAX).await
}
