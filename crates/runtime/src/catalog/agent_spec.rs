//! Everything that a backend needs to start one agent.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use threadbound_core::config::McpServer;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AgentId;
use threadbound_core::sandbox::AgentFiles;
use threadbound_core::text;

use super::acpx::AcpxSpec;
use super::credentials::{ApiKeyLogin, LoginCheck, has_opencode_credentials};
use super::network::AgentNetwork;
use super::presets::PRESETS;
use crate::sandbox::SandboxSpec;

#[derive(Clone, Debug, PartialEq)]
pub struct AgentSpec {
    pub id: AgentId,
    pub command: String,
    pub args: Vec<String>,
    /// Where `command` was found by [`Self::resolve_programs`].
    pub program_path: Option<PathBuf>,
    /// The agent's complete environment.
    pub env: BTreeMap<String, String>,
    pub mode: Option<String>,
    /// The preset's mode, which applies if the config sets none.
    pub approval_mode: Option<String>,
    /// The agent auto-approves until `approval_mode` is set, so it must not start without that mode.
    pub auto_approves_by_default: bool,
    pub model: Option<String>,
    pub install: Option<String>,
    /// Completes "As the user that runs the gateway, …".
    pub login: Option<String>,
    pub(super) api_key_login: Option<ApiKeyLogin>,
    /// The login method to use if the agent is logged out. Set by [`Self::resolve_programs`].
    pub(crate) api_key_method: Option<String>,
    pub(crate) login_check: LoginCheck,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub grace: Duration,
    pub stop_timeout: Duration,
    pub acpx: AcpxSpec,
    /// What its sandbox must grant. `None` for the built-in agent, which has no tools and needs no sandbox.
    pub files: Option<AgentFiles>,
    /// Set by [`Self::confine`]. With `None` the agent runs unconfined.
    pub sandbox: Option<SandboxSpec>,
    /// What an agent with a sandbox of its own must also be able to write, to commit in a worktree. Set by
    /// [`Self::confine`], so that the files there from which git runs programs are read-only.
    pub(crate) additional_directories: Vec<PathBuf>,
    pub(super) has_own_sandbox: bool,
    pub(super) network: AgentNetwork,
}

impl AgentSpec {
    /// Looks up the agent's program and acpx, so that starting the agent needs no file system call. Blocks.
    pub fn resolve_programs(&mut self) {
        self.api_key_method = self.api_key_login.as_ref().and_then(|login| login.find_usable_method(&self.env));
        (self.program_path, self.acpx.program_path) =
            (self.find_program(&self.command), self.find_program(&self.acpx.command));
    }

    /// No model runs during a login, so the agent may also write its own files that a session may only read.
    pub fn allow_login_writes(&mut self) {
        if let (Some(files), Some(preset)) = (&mut self.files, PRESETS.iter().find(|preset| preset.id == self.id)) {
            files.read_paths.retain(|path| !preset.files.read_paths.contains(path));
            files.write_paths.extend(preset.files.read_paths.clone());
        }
    }

    /// Makes the next start fail if the agent is logged out, as far as that is known without a prompt. Blocks.
    pub fn enable_login_check(&mut self) {
        self.resolve_programs();
        // OpenCode's own provider has models that need no login.
        let lacks_credentials = self.id.as_str() == "opencode"
            && !self.model.as_ref().is_some_and(|model| model.starts_with("opencode/"))
            && !has_opencode_credentials(&self.env);
        self.login_check = if lacks_credentials { LoginCheck::NoCredentials } else { LoginCheck::Status };
    }

    /// Searches the agent's own PATH, and never its workspace.
    pub(crate) fn find_program(&self, command: &str) -> Option<PathBuf> {
        which::which_in(command, self.env.get("PATH"), "/").ok()
    }

    pub fn get_program_path(&self) -> Result<PathBuf, UserError> {
        self.program_path.clone().or_else(|| self.find_program(&self.command)).ok_or_else(|| {
            let (id, command) = (&self.id, text::format_inline_code(&self.command));
            let problem =
                if self.command.contains('/') { "is not an executable file" } else { "is not on the gateway's PATH" };
            let install_hint = self.install.as_ref().map(|install| format!(" with `{install}`")).unwrap_or_default();
            UserError::new(
                Code::SessionInitFailed,
                format!("The agent `{id}` cannot start because {command} {problem}."),
                format!("Install it{install_hint}, or set `acp.agents.{id}.command` to its full path."),
            )
        })
    }
}
