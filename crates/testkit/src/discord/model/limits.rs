//! Rate limits: a bucket for each route and channel, under one global limit.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::call::{Call, Route};
use super::error::ceil_seconds;
use super::id::Id;

const GLOBAL_PER_SECOND: u32 = 50;
/// Discord documents no size for a route's bucket. Five in five seconds is what bots commonly observe for messages.
const BUCKET_SIZE: u32 = 5;
const BUCKET_PERIOD: Duration = Duration::from_secs(5);
/// Discord's staff announced this limit; no header reports it.
const MAX_RENAMES: u32 = 2;
const RENAME_PERIOD: Duration = Duration::from_secs(600);

pub(crate) type Headers = Vec<(&'static str, String)>;

#[derive(Default)]
pub(crate) struct RateLimits {
    global: Window,
    buckets: BTreeMap<(Route, Id), Window>,
    renames: BTreeMap<Id, Window>,
}

pub(crate) struct LimitExceeded {
    pub(crate) retry_after: Duration,
    /// `None` for the global limit.
    pub(crate) bucket: Option<Headers>,
}

impl RateLimits {
    pub(crate) fn try_acquire_rename(&mut self, thread: Id, now: Instant) -> Result<(), Duration> {
        let (remaining, retry_after) = self.renames.entry(thread).or_default().consume(MAX_RENAMES, RENAME_PERIOD, now);
        remaining.map(drop).ok_or(retry_after)
    }

    pub(crate) fn try_acquire(&mut self, call: &Call, now: Instant) -> Result<Headers, LimitExceeded> {
        if call.route.is_interaction_response() {
            return Ok(Vec::new());
        }
        if let (None, retry_after) = self.global.consume(GLOBAL_PER_SECOND, Duration::from_secs(1), now) {
            return Err(LimitExceeded { retry_after, bucket: None });
        }
        let (remaining, retry_after) =
            self.buckets.entry((call.route, call.id_at(1))).or_default().consume(BUCKET_SIZE, BUCKET_PERIOD, now);
        let headers = bucket_headers(call.route, remaining.unwrap_or(0), retry_after);
        if remaining.is_some() { Ok(headers) } else { Err(LimitExceeded { retry_after, bucket: Some(headers) }) }
    }
}

pub(crate) fn bucket_headers(route: Route, remaining: u32, retry_after: Duration) -> Headers {
    let reset = (SystemTime::now() + retry_after).duration_since(UNIX_EPOCH).unwrap_or_default();
    vec![
        ("x-ratelimit-bucket", format!("{:032x}", route as u8)),
        ("x-ratelimit-limit", BUCKET_SIZE.to_string()),
        ("x-ratelimit-remaining", remaining.to_string()),
        ("x-ratelimit-reset", ceil_seconds(reset).to_string()),
        ("x-ratelimit-reset-after", ceil_seconds(retry_after).to_string()),
    ]
}

#[derive(Default)]
struct Window {
    ends_at: Option<Instant>,
    used: u32,
}

impl Window {
    /// Returns the calls remaining after this one (`None` if it exceeds the limit), and the time until the window ends.
    fn consume(&mut self, size: u32, period: Duration, now: Instant) -> (Option<u32>, Duration) {
        if self.ends_at.is_some_and(|ends_at| ends_at <= now) {
            *self = Self::default();
        }
        self.used += 1;
        (size.checked_sub(self.used), *self.ends_at.get_or_insert(now + period) - now)
    }
}
