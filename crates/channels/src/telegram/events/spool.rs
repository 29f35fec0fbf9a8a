//! Telegram sends no more updates while 100 are unconfirmed. So that one slow message cannot block all chats, such a
//! page is copied to the store and confirmed. It is replayed after a restart, and erased once it is processed.

use serde_json::Value;
use threadbound_core::chat::conversation::SendError;
use tokio::sync::oneshot;

use super::unacked_updates::wait_for_barrier;
use crate::common::state::StateStore;

/// Bounds the unprocessed messages in memory. Later updates wait at Telegram.
const MAX_PAGES: usize = 100;

pub(super) struct Spool<'a> {
    state_store: &'a StateStore,
    /// The key of the page count. Each page's key adds its index.
    key: String,
    page_count: usize,
    /// Fires once every spooled update is processed.
    barrier: Option<oneshot::Receiver<()>>,
}

impl<'a> Spool<'a> {
    /// Also returns the updates that an earlier process left in the spool, oldest first.
    pub(super) async fn load(state_store: &'a StateStore, bot_id: i64) -> Result<(Self, Vec<Value>), SendError> {
        let key = format!("spool/{bot_id}");
        let spool = Self { state_store, page_count: state_store.read(&key).await?, key, barrier: None };
        let mut updates = Vec::new();
        for index in 0..spool.page_count {
            updates.extend(state_store.read::<Vec<Value>>(&spool.format_page_key(index)).await?);
        }
        Ok((spool, updates))
    }

    /// Returns once `page` is durable.
    pub(super) async fn append(&mut self, page: &[Value]) -> Result<(), SendError> {
        self.state_store.write(&self.format_page_key(self.page_count), &page).await?;
        self.state_store.write(&self.key, &(self.page_count + 1)).await?;
        self.page_count += 1;
        Ok(())
    }

    /// `barrier` must follow every spooled update.
    pub(super) fn set_barrier(&mut self, barrier: oneshot::Receiver<()>) {
        self.barrier = Some(barrier);
    }

    pub(super) fn is_full(&self) -> bool {
        self.page_count >= MAX_PAGES
    }

    pub(super) fn is_processed(&self) -> bool {
        self.barrier.is_none()
    }

    /// Cancel-safe.
    pub(super) async fn wait_until_processed(&mut self) {
        if let Some(barrier) = &mut self.barrier {
            wait_for_barrier(barrier).await;
            self.barrier = None;
        }
    }

    /// Erases the oldest page first, so that a crash never replays an edit without the edits that followed it.
    pub(super) async fn erase_if_processed(&mut self) -> Result<(), SendError> {
        if self.page_count > 0 && self.is_processed() {
            for index in 0..self.page_count {
                self.state_store.write(&self.format_page_key(index), &Value::Null).await?;
            }
            self.state_store.write(&self.key, &0).await?;
            self.page_count = 0;
        }
        Ok(())
    }

    fn format_page_key(&self, index: usize) -> String {
        format!("{}/{index}", self.key)
    }
}
