//! The node's lease. Its duration is measured from before the renewal request, so it expires locally before it expires
//! in the database.

use std::sync::Mutex;
use std::time::Duration;

use backon::Backoff;
use threadbound_core::fleet::Term;
use threadbound_core::time::Timestamp;
use threadbound_store::fleet::ControlConnection;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::common::clock::Clock;
use crate::common::retry::iterate_retry_delays;
use crate::common::tasks::lock;

pub(crate) const LEASE_DURATION: Duration = Duration::from_secs(5);
/// How often a node renews its lease, and polls for changes whose notification was lost.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// The membership changes at each heartbeat, so no retry waits longer than that.
pub(crate) fn iterate_rpc_retry_delays() -> impl Backoff {
    iterate_retry_delays().map(|delay| delay.min(HEARTBEAT_INTERVAL))
}

pub(crate) struct Lease {
    clock: Clock,
    expires_at: Mutex<DualInstant>,
}

/// Monotonic and wall-clock time. The monotonic clock stops during a system suspend, and the wall clock can be set.
#[derive(Clone, Copy)]
pub(crate) struct DualInstant(Instant, Timestamp);

impl Lease {
    pub(super) fn new(clock: Clock) -> Self {
        Self { expires_at: Mutex::new(DualInstant(Instant::now(), clock.now())), clock }
    }

    pub(crate) fn now(&self) -> DualInstant {
        DualInstant(Instant::now(), self.clock.now())
    }

    pub(crate) fn record_grant(&self, DualInstant(monotonic, wall): DualInstant) {
        *lock(&self.expires_at) = DualInstant(monotonic + LEASE_DURATION, wall + LEASE_DURATION);
    }

    /// Once this returns `false`, it does so until the next grant, even if the wall clock is set back.
    pub(crate) fn is_valid(&self) -> bool {
        let (now, mut expires_at) = (self.now(), lock(&self.expires_at));
        if now.1 >= expires_at.1 {
            expires_at.0 = now.0;
        }
        now.0 < expires_at.0
    }

    /// Renews the lease until a renewal fails, and returns the reason.
    pub(crate) async fn renew_until_failure(&self, connection: &ControlConnection, term: &Term) -> String {
        loop {
            let (requested_at, DualInstant(deadline, _)) = (self.now(), *lock(&self.expires_at));
            match timeout_at(deadline, connection.renew_lease(term, LEASE_DURATION)).await {
                // Tasks that saw the lease expire have stopped permanently, so a late renewal must not revive it.
                Ok(Ok(true)) if self.is_valid() => self.record_grant(requested_at),
                Ok(Err(error)) => return error.to_string(),
                _ => return "the lease expired".into(),
            }
            sleep_until(requested_at.0 + HEARTBEAT_INTERVAL).await;
        }
    }
}
