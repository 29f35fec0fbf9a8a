//! The failures of the encryption layer.

use std::fmt::Display;

use threadbound_core::chat::conversation::SendError;

use crate::matrix::error::{Cause, Failure};

/// Starts the reason of a message that is parked for lack of keys. The notice of a parked message repeats it.
pub(in crate::matrix) const NO_ENCRYPTION: &str =
    "The bot has no usable encryption keys, so it cannot read or write in this encrypted room.";

pub(super) fn no_encryption_error(reason: &str) -> Failure {
    Failure { cause: Cause::NoEncryption, error: SendError::Rejected(format!("{NO_ENCRYPTION} {reason}")) }
}

/// For an error of the crypto library or of its store.
pub(super) fn crypto_error(error: impl Display) -> Failure {
    SendError::NotSent(format!("an encryption step failed: {error}")).into()
}
