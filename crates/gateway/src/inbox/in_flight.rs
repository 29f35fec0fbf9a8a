//! Tracks uncommitted jobs, so that a checkpoint can wait for exactly the jobs that preceded it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use tokio::sync::watch;

#[derive(Default)]
pub(super) struct InFlightTracker(watch::Sender<TrackerState>);

#[derive(Default)]
struct TrackerState {
    last_id: u64,
    pending_ids: BTreeSet<u64>,
}

/// The job counts as in flight until this is dropped.
pub(super) struct InFlightGuard(u64, watch::Sender<TrackerState>);

impl InFlightTracker {
    pub(super) fn register(&self) -> InFlightGuard {
        let mut id = 0;
        self.0.send_if_modified(|state| {
            state.last_id += 1;
            id = state.last_id;
            state.pending_ids.insert(id);
            false
        });
        InFlightGuard(id, self.0.clone())
    }

    pub(super) fn last_id(&self) -> u64 {
        self.0.borrow().last_id
    }

    pub(super) async fn wait_for_jobs_up_to(&self, id: u64) {
        self.wait_for_jobs_in_range(0..=id).await;
    }

    pub(super) async fn wait_for_jobs_in_range(&self, ids: RangeInclusive<u64>) {
        let are_finished = |state: &TrackerState| {
            state.pending_ids.range(ids.start()..).next().is_none_or(|pending_id| pending_id > ids.end())
        };
        let _ = self.0.subscribe().wait_for(are_finished).await;
    }
}

impl InFlightGuard {
    pub(super) fn id(&self) -> u64 {
        self.0
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.1.send_if_modified(|state| state.pending_ids.remove(&self.0));
    }
}
