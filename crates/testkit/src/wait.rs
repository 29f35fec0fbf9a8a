//! Polling waits with one generous timeout.

use std::thread;
use std::time::{Duration, Instant};

/// Only a test that is going to fail waits this long. It exceeds the 21 s for which the Telegram adapter pauses after
/// a burst of messages to a private chat.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(40);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The result of a condition: a `bool`, or an `Option` whose value the wait returns.
pub trait WaitResult {
    type Value;

    fn into_option(self) -> Option<Self::Value>;
}

impl WaitResult for bool {
    type Value = ();

    fn into_option(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> WaitResult for Option<T> {
    type Value = T;

    fn into_option(self) -> Self {
        self
    }
}

/// Polls `condition`, for state that sends no change notification, such as a file or a process. Panics on timeout.
#[track_caller]
pub fn wait_until<F: WaitResult>(description: &str, condition: impl FnMut() -> F) -> F::Value {
    let Some(value) = poll_until(condition) else {
        panic!("timed out after {WAIT_TIMEOUT:?} waiting until {description}")
    };
    value
}

pub(crate) fn poll_until<F: WaitResult>(mut condition: impl FnMut() -> F) -> Option<F::Value> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        let value = condition().into_option();
        if value.is_some() || Instant::now() > deadline {
            return value;
        }
        thread::sleep(POLL_INTERVAL);
    }
}
