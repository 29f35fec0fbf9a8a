//! The reconnect loop of every adapter: it reports the account's health, and backs off between attempts.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use threadbound_core::chat::conversation::{Health, SendError};
use threadbound_core::time::format_duration;
use tokio::time::{Instant, sleep};

use super::retry::Backoff;
use crate::channel::Inbox;

/// A connection that ends sooner than this is flapping.
const STABLE_AFTER: Duration = Duration::from_secs(10);

/// A WebSocket session, or an unbroken sequence of long polls.
pub(crate) trait Connection {
    /// The backoff while attempts to connect fail.
    const FAILURE_BACKOFF: Backoff;
    /// The backoff while connections succeed but end quickly.
    const FLAP_BACKOFF: Backoff = Self::FAILURE_BACKOFF;

    /// Connects, calls [`ConnectionState::mark_connected`], and receives events until the connection ends.
    fn serve(&mut self, state: &mut ConnectionState<'_>)
    -> impl Future<Output = Result<Infallible, Disconnect>> + Send;
}

/// Why a connection ended, or was never established.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Disconnect {
    /// Reconnect after a backoff delay.
    Dropped(String),
    /// Reconnect no sooner than the platform allows.
    RateLimited { reason: &'static str, delay: Duration },
    /// Stop. The text names the cause and the fix.
    Fatal(String),
}

impl Disconnect {
    pub(crate) fn dropped(reason: impl Display) -> Self {
        Self::Dropped(reason.to_string())
    }

    /// The adapter's event queue is full. The events that did not fit are replayed or backfilled.
    pub(crate) fn queue_full() -> Self {
        Self::dropped("the event queue is full")
    }
}

impl From<SendError> for Disconnect {
    fn from(error: SendError) -> Self {
        match error {
            SendError::RetryAfter(delay) => Self::RateLimited { reason: "The account is rate limited", delay },
            SendError::NotSent(reason) | SendError::MaybeSent(reason) => Self::Dropped(reason),
            error => Self::dropped(error),
        }
    }
}

/// Returns only on a fatal error, with its cause and fix.
pub(crate) async fn run_reconnect_loop<C: Connection>(inbox: &dyn Inbox, mut connection: C) -> String {
    let policy = ReconnectPolicy::new(C::FAILURE_BACKOFF, C::FLAP_BACKOFF);
    let mut state = ConnectionState { inbox, policy, connected_since: None };
    inbox.report_health(Health::Connecting);
    loop {
        let Err(disconnect) = connection.serve(&mut state).await;
        let backoff_delay = state.mark_disconnected();
        match disconnect {
            Disconnect::Dropped(reason) => {
                inbox.report_health(Health::Degraded(format!("Reconnecting: {}.", reason.trim_end_matches('.'))));
                sleep(backoff_delay).await;
            }
            Disconnect::RateLimited { reason, delay } => state.wait_degraded(reason, delay.max(backoff_delay)).await,
            Disconnect::Fatal(reason) => return reason,
        }
    }
}

pub(crate) struct ConnectionState<'a> {
    inbox: &'a dyn Inbox,
    policy: ReconnectPolicy,
    connected_since: Option<Instant>,
}

impl ConnectionState<'_> {
    pub(crate) fn is_connected(&self) -> bool {
        self.connected_since.is_some()
    }

    /// The number of consecutive attempts that established no connection.
    pub(crate) fn failure_count(&self) -> u32 {
        self.policy.failure_count
    }

    /// Does nothing if the connection is already established.
    pub(crate) fn mark_connected(&mut self) {
        if !self.is_connected() {
            self.connected_since = Some(Instant::now());
            self.inbox.report_health(Health::Connected);
        }
    }

    /// Returns the delay before the next attempt. The reported health does not change.
    pub(crate) fn mark_disconnected(&mut self) -> Duration {
        self.policy.next_delay(self.connected_since.take().map(|since| since.elapsed()), fastrand::f64())
    }

    /// Waits for `delay`, and reports `reason` as the account's health meanwhile.
    pub(crate) async fn wait_degraded(&self, reason: &str, delay: Duration) {
        if !delay.is_zero() {
            self.inbox.report_health(Health::Degraded(format!("{reason}. Connecting in {}.", format_duration(delay))));
            sleep(delay).await;
        }
    }
}

struct ReconnectPolicy {
    failure_backoff: Backoff,
    flap_backoff: Backoff,
    failure_count: u32,
    /// Consecutive connections that ended within [`STABLE_AFTER`].
    flap_count: u32,
}

impl ReconnectPolicy {
    fn new(failure_backoff: Backoff, flap_backoff: Backoff) -> Self {
        Self { failure_backoff, flap_backoff, failure_count: 0, flap_count: 0 }
    }

    /// Returns the delay after a connection that lasted `uptime`, which is `None` if it was never established.
    /// `jitter`, from 0 to 1, selects 50% to 100% of the backoff delay, so that clients do not reconnect together.
    fn next_delay(&mut self, uptime: Option<Duration>, jitter: f64) -> Duration {
        let delay = match uptime {
            None => {
                self.failure_count += 1;
                self.failure_backoff.get_delay(self.failure_count)
            }
            Some(uptime) => {
                self.failure_count = 0;
                self.flap_count = if uptime < STABLE_AFTER { self.flap_count + 1 } else { 0 };
                self.flap_backoff.get_delay(self.flap_count)
            }
        };
        delay.mul_f64(0.5 + jitter / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_policy() -> ReconnectPolicy {
        ReconnectPolicy::new(Backoff::up_to(Duration::from_secs(20)), Backoff::up_to(Duration::from_secs(2)))
    }

    #[test]
    fn failed_attempts_back_off_until_a_connection_is_stable() {
        let mut policy = make_policy();
        let delays: Vec<_> = (0..9).map(|_| policy.next_delay(None, 1.0).as_millis()).collect();
        assert_eq!(delays, [200, 400, 800, 1600, 3200, 6400, 12_800, 20_000, 20_000]);
        assert_eq!(policy.next_delay(Some(STABLE_AFTER), 0.0), Duration::from_millis(100));
        assert_eq!(policy.failure_count, 0);
    }

    #[test]
    fn flapping_connections_back_off() {
        let mut policy = make_policy();
        let max_delay = (0..9).map(|_| policy.next_delay(Some(Duration::ZERO), 1.0)).max();
        assert_eq!(max_delay, Some(Duration::from_secs(2)));
    }
}
