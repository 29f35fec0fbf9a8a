//! What the store holds about a conversation and some of its messages, read in one transaction.

use std::time::Duration;

use threadbound_core::chat::conversation::{ConversationRef, Message};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{MessageId, Position};
use threadbound_core::request::IdempotencyKey;
use threadbound_core::route::preemption::Preemption;
use threadbound_core::route::{self, BindingState, Route};
use threadbound_core::time::Timestamp;
use threadbound_store::admin::backup;
use threadbound_store::tables::{conversations, inbound, requests};
use threadbound_store::{Store, StoreError};

pub(super) struct StoredState {
    pub(super) binding_state: BindingState,
    pub(super) cursor: Position,
    pub(super) preemptions: Vec<Preemption>,
    /// Those of the requested messages whose idempotency key is stored.
    pub(super) committed: Vec<MessageId>,
    restored_at: Option<Timestamp>,
    /// The bound session has posted its own notice of the restore.
    is_restore_reported: bool,
    key_ttl: Option<Duration>,
    now: Timestamp,
}

pub(super) fn build_request_key(conversation: &ConversationRef, message: &MessageId) -> IdempotencyKey {
    IdempotencyKey {
        scope: format!("{}:{}", conversation.account, conversation.conversation_id),
        key: message.to_string(),
    }
}

impl StoredState {
    pub(super) async fn read(
        store: &Store,
        conversation: &ConversationRef,
        messages: Vec<MessageId>,
        key_ttl: Option<Duration>,
        now: Timestamp,
    ) -> Result<Self, StoreError> {
        let conversation = conversation.clone();
        let read = store.read(move |tx| {
            let mut committed = Vec::new();
            for message in messages {
                committed
                    .extend(requests::get_result(tx, &build_request_key(&conversation, &message))?.map(|_| message));
            }
            let (binding_state, restored_at) =
                (conversations::get_binding_state(tx, &conversation)?, backup::get_restored_at(tx)?);
            let is_restore_reported = match binding_state.session().zip(restored_at) {
                Some((session, restored_at)) => inbound::has_run_failed_by_restore(tx, session, restored_at)?,
                None => false,
            };
            let (cursor, preemptions) =
                (conversations::get_state(tx, &conversation)?.cursor, inbound::list_preemptions(tx, &conversation)?);
            Ok(Self { binding_state, cursor, preemptions, committed, restored_at, is_restore_reported, key_ttl, now })
        });
        read.await
    }

    /// Whether `message`, which must be one of those requested, has certainly not been processed.
    pub(super) fn is_new(&self, message: &Message) -> bool {
        !self.committed.contains(&message.id)
            && !route::is_already_processed(message, self.cursor, self.key_ttl, self.restored_at, self.now)
    }

    pub(super) fn supersede(&self, message: &Message) -> Option<UserError> {
        self.preemptions.iter().find_map(|preemption| preemption.supersede(message))
    }

    /// The notice and its deduplication key, if `message` is a request that is skipped only because of a restore.
    pub(super) fn build_restore_notice(&self, message: &Message) -> Option<(String, UserError)> {
        let restored_at = self.restored_at.filter(|&restored_at| message.sent_at < restored_at)?;
        let is_processed = self.committed.contains(&message.id) || message.position <= self.cursor;
        if is_processed || self.is_restore_reported || route::route(message, &self.binding_state) == Ok(Route::Ignore) {
            return None;
        }
        let cause = "The gateway was restored from a backup. Messages sent here between the backup and the restore \
                     will not run, because they may have run already.";
        let error = UserError::new(Code::DeliveryFailed, cause, "Resend any that got no answer.");
        Some((format!("restored/{}", restored_at.millis()), error))
    }
}
