//! Adapter state that survives a restart, as JSON in the inbox's key-value store.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use threadbound_core::chat::conversation::{Health, SendError};
use tokio::sync::watch;

use super::sync::lock;
use crate::channel::{Inbound, Inbox, StoreUnavailable};

#[derive(Default)]
pub(crate) struct StateStore(watch::Sender<Option<Arc<dyn Inbox>>>);

impl StateStore {
    pub(crate) fn open(&self, inbox: Arc<dyn Inbox>) {
        self.0.send_replace(Some(inbox));
    }

    pub(crate) fn open_in_memory(&self) {
        self.open(Arc::new(MemoryInbox::default()));
    }

    pub(crate) async fn read<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, SendError> {
        let value = self.inbox()?.get_state(key).await?;
        Ok(value.and_then(|value| serde_json::from_str(&value).ok()).unwrap_or_default())
    }

    pub(crate) async fn write(&self, key: &str, value: &impl Serialize) -> Result<(), SendError> {
        let value = serde_json::json!(value).to_string();
        Ok(self.inbox()?.set_state(key, value).await?)
    }

    /// The outbox may start a moment before the account does.
    fn inbox(&self) -> Result<Arc<dyn Inbox>, SendError> {
        self.0.borrow().clone().ok_or_else(|| SendError::NotSent("the account is still starting".into()))
    }
}

/// Holds the state of a detached adapter in memory.
#[derive(Default)]
struct MemoryInbox(Mutex<BTreeMap<String, String>>);

#[async_trait]
impl Inbox for MemoryInbox {
    fn deliver(&self, _events: Vec<Inbound>) {}

    fn report_health(&self, _health: Health) {}

    async fn get_state(&self, name: &str) -> Result<Option<String>, StoreUnavailable> {
        Ok(lock(&self.0).get(name).cloned())
    }

    async fn set_state(&self, name: &str, value: String) -> Result<(), StoreUnavailable> {
        lock(&self.0).insert(name.to_owned(), value);
        Ok(())
    }
}
