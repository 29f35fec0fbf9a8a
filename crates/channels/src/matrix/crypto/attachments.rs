//! Encrypts and decrypts files. A file's key travels in the encrypted event that refers to it.

use std::io::{self, Read};

use matrix_sdk_crypto::{AttachmentDecryptor, AttachmentEncryptor, MediaEncryptionInfo};
use serde_json::{Value, json};

/// Returns the ciphertext, and the event's `file` object without its `url`.
pub(in crate::matrix) fn encrypt_file(mut plaintext: &[u8]) -> io::Result<(Vec<u8>, Value)> {
    let mut ciphertext = Vec::with_capacity(plaintext.len());
    let mut encryptor = AttachmentEncryptor::new(&mut plaintext);
    encryptor.read_to_end(&mut ciphertext)?;
    Ok((ciphertext, json!(encryptor.finish())))
}

/// Fails unless `ciphertext` has the hash that `file` states.
pub(in crate::matrix) fn decrypt_file(mut ciphertext: &[u8], file: &Value) -> io::Result<Vec<u8>> {
    let info: MediaEncryptionInfo = serde_json::from_str(&file.to_string())?;
    let mut plaintext = Vec::with_capacity(ciphertext.len());
    AttachmentDecryptor::new(&mut ciphertext, info).map_err(io::Error::other)?.read_to_end(&mut plaintext)?;
    Ok(plaintext)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_round_trips_and_a_changed_one_is_rejected() {
        for plaintext in [&b""[..], b"text", &[7; 10_000]] {
            let (mut ciphertext, mut file) = encrypt_file(plaintext).unwrap();
            file["url"] = "mxc://x/y".into();
            assert_eq!(decrypt_file(&ciphertext, &file).unwrap(), plaintext);
            ciphertext.push(0);
            assert!(decrypt_file(&ciphertext, &file).is_err());
        }
        assert!(decrypt_file(b"text", &json!({ "url": "mxc://x/y" })).is_err());
    }
}
