//! A write-back cache of JSON records over the gateway's [`KeyStore`]. The crypto library saves in several steps, and
//! [`Records::commit`] makes them durable in one transaction.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use matrix_sdk_crypto::store::{CryptoStoreError, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::channel::{KeyStore, StoreUnavailable};
use crate::common::sync::lock;

const MAX_CACHED_RECORDS: usize = 5000;
/// Any user can choose an id in a name, and PostgreSQL cannot index a long one.
const MAX_NAME_BYTES: usize = 512;

pub(super) struct Records {
    key_store: Arc<dyn KeyStore>,
    /// `None` for a record that does not exist.
    cached: Mutex<BTreeMap<String, Option<String>>>,
    uncommitted: Mutex<BTreeMap<String, String>>,
    is_invalid: AtomicBool,
    /// Held for a commit, and for each save, which may read a record before it writes it.
    pub write_lock: tokio::sync::Mutex<()>,
}

impl Records {
    pub(super) fn new(key_store: Arc<dyn KeyStore>) -> Self {
        let (cached, uncommitted, is_invalid, write_lock) = Default::default();
        Self { key_store, cached, uncommitted, is_invalid, write_lock }
    }

    /// Fails all later commits, because the library's state in memory may differ from the records.
    pub(super) fn invalidate(&self) {
        self.is_invalid.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_invalid(&self) -> bool {
        self.is_invalid.load(Ordering::SeqCst)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let cached = lock(&self.cached).get(name).cloned();
        let text = match cached {
            Some(text) => text,
            None => {
                // The library treats some failed reads as failed decryptions, which would discard a room key.
                let stored = self.key_store.get_record(&shorten_name(name)).await.inspect_err(|_| self.invalidate());
                let stored = stored.map_err(CryptoStoreError::backend)?;
                lock(&self.cached).entry(name.to_owned()).or_insert(stored).clone()
            }
        };
        // The error's text could quote a key.
        let log_error = |_: &serde_json::Error| tracing::warn!(name, "ignored an undecodable Matrix key record");
        Ok(text.and_then(|text| serde_json::from_str(&text).inspect_err(log_error).ok()))
    }

    pub(super) fn set(&self, name: String, value: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(value)?;
        let previous = lock(&self.cached).insert(name.clone(), Some(text.clone()));
        if previous.flatten().as_ref() != Some(&text) {
            lock(&self.uncommitted).insert(shorten_name(&name), text);
        }
        Ok(())
    }

    /// A record that does not exist starts as the default value.
    pub(super) async fn update<T: Serialize + DeserializeOwned + Default>(
        &self,
        name: String,
        change: impl FnOnce(&mut T),
    ) -> Result<()> {
        let mut value = self.get(&name).await?.unwrap_or_default();
        change(&mut value);
        self.set(name, &value)
    }

    /// After a failure or a cancellation, the next commit includes the same records.
    pub(super) async fn commit(&self) -> Result<(), StoreUnavailable> {
        let _guard = self.write_lock.lock().await;
        if self.is_invalid() {
            return Err(StoreUnavailable("the encryption keys must be loaded again".into()));
        }
        let records: Vec<_> = lock(&self.uncommitted).clone().into_iter().collect();
        if !records.is_empty() {
            self.key_store.set_records(records).await?;
            lock(&self.uncommitted).clear();
        }
        let mut cached = lock(&self.cached);
        if cached.len() > MAX_CACHED_RECORDS {
            cached.clear();
        }
        Ok(())
    }
}

fn shorten_name(name: &str) -> String {
    if name.len() <= MAX_NAME_BYTES {
        return name.to_owned();
    }
    format!("{}/{}", &name[..name.floor_char_boundary(MAX_NAME_BYTES)], hex::encode(Sha256::digest(name)))
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::*;

    #[derive(Default)]
    struct FlakyStore {
        commits: Mutex<Vec<Vec<(String, String)>>>,
        is_down: AtomicBool,
    }

    impl FlakyStore {
        fn check_available(&self) -> Result<(), StoreUnavailable> {
            if self.is_down.load(Ordering::SeqCst) { Err(StoreUnavailable("down".into())) } else { Ok(()) }
        }
    }

    #[async_trait]
    impl KeyStore for FlakyStore {
        async fn get_record(&self, _: &str) -> Result<Option<String>, StoreUnavailable> {
            self.check_available().map(|()| None)
        }

        async fn set_records(&self, records: Vec<(String, String)>) -> Result<(), StoreUnavailable> {
            self.check_available().map(|()| lock(&self.commits).push(records))
        }
    }

    #[test]
    fn long_names_are_bounded_and_stay_distinct() {
        let [first, second] = ["a", "b"].map(|suffix| shorten_name(&("語".repeat(5000) + suffix)));
        assert!(first != second && first.len() < 2 * MAX_NAME_BYTES && first.starts_with('語'));
    }

    #[tokio::test]
    async fn changes_commit_together_and_once_and_never_after_a_failed_read() {
        let store = Arc::<FlakyStore>::default();
        let records = Records::new(store.clone());
        records.set("a".into(), &1).unwrap();
        store.is_down.store(true, Ordering::SeqCst);
        assert!(records.commit().await.is_err());
        store.is_down.store(false, Ordering::SeqCst);
        records.set("b".into(), &2).unwrap();
        records.commit().await.unwrap();
        records.set("b".into(), &2).unwrap();
        records.commit().await.unwrap();
        assert_eq!(*lock(&store.commits), [[("a".to_owned(), "1".to_owned()), ("b".into(), "2".into())]]);

        store.is_down.store(true, Ordering::SeqCst);
        assert!(records.get::<u8>("c").await.is_err());
        store.is_down.store(false, Ordering::SeqCst);
        assert!(records.commit().await.is_err());
    }
}
