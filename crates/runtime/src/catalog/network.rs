//! What an agent may reach under `network = "allowlist"` without an approval.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use threadbound_core::config::McpServer;
use threadbound_core::error::{Code, UserError};
use threadbound_core::network::{Endpoint, HostPattern, HostRules, ProxyPolicy};

use super::credentials::expand_path;
use super::environment::Variables;
use super::presets::Preset;
use crate::egress::{Upstream, is_proxy_variable};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct AgentNetwork {
    model_hosts: Vec<HostPattern>,
    base_url_files: Vec<String>,
    /// Defaults for the environment: the preset's, and the gateway's upstream proxy.
    default_env: Variables,
}

impl AgentNetwork {
    pub(super) fn new(preset: Option<&Preset>, gateway_env: &Variables) -> Self {
        let proxy_variables = gateway_env.iter().filter(|(name, _)| is_proxy_variable(name));
        let variables = preset.into_iter().flat_map(|preset| &preset.allowlist_env).chain(proxy_variables);
        Self {
            model_hosts: preset.map(|preset| preset.model_hosts.clone()).unwrap_or_default(),
            base_url_files: preset.map(|preset| preset.base_url_files.clone()).unwrap_or_default(),
            default_env: variables.map(|(name, value)| (name.clone(), value.clone())).collect(),
        }
    }

    /// Adds the defaults to the agent's `env`, and returns the policy that its proxy starts with. Blocks.
    pub(super) fn prepare_proxy(
        &self,
        env: &mut Variables,
        mcp_servers: &BTreeMap<String, McpServer>,
        allowed_hosts: &[HostPattern],
    ) -> Result<ProxyPolicy, UserError> {
        let mut defaults = self.default_env.clone();
        defaults.retain(|name, _| !env.keys().any(|existing| existing.eq_ignore_ascii_case(name)));
        env.extend(defaults);
        Upstream::from_env(env).map_err(|problem| {
            let cause = format!("The sandbox cannot use the upstream proxy: {problem}.");
            UserError::new(
                Code::SessionInitFailed,
                cause,
                "Set `HTTPS_PROXY` and `HTTP_PROXY` to an `http://` URL, or unset them.",
            )
        })?;
        Ok(ProxyPolicy {
            model_hosts: self.model_hosts.clone(),
            services: list_services(&self.base_url_files, env, mcp_servers),
            rules: HostRules { listed: allowed_hosts.to_vec(), ..HostRules::default() },
        })
    }
}

/// Lists the endpoints of the base URLs in the agent's environment and settings, and of its MCP servers.
fn list_services(files: &[String], env: &Variables, mcp_servers: &BTreeMap<String, McpServer>) -> Vec<HostPattern> {
    let mut urls: Vec<String> = mcp_servers.values().flat_map(|server| server.url.clone()).collect();
    for (name, value) in env {
        // A variable may hold a whole config, as `OPENCODE_CONFIG_CONTENT` does.
        let document = serde_json::from_str(value).unwrap_or_else(|_| Value::from(value.as_str()));
        collect_base_urls(name, &document, &mut urls);
    }
    for document in files.iter().filter_map(|template| read_settings(template, env)) {
        collect_base_urls("", &document, &mut urls);
    }
    urls.iter().filter_map(|url| Endpoint::from_url(url)).map(HostPattern::from).collect()
}

pub(super) fn read_settings(template: &str, env: &Variables) -> Option<Value> {
    let path = expand_path(template, env)?;
    let text = fs::read_to_string(Some(&path).filter(|path| path.is_file())?).ok()?;
    if template.ends_with(".toml") { toml::from_str(&text).ok() } else { json5::from_str(&text).ok() }
}

/// Accepts `ANTHROPIC_BASE_URL`, `base_url` and `baseURL`, but not `DATABASE_URL`.
fn is_base_url_key(key: &str) -> bool {
    let key = format!("_{}", key.to_ascii_lowercase());
    key.ends_with("_base_url") || key.ends_with("_baseurl")
}

fn collect_base_urls(key: &str, value: &Value, urls: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| collect_base_urls(key, value, urls)),
        Value::String(url) if is_base_url_key(key) => urls.push(url.clone()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::presets::PRESETS;

    #[test]
    fn services_come_from_variables_settings_files_and_mcp_servers() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".codex")).unwrap();
        let settings = "docs = 'https://docs.example'\n[model_providers.local]\nbase_url = 'http://localhost:11434/v1'";
        fs::write(home.path().join(".codex/config.toml"), settings).unwrap();
        let variables = [
            ("CONFIG", r#"{"provider": {"options": {"baseURL": "https://json.example/v1"}}}"#),
            ("DATABASE_URL", "https://database.example"),
            ("HOME", home.path().to_str().unwrap()),
            ("OPENAI_BASE_URL", "https://key@variable.example:8443/v1"),
        ];
        let env = variables.map(|(name, value)| (name.into(), value.into())).into();
        let server = McpServer { url: Some("https://mcp.example/tools".into()), ..McpServer::default() };

        let preset = PRESETS.iter().find(|preset| preset.id.as_str() == "codex");
        let services = list_services(&preset.unwrap().base_url_files, &env, &[("tools".into(), server)].into());

        let expected = ["mcp.example:443", "json.example:443", "variable.example:8443", "localhost:11434"];
        assert_eq!(services.into_iter().map(String::from).collect::<Vec<_>>(), expected);
    }
}
