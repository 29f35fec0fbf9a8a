//! How acpx itself is run. It is part of each agent's spec, so that a config reload applies to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use threadbound_core::config::{Acp, Backend, BackendPermissions};
use threadbound_core::id::BackendId;

const DEFAULT_COMMAND: &str = "acpx";
const DEFAULT_ENV_PATTERN: &str = "ACPX_*";

#[derive(Clone, Debug, PartialEq)]
pub struct AcpxSpec {
    pub command: String,
    pub args: Vec<String>,
    /// Where `command` was found by [`AgentSpec::resolve_programs`](super::AgentSpec::resolve_programs).
    pub program_path: Option<PathBuf>,
    /// Variables that acpx gets in addition to the agent's environment.
    pub env: BTreeMap<String, String>,
    pub permissions: BackendPermissions,
    pub startup_timeout: Duration,
    pub stop_timeout: Duration,
}

impl AcpxSpec {
    pub(crate) const BACKEND_ID: &str = "acpx";

    /// Returns `acp.backends.acpx` with its defaults filled in.
    pub fn resolve_config(config: &Acp) -> Backend {
        let mut backend = config.backends.get(&BackendId::from(Self::BACKEND_ID)).cloned().unwrap_or_default();
        backend.command.get_or_insert_with(|| DEFAULT_COMMAND.into());
        backend.env_allowlist.get_or_insert_with(|| vec![DEFAULT_ENV_PATTERN.into()]);
        backend
    }

    pub(super) fn new(config: &Acp, env: BTreeMap<String, String>) -> Self {
        let (backend_config, runtime) = (Self::resolve_config(config), config.runtime_for(&Self::BACKEND_ID.into()));
        Self {
            command: backend_config.command.unwrap_or_default(),
            args: backend_config.args,
            program_path: None,
            env,
            permissions: backend_config.permissions,
            startup_timeout: Duration::from_millis(runtime.startup_timeout_ms.get()),
            stop_timeout: runtime.stop_timeout(),
        }
    }
}
