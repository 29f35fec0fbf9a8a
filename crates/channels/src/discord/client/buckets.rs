//! Per-route rate limits, as Discord's headers describe them. No limit is assumed.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::HeaderMap;
use tokio::time::Instant;

use crate::common::rate_limit::to_retry_delay;

const MAX_BUCKETS: usize = 2048;
/// Responses whose reset times differ by at most this much describe the same window.
const RESET_TOLERANCE: Duration = Duration::from_millis(250);

/// A method and a path template.
pub(super) type Route = (Method, &'static str);

/// The rate-limit headers of one response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RateLimitHeaders {
    /// Routes with the same name share their limit.
    pub bucket: Option<String>,
    pub remaining: u32,
    pub reset_after: Duration,
}

impl RateLimitHeaders {
    /// Returns the interval between requests that spreads the remaining ones evenly. The last is sent half an interval
    /// before the next window, since a turn that ends in between has to wait.
    pub(super) fn get_request_interval(&self, round_trip: Duration) -> Duration {
        match self.remaining {
            // `round_trip` is not subtracted here: a request that arrives early would be rejected.
            0 => self.reset_after,
            remaining => self.reset_after.div_f64(f64::from(remaining) + 0.5).saturating_sub(round_trip),
        }
    }
}

#[derive(Clone, Copy)]
struct Window {
    remaining: u32,
    resets_at: Instant,
}

#[derive(Default)]
pub(super) struct Buckets {
    names: HashMap<Route, String>,
    windows: HashMap<(String, String), Window>,
}

impl Buckets {
    /// Counts one request, or returns how long it must wait. `major` is the channel, guild or webhook in its path.
    pub(super) fn try_acquire(&mut self, route: &Route, major: &str, now: Instant) -> Result<(), Duration> {
        let key = self.build_key(route, major);
        if let Some(window) = self.windows.get_mut(&key).filter(|window| window.resets_at > now) {
            window.remaining = window.remaining.checked_sub(1).ok_or(window.resets_at - now)?;
        }
        Ok(())
    }

    pub(super) fn update(&mut self, route: &Route, major: &str, rate_limit: &RateLimitHeaders, now: Instant) {
        if let Some(name) = &rate_limit.bucket {
            self.names.entry(route.clone()).or_default().clone_from(name);
        }
        self.evict_if_full(now);
        let reported = Window { remaining: rate_limit.remaining, resets_at: now + rate_limit.reset_after };
        let cached = self.windows.entry(self.build_key(route, major)).or_insert(reported);
        if cached.resets_at <= now || reported.resets_at > cached.resets_at + RESET_TOLERANCE {
            *cached = reported;
        } else {
            // Responses can arrive out of order, and do not count requests that are still in flight.
            cached.remaining = cached.remaining.min(reported.remaining);
            cached.resets_at = cached.resets_at.max(reported.resets_at);
        }
    }

    fn build_key(&self, route: &Route, major: &str) -> (String, String) {
        let name = self.names.get(route).cloned().unwrap_or_else(|| format!("{} {}", route.0, route.1));
        (name, major.to_owned())
    }

    fn evict_if_full(&mut self, now: Instant) {
        if self.windows.len() < MAX_BUCKETS {
            return;
        }
        let earliest_reset =
            self.windows.values().map(|window| window.resets_at).min().map_or(now, |time| time.max(now));
        self.windows.retain(|_, window| window.resets_at > earliest_reset);
    }
}

pub(super) fn parse_rate_limit(headers: &HeaderMap) -> Option<RateLimitHeaders> {
    Some(RateLimitHeaders {
        bucket: parse_header(headers, "x-ratelimit-bucket"),
        remaining: parse_header(headers, "x-ratelimit-remaining")?,
        reset_after: parse_header(headers, "x-ratelimit-reset-after").and_then(to_retry_delay)?,
    })
}

fn parse_header<T: std::str::FromStr>(headers: &HeaderMap, name: &str) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDIT: Route = (Method::PATCH, "/channels/{}/messages/{}");
    const DELETE: Route = (Method::DELETE, "/channels/{}/messages/{}");
    const WINDOW: Duration = Duration::from_secs(5);

    fn make_headers(remaining: u32, reset_after: Duration) -> RateLimitHeaders {
        RateLimitHeaders { bucket: Some("writes".into()), remaining, reset_after }
    }

    #[test]
    fn exhausted_bucket_blocks_its_routes_only_in_that_channel() {
        let (mut buckets, now) = (Buckets::default(), Instant::now());
        buckets.update(&DELETE, "1", &make_headers(1, WINDOW), now);
        buckets.update(&EDIT, "1", &make_headers(0, WINDOW), now);
        assert_eq!(buckets.try_acquire(&DELETE, "1", now), Err(WINDOW));
        assert_eq!(buckets.try_acquire(&EDIT, "2", now), Ok(()));
        assert_eq!(buckets.try_acquire(&EDIT, "1", now + WINDOW), Ok(()));
    }

    #[test]
    fn out_of_order_response_does_not_shorten_a_wait() {
        let (mut buckets, now) = (Buckets::default(), Instant::now());
        buckets.update(&EDIT, "1", &make_headers(0, WINDOW * 30), now);
        buckets.update(&EDIT, "1", &make_headers(3, WINDOW), now);
        assert_eq!(buckets.try_acquire(&EDIT, "1", now), Err(WINDOW * 30));
    }

    #[test]
    fn paced_stream_uses_the_whole_limit_evenly_without_rejection() {
        let round_trip = Duration::from_millis(200);
        let (mut buckets, start) = (Buckets::default(), Instant::now());
        let (mut now, mut resets_at, mut remaining) = (start, start, 0u32);
        for _ in 0..50 {
            buckets.try_acquire(&EDIT, "1", now).unwrap();
            let arrival = now + round_trip / 2;
            if arrival >= resets_at {
                (resets_at, remaining) = (arrival + WINDOW, 5);
            }
            remaining = remaining.checked_sub(1).expect("the request is within the limit");
            let rate_limit = make_headers(remaining, resets_at - arrival);
            buckets.update(&EDIT, "1", &rate_limit, now + round_trip);
            let step = round_trip + rate_limit.get_request_interval(round_trip);
            assert!(step.as_millis() <= if remaining == 0 { 800 } else { 1120 }, "{step:?}");
            now += step;
        }
        assert_eq!(now - start, (WINDOW + round_trip) * 10);
    }

    #[test]
    fn bucket_count_is_bounded_and_long_waits_survive_eviction() {
        let (mut buckets, now) = (Buckets::default(), Instant::now());
        buckets.update(&EDIT, "slow", &make_headers(0, WINDOW * 30), now);
        for channel in 0..3 * MAX_BUCKETS {
            buckets.update(&EDIT, &channel.to_string(), &make_headers(4, WINDOW), now);
        }
        assert!(buckets.windows.len() <= MAX_BUCKETS);
        assert!(buckets.try_acquire(&EDIT, "slow", now).is_err());
    }
}
