//! The state that the test and the HTTP server share.

use super::state::SimState;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::Notify;

/// The simulator state behind its lock. Every update wakes a pending long poll.
#[derive(Clone)]
pub(super) struct SharedState(pub(super) Arc<(Mutex<SimState>, Notify)>);

impl SharedState {
    pub(super) fn lock(&self) -> MutexGuard<'_, SimState> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut SimState) -> T) -> T {
        let result = change(&mut self.lock());
        self.0.1.notify_waiters();
        result
    }

    pub(super) async fn wait_until(&self, condition: impl Fn(&SimState) -> bool) {
        loop {
            let changed = self.0.1.notified();
            if condition(&self.lock()) {
                return;
            }
            changed.await;
        }
    }
}
