//! The crypto library's storage interface, over [`Records`].
//!
//! Outbound Megolm sessions are never stored. Each load starts new ones, so no kill, failover or restore can repeat a
//! message index, and a message needs no commit. The bot uses no key backup, key request, secret sharing, history
//! bundle or dehydrated device, so the queries for those find nothing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use matrix_sdk_common::cross_process_lock::CrossProcessLockGeneration;
use matrix_sdk_crypto::olm::{
    Curve25519PublicKey, InboundGroupSession, OlmMessageHash, OutboundGroupSession, PickledAccount, PickledSession,
    PrivateCrossSigningIdentity, SenderDataType,
};
use matrix_sdk_crypto::store::types::{
    BackupKeys, Changes, DehydratedDeviceKey, PendingChanges, RoomKeyCounts, RoomKeyWithheldEntry,
    RoomPendingKeyBundleDetails, RoomSettings, StoredRoomKeyBundleData,
};
use matrix_sdk_crypto::store::{CryptoStore, CryptoStoreError, Result};
use matrix_sdk_crypto::{Account, DeviceData, GossipRequest, SecretInfo, Session, TrackedUser, UserIdentityData};
use ruma::events::secret::request::SecretName;
use ruma::{DeviceId, OwnedDeviceId, OwnedUserId, RoomId, TransactionId, UserId};
use zeroize::Zeroizing;

use super::records::Records;
use crate::channel::RATCHET_PREFIX;

/// A sync repeats only the to-device events of the previous one, and Synapse sends at most 100.
const MAX_HASHES_PER_SENDER: usize = 200;

type SessionsById = BTreeMap<String, PickledSession>;
type DevicesById = BTreeMap<OwnedDeviceId, DeviceData>;
type DirtyFlagsByUser = BTreeMap<OwnedUserId, bool>;

pub(super) struct Store {
    pub records: Arc<Records>,
    pub user_id: OwnedUserId,
    pub device_id: OwnedDeviceId,
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Store").field("device_id", &self.device_id).finish_non_exhaustive()
    }
}

impl Store {
    /// For a record that the bot's next device inherits, such as a room key or the cross-signing keys.
    fn format_user_name(&self, name: impl fmt::Display) -> String {
        format!("{}/{name}", self.user_id)
    }

    fn format_device_name(&self, name: impl fmt::Display) -> String {
        self.format_user_name(format!("own/{}/{name}", self.device_id))
    }

    /// For a record that a restore from a backup deletes.
    pub(super) fn format_ratchet_name(&self, name: impl fmt::Display) -> String {
        format!("{RATCHET_PREFIX}{}", self.format_device_name(name))
    }

    fn format_room_key_name(&self, kind: &str, room_id: &RoomId, session_id: &str) -> String {
        self.format_user_name(format!("{kind}/{room_id}/{session_id}"))
    }

    fn format_devices_name(&self, user_id: &UserId) -> String {
        self.format_user_name(format!("devices/{user_id}"))
    }

    fn format_identity_name(&self, user_id: &UserId) -> String {
        self.format_user_name(format!("identity/{user_id}"))
    }

    fn format_hashes_name(&self, hash: &OlmMessageHash) -> String {
        self.format_device_name(format!("hashes/{}", hash.sender_key))
    }

    fn format_custom_name(&self, key: &str) -> String {
        self.format_device_name(format!("custom/{key}"))
    }

    /// Makes the library upload the device's keys again.
    pub(super) async fn mark_account_unpublished(&self) -> Result<()> {
        let name = self.format_device_name("account");
        let Some(mut account) = self.records.get::<PickledAccount>(&name).await? else { return Ok(()) };
        (account.shared, account.fallback_key_creation_timestamp) = (false, None);
        self.records.set(name, &account)
    }

    async fn save_room_keys(&self, sessions: Vec<InboundGroupSession>) -> Result<()> {
        for session in sessions {
            let pickle = session.pickle().await;
            self.records
                .set(self.format_room_key_name("room-key", session.room_id(), session.session_id()), &pickle)?;
        }
        Ok(())
    }
}

#[async_trait]
impl CryptoStore for Store {
    type Error = CryptoStoreError;

    async fn save_changes(&self, changes: Changes) -> Result<()> {
        let (records, _guard) = (&self.records, self.records.write_lock.lock().await);
        if let Some(identity) = changes.private_identity {
            let pickle = identity.pickle().await;
            records.set(self.format_user_name("cross-signing"), &pickle)?;
        }
        for session in changes.sessions {
            let name = self.format_ratchet_name(format!("olm/{}", session.sender_key().to_base64()));
            let (id, pickle) = (session.session_id().to_owned(), session.pickle().await);
            records.update(name, |sessions: &mut SessionsById| drop(sessions.insert(id, pickle))).await?;
        }
        for hash in changes.message_hashes {
            let name = self.format_hashes_name(&hash);
            let push_hash = |hashes: &mut VecDeque<String>| {
                hashes.push_front(hash.hash);
                hashes.truncate(MAX_HASHES_PER_SENDER);
            };
            records.update(name, push_hash).await?;
        }
        self.save_room_keys(changes.inbound_group_sessions).await?;
        for (room_id, entries) in changes.withheld_session_info {
            for (session_id, entry) in entries {
                records.set(self.format_room_key_name("withheld", &room_id, &session_id), &entry)?;
            }
        }
        for identity in changes.identities.new.iter().chain(&changes.identities.changed) {
            records.set(self.format_identity_name(identity.user_id()), identity)?;
        }
        for device in changes.devices.new.into_iter().chain(changes.devices.changed) {
            let (name, id) = (self.format_devices_name(device.user_id()), device.device_id().to_owned());
            records.update(name, |devices: &mut DevicesById| drop(devices.insert(id, device))).await?;
        }
        for device in changes.devices.deleted {
            let name = self.format_devices_name(device.user_id());
            records.update(name, |devices: &mut DevicesById| drop(devices.remove(device.device_id()))).await?;
        }
        changes.next_batch_token.map_or(Ok(()), |token| records.set(self.format_device_name("sync-token"), &token))
    }

    async fn save_pending_changes(&self, changes: PendingChanges) -> Result<()> {
        let _guard = self.records.write_lock.lock().await;
        let Some(account) = changes.account else { return Ok(()) };
        self.records.set(self.format_device_name("account"), &account.pickle())
    }

    async fn save_inbound_group_sessions(&self, sessions: Vec<InboundGroupSession>, _: Option<&str>) -> Result<()> {
        let _guard = self.records.write_lock.lock().await;
        self.save_room_keys(sessions).await
    }

    async fn save_tracked_users(&self, users: &[(&UserId, bool)]) -> Result<()> {
        if users.is_empty() {
            return Ok(());
        }
        let _guard = self.records.write_lock.lock().await;
        let changed: DirtyFlagsByUser = users.iter().map(|&(user, is_dirty)| (user.to_owned(), is_dirty)).collect();
        let name = self.format_user_name("tracked-users");
        self.records.update(name, |tracked: &mut DirtyFlagsByUser| tracked.extend(changed)).await
    }

    async fn set_custom_value(&self, key: &str, value: Vec<u8>) -> Result<()> {
        let _guard = self.records.write_lock.lock().await;
        self.records.set(self.format_custom_name(key), &value)
    }

    async fn remove_custom_value(&self, key: &str) -> Result<()> {
        let _guard = self.records.write_lock.lock().await;
        self.records.set(self.format_custom_name(key), &None::<Vec<u8>>)
    }

    async fn get_custom_value(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.records.get::<Option<Vec<u8>>>(&self.format_custom_name(key)).await?.flatten())
    }

    async fn load_account(&self) -> Result<Option<Account>> {
        let pickle = self.records.get(&self.format_device_name("account")).await?;
        Ok(pickle.map(Account::from_pickle).transpose()?)
    }

    async fn load_identity(&self) -> Result<Option<PrivateCrossSigningIdentity>> {
        let pickle = self.records.get(&self.format_user_name("cross-signing")).await?;
        pickle.map(PrivateCrossSigningIdentity::from_pickle).transpose().map_err(|_| CryptoStoreError::UnpicklingError)
    }

    async fn load_tracked_users(&self) -> Result<Vec<TrackedUser>> {
        let tracked = self.records.get::<DirtyFlagsByUser>(&self.format_user_name("tracked-users")).await?;
        Ok(tracked.into_iter().flatten().map(|(user_id, dirty)| TrackedUser { user_id, dirty }).collect())
    }

    async fn next_batch_token(&self) -> Result<Option<String>> {
        self.records.get(&self.format_device_name("sync-token")).await
    }

    async fn get_sessions(&self, sender_key: &str) -> Result<Option<Vec<Session>>> {
        let own_device = self.get_own_device().await?;
        let pickles = self.records.get::<SessionsById>(&self.format_ratchet_name(format!("olm/{sender_key}"))).await?;
        let unpickle = |pickle: PickledSession| {
            Session::from_pickle(own_device.as_device_keys().clone(), pickle).map_err(CryptoStoreError::backend)
        };
        pickles.map(|pickles| pickles.into_values().map(unpickle).collect()).transpose()
    }

    async fn is_message_known(&self, hash: &OlmMessageHash) -> Result<bool> {
        let hashes = self.records.get::<Vec<String>>(&self.format_hashes_name(hash)).await?;
        Ok(hashes.is_some_and(|hashes| hashes.contains(&hash.hash)))
    }

    async fn get_inbound_group_session(&self, room_id: &RoomId, id: &str) -> Result<Option<InboundGroupSession>> {
        let pickle = self.records.get(&self.format_room_key_name("room-key", room_id, id)).await?;
        Ok(pickle.map(InboundGroupSession::from_pickle).transpose()?)
    }

    async fn get_withheld_info(&self, room_id: &RoomId, id: &str) -> Result<Option<RoomKeyWithheldEntry>> {
        self.records.get(&self.format_room_key_name("withheld", room_id, id)).await
    }

    async fn get_user_devices(&self, user_id: &UserId) -> Result<HashMap<OwnedDeviceId, DeviceData>> {
        Ok(self.records.get(&self.format_devices_name(user_id)).await?.unwrap_or_default())
    }

    async fn get_device(&self, user_id: &UserId, device_id: &DeviceId) -> Result<Option<DeviceData>> {
        Ok(self.get_user_devices(user_id).await?.remove(device_id))
    }

    async fn get_own_device(&self) -> Result<DeviceData> {
        self.get_device(&self.user_id, &self.device_id).await?.ok_or(CryptoStoreError::AccountUnset)
    }

    async fn get_user_identity(&self, user_id: &UserId) -> Result<Option<UserIdentityData>> {
        self.records.get(&self.format_identity_name(user_id)).await
    }

    async fn get_outbound_group_session(&self, _: &RoomId) -> Result<Option<OutboundGroupSession>> {
        Ok(None)
    }

    /// The library uses this to update the sender data of room keys, which it also does when it decrypts with one.
    async fn get_inbound_group_sessions_for_device_batch(
        &self,
        _: Curve25519PublicKey,
        _: SenderDataType,
        _: Option<String>,
        _: usize,
    ) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn get_inbound_group_sessions(&self) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn get_inbound_group_sessions_by_room_id(&self, _: &RoomId) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn get_withheld_sessions_by_room_id(&self, _: &RoomId) -> Result<Vec<RoomKeyWithheldEntry>> {
        Ok(Vec::new())
    }

    async fn inbound_group_session_counts(&self, _: Option<&str>) -> Result<RoomKeyCounts> {
        Ok(RoomKeyCounts::default())
    }

    async fn inbound_group_sessions_for_backup(&self, _: &str, _: usize) -> Result<Vec<InboundGroupSession>> {
        Ok(Vec::new())
    }

    async fn mark_inbound_group_sessions_as_backed_up(&self, _: &str, _: &[(&RoomId, &str)]) -> Result<()> {
        Ok(())
    }

    async fn reset_backup_state(&self) -> Result<()> {
        Ok(())
    }

    async fn load_backup_keys(&self) -> Result<BackupKeys> {
        Ok(BackupKeys::default())
    }

    async fn load_dehydrated_device_pickle_key(&self) -> Result<Option<DehydratedDeviceKey>> {
        Ok(None)
    }

    async fn delete_dehydrated_device_pickle_key(&self) -> Result<()> {
        Ok(())
    }

    async fn get_outgoing_secret_requests(&self, _: &TransactionId) -> Result<Option<GossipRequest>> {
        Ok(None)
    }

    async fn get_secret_request_by_info(&self, _: &SecretInfo) -> Result<Option<GossipRequest>> {
        Ok(None)
    }

    async fn get_unsent_secret_requests(&self) -> Result<Vec<GossipRequest>> {
        Ok(Vec::new())
    }

    async fn delete_outgoing_secret_requests(&self, _: &TransactionId) -> Result<()> {
        Ok(())
    }

    async fn get_secrets_from_inbox(&self, _: &SecretName) -> Result<Vec<Zeroizing<String>>> {
        Ok(Vec::new())
    }

    async fn delete_secrets_from_inbox(&self, _: &SecretName) -> Result<()> {
        Ok(())
    }

    async fn get_room_settings(&self, _: &RoomId) -> Result<Option<RoomSettings>> {
        Ok(None)
    }

    async fn get_received_room_key_bundle_data(
        &self,
        _: &RoomId,
        _: &UserId,
    ) -> Result<Option<StoredRoomKeyBundleData>> {
        Ok(None)
    }

    async fn get_pending_key_bundle_details_for_room(&self, _: &RoomId) -> Result<Option<RoomPendingKeyBundleDetails>> {
        Ok(None)
    }

    async fn get_all_rooms_pending_key_bundles(&self) -> Result<Vec<RoomPendingKeyBundleDetails>> {
        Ok(Vec::new())
    }

    async fn has_downloaded_all_room_keys(&self, _: &RoomId) -> Result<bool> {
        Ok(false)
    }

    /// The gateway's own lease makes one process the only user of an account.
    async fn try_take_leased_lock(&self, _: u32, _: &str, _: &str) -> Result<Option<CrossProcessLockGeneration>> {
        Ok(None)
    }

    async fn get_size(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }

    async fn reopen(&self) -> Result<()> {
        Ok(())
    }
}
