//! A token secret and its digest, which is all that the gateway stores.

use sha2::{Digest, Sha256};
use threadbound_core::error::{Code, UserError};

use crate::state_dir::generate_random_hex;

/// The client generates the secret and sends only the digest, so the request is safe to retry.
pub struct Credential {
    pub secret: String,
    pub digest: String,
}

impl Credential {
    pub fn generate() -> Result<Self, UserError> {
        let random = generate_random_hex().map_err(|error| {
            UserError::new(
                Code::GatewayUnavailable,
                format!("The system's random number generator failed: {error}."),
                "Try again.",
            )
        })?;
        let secret = format!("tb_{random}");
        Ok(Self { digest: compute_digest(&secret), secret })
    }
}

pub(crate) fn compute_digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
