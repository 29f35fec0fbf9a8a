//! Tells the inbox which approvals a conversation has shown, and since when.

use std::time::Duration;

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::delivery::DeliveryQueue;
use threadbound_core::id::ApprovalId;
use threadbound_core::time::Timestamp;
use threadbound_store::tables::outbox::{self, control_messages};
use threadbound_store::{Store, StoreError};
use tokio::time::{Instant, timeout_at};

use crate::common::notifier::Notifier;

/// A user's answer can arrive before the platform's response to the request that showed the approval. It waits this long.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(1);

/// `progress` is notified after each commit of a delivery.
pub(super) async fn list_shown_approvals(
    store: &Store,
    progress: &Notifier,
    conversation: &ConversationRef,
) -> Result<Vec<(ApprovalId, Timestamp)>, StoreError> {
    let (mut progress, deadline) = (progress.subscribe(), Instant::now() + CONFIRMATION_TIMEOUT);
    loop {
        let conversation = conversation.clone();
        let read = store.read(move |tx| {
            let shown = control_messages::list_shown_approvals(tx, &conversation)?;
            Ok((shown, outbox::list_pending(tx, &conversation, DeliveryQueue::WINDOW)?))
        });
        let (shown, pending) = read.await?;
        let is_confirmed = pending
            .iter()
            .filter_map(|pending| pending.entry.get_content()?.approval.as_ref())
            .all(|approval| shown.iter().any(|(id, _)| id == approval));
        if is_confirmed || timeout_at(deadline, progress.notified()).await.is_err() {
            return Ok(shown);
        }
    }
}
