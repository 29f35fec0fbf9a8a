//! What the sender of an undecryptable message is told.

use std::time::Duration;

use threadbound_core::error::{Code, UserError};

use crate::matrix::crypto::NO_ENCRYPTION;
use crate::matrix::wire::DecryptionFailure;

/// How long a message waits for its key. After that its sender no longer expects it to run.
pub(in crate::matrix) const KEY_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) fn build_error(failure: DecryptionFailure) -> UserError {
    let (cause, fix) = match failure {
        DecryptionFailure::MissingKey => (
            "A message here has not run: the bot has not received the key to decrypt it.",
            "It runs if the key arrives within an hour. Or delete it and send it again, in Element after \
             `/discardsession`.",
        ),
        DecryptionFailure::WithheldKey => (
            "A message here has not run: your client withheld the key to decrypt it.",
            "Let your client send to unverified devices, then delete the message and send it again.",
        ),
        DecryptionFailure::UnverifiedDevice => (
            "A message here has not run: it came from a device that its sender has not verified.",
            "It runs if that device is verified within an hour. Or delete it and send it from a verified device.",
        ),
        DecryptionFailure::Invalid => {
            ("A message here has not run: its ciphertext is invalid, or its key is not its sender's.", "Send it again.")
        }
        DecryptionFailure::NoEncryption => (NO_ENCRYPTION, "`threadbound doctor` names the cause and the fix."),
    };
    UserError::new(Code::DeliveryFailed, cause, fix)
}
