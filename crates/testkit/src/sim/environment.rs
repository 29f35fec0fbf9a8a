//! Randomness, time and fault injection. Every random choice of a simulation is made here, from its seed.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use threadbound_gateway::core::time::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

const EPOCH: Timestamp = Timestamp::from_millis(1_800_000_000_000);

pub(super) struct SimEnvironment {
    rng: Mutex<fastrand::Rng>,
    started_at: Instant,
    faults_enabled: AtomicBool,
    /// The probabilities, per thousand, that the gateway is killed at a crash point and that a call fails. They vary by
    /// seed.
    crashes_per_mille: u32,
    faults_per_mille: u32,
    trace: bool,
    violations: Mutex<Vec<String>>,
}

impl SimEnvironment {
    pub(super) fn new(seed: u64, trace: bool) -> Arc<Self> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (crashes_per_mille, faults_per_mille) =
            ([2, 10, 25, 60][rng.usize(..4)], [0, 50, 150, 350][rng.usize(..4)]);
        let (rng, faults_enabled, violations) = (Mutex::new(rng), AtomicBool::new(false), Mutex::default());
        Arc::new(Self {
            rng,
            started_at: Instant::now(),
            faults_enabled,
            crashes_per_mille,
            faults_per_mille,
            trace,
            violations,
        })
    }

    pub(super) fn now(&self) -> Timestamp {
        EPOCH + self.started_at.elapsed()
    }

    pub(super) fn pick_number(&self, range: RangeInclusive<u64>) -> u64 {
        self.rng.lock().unwrap().u64(range)
    }

    pub(super) fn pick_one<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.pick_number(1..=choices.len() as u64) as usize - 1].clone()
    }

    pub(super) fn roll_percent(&self, chance: u64) -> bool {
        self.pick_number(1..=100) <= chance
    }

    pub(super) async fn sleep_random(&self, millis: RangeInclusive<u64>) {
        tokio::time::sleep(Duration::from_millis(self.pick_number(millis))).await;
    }

    pub(super) fn set_faults_enabled(&self, faults_enabled: bool) {
        self.faults_enabled.store(faults_enabled, Ordering::Relaxed);
    }

    pub(super) fn are_faults_enabled(&self) -> bool {
        self.faults_enabled.load(Ordering::Relaxed)
    }

    pub(super) fn should_inject_fault(&self) -> bool {
        self.roll_fault(self.faults_per_mille)
    }

    fn roll_fault(&self, per_mille: u32) -> bool {
        self.are_faults_enabled() && self.pick_number(1..=1000) <= per_mille.into()
    }

    pub(super) fn log_event(&self, event: impl Display) {
        if self.trace {
            println!("{:>9.3} {event}", self.started_at.elapsed().as_secs_f64());
        }
    }

    /// Records a violation that is detected during the run.
    pub(super) fn record_violation(&self, violation: String) {
        self.log_event(format_args!("PROBLEM {violation}"));
        self.violations.lock().unwrap().push(violation);
    }

    pub(super) fn get_first_violation(&self) -> Option<String> {
        self.violations.lock().unwrap().first().cloned()
    }
}

/// One gateway process. After it is killed, its remaining tasks have no external effects.
pub(super) struct GatewayRun {
    pub(super) env: Arc<SimEnvironment>,
    dead: AtomicBool,
    killed: Notify,
}

impl GatewayRun {
    pub(super) fn new(env: Arc<SimEnvironment>) -> Arc<Self> {
        Arc::new(Self { env, dead: AtomicBool::new(false), killed: Notify::new() })
    }

    pub(super) fn is_dead(&self) -> bool {
        self.dead.load(Ordering::Relaxed)
    }

    /// May kill the gateway at `point`. Returns `true` if it is still alive.
    pub(super) fn pass_crash_point(&self, point: &str) -> bool {
        if !self.is_dead() && self.env.roll_fault(self.env.crashes_per_mille) {
            self.kill(point);
        }
        !self.is_dead()
    }

    pub(super) fn kill(&self, point: &str) {
        self.env.log_event(format_args!("KILL {point}"));
        self.dead.store(true, Ordering::Relaxed);
        self.killed.notify_one();
    }

    pub(super) async fn wait_until_killed(&self) {
        self.killed.notified().await;
    }
}
