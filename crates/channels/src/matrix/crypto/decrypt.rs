//! Decrypts a room event, and checks that a device of its sender wrote it.

use matrix_sdk_common::deserialized_responses::{
    DecryptedRoomEvent, DeviceLinkProblem, UnableToDecryptReason, VerificationLevel, VerificationState,
};
use matrix_sdk_crypto::RoomEventDecryptionResult;
use ruma::serde::Raw;
use ruma::{RoomId, UserId};
use serde_json::json;

use super::device::{DECRYPTION_SETTINGS, Device};
use super::error::crypto_error;
use crate::matrix::error::Failure;
use crate::matrix::wire::{DecryptionFailure, ENCRYPTED, Event, LenientEvent};

impl Device {
    /// Returns the payload as an event. `checks_sender` may cost a request for the sender's keys.
    pub(in crate::matrix) async fn decrypt(
        &self,
        room: &str,
        event: &Event,
        checks_sender: bool,
    ) -> Result<Result<Event, DecryptionFailure>, Failure> {
        let mut result = self.decrypt_payload(room, event).await?;
        if checks_sender && result.as_ref().is_ok_and(|decrypted| !is_cross_signed(decrypted)) {
            let sender = UserId::parse(&event.sender).map_err(crypto_error)?;
            let state = self.lock_requests().await;
            self.machine.update_tracked_users([&*sender]).await.map_err(crypto_error)?;
            self.send_pending_requests(&state).await?;
            drop(state);
            result = self.decrypt_payload(room, event).await?;
            let has_identity = self.machine.get_identity(&sender, None).await.map_err(crypto_error)?.is_some();
            if has_identity && result.as_ref().is_ok_and(|decrypted| !is_cross_signed(decrypted)) {
                result = Err(DecryptionFailure::UnverifiedDevice);
            }
        }
        Ok(result.and_then(|decrypted| {
            let payload = decrypted.event.deserialize_as_unchecked::<LenientEvent>();
            payload.map(|LenientEvent(payload)| payload).map_err(|_| DecryptionFailure::Invalid)
        }))
    }

    async fn decrypt_payload(
        &self,
        room: &str,
        event: &Event,
    ) -> Result<Result<DecryptedRoomEvent, DecryptionFailure>, Failure> {
        let room_id = RoomId::parse(room).map_err(crypto_error)?;
        let envelope = json!({
            "type": ENCRYPTED,
            "event_id": event.event_id,
            "sender": event.sender,
            "origin_server_ts": event.origin_server_ts,
            "content": event.content,
        });
        let raw = Raw::new(&envelope).map_err(crypto_error)?.cast_unchecked();
        let result = Box::pin(self.machine.try_decrypt_room_event(&raw, &room_id, &DECRYPTION_SETTINGS)).await;
        Ok(match result.map_err(crypto_error)? {
            RoomEventDecryptionResult::Decrypted(decrypted) => match decrypted.encryption_info.verification_state {
                // The room key belongs to another user or device, as when a member reposts another's ciphertext.
                VerificationState::Unverified(
                    VerificationLevel::MismatchedSender | VerificationLevel::None(DeviceLinkProblem::InsecureSource),
                ) => Err(DecryptionFailure::Invalid),
                _ => Ok(decrypted),
            },
            RoomEventDecryptionResult::UnableToDecrypt(info) => Err(match info.reason {
                UnableToDecryptReason::MissingMegolmSession { withheld_code: Some(_) } => {
                    DecryptionFailure::WithheldKey
                }
                UnableToDecryptReason::MissingMegolmSession { withheld_code: None }
                | UnableToDecryptReason::UnknownMegolmMessageIndex => DecryptionFailure::MissingKey,
                _ => DecryptionFailure::Invalid,
            }),
        })
    }
}

fn is_cross_signed(decrypted: &DecryptedRoomEvent) -> bool {
    matches!(
        decrypted.encryption_info.verification_state,
        VerificationState::Verified
            | VerificationState::Unverified(
                VerificationLevel::UnverifiedIdentity | VerificationLevel::VerificationViolation
            )
    )
}
