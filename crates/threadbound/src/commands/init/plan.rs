//! The user's answers, and the config generated from them.

use std::path::{Path, PathBuf};

use threadbound_gateway::core::config::{AccountKeys, Secret};
use threadbound_gateway::core::id::AgentId;
use toml::Value;

use super::platform::Platform;
use super::project::ProjectPlan;
use crate::config;

pub(super) struct ConfigPlan {
    pub agent: Option<AgentId>,
    pub workspace: PathBuf,
    pub project: Option<ProjectPlan>,
    pub platform: &'static Platform,
    pub keys: AccountKeys,
}

impl ConfigPlan {
    pub(super) fn to_toml(&self) -> String {
        let Self { agent, workspace, project, platform: Platform { name, .. }, keys } = self;
        let agent = match agent {
            Some(agent) => format!("defaultAgent = {}", Value::from(agent.as_str())),
            None => "# If unset, the first agent found on PATH.\n# defaultAgent = \"claude\"".into(),
        };
        let workspace = path_to_toml(workspace);
        let project = project.as_ref().map(ProjectPlan::to_toml).unwrap_or_default();
        let account = format_account_table(self.platform, keys);
        format!(
            "\
# Written by `threadbound init`. Keep it private. docs/configuration.md lists every key.
# After a change, run `threadbound doctor`, then `threadbound reload`.

[acp]
# The default agent.
{agent}

# The default working directory, and the directories under which sessions may start.
defaultCwd = {workspace}
workspaceRoots = [{workspace}]
{project}
[channels.{name}]
{account}"
        )
    }
}

/// The keys under `[channels.NAME]`.
pub(super) fn format_account_table(Platform { name, .. }: &Platform, keys: &AccountKeys) -> String {
    let (variable, app_variable) = config::get_token_variables(name);
    let mut connection = format_token_key("token", &keys.token, &keys.token_file, variable);
    connection.extend(
        app_variable
            .map(|app_variable| format_token_key("appToken", &keys.app_token, &keys.app_token_file, app_variable)),
    );
    connection.extend(keys.api_base.as_deref().map(|base| format!("apiBase = {}\n", Value::from(base))));
    let owners = Value::from(keys.allow_from.iter().flatten().map(|id| id.as_str()).collect::<Vec<_>>());
    format!(
        "\
{connection}
# These users can run code on this machine. An empty list allows nobody.
allowFrom = {owners}

# Only admins can relax approvals or control other users' sessions.
admins = {owners}

# If set, the bot listens only in these channels and their threads.
# allowChannels = []
"
    )
}

fn format_token_key(key: &str, entered: &Option<Secret>, file: &Option<PathBuf>, variable: &str) -> String {
    match (entered, file) {
        (Some(token), _) => {
            format!("# To read it from a file instead, set `{key}File`.\n{key} = {}\n", Value::from(token.expose()))
        }
        (None, Some(file)) => format!("{key}File = {}\n", path_to_toml(file)),
        (None, None) => format!("# `{key}` comes from {variable}. A service needs it here, or in `{key}File`.\n"),
    }
}

fn path_to_toml(path: &Path) -> Value {
    Value::from(&*path.to_string_lossy())
}
