//! The parts of an agent's sandbox that follow from its spec.

use std::path::{Path, PathBuf};

use threadbound_core::config::{Acp, NetworkMode};
use threadbound_core::error::{Code, UserError};
use threadbound_core::sandbox::{Access, GatewayPaths, Mechanism, Policy, PolicyRequest, resolve_settings};

use super::agent_spec::AgentSpec;
use crate::sandbox::{SandboxSpec, detect_support, preview_policy};

/// Where a session runs its agent.
pub struct SandboxTarget<'a> {
    pub config: &'a Acp,
    pub project: Option<&'a str>,
    pub cwd: &'a Path,
    pub uses_acpx: bool,
    /// The agent may write nothing in `cwd` or in its repository.
    pub is_read_only: bool,
    pub gateway: GatewayPaths,
}

impl AgentSpec {
    /// Sets `sandbox`, unless the config disables it. Call it once the programs and MCP servers are resolved. Blocks.
    pub fn confine(&mut self, target: SandboxTarget) -> Result<(), UserError> {
        let SandboxTarget { config, project, cwd, uses_acpx, is_read_only, gateway } = target;
        let Some(agent_files) = self.files.clone() else { return Ok(()) };
        let settings = resolve_settings(config, &self.id, project);
        let support = settings.enabled.then(detect_support).transpose()?.flatten();
        let unsupported_error = |cause: String, fix: &str| Err(UserError::new(Code::SessionInitFailed, cause, fix));
        // Only bubblewrap has a network namespace.
        if settings.network == NetworkMode::Allowlist
            && support.is_none_or(|support| support.mechanism != Mechanism::Bubblewrap)
        {
            let actual = support.map_or("is disabled".into(), |support| format!("uses {}", support.mechanism));
            return unsupported_error(
                format!("`network = \"allowlist\"` needs bubblewrap, but the sandbox of `{}` {actual}.", self.id),
                "Enable the sandbox, install the package `bubblewrap` and allow user namespaces, or set `network = \"open\"`.",
            );
        }
        let Some(support) = support else { return Ok(()) };
        if uses_acpx && support.blocks_unix_sockets() {
            return unsupported_error(
                "acpx needs Unix sockets, which this kernel's Landlock cannot confine.".into(),
                "Install the package `bubblewrap`, use the `native` backend, or set `acp.sandbox.enabled = false`.",
            );
        }
        let proxy_policy = (settings.network == NetworkMode::Allowlist)
            .then(|| self.network.prepare_proxy(&mut self.env, &self.mcp_servers, &settings.allowed_hosts))
            .transpose()?;
        let programs = self.list_programs(uses_acpx);
        let request =
            PolicyRequest { settings, cwd: cwd.into(), is_read_only, programs, agent_files, uses_acpx, gateway };
        let sandbox = SandboxSpec { support, project: project.map(str::to_owned), request, proxy_policy };
        // The keeper computes the policy again. An error from there would be reported as a crash, and retried.
        let policy = preview_policy(&sandbox, &self.env)?;
        if self.has_own_sandbox && support.mechanism != Mechanism::Landlock {
            self.additional_directories = list_writable_git_directories(&policy);
        }
        self.sandbox = Some(sandbox);
        Ok(())
    }

    fn list_programs(&self, uses_acpx: bool) -> Vec<PathBuf> {
        let servers = self.mcp_servers.values().filter_map(|server| Some((server.command.as_ref()?, &server.args)));
        let acpx = uses_acpx.then_some((&self.acpx.command, &self.acpx.args));
        let command_lines = servers.chain(acpx).chain([(&self.command, &self.args)]);
        let list_files = |(command, args): (&String, &Vec<String>)| {
            let values = args
                .iter()
                .map(|arg| arg.split_once('=').filter(|_| arg.starts_with('-')).map_or(&**arg, |pair| pair.1));
            let paths = values.map(PathBuf::from).filter(|path| path.is_absolute());
            paths.chain(self.find_program(command)).collect::<Vec<_>>()
        };
        command_lines.flat_map(list_files).collect()
    }
}

/// The parts of a worktree's repository that `policy` lets a commit write.
fn list_writable_git_directories(policy: &Policy) -> Vec<PathBuf> {
    let Some(repository) = &policy.shared_git_directory else { return Vec::new() };
    // The worktree's own git directory is `worktrees/NAME`.
    let is_part = |path: &Path| path.strip_prefix(repository).is_ok_and(|rest| matches!(rest.iter().count(), 1 | 2));
    let rules = policy.rules.iter().filter(|(path, access)| **access == Access::Write && is_part(path));
    rules.map(|(path, _)| path.clone()).collect()
}
