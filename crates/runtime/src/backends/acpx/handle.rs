//! The handle, `acpx:v1:<base64url(json)>`, which OpenClaw also reads and writes. Unknown fields are preserved, and all
//! threadbound-specific state is in the `threadbound` field.

use std::error::Error;
use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use threadbound_core::command::Mode;
use threadbound_core::id::SessionKey;
use threadbound_core::session::SessionSpec;

/// The agent's own session id, as of the import from another program.
const SESSION_ID_FIELD: &str = "backendSessionId";
const PREFIX: &str = "acpx:v1:";
/// The same fields, as written by a program that embeds acpx.
const EMBEDDED_PREFIX: &str = "acpx:v2:";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SessionIdentity {
    #[serde(rename = "name")]
    pub(super) name: String,
    #[serde(rename = "agent")]
    agent: String,
    #[serde(rename = "cwd")]
    pub(super) cwd: String,
    #[serde(rename = "mode")]
    mode: Mode,
    /// In their original order, so that an exported handle equals the imported one.
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Handle<I, P> {
    #[serde(flatten)]
    identity: I,
    #[serde(rename = "threadbound", skip_serializing_if = "Option::is_none")]
    threadbound: Option<P>,
}

impl SessionIdentity {
    pub(super) fn new(key: &SessionKey, spec: &SessionSpec) -> Self {
        let (name, agent) = (key.to_string(), spec.agent.to_string());
        Self { name, agent, cwd: spec.cwd.clone(), mode: spec.mode, other_fields: Map::new() }
    }

    pub(super) fn get_agent_session_id(&self) -> Option<String> {
        self.other_fields.get(SESSION_ID_FIELD)?.as_str().map(str::to_owned)
    }

    pub(super) fn set_agent_session_id(&mut self, session_id: String) {
        self.other_fields.insert(SESSION_ID_FIELD.into(), session_id.into());
    }

    pub(super) fn matches_session_id(&self, session_id: Option<&str>) -> bool {
        session_id.is_none() || session_id == self.get_agent_session_id().as_deref()
    }

    /// After a switch, the id that another program recorded is that of the previous agent's session.
    pub(super) fn with_agent(mut self, agent: &str) -> Self {
        if !self.agent.eq_ignore_ascii_case(agent) {
            self.agent = agent.into();
            self.other_fields.clear();
        }
        self
    }

    /// The agent must run in `cwd`, which policy has checked. A stored path that resolves to `cwd` is kept, since acpx
    /// looks up a session by the literal path.
    pub(super) fn with_cwd(self, cwd: &str) -> Self {
        let is_same_directory =
            self.cwd == cwd || fs::canonicalize(&self.cwd).is_ok_and(|canonical_cwd| canonical_cwd.as_os_str() == cwd);
        if is_same_directory { self } else { Self { cwd: cwd.to_owned(), ..self } }
    }
}

pub(super) fn encode(identity: &SessionIdentity, handle_state: Option<impl Serialize>) -> String {
    let json = serde_json::to_vec(&Handle { identity, threadbound: handle_state });
    PREFIX.to_owned() + &URL_SAFE_NO_PAD.encode(json.expect("the handle has only text and number keys"))
}

pub(super) fn has_current_prefix(handle: &str) -> bool {
    handle.starts_with(PREFIX)
}

pub(super) fn decode<P: DeserializeOwned>(handle: &str) -> Result<(SessionIdentity, Option<P>), Box<dyn Error>> {
    let body = [PREFIX, EMBEDDED_PREFIX].iter().find_map(|prefix| handle.trim().strip_prefix(prefix));
    let body = body.ok_or_else(|| format!("it does not start with `{PREFIX}`"))?;
    let Handle { identity, threadbound } =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(body.trim_end_matches('='))?)?;
    Ok((identity, threadbound))
}

/// Returns an `acpx` handle without threadbound's state, as OpenClaw would have written it. Any other handle, and one
/// without that state, is returned unchanged.
pub(super) fn to_portable_handle(handle: &str) -> String {
    match decode::<IgnoredAny>(handle) {
        Ok((identity, Some(_))) => encode(&identity, None::<()>),
        _ => handle.to_owned(),
    }
}
