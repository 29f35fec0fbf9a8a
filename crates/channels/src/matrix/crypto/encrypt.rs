//! Encrypts an event for a room, after sending the room key to every device of its members that lacks it.

use matrix_sdk_crypto::{CollectStrategy, EncryptionSettings, LocalTrust};
use ruma::events::room::encryption::RoomEncryptionEventContent;
use ruma::events::room::history_visibility::HistoryVisibility;
use ruma::serde::Raw;
use ruma::{OwnedUserId, RoomId, UserId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::device::Device;
use super::error::crypto_error;
use super::requests::claim_keys;
use crate::matrix::client::{Api, fetch, fetch_if_found};
use crate::matrix::error::Failure;
use crate::matrix::wire::{ENCRYPTION, Events};

/// Who may read a room's new events, and how often its key rotates.
pub(in crate::matrix) struct Recipients {
    users: Vec<OwnedUserId>,
    settings: EncryptionSettings,
}

impl Recipients {
    pub(in crate::matrix) async fn fetch(api: &Api, room: &str) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Members {
            chunk: Events,
        }
        let fetch_state = |kind: &str| fetch_if_found::<Value>(api.get("client/v3/rooms/{}/state/{}/", &[room, kind]));
        let members_request = api.get("client/v3/rooms/{}/members", &[room]).query(&[("not_membership", "leave")]);
        let (Members { chunk: Events(members) }, encryption, visibility) = tokio::try_join!(
            fetch::<Members>(members_request),
            fetch_state(ENCRYPTION),
            fetch_state("m.room.history_visibility")
        )?;
        let visibility =
            HistoryVisibility::from(visibility.unwrap_or_default()["history_visibility"].as_str().unwrap_or("shared"));
        let is_reader = |membership: &Value| {
            *membership == "join" || (*membership == "invite" && visibility != HistoryVisibility::Joined)
        };
        let readers = members.into_iter().filter(|member| is_reader(&member.content["membership"]));
        let users = readers.filter_map(|member| UserId::parse(member.state_key?).ok()).collect();
        // A redacted or invalid state event leaves the room encrypted.
        let mut content = RoomEncryptionEventContent::with_recommended_defaults();
        let encryption = encryption.unwrap_or_default();
        let read_number = |field: &str| serde_json::from_value(encryption[field].clone()).ok();
        content.rotation_period_ms = read_number("rotation_period_ms");
        content.rotation_period_msgs = read_number("rotation_period_msgs");
        Ok(Self { users, settings: EncryptionSettings::new(content, visibility, CollectStrategy::OnlyTrustedDevices) })
    }

    fn list_users(&self) -> Vec<&UserId> {
        self.users.iter().map(|user| &**user).collect()
    }
}

impl Device {
    /// Returns the content of an `m.room.encrypted` event.
    pub(in crate::matrix) async fn encrypt(
        &self,
        room: &str,
        recipients: &Recipients,
        kind: &str,
        content: &Value,
    ) -> Result<Value, Failure> {
        let (room_id, machine) = (RoomId::parse(room).map_err(crypto_error)?, &self.machine);
        let mut state = self.lock_requests().await;
        machine.update_tracked_users(recipients.list_users()).await.map_err(crypto_error)?;
        self.send_pending_requests(&state).await?;
        for user in &recipients.users {
            self.update_device_trust(user).await?;
        }
        let claim = machine.get_missing_sessions(recipients.list_users().into_iter()).await.map_err(crypto_error)?;
        if let Some((id, request)) = claim {
            let response = claim_keys(&self.api, &request).await?;
            self.mark_as_sent(&id, (&response).into()).await?;
            // A claim that replaces a broken Olm session queues a message on the new one.
            self.send_pending_requests(&state).await?;
        }
        // The library panics on an expired room key, so no request may come between the last share and the encryption.
        loop {
            state.is_sharing = true;
            let users = recipients.list_users().into_iter();
            let share = Box::pin(machine.share_room_key(&room_id, users, recipients.settings.clone()));
            let requests = share.await.inspect_err(|_| self.records.invalidate()).map_err(crypto_error)?;
            state.is_sharing = false;
            if requests.is_empty() {
                break;
            }
            for request in requests {
                self.send_to_device(&request.txn_id, &request).await?;
            }
        }
        let plaintext = Raw::new(content).map_err(crypto_error)?.cast_unchecked();
        let encrypted = machine.encrypt_room_event_raw(&room_id, kind, &plaintext).await.map_err(crypto_error)?;
        // The bot needs its own copy of a new room key to read the event back.
        self.commit().await?;
        Ok(json!(encrypted.content))
    }

    /// Allows the devices that `user` has cross-signed, or all of them if `user` has no cross-signing keys. The
    /// library has no such strategy, but shares with a device that is marked as ignored.
    async fn update_device_trust(&self, user: &UserId) -> Result<(), Failure> {
        let has_identity = self.machine.get_identity(user, None).await.map_err(crypto_error)?.is_some();
        let devices: Vec<_> =
            self.machine.get_user_devices(user, None).await.map_err(crypto_error)?.devices().collect();
        for device in devices {
            let is_allowed = !has_identity || device.is_cross_signed_by_owner();
            let trust = if is_allowed { LocalTrust::Ignored } else { LocalTrust::Unset };
            let is_own = user == self.machine.user_id() && device.device_id() == self.machine.device_id();
            if !is_own && device.local_trust_state() != trust {
                device.set_local_trust(trust).await.map_err(crypto_error)?;
            }
        }
        Ok(())
    }
}
