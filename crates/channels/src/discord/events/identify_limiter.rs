//! Rate-limits new sessions. Discord resets the token of a bot that starts over 1,000 in a day, so the state is
//! persisted in the store and survives a crash loop.

use std::time::Duration;

use threadbound_core::time::Timestamp;

pub(super) const STATE_KEY: &str = "identify";
const BURST: u32 = 40;
/// One more session is allowed after each of these: 480 a day.
const REFILL_INTERVAL: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug)]
pub(super) struct IdentifyLimiter {
    /// When the whole burst is available again.
    full_at: Timestamp,
}

impl IdentifyLimiter {
    pub(super) fn from_state(state: Option<&str>) -> Self {
        Self { full_at: Timestamp::from_millis(state.and_then(|state| state.parse().ok()).unwrap_or(0)) }
    }

    /// How long to wait before the next session. A clock that was set back costs one refill at most.
    pub(super) fn get_delay(self, now: Timestamp) -> Duration {
        self.full_at.since(now).saturating_sub(REFILL_INTERVAL * (BURST - 1)).min(REFILL_INTERVAL)
    }

    /// Returns the state to store before starting a session.
    pub(super) fn acquire(self, now: Timestamp) -> String {
        (self.full_at.clamp(now, now + REFILL_INTERVAL * (BURST - 1)) + REFILL_INTERVAL).millis().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);

    #[test]
    fn day_long_crash_loop_stays_under_the_limit_after_the_initial_burst() {
        let (mut state, mut now, mut starts) = (None::<String>, START, Vec::new());
        while now < START + Duration::from_secs(86_400) {
            let limiter = IdentifyLimiter::from_state(state.as_deref());
            now = now + limiter.get_delay(now);
            state = Some(limiter.acquire(now));
            starts.push(now);
        }
        assert_eq!(starts.iter().filter(|&&time| time == START).count(), 40);
        assert_eq!(starts.len(), 520);
    }

    #[test]
    fn a_clock_set_back_a_year_does_not_lock_the_bot_out() {
        let state = IdentifyLimiter::from_state(None).acquire(START + Duration::from_secs(365 * 86_400));
        assert_eq!(IdentifyLimiter::from_state(Some(&state)).get_delay(START), REFILL_INTERVAL);
    }
}
