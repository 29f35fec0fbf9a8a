//! Limits how long an agent runs after the last message from a gateway. It is pure: the caller supplies the time.

use std::time::{Duration, Instant};

const HEARTBEATS_PER_GRACE_PERIOD: u32 = 10;

/// The last heartbeat interval of the grace period starts only when the keeper observes it. If a keeper was paused
/// together with its gateway, as in a frozen container, the gateway thus has time to send a heartbeat.
pub(super) struct Watchdog {
    grace_period: Duration,
    deadline: Instant,
    in_final_interval: bool,
}

impl Watchdog {
    pub(super) fn new(grace_period: Duration, now: Instant) -> Self {
        Self {
            grace_period,
            deadline: now + (grace_period - grace_period / HEARTBEATS_PER_GRACE_PERIOD),
            in_final_interval: false,
        }
    }

    pub(super) fn grace_period(&self) -> Duration {
        self.grace_period
    }

    pub(super) fn heartbeat_interval(&self) -> Duration {
        self.grace_period / HEARTBEATS_PER_GRACE_PERIOD
    }

    pub(super) fn reset(&mut self, now: Instant) {
        *self = Self::new(self.grace_period, now);
    }

    pub(super) fn next_deadline(&self) -> Instant {
        self.deadline
    }

    pub(super) fn has_expired(&mut self, now: Instant) -> bool {
        if now >= self.deadline && !self.in_final_interval {
            (self.deadline, self.in_final_interval) = (now + self.heartbeat_interval(), true);
        }
        now >= self.deadline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_watchdog() -> (Watchdog, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        (Watchdog::new(Duration::from_secs(300), start), move |seconds| start + Duration::from_secs(seconds))
    }

    #[test]
    fn grace_period_starts_at_the_last_message() {
        let (mut watchdog, instant_at) = create_watchdog();
        assert!(!watchdog.has_expired(watchdog.next_deadline()));
        watchdog.reset(instant_at(299));
        assert!(!watchdog.has_expired(watchdog.next_deadline()));
        assert_eq!(watchdog.next_deadline(), instant_at(599));
        assert_eq!((watchdog.has_expired(instant_at(598)), watchdog.has_expired(instant_at(599))), (false, true));
    }

    #[test]
    fn paused_keeper_waits_one_more_heartbeat_interval() {
        let (mut watchdog, instant_at) = create_watchdog();
        assert_eq!([9000, 9029, 9030].map(|seconds| watchdog.has_expired(instant_at(seconds))), [false, false, true]);
    }
}
