//! Commits a session's changes in one transaction, and announces them once they are durable.

use std::collections::BTreeSet;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::effects::Write;
use threadbound_core::event::{Event, EventRecord};
use threadbound_core::fleet::Assignment;
use threadbound_core::id::SessionKey;
use threadbound_core::session::SessionSpec;
use threadbound_core::time::Timestamp;
use threadbound_store::fleet::assignments;
use threadbound_store::tables::sessions;
use threadbound_store::{Store, StoreError, Tx};

use super::commit_subscribers::CommitSubscribers;
use crate::fleet::{FleetHandle, Notice};
use crate::outbox::Outbox;
use crate::outbox::blobs::Blobs;

/// Encoding this much takes about a millisecond.
const MAX_CHEAP_EVENT_BYTES: usize = 1 << 20;

#[derive(new)]
pub(crate) struct SessionCommitter {
    store: Store,
    blobs: Arc<Blobs>,
    outbox: Arc<Outbox>,
    subscribers: Arc<CommitSubscribers>,
    fleet: FleetHandle,
}

pub(super) struct SessionChanges {
    pub(super) key: SessionKey,
    /// The commit fails unless the session still has this epoch.
    pub(super) epoch: i64,
    /// Set for the first commit: the session's spec, and its parent.
    pub(super) creation: Option<(SessionSpec, Option<SessionKey>)>,
    pub(super) writes: Vec<Write>,
    pub(super) now: Timestamp,
}

impl SessionCommitter {
    /// Runs `finish` in the same transaction, last. Returns the writes, for [`Self::publish`].
    pub(super) async fn commit(
        &self,
        SessionChanges { key, epoch, creation, writes, now }: SessionChanges,
        finish: impl FnOnce(&mut dyn Tx) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<Vec<Write>, StoreError> {
        let (writes, home_node) = (self.blobs.store_large_files(writes).await?, self.fleet.get_local_node().cloned());
        let (writes, payloads) = encode_large_events(writes).await?;
        let transaction = self.store.write(move |tx| {
            if let Some((spec, parent)) = &creation {
                sessions::create(tx, &key, spec, now)?;
                if let Some(home_node) = &home_node {
                    assignments::assign(tx, &key, &Assignment::at_home(home_node))?;
                }
                if let Some(parent) = parent {
                    sessions::increment_child_count(tx, parent)?;
                }
            }
            assignments::fence(tx, &key, epoch)?;
            threadbound_store::apply_encoded_writes(tx, &writes, payloads, now)?;
            finish(tx).map(|()| writes)
        });
        transaction.await
    }

    /// Wakes the delivery queues that the committed `writes` added to, and the session's subscribers on every node.
    pub(super) fn publish(&self, key: &SessionKey, writes: &[Write]) {
        for conversation in writes.iter().filter_map(Write::outbox_target).collect::<BTreeSet<_>>() {
            self.outbox.wake(conversation);
        }
        self.subscribers.notify(key);
        self.fleet.broadcast(|| Notice::Committed(key.clone()));
    }

    pub(super) fn show_typing(&self, conversation: ConversationRef) {
        self.outbox.show_typing(conversation);
    }
}

/// If an event is large, encodes the events on the blocking pool instead of on the store's thread.
async fn encode_large_events(writes: Vec<Write>) -> Result<(Vec<Write>, Vec<String>), StoreError> {
    let is_large = |write: &Write| {
        let Write::Event { event: EventRecord { event, .. }, .. } = write else { return false };
        let text = match event {
            Event::ApprovalRequested { approval } => approval.payload.as_ref().map_or("", |payload| payload.text()),
            Event::Text { text } | Event::Thought { text } => text,
            _ => "",
        };
        text.len() > MAX_CHEAP_EVENT_BYTES
    };
    if !writes.iter().any(is_large) {
        return Ok((writes, Vec::new()));
    }
    let encode = move || {
        let payloads = threadbound_store::encode_events(&writes);
        (writes, payloads)
    };
    tokio::task::spawn_blocking(encode).await.map_err(|error| StoreError::Failed(error.to_string()))
}
