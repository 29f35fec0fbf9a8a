//! Which rooms are encrypted, and for whom.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde::de::IgnoredAny;
use tokio::sync::OnceCell;

use super::client::{Api, fetch_if_found};
use super::crypto::Recipients;
use super::error::Failure;
use crate::common::sync::lock;

#[derive(Default)]
pub(super) struct RoomCache {
    /// Encryption cannot be turned off.
    encrypted: Mutex<BTreeSet<String>>,
    recipients: Mutex<BTreeMap<String, Arc<OnceCell<Arc<Recipients>>>>>,
}

impl RoomCache {
    /// A room without encryption is checked each time: a poll can report the change too late for the next post.
    pub(super) async fn is_encrypted(&self, api: &Api, room: &str) -> Result<bool, Failure> {
        if lock(&self.encrypted).contains(room) {
            return Ok(true);
        }
        let request = api.get("client/v3/rooms/{}/state/m.room.encryption/", &[room]);
        let is_encrypted = fetch_if_found::<IgnoredAny>(request).await?.is_some();
        lock(&self.encrypted).extend(is_encrypted.then(|| room.to_owned()));
        Ok(is_encrypted)
    }

    pub(super) async fn get_recipients(&self, api: &Api, room: &str) -> Result<Arc<Recipients>, Failure> {
        let cell = lock(&self.recipients).entry(room.to_owned()).or_default().clone();
        cell.get_or_try_init(|| async { Recipients::fetch(api, room).await.map(Arc::new) }).await.cloned()
    }

    /// A fetch that is in progress is not cached either.
    pub(super) fn invalidate_recipients(&self, room: &str) {
        lock(&self.recipients).remove(room);
    }

    pub(super) fn invalidate_all_recipients(&self) {
        lock(&self.recipients).clear();
    }
}
