//! Gives an agent the built-in tools: an MCP server that it starts, with a credential that identifies its session and
//! is valid only on the tools socket.

use std::path::PathBuf;

use derive_new::new;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use threadbound_core::config::{McpServer, Secret};
use threadbound_core::id::SessionKey;

/// The environment variables that pass the socket path and the session's credential to the MCP server.
pub const TOOLS_SOCKET: &str = "THREADBOUND_TOOLS_SOCKET";
pub const TOOLS_CREDENTIAL: &str = "THREADBOUND_TOOLS_CREDENTIAL";

/// The body of `POST /v1/tools/send-file`. Tools socket only.
#[derive(Debug, Serialize, Deserialize)]
pub struct SendFile {
    pub path: String,
    pub caption: Option<String>,
}

/// The body of `POST /v1/tools/spawn-thread`. Tools socket only.
#[derive(Debug, Serialize, Deserialize)]
pub struct SpawnThread {
    pub prompt: String,
    pub agent: Option<String>,
}

#[derive(Clone, new)]
#[new(visibility = "pub(crate)")]
pub struct ToolServer {
    program: String,
    args: Vec<String>,
    socket: PathBuf,
    key: Secret,
    /// An agent that version 0.1.0 started outlives the upgrade, and its credential cannot be replaced.
    legacy_secret: Option<Secret>,
}

impl ToolServer {
    pub(crate) const NAME: &str = "threadbound";

    pub(crate) fn build_mcp_server(&self, session: &SessionKey) -> McpServer {
        let env =
            [(TOOLS_SOCKET, self.socket.display().to_string()), (TOOLS_CREDENTIAL, self.derive_credential(session))];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        McpServer { command: Some(self.program.clone()), args: self.args.clone(), env, ..McpServer::default() }
    }

    pub(crate) fn verify_credential(&self, credential: &str) -> Option<SessionKey> {
        let (tag, session) = credential.split_once('.')?;
        let (tag, session) = (hex::decode(tag).ok()?, SessionKey::from(session));
        let matches_legacy_secret = |secret: &Secret| {
            bool::from(Sha256::digest(format!("{session}\0{}", secret.expose())).as_slice().ct_eq(&tag))
        };
        let is_valid = self.compute_mac(&session).verify_slice(&tag).is_ok()
            || self.legacy_secret.as_ref().is_some_and(matches_legacy_secret);
        is_valid.then_some(session)
    }

    fn derive_credential(&self, session: &SessionKey) -> String {
        format!("{}.{session}", hex::encode(self.compute_mac(session).finalize().into_bytes()))
    }

    fn compute_mac(&self, session: &SessionKey) -> Hmac<Sha256> {
        let mac =
            Hmac::<Sha256>::new_from_slice(self.key.expose().as_bytes()).expect("HMAC accepts a key of any length");
        mac.chain_update(session.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What version 0.1.0 issued to session `abc` under the secret `old`.
    const LEGACY_CREDENTIAL: &str = "bdd17540621a62a73417092599765285ac20f9fb5a75f4281c19523e0d568c86.abc";

    fn create_server(key: &str, legacy_secret: Option<&str>) -> ToolServer {
        let to_secret = |text: &str| Secret::new(text.to_owned());
        ToolServer::new(String::new(), Vec::new(), PathBuf::new(), to_secret(key), legacy_secret.map(to_secret))
    }

    #[test]
    fn a_credential_is_valid_only_for_its_session_and_key() {
        let server = create_server("key", None);
        let credential = server.derive_credential(&"abc".into());
        assert_eq!(credential, "9c196e32dc0175f86f4b1cb89289d6619de6bee699e4c378e68309ed97a1a6ab.abc");
        assert_eq!(server.verify_credential(&credential), Some("abc".into()));
        for invalid in [&credential.replace(".abc", ".abd"), &credential[2..], ".abc", "abc", ""] {
            assert_eq!(server.verify_credential(invalid), None, "{invalid}");
        }
        assert_eq!(create_server("other", None).verify_credential(&credential), None);
    }

    #[test]
    fn a_credential_of_version_0_1_0_is_valid_only_with_its_secret() {
        let verify = |key, legacy_secret| create_server(key, legacy_secret).verify_credential(LEGACY_CREDENTIAL);
        assert_eq!(verify("key", Some("old")), Some("abc".into()));
        assert_eq!([verify("key", Some("other")), verify("old", None)], [None, None]);
    }
}
