//! OpenClaw's session keys are kept unchanged. Ours are too short for OpenClaw, so they are wrapped in its key format.

use threadbound_gateway::core::id::{AgentId, SessionKey};

/// The only platform whose thread bindings are transferred.
pub(super) const PLATFORM: &str = "discord";
/// The key must fit in the payload of a Stop button.
const MAX_KEY_BYTES: usize = 72;

pub(super) fn from_openclaw_key(openclaw_key: &str) -> Result<SessionKey, String> {
    let is_native_key = |suffix: &str| suffix.len() == 12 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    match openclaw_key.trim().split(':').collect::<Vec<_>>()[..] {
        ["agent", _, "acp", suffix] if is_native_key(suffix) => Ok(suffix.into()),
        _ if openclaw_key.len() > MAX_KEY_BYTES => Err(format!("Its key is longer than {MAX_KEY_BYTES} bytes.")),
        ref parts if parts.iter().all(|part| is_simple_name(part)) => Ok(openclaw_key.trim().into()),
        _ => Err("Its key must contain only letters, digits, `-`, `_` and `:`.".into()),
    }
}

/// Returns the agent whose file the session belongs in, and the OpenClaw key.
pub(super) fn to_openclaw_key<'a>(key: &'a SessionKey, agent: &'a AgentId) -> (&'a str, String) {
    match key.as_str().split(':').collect::<Vec<_>>()[..] {
        ["agent", owner, _, ..] => (owner, key.to_string()),
        [_] if from_openclaw_key(&format!("agent:{agent}:acp:{key}")).as_ref() == Ok(key) => {
            (agent.as_str(), format!("agent:{agent}:acp:{key}"))
        }
        _ => (agent.as_str(), key.to_string()),
    }
}

/// Returns `true` if `name` is safe as a directory name and as a config key.
pub(super) fn is_simple_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
