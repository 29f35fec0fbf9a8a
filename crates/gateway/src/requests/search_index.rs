//! Keeps the search index current. A turn only marks its session, so that indexing is never part of its commits.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_store::tables::search;
use threadbound_store::{Store, StoreError};
use tokio::time::{Instant, timeout};

use crate::common::notifier::Notifier;
use crate::common::retry::retry_forever;
use crate::common::throttle::throttle;
use crate::session::CommitSubscribers;

/// The commits of this period are indexed together.
const INDEXING_DELAY: Duration = Duration::from_secs(60);
/// How long a search indexes pending events before it answers without them.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(new)]
pub(crate) struct SearchIndexer {
    store: Store,
    subscribers: Arc<CommitSubscribers>,
    #[new(default)]
    backlog_found: Notifier,
}

impl SearchIndexer {
    /// Runs once after startup, and then only after a commit.
    pub(crate) async fn run(self: Arc<Self>) {
        let (mut commits, mut backlog) = (self.subscribers.subscribe_to_all(), self.backlog_found.subscribe());
        loop {
            let _ = timeout(INDEXING_DELAY, backlog.notified()).await;
            while throttle(retry_forever(|| self.index_batch())).await {
                self.store.wait_for_checkpoint().await;
            }
            commits.notified().await;
        }
    }

    /// Returns `false` if events are still pending. A store that cannot be written can still be searched.
    pub(super) async fn update_index(&self) -> bool {
        let deadline = Instant::now() + UPDATE_TIMEOUT;
        while Instant::now() < deadline {
            match self.index_batch().await {
                Ok(true) => self.store.wait_for_checkpoint().await,
                Ok(false) => return true,
                Err(_) => break,
            }
        }
        self.backlog_found.notify();
        false
    }

    /// Returns `true` if more events are pending.
    async fn index_batch(&self) -> Result<bool, StoreError> {
        Ok(self.store.read(search::has_pending_sessions).await? && self.store.write(search::index_batch).await?)
    }
}
