//! Resolves an agent's name to its launch settings. Chat users select by name; commands come only from presets and the
//! config.

mod acpx;
mod agent_spec;
mod credentials;
mod environment;
mod network;
mod opencode;
mod presets;
mod providers;
mod sandbox;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use threadbound_core::config::{Acp, Agent};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AgentId;
use threadbound_core::sandbox::AgentFiles;
use threadbound_core::text;

pub use self::acpx::AcpxSpec;
pub use self::agent_spec::AgentSpec;
pub(crate) use self::credentials::LoginCheck;
use self::environment::{DEFAULT_ALLOWLIST, TELEMETRY_OPT_OUTS, Variables};
use self::network::AgentNetwork;
use self::presets::{PRESETS, Preset};
use self::providers::ProviderMode;
pub use self::sandbox::SandboxTarget;

const DEMO: &str = "demo";
const OPENCODE: &str = "opencode";

pub struct Catalog {
    config: Acp,
    env: Variables,
    gateway_secrets: Vec<String>,
    /// The program and arguments of the built-in agent, if this program has one.
    demo: Option<(String, Vec<String>)>,
}

impl Catalog {
    pub fn new(config: Acp, env: Variables, gateway_secrets: Vec<String>, demo: Option<(String, Vec<String>)>) -> Self {
        Self { config, env, gateway_secrets, demo }
    }

    /// The agents that may be spawned.
    pub fn list_allowed_agents(&self) -> Vec<AgentId> {
        self.config.allowed_agents.clone().unwrap_or_else(|| {
            let is_usable = |id: &AgentId| self.config.agents.contains_key(id) || self.is_installed(id);
            self.list_known_agents().into_iter().filter(is_usable).collect()
        })
    }

    /// The allowed agents other than the built-in one, which has no model.
    pub fn list_coding_agents(&self) -> Vec<AgentId> {
        self.list_allowed_agents().into_iter().filter(|id| id.as_str() != DEMO).collect()
    }

    pub fn has_agent(&self, name: &str) -> bool {
        self.list_known_agents().iter().any(|id| id.as_str().eq_ignore_ascii_case(name))
    }

    /// Returns the agent called `name` (case-insensitive), or the default agent if `name` is `None`.
    pub fn resolve(&self, name: Option<&str>) -> Result<AgentSpec, UserError> {
        let name = match name {
            Some(name) => name.to_owned(),
            None => self.select_default_agent()?.to_string(),
        };
        let is_named = |id: &AgentId| id.as_str().eq_ignore_ascii_case(&name);
        let display_name = text::format_inline_code(&text::truncate(&name, 64));
        let Some(mut spec) = self.list_known_agents().into_iter().find(is_named).and_then(|id| self.build_spec(id))
        else {
            let fix =
                format!("{} The operator can add one under `acp.agents`, with a `command`.", self.format_choices());
            return Err(UserError::new(
                Code::SessionInitFailed,
                format!("There is no agent called {display_name}."),
                fix,
            ));
        };
        if self.config.allowed_agents.as_ref().is_some_and(|allowed| !allowed.iter().any(is_named)) {
            let cause = format!("The agent {display_name} is not in `acp.allowedAgents`.");
            return Err(UserError::new(Code::PolicyRejected, cause, self.format_choices()));
        }
        if spec.id.as_str() == OPENCODE {
            let variable = opencode::CONFIG_VARIABLE;
            let config = opencode::add_approval_rules(spec.env.get(variable).map(String::as_str)).map_err(|error| {
                let cause = format!("Cannot add approval rules to `{variable}`: {error}.");
                let fix = "Correct it in `acp.agents.opencode.env`, or in the gateway's environment.";
                UserError::new(Code::SessionInitFailed, cause, fix)
            })?;
            spec.env.insert(variable.into(), config);
        }
        Ok(spec)
    }

    /// Returns `false` for a preset that has no approval mode, which only the operator may make the default.
    pub fn is_default_candidate(&self, name: &str) -> bool {
        let preset = PRESETS.iter().find(|preset| preset.id.as_str() == name);
        preset.is_none_or(|preset| preset.mode.is_some() || preset.env_enables_approvals)
    }

    /// The values to redact: the gateway's secrets, and the credentials in its environment and in the config.
    pub fn collect_secrets(&self) -> BTreeSet<String> {
        let (agents, servers) = (self.config.agents.values(), self.config.mcp_servers.values());
        let agent_variables = agents.clone().flat_map(|agent| &agent.env);
        let variables = self.env.iter().chain(agent_variables).chain(servers.clone().flat_map(|server| &server.env));
        let headers = servers.clone().flat_map(|server| &server.headers);
        let arguments = agents.flat_map(|agent| &agent.args).chain(servers.clone().map(|server| &server.args));
        variables
            .flat_map(|(name, value)| secrets::find_in_variable(name, value))
            .chain(headers.flat_map(|(name, value)| secrets::find_in_header(name, value)))
            .chain(arguments.flat_map(|arguments| secrets::find_in_arguments(arguments)))
            .chain(servers.flat_map(|server| &server.url).flat_map(|url| secrets::find_in_url(url)))
            .chain(self.gateway_secrets.clone())
            .collect()
    }

    fn format_choices(&self) -> String {
        let names: Vec<String> =
            self.list_allowed_agents().iter().map(|id| text::format_inline_code(id.as_str())).collect();
        if names.is_empty() { "No agent is available.".into() } else { format!("Choose from {}.", names.join(", ")) }
    }

    fn select_default_agent(&self) -> Result<AgentId, UserError> {
        let allowed = self.config.allowed_agents.as_ref();
        let is_eligible =
            |id: &AgentId| allowed.is_none_or(|allowed| allowed.contains(id)) && self.is_default_candidate(id.as_str());
        let find_installed = || {
            let mut unambiguous_ids =
                PRESETS.iter().filter(|preset| !preset.has_ambiguous_command).map(|preset| preset.id.clone());
            unambiguous_ids.find(|id| is_eligible(id) && self.is_installed(id))
        };
        let find_fallback =
            || [DEMO.into()].into_iter().chain(allowed.into_iter().flatten().cloned()).find(is_eligible);
        self.config.default_agent.clone().or_else(find_installed).or_else(find_fallback).ok_or_else(|| {
            let cause = "There is no default agent: `acp.allowedAgents` has none with an approval mode.";
            UserError::new(Code::PolicyRejected, cause, format!("{} Or set `acp.defaultAgent`.", self.format_choices()))
        })
    }

    fn is_installed(&self, id: &AgentId) -> bool {
        self.build_spec(id.clone()).is_some_and(|spec| spec.get_program_path().is_ok())
    }

    pub fn list_known_agents(&self) -> BTreeSet<AgentId> {
        let built_in = PRESETS.iter().map(|preset| preset.id.clone()).chain(self.demo.iter().map(|_| DEMO.into()));
        self.config.agents.keys().cloned().chain(built_in).collect()
    }

    fn build_spec(&self, id: AgentId) -> Option<AgentSpec> {
        let preset = PRESETS.iter().find(|preset| preset.id == id);
        let agent_config = self.config.agents.get(&id).cloned().unwrap_or_default();
        let built_in = match preset {
            Some(preset) => Some((preset.command.clone(), preset.args.clone())),
            None => self.demo.clone().filter(|_| id.as_str() == DEMO),
        };
        let providers = preset.map(|preset| self.list_provider_modes(preset, &agent_config)).unwrap_or_default();
        let env = self.build_environment(preset, &providers, &agent_config);
        let is_demo = preset.is_none() && agent_config.command.is_none();
        let (command, args) = built_in.unzip();
        let command = agent_config.command.or(command)?;
        // An agent of another name that runs a preset's program needs that preset's login.
        let files_preset =
            preset.or_else(|| PRESETS.iter().find(|preset| Path::new(&command).ends_with(&preset.command)));
        let acpx_patterns = AcpxSpec::resolve_config(&self.config).env_allowlist.unwrap_or_default();
        let acpx_allowlist = acpx_patterns.iter().map(String::as_str);
        Some(AgentSpec {
            id,
            files: (!is_demo).then(|| list_agent_files(files_preset, &providers)),
            sandbox: None,
            additional_directories: Vec::new(),
            has_own_sandbox: files_preset.is_some_and(|preset| preset.has_own_sandbox),
            network: AgentNetwork::new(files_preset, &self.remove_secrets(self.env.clone())),
            command,
            args: agent_config.args.or(args).unwrap_or_default(),
            program_path: None,
            env,
            mode: agent_config.mode,
            approval_mode: preset.and_then(|preset| preset.mode.clone()),
            auto_approves_by_default: preset.is_some_and(|preset| preset.auto_approves_by_default),
            model: agent_config.model,
            install: preset.and_then(|preset| preset.install.clone()),
            login: preset.map(|preset| preset.login.clone()),
            api_key_login: files_preset.and_then(|preset| preset.api_key_login.clone()),
            api_key_method: None,
            login_check: LoginCheck::Off,
            mcp_servers: self.config.mcp_servers.clone(),
            grace: Duration::from_secs(self.config.runtime.detach_grace_seconds.get()),
            stop_timeout: self.config.runtime.stop_timeout(),
            acpx: AcpxSpec::new(
                &self.config,
                self.remove_secrets(environment::filter_by_allowlist(&self.env, acpx_allowlist)),
            ),
        })
    }

    /// A mode is switched on in the agent's `env`, in the gateway's environment, or under `env` in the agent's settings.
    fn list_provider_modes<'a>(&self, preset: &'a Preset, agent_config: &Agent) -> Vec<&'a ProviderMode> {
        let env: Variables = self.env.clone().into_iter().chain(agent_config.env.clone()).collect();
        let files = preset.base_url_files.iter().filter(|_| !preset.providers.is_empty());
        let settings: Vec<_> = files.filter_map(|template| network::read_settings(template, &env)).collect();
        let get_variable = |name: &str| {
            let configured = settings.iter().find_map(|document| document.get("env")?.get(name));
            env.get(name).cloned().or(configured.map(|value| value.to_string().trim_matches('"').to_owned()))
        };
        preset.providers.iter().filter(|provider| provider.applies(get_variable)).collect()
    }

    fn build_environment(
        &self,
        preset: Option<&Preset>,
        providers: &[&ProviderMode],
        agent_config: &Agent,
    ) -> Variables {
        let global_patterns: Vec<&str> = match &self.config.env_allowlist {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => DEFAULT_ALLOWLIST.split_whitespace().collect(),
        };
        let agent_patterns =
            preset.into_iter().flat_map(|preset| &preset.env_allowlist).chain(&agent_config.env_allowlist);
        let agent_patterns = agent_patterns.chain(providers.iter().flat_map(|provider| &provider.env_allowlist));
        let mut env = environment::filter_by_allowlist(
            &self.env,
            global_patterns.iter().copied().chain(TELEMETRY_OPT_OUTS).chain(agent_patterns.map(String::as_str)),
        );
        env.extend(preset.into_iter().flat_map(|preset| preset.env.clone()));
        env.extend(agent_config.env.clone());
        self.remove_secrets(env)
    }

    fn remove_secrets(&self, mut env: Variables) -> Variables {
        env.retain(|_, value| !self.gateway_secrets.iter().any(|secret| value.contains(secret)));
        env
    }
}

fn list_agent_files(preset: Option<&Preset>, providers: &[&ProviderMode]) -> AgentFiles {
    let mut files = preset.map(|preset| preset.files.clone()).unwrap_or_default();
    files.read_paths.extend(providers.iter().flat_map(|provider| provider.read_paths.clone()));
    files
}
