//! Finds which threads of a channel received messages during a gap, without a request per thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use threadbound_channels::Channel;
use threadbound_core::id::{ConversationId, Position};

use super::job::Job;
use crate::common::tasks::lock;

/// This many of a channel's most recently used threads are always backfilled directly, which also detects their
/// deletion.
const DIRECT_BACKFILL_COUNT: usize = 10;

pub(super) struct BackfillScan {
    parent: ConversationId,
    since: Position,
    unchecked: Mutex<BTreeSet<ConversationId>>,
}

impl BackfillScan {
    /// Splits `threads` (pairs of thread and parent, most recently used first) into those to backfill directly and
    /// scans for the rest.
    pub(super) fn plan(
        threads: impl Iterator<Item = (ConversationId, ConversationId)>,
        since: Position,
    ) -> (Vec<ConversationId>, Vec<Self>) {
        let mut by_parent = BTreeMap::<_, Vec<_>>::new();
        threads.for_each(|(thread, parent)| by_parent.entry(parent).or_default().push(thread));
        let (mut direct_backfills, mut scans) = (Vec::new(), Vec::new());
        for (parent, mut threads) in by_parent {
            if threads.len() > DIRECT_BACKFILL_COUNT {
                scans.push(Self {
                    parent,
                    since,
                    unchecked: Mutex::new(threads.drain(DIRECT_BACKFILL_COUNT..).collect()),
                });
            }
            direct_backfills.append(&mut threads);
        }
        (direct_backfills, scans)
    }

    /// Removes `thread` from the scan and returns its backfill job, which must precede any new event in it. Returns
    /// `None` if it is not in the scan.
    pub(super) fn take_backfill_job(&self, thread: &ConversationId) -> Option<Job> {
        lock(&self.unchecked).remove(thread).then_some(Job::Backfill { since: self.since, latest: None })
    }

    /// Returns the threads that need [`Self::take_backfill_job`]: all of them, if the platform request fails.
    pub(super) async fn list_updated_threads(&self, channel: &dyn Channel) -> Vec<ConversationId> {
        let threads: Vec<_> = lock(&self.unchecked).iter().cloned().collect();
        channel.filter_updated_threads(&self.parent, threads.clone(), self.since).await.unwrap_or_else(|error| {
            tracing::warn!(channel = %self.parent, %error, "cannot list the channel's threads; fetching the history of each");
            threads
        })
    }
}
