//! The single source of wall-clock time.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use threadbound_core::time::{ClockStep, Timestamp};
use tokio::time::Instant;

/// A smaller difference between the two clocks may be a delay between reading one and the other.
const MIN_CLOCK_STEP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    pub fn system() -> Self {
        Self::new(|| SystemTime::now().into())
    }

    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn now(&self) -> Timestamp {
        (self.0)()
    }

    /// Never returns if `deadline` is `None`.
    pub(crate) async fn sleep_until(&self, deadline: Option<Timestamp>) {
        match deadline {
            Some(deadline) => tokio::time::sleep(deadline.since(self.now())).await,
            None => std::future::pending().await,
        }
    }
}

/// Notices that the wall clock was set, by comparing it with the monotonic clock.
pub(crate) struct ClockStepDetector {
    clock: Clock,
    wall_time: Timestamp,
    monotonic_time: Instant,
}

impl ClockStepDetector {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { wall_time: clock.now(), monotonic_time: Instant::now(), clock }
    }

    /// Returns the step since the previous call, if there was one.
    pub(crate) fn detect_step(&mut self) -> Option<ClockStep> {
        let (wall_time, monotonic_time) = (self.clock.now(), Instant::now());
        let step = ClockStep::between(self.wall_time + (monotonic_time - self.monotonic_time), wall_time);
        (self.wall_time, self.monotonic_time) = (wall_time, monotonic_time);
        (step.get_size() >= MIN_CLOCK_STEP).then_some(step)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI64, Ordering};

    use super::*;

    #[test]
    fn a_step_in_either_direction_is_detected() {
        const DAY_MILLIS: i64 = 86_400_000;
        let millis = Arc::new(AtomicI64::new(10 * DAY_MILLIS));
        let source = millis.clone();
        let clock = Clock::new(move || Timestamp::from_millis(source.load(Ordering::Relaxed)));
        let mut detector = ClockStepDetector::new(clock);

        for offset in [-DAY_MILLIS, DAY_MILLIS] {
            millis.fetch_add(offset, Ordering::Relaxed);
            let step = detector.detect_step().unwrap();
            assert_eq!(step.is_backward(), offset < 0);
            assert_eq!((step.get_size().as_secs_f64() / 3600.0).round(), 24.0);
        }
    }
}
