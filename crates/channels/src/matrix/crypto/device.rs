//! The bot's device: its keys, their publication, and the keys that other devices send to it.
//!
//! Every change is committed before a request that depends on it: a key before its upload, an Olm ratchet before its
//! message, and a received room key before the sync that makes the homeserver delete it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use matrix_sdk_crypto::store::CryptoStore;
use matrix_sdk_crypto::types::requests::{AnyIncomingResponse, AnyOutgoingRequest, ToDeviceRequest};
use matrix_sdk_crypto::{DecryptionSettings, EncryptionSyncChanges, OlmMachine, TrustRequirement};
use ruma::api::client::keys::upload_keys;
use ruma::api::client::sync::sync_events::DeviceLists;
use ruma::events::AnyToDeviceEvent;
use ruma::serde::Raw;
use ruma::{OneTimeKeyAlgorithm, TransactionId, UInt, UserId};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::text::format_inline_code;
use tokio::sync::MutexGuard;

use super::error::{crypto_error, no_encryption_error};
use super::records::Records;
use super::requests;
use super::store::Store;
use crate::channel::KeyStore;
use crate::common::sync::lock;
use crate::matrix::client::Api;
use crate::matrix::error::{Cause, Failure};

/// The sender's trust is checked after decryption, since it depends on whether the sender uses cross-signing.
pub(super) const DECRYPTION_SETTINGS: DecryptionSettings =
    DecryptionSettings { sender_device_trust_requirement: TrustRequirement::Untrusted };
/// Exists while every one-time key on the homeserver is known to be in the store, which a restore ends.
const ONE_TIME_KEYS_MARKER: &str = "one-time-keys";

/// The fields of a `/sync` response that concern encryption.
#[derive(Default)]
pub(in crate::matrix) struct KeyUpdates<'a> {
    pub next_batch: &'a str,
    pub to_device: &'a [Raw<AnyToDeviceEvent>],
    /// The users whose devices may have changed.
    pub changed_users: Vec<&'a str>,
    pub key_counts: KeyCounts,
}

#[derive(Clone, Default, PartialEq)]
pub(in crate::matrix) struct KeyCounts {
    pub one_time: BTreeMap<OneTimeKeyAlgorithm, UInt>,
    pub unused_fallback: Option<Vec<OneTimeKeyAlgorithm>>,
}

/// The library allows one key query, key claim or key share at a time.
#[derive(Default)]
pub(super) struct RequestState {
    /// Still set if a key share was cancelled, which can leave an advanced ratchet unsaved.
    pub is_sharing: bool,
}

pub(in crate::matrix) struct Device {
    pub(super) api: Api,
    pub(super) machine: OlmMachine,
    pub(super) records: Arc<Records>,
    request_state: tokio::sync::Mutex<RequestState>,
    /// As the library last received them. `None` after an upload.
    key_counts: Mutex<Option<KeyCounts>>,
    needs_cross_signing: AtomicBool,
}

impl Device {
    /// Loads the device's keys, or creates them. It never replaces keys that the homeserver already publishes.
    pub(super) async fn load(
        api: &Api,
        key_store: Arc<dyn KeyStore>,
        user: &str,
        device: &str,
    ) -> Result<Self, Failure> {
        let user_id =
            UserId::parse(user).map_err(|error| no_encryption_error(&format!("Invalid user id: {error}.")))?;
        let published = match requests::fetch_published_keys(api, user, device).await {
            Err(Failure { error: SendError::Rejected(reason), .. }) => return Err(no_encryption_error(&reason)),
            result => result?,
        };
        let records = Arc::new(Records::new(key_store));
        let store = Store { records: records.clone(), user_id: user_id.clone(), device_id: device.into() };
        let account = store.load_account().await.map_err(crypto_error)?;
        let fingerprint = account.map(|account| account.identity_keys().ed25519.to_base64());
        if published.fingerprint.is_none() {
            store.mark_account_unpublished().await.map_err(crypto_error)?;
        } else if published.fingerprint != fingerprint {
            return Err(no_encryption_error(&format!(
                "Device {} has the keys of another client or of another store. Log in as the bot with a new \
                 `device_id`, configure the new token, and restart.",
                format_inline_code(device)
            )));
        }
        let marker = store.format_ratchet_name(ONE_TIME_KEYS_MARKER);
        if records.get::<bool>(&marker).await.map_err(crypto_error)?.is_none() {
            if published.fingerprint.is_some() {
                requests::discard_one_time_keys(api, user, device).await?;
            }
            records.set(marker, &true).map_err(crypto_error)?;
        }
        let machine = OlmMachine::with_store(&user_id, device.into(), store, None).await.map_err(crypto_error)?;
        // Device changes are missed when the sync token is lost or the device is new.
        machine.mark_all_tracked_users_as_dirty().await.map_err(crypto_error)?;
        machine.update_tracked_users([machine.user_id()]).await.map_err(crypto_error)?;
        let (request_state, key_counts) = Default::default();
        let needs_cross_signing = AtomicBool::new(!published.is_cross_signed);
        Ok(Self { api: api.clone(), machine, records, request_state, key_counts, needs_cross_signing })
    }

    /// Returns `true` if there was anything to process, after which [`Self::publish_keys`] may have requests to send.
    pub(in crate::matrix) async fn receive_sync(&self, updates: KeyUpdates<'_>) -> Result<bool, Failure> {
        let KeyUpdates { next_batch, to_device, changed_users, key_counts } = updates;
        if to_device.is_empty() && changed_users.is_empty() && lock(&self.key_counts).as_ref() == Some(&key_counts) {
            return Ok(false);
        }
        let mut changed_devices = DeviceLists::new();
        changed_devices.changed = changed_users.into_iter().filter_map(|user| UserId::parse(user).ok()).collect();
        let changes = EncryptionSyncChanges {
            to_device_events: to_device.to_vec(),
            changed_devices: &changed_devices,
            one_time_keys_counts: &key_counts.one_time,
            unused_fallback_keys: key_counts.unused_fallback.as_deref(),
            next_batch_token: Some(next_batch.to_owned()),
        };
        let received = self.machine.receive_sync_changes(changes, &DECRYPTION_SETTINGS).await;
        received.inspect_err(|_| self.records.invalidate()).map_err(crypto_error)?;
        self.commit().await?;
        *lock(&self.key_counts) = Some(key_counts);
        Ok(true)
    }

    /// Uploads new keys, fetches changed device lists, and cross-signs the device.
    pub(in crate::matrix) async fn publish_keys(&self) -> Result<(), Failure> {
        let state = self.lock_requests().await;
        self.send_pending_requests(&state).await?;
        if self.needs_cross_signing.load(Ordering::SeqCst) {
            match self.cross_sign().await {
                Err(Failure { error: SendError::Rejected(reason), .. }) => {
                    tracing::warn!(reason, "cannot cross-sign the bot's device")
                }
                result => result?,
            }
            self.needs_cross_signing.store(false, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Creates the account's cross-signing keys unless it has some. Only their holder can sign the device.
    async fn cross_sign(&self) -> Result<(), Failure> {
        let (user, device) = (self.machine.user_id().as_str(), self.machine.device_id().as_str());
        let has_identity = requests::fetch_published_keys(&self.api, user, device).await?.has_identity;
        if has_identity && !self.machine.cross_signing_status().await.is_complete() {
            return Err(
                SendError::Rejected("Another client or store has the account's cross-signing keys.".into()).into()
            );
        }
        let bootstrap = self.machine.bootstrap_cross_signing(false).await.map_err(crypto_error)?;
        self.commit().await?;
        if !has_identity {
            let response = requests::upload_signing_keys(&self.api, &bootstrap.upload_signing_keys_req).await?;
            self.mark_as_sent(&TransactionId::new(), AnyIncomingResponse::SigningKeysUpload(&response)).await?;
        }
        requests::upload_signatures(&self.api, &bootstrap.upload_signatures_req).await?;
        self.commit().await
    }

    pub(super) async fn commit(&self) -> Result<(), Failure> {
        Ok(self.records.commit().await.map_err(SendError::from)?)
    }

    pub(super) async fn lock_requests(&self) -> MutexGuard<'_, RequestState> {
        let state = self.request_state.lock().await;
        if state.is_sharing {
            self.records.invalidate();
        }
        state
    }

    /// `_locked` shows that the caller holds the request lock.
    pub(super) async fn send_pending_requests(&self, _locked: &RequestState) -> Result<(), Failure> {
        for outgoing in self.machine.outgoing_requests().await.map_err(crypto_error)? {
            let id = outgoing.request_id();
            match outgoing.request() {
                AnyOutgoingRequest::KeysUpload(request) => self.upload_keys(id, request).await?,
                AnyOutgoingRequest::KeysQuery(request) => {
                    let response = requests::query_keys(&self.api, request).await?;
                    self.mark_as_sent(id, (&response).into()).await?;
                }
                AnyOutgoingRequest::ToDeviceRequest(request) => self.send_to_device(id, request).await?,
                // Only an interactive verification queues these, and the bot accepts none.
                AnyOutgoingRequest::KeysClaim(_)
                | AnyOutgoingRequest::SignatureUpload(_)
                | AnyOutgoingRequest::RoomMessage(_) => {}
            }
        }
        self.commit().await
    }

    async fn upload_keys(&self, id: &TransactionId, request: &upload_keys::v3::Request) -> Result<(), Failure> {
        self.commit().await?;
        let response = match requests::upload_keys(&self.api, request).await {
            // A key's id is taken. The next sync generates keys with other ids.
            Err(Failure { cause: Cause::BadRequest, error }) if request.device_keys.is_none() => {
                tracing::warn!(%error, "discarded one-time keys");
                upload_keys::v3::Response::new(BTreeMap::new())
            }
            result => result?,
        };
        *lock(&self.key_counts) = None;
        self.mark_as_sent(id, (&response).into()).await
    }

    pub(super) async fn send_to_device(&self, id: &TransactionId, request: &ToDeviceRequest) -> Result<(), Failure> {
        self.commit().await?;
        let response = requests::send_to_device(&self.api, request).await?;
        self.mark_as_sent(id, (&response).into()).await
    }

    pub(super) async fn mark_as_sent(
        &self,
        id: &TransactionId,
        response: AnyIncomingResponse<'_>,
    ) -> Result<(), Failure> {
        Box::pin(self.machine.mark_request_as_sent(id, response)).await.map_err(crypto_error)
    }
}
