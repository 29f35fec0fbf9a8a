//! The simulator state behind its lock. Every update wakes all waiters.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use super::model::fault_rule::FaultRuleId;
use super::simulation::state::SimState;

pub(super) struct SharedState {
    state: Mutex<SimState>,
    thread_waiters: Condvar,
    task_waiters: Notify,
}

impl SharedState {
    pub(super) fn new(state: SimState) -> Self {
        Self { state: Mutex::new(state), thread_waiters: Condvar::new(), task_waiters: Notify::new() }
    }

    /// Ignores poisoning: a test that panics while reading the state has not corrupted it.
    pub(super) fn lock(&self) -> MutexGuard<'_, SimState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut SimState) -> T) -> T {
        let result = change(&mut self.lock());
        self.thread_waiters.notify_all();
        self.task_waiters.notify_waiters();
        result
    }

    pub(super) fn wait_until<T>(&self, timeout: Duration, mut find: impl FnMut(&SimState) -> Option<T>) -> Option<T> {
        let mut found = None;
        drop(self.thread_waiters.wait_timeout_while(self.lock(), timeout, |state| {
            found = find(state);
            found.is_none()
        }));
        found
    }

    pub(super) async fn wait_for_release(&self, rule: FaultRuleId) {
        loop {
            let changed = self.task_waiters.notified();
            if self.lock().fault_rules[rule.0].released {
                return;
            }
            changed.await;
        }
    }
}
