//! Commits writes that belong to no session's actor, and wakes the delivery queues that they add to.

use std::collections::BTreeSet;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::delivery::OutboxEntry;
use threadbound_core::effects::Write;
use threadbound_core::request::shown::{ShownApproval, list_visible};
use threadbound_core::time::Timestamp;
use threadbound_store::{Store, StoreError, Tx};

use super::Outbox;
use super::blobs::Blobs;
use crate::common::clock::Clock;

#[derive(new)]
pub(crate) struct Committer {
    store: Store,
    clock: Clock,
    blobs: Arc<Blobs>,
    outbox: Arc<Outbox>,
}

impl Committer {
    /// Runs `finish` in the same transaction, after `writes`.
    pub(crate) async fn commit(
        &self,
        writes: Vec<Write>,
        finish: impl FnOnce(&mut dyn Tx) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), StoreError> {
        let (writes, now) = (self.blobs.store_large_files(writes).await?, self.clock.now());
        let conversations: BTreeSet<_> = writes.iter().filter_map(Write::outbox_target).cloned().collect();
        self.store.write(move |tx| threadbound_store::apply_writes(tx, &writes, now).and_then(|()| finish(tx))).await?;
        for conversation in &conversations {
            self.outbox.wake(conversation);
        }
        Ok(())
    }

    /// Returns the approvals that were visible in `conversation` at `written_at`.
    pub(crate) async fn list_visible_approvals(
        &self,
        conversation: &ConversationRef,
        written_at: Timestamp,
    ) -> Result<Vec<ShownApproval>, StoreError> {
        Ok(list_visible(self.outbox.list_shown_approvals(conversation).await?, written_at, self.clock.now()))
    }

    /// Repeating it with the same entry key posts nothing.
    pub(crate) async fn post_notice(&self, entry: OutboxEntry) -> Result<(), StoreError> {
        self.commit(vec![Write::Outbox(entry)], |_| Ok(())).await
    }
}
