//! The results and session updates that an agent sends, other than the output of a turn.
//!
//! A schema type is used where it requires no field that is unused here. The others reject a whole message that lacks
//! such a field, as those of real agents do, so they are redeclared with every field optional.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::{AgentCapabilities, CurrentModeUpdate, SessionInfoUpdate};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_with::{DefaultOnError, VecSkipError, serde_as};
use threadbound_core::agent::profile::SlashCommand;

/// A `result` that is not an object counts as an empty one.
pub(crate) fn decode_result<T: DeserializeOwned + Default>(result: Value) -> T {
    serde_json::from_value(result).unwrap_or_default()
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct InitializeResult {
    #[serde_as(as = "DefaultOnError")]
    pub(crate) protocol_version: Option<u64>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) agent_capabilities: AgentCapabilities,
    #[serde_as(as = "DefaultOnError<VecSkipError<_>>")]
    pub(crate) auth_methods: Vec<AuthMethod>,
    pub(crate) agent_info: Value,
    #[serde(rename = "_meta")]
    pub(crate) meta: Value,
}

#[serde_as]
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AuthMethod {
    pub(crate) id: String,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) description: String,
    #[serde_as(as = "DefaultOnError")]
    #[serde(rename = "type")]
    pub(crate) kind: String,
    /// A terminal method adds these two to the agent's own command.
    #[serde_as(as = "DefaultOnError")]
    pub(crate) args: Vec<String>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(rename = "_meta")]
    pub(crate) meta: Value,
}

impl AuthMethod {
    pub(crate) fn is_terminal(&self) -> bool {
        self.kind == "terminal"
    }
}

/// Not part of the stable protocol.
pub(crate) const AUTH_STATUS_METHOD: &str = "auth/status";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AuthStatus {
    state: String,
}

impl AuthStatus {
    pub(crate) fn is_offered(initialize_result: &Value) -> bool {
        initialize_result["agentCapabilities"]["auth"]["status"].is_object()
    }

    /// Returns `None` if the agent cannot tell.
    pub(crate) fn is_logged_in(&self) -> Option<bool> {
        match self.state.as_str() {
            "authenticated" => Some(true),
            "unauthenticated" => Some(false),
            _ => None,
        }
    }
}

/// The result of creating, loading or configuring a session, or a `config_option_update`.
#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SessionState {
    #[serde_as(as = "DefaultOnError")]
    pub(crate) session_id: Option<String>,
    #[serde_as(as = "DefaultOnError<Option<VecSkipError<_>>>")]
    pub(crate) config_options: Option<Vec<ConfigOption>>,
    /// Not part of the stable protocol.
    #[serde_as(as = "DefaultOnError")]
    pub(crate) models: Option<Selection>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) modes: Option<Selection>,
}

#[serde_as]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConfigOption {
    pub(crate) id: String,
    pub(crate) current_value: String,
    #[serde_as(as = "DefaultOnError")]
    #[serde(default)]
    pub(crate) category: String,
    #[serde_as(as = "DefaultOnError<VecSkipError<_>>")]
    #[serde(default)]
    pub(crate) options: Vec<OptionEntry>,
}

/// A session's models or modes.
#[serde_as]
#[derive(Deserialize)]
pub(crate) struct Selection {
    #[serde(rename = "currentModeId", alias = "currentModelId")]
    pub(crate) current_id: String,
    #[serde_as(as = "DefaultOnError<VecSkipError<_>>")]
    #[serde(default, rename = "availableModes", alias = "availableModels")]
    pub(crate) entries: Vec<OptionEntry>,
}

/// A config option's `value`, a group of `options`, a model with a `model_id`, or a mode with an `id`.
#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OptionEntry {
    #[serde_as(as = "DefaultOnError")]
    pub(crate) name: Option<String>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) value: Option<String>,
    #[serde_as(as = "DefaultOnError<Option<VecSkipError<_>>>")]
    pub(crate) options: Option<Vec<OptionEntry>>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) model_id: Option<String>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) id: Option<String>,
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SessionList {
    #[serde_as(as = "DefaultOnError<VecSkipError<_>>")]
    pub(crate) sessions: Vec<ListedSession>,
    #[serde_as(as = "DefaultOnError")]
    pub(crate) next_cursor: Option<String>,
}

#[serde_as]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedSession {
    pub(crate) session_id: String,
    #[serde_as(as = "DefaultOnError")]
    #[serde(default)]
    pub(crate) title: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PromptResult {
    pub(crate) stop_reason: Option<String>,
}

/// The result of the extension `_session/steering`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SteerResult {
    pub(crate) outcome: String,
}

/// The parameters of `$/cancel_request`. The schema's id type cannot hold every JSON number.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CancelRequest {
    pub(crate) request_id: Value,
}

/// The parameters of a `session/update` that is about the session, rather than about a turn.
#[derive(Deserialize)]
pub(crate) struct SessionNotification {
    pub(crate) update: SessionUpdate,
}

#[serde_as]
#[derive(Deserialize)]
#[serde(tag = "sessionUpdate")]
pub(crate) enum SessionUpdate {
    #[serde(rename = "config_option_update")]
    ConfigOptions(SessionState),
    #[serde(rename = "current_mode_update")]
    CurrentMode(CurrentModeUpdate),
    #[serde(rename = "session_info_update")]
    Info(SessionInfoUpdate),
    #[serde(rename = "available_commands_update")]
    Commands {
        #[serde_as(as = "VecSkipError<_>")]
        #[serde(rename = "availableCommands")]
        commands: Vec<SlashCommand>,
    },
}
