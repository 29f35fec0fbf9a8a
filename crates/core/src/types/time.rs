//! Time as a value. The core receives the current time and returns deadlines.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Timestamp(i64);

impl Timestamp {
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(to_millis_saturating(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(to_millis_saturating(duration)))
    }
}

/// How far the wall clock was set, in milliseconds. It is negative if the clock was set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockStep(i64);

impl ClockStep {
    /// The step after which the clock reads `actual` instead of `expected`.
    pub fn between(expected: Timestamp, actual: Timestamp) -> Self {
        Self(actual.0.saturating_sub(expected.0))
    }

    pub fn get_size(self) -> Duration {
        Duration::from_millis(self.0.unsigned_abs())
    }

    pub fn is_backward(self) -> bool {
        self.0 < 0
    }

    /// The same moment as `time`, by the clock after the step.
    pub fn apply(self, time: Timestamp) -> Timestamp {
        Timestamp(time.0.saturating_add(self.0))
    }
}

fn to_millis_saturating(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// The delay after `failures` consecutive failures: `initial`, doubling up to `max`.
pub fn backoff(failures: u32, initial: Duration, max: Duration) -> Duration {
    initial.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(max)
}

/// The endless sequence of [`backoff`] delays. `backon` accepts it as a retry policy, and `take` limits the retries.
pub fn iterate_backoff(initial: Duration, max: Duration) -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    (1..u32::MAX).map(move |failures| backoff(failures, initial, max))
}

/// Parses a user's duration. `input` is lowercased, so that `30M` is minutes and not months.
pub(crate) fn parse_duration(input: &str) -> Option<Duration> {
    humantime::parse_duration(&input.to_lowercase()).ok().filter(|duration| !duration.is_zero())
}

/// Formats a duration for users: `42s`, `3m 5s`, `2h 10m`, `4d`.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let format_pair = |major, major_unit, minor, minor_unit| match minor {
        0 => format!("{major}{major_unit}"),
        _ => format!("{major}{major_unit} {minor}{minor_unit}"),
    };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format_pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => format_pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => format_pair(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}
