//! The table of well-known agents.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use threadbound_core::id::AgentId;
use threadbound_core::network::HostPattern;
use threadbound_core::sandbox::AgentFiles;

use super::credentials::ApiKeyLogin;

use super::providers::ProviderMode;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Preset {
    pub(super) id: AgentId,
    pub(super) command: String,
    #[serde(default)]
    pub(super) args: Vec<String>,
    /// Unrelated programs use the same command name, so finding it on PATH does not make it the default.
    #[serde(default)]
    #[serde(rename = "commonName")]
    pub(super) has_ambiguous_command: bool,
    pub(super) mode: Option<String>,
    #[serde(default)]
    #[serde(rename = "startsUnasking")]
    pub(super) auto_approves_by_default: bool,
    /// `env` makes it ask for approval.
    #[serde(default)]
    #[serde(rename = "asksByEnv")]
    pub(super) env_enables_approvals: bool,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    pub(super) env_allowlist: Vec<String>,
    #[serde(default)]
    pub(super) providers: Vec<ProviderMode>,
    /// Allowed under `network = "allowlist"`: the model's API, and the host that refreshes a login.
    #[serde(default)]
    pub(super) model_hosts: Vec<HostPattern>,
    /// Settings that may name a base URL. The sandbox must keep them read-only.
    #[serde(default)]
    pub(super) base_url_files: Vec<String>,
    /// Turns off requests that an allowlist would only turn into approvals, such as telemetry and update checks.
    #[serde(default)]
    pub(super) allowlist_env: BTreeMap<String, String>,
    /// It confines its tools to its working directory, unless it is told of further directories.
    #[serde(default)]
    pub(super) has_own_sandbox: bool,
    pub(super) install: Option<String>,
    pub(super) login: String,
    pub(super) api_key_login: Option<ApiKeyLogin>,
    pub(super) files: AgentFiles,
}

pub(super) static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let table = toml::from_str::<BTreeMap<String, Vec<Preset>>>(include_str!("presets.toml"));
    table.expect("the table of presets is valid").into_values().flatten().collect()
});
