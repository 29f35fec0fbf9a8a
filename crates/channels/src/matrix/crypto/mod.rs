//! End-to-end encryption. `matrix-sdk-crypto` does all the cryptography; this module stores its state and sends its
//! requests.

pub(super) mod attachments;
mod decrypt;
mod device;
mod encrypt;
mod error;
mod records;
mod requests;
mod store;

use std::sync::{Arc, Mutex};

use threadbound_core::chat::conversation::SendError;

pub(super) use self::device::{Device, KeyCounts, KeyUpdates};
pub(super) use self::encrypt::Recipients;
pub(super) use self::error::NO_ENCRYPTION;
use self::error::no_encryption_error;
pub(super) use self::requests::fetch_published_keys;
use super::client::Api;
use super::error::{Cause, Failure};
use crate::channel::KeyStore;
use crate::common::sync::lock;

/// Holds the device while this process listens for the account. Another node may change the keys at any other time.
#[derive(Default)]
pub(super) struct Crypto(Mutex<Option<Arc<DeviceLoader>>>);

struct DeviceLoader {
    key_store: Option<Arc<dyn KeyStore>>,
    /// An error is the reason that encryption is unavailable until a restart.
    loaded: tokio::sync::Mutex<Option<Result<Arc<Device>, SendError>>>,
}

/// Unloads the device when dropped.
pub(super) struct OpenGuard<'a>(&'a Crypto);

impl Drop for OpenGuard<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).take();
    }
}

impl Crypto {
    pub(super) fn open(&self, key_store: Option<Arc<dyn KeyStore>>) -> OpenGuard<'_> {
        self.set_key_store(key_store);
        OpenGuard(self)
    }

    /// Without a key store, encryption is unavailable.
    pub(super) fn set_key_store(&self, key_store: Option<Arc<dyn KeyStore>>) {
        *lock(&self.0) = Some(Arc::new(DeviceLoader { key_store, loaded: Default::default() }));
    }

    pub(super) async fn get_device(&self, api: &Api, user: &str, device: Option<&str>) -> Result<Arc<Device>, Failure> {
        let loader = lock(&self.0).clone().ok_or_else(|| SendError::NotSent("the account is not connected".into()))?;
        let Some(key_store) = loader.key_store.clone() else {
            return Err(no_encryption_error("Only the gateway has them. Start it, and try again."));
        };
        let device = device.ok_or_else(|| no_encryption_error("The access token has no device. Log in for one."))?;
        let mut loaded = loader.loaded.lock().await;
        match loaded.clone() {
            Some(Ok(current)) if !current.records.is_invalid() => return Ok(current),
            // A commit that began before the invalidation must end before the records are read again.
            Some(Ok(invalid)) => drop(invalid.records.write_lock.lock().await),
            Some(Err(error)) => return Err(Failure { cause: Cause::NoEncryption, error }),
            None => {}
        }
        let result = Box::pin(Device::load(api, key_store, user, device)).await.map(Arc::new);
        match &result {
            Ok(device) => *loaded = Some(Ok(device.clone())),
            Err(Failure { cause: Cause::NoEncryption, error }) => {
                tracing::warn!(user, %error, "encrypted rooms are unavailable");
                *loaded = Some(Err(error.clone()));
            }
            Err(_) => {}
        }
        result
    }
}
