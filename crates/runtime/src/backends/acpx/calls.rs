//! Builds the arguments of each acpx call, and queues it as a numbered job for the driver.

use std::path::PathBuf;
use std::time::Duration;

use agent_client_protocol_schema::v1::{ContentBlock, TextContent};
use serde::{Deserialize, Serialize};
use serde_json::json;
use threadbound_core::config::BackendPermissions;
use threadbound_core::error::UserError;

use super::errors;
use super::handle::SessionIdentity;
use super::version::{BLOCKS_SINCE, OPTIONS_SINCE, RAW_ACP_SINCE, Version};
use crate::acp::quote_shell_word;
use crate::acpx_driver::{Call, Job, Task};
use crate::catalog::AgentSpec;

/// One week, in seconds. The gateway enforces timeouts: acpx's own fires late, and a repository's config could set it.
const NO_TIMEOUT: &str = "604800";

pub(super) fn find_acpx_program(agent: &AgentSpec) -> Result<PathBuf, UserError> {
    let command = &agent.acpx.command;
    agent
        .acpx
        .program_path
        .clone()
        .or_else(|| agent.find_program(command))
        .ok_or_else(|| errors::program_missing_error(command))
}

/// acpx keys a session by this string, so a bare command name is not resolved: its directory may change on upgrade.
pub(super) fn format_command_line(agent: &AgentSpec) -> String {
    let is_path_absolute =
        agent.env.get("PATH").is_some_and(|path| path.split(':').all(|directory| directory.starts_with('/')));
    let program = match agent.get_program_path() {
        Ok(path) if !is_path_absolute || agent.command.contains('/') => path.display().to_string(),
        _ => agent.command.clone(),
    };
    [&program].into_iter().chain(&agent.args).map(|word| quote_shell_word(word)).collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct JobQueue {
    #[serde(rename = "version")]
    pub(super) version: Version,
    /// The agent's command line. It is passed explicitly, since a repository's config can redefine an agent's name.
    #[serde(rename = "command")]
    pub(super) command: String,
    #[serde(rename = "name")]
    session_name: String,
    #[serde(rename = "cwd")]
    cwd: String,
    #[serde(rename = "permissions")]
    permissions: BackendPermissions,
    #[serde(rename = "last_job")]
    last_job_number: u64,
    #[serde(skip)]
    pub(super) outgoing: Vec<String>,
}

impl JobQueue {
    pub(super) fn new(identity: &SessionIdentity, command: String, permissions: BackendPermissions) -> Self {
        let (session_name, cwd) = (identity.name.clone(), identity.cwd.clone());
        Self {
            version: Version::default(),
            command,
            session_name,
            cwd,
            permissions,
            last_job_number: 0,
            outgoing: Vec::new(),
        }
    }

    pub(super) fn prints_raw_acp(&self) -> bool {
        self.version >= RAW_ACP_SINCE
    }

    pub(super) fn query_version(&mut self) -> u64 {
        self.enqueue_job(Task::Call(Call { args: vec!["--version".into()], ..Call::default() }))
    }

    /// Shows the session that acpx has for the name `agent`, whichever command that name maps to.
    pub(super) fn look_up_session(&mut self, agent: &str) -> u64 {
        self.enqueue_job(Task::Call(self.build_call(&[agent, "sessions", "show", &self.session_name])))
    }

    pub(super) fn show_session(&mut self, delay: Duration) -> u64 {
        self.enqueue_job(Task::Call(Call { delay, ..self.build_agent_call(&["sessions", "show", &self.session_name]) }))
    }

    pub(super) fn ensure_session(&mut self) -> u64 {
        self.enqueue_job(Task::Call(self.build_agent_call(&["sessions", "ensure", "--name", &self.session_name])))
    }

    /// Like `ensure_session`, but if acpx has no such session, creates it from the agent's own `session`.
    pub(super) fn resume_session(&mut self, session: &str) -> u64 {
        let session = format!("--resume-session={session}");
        self.enqueue_job(Task::Call(self.build_agent_call(&[
            "sessions",
            "ensure",
            "--name",
            &self.session_name,
            &session,
        ])))
    }

    /// Closes the session of the same name, if there is one.
    pub(super) fn create_session(&mut self) -> u64 {
        self.enqueue_job(Task::Call(self.build_agent_call(&["sessions", "new", "--name", &self.session_name])))
    }

    pub(super) fn set_option(&mut self, key: &str, value: &str) -> u64 {
        self.enqueue_job(Task::Call(self.build_agent_call(&["set", "--session", &self.session_name, "--", key, value])))
    }

    pub(super) fn send_prompt(&mut self, text: &str) -> u64 {
        let uses_blocks = self.version >= BLOCKS_SINCE;
        let stdin =
            if uses_blocks { json!([ContentBlock::Text(TextContent::new(text))]).to_string() } else { text.to_owned() };
        self.enqueue_job(Task::Call(Call {
            stdin,
            ..self.build_agent_call(&["prompt", "--session", &self.session_name, "--file", "-"])
        }))
    }

    pub(super) fn cancel_turn(&mut self) -> u64 {
        self.enqueue_job(Task::Call(self.build_agent_call(&["cancel", "--session", &self.session_name])))
    }

    pub(super) fn close_session(&mut self) -> u64 {
        self.enqueue_job(Task::Call(self.build_agent_call(&["sessions", "close", &self.session_name])))
    }

    pub(super) fn wait_for_exit(&mut self, pid: u32) -> u64 {
        self.enqueue_job(Task::WaitForExit { pid })
    }

    fn build_agent_call(&self, arguments: &[&str]) -> Call {
        self.build_call(&[&["--agent", &self.command], arguments].concat())
    }

    /// Every setting is passed as a flag, to override config files. With no TTL, the queue owner runs until the keeper
    /// stops it.
    fn build_call(&self, arguments: &[&str]) -> Call {
        let permissions = match self.permissions {
            BackendPermissions::DenyAll => "--deny-all",
            BackendPermissions::ApproveReads => "--approve-reads",
            BackendPermissions::ApproveAll => "--approve-all",
        };
        let format = ["--format", "json", "--json-strict", "--cwd", &self.cwd];
        let settings = [permissions, "--non-interactive-permissions", "deny", "--ttl", "0", "--timeout", NO_TIMEOUT];
        let is_legacy = self.version < OPTIONS_SINCE;
        let capability_flags: &[&str] = if is_legacy { &[] } else { &["--no-fs", "--no-terminal"] };
        let args =
            [&format[..], &settings, capability_flags, arguments].concat().into_iter().map(str::to_owned).collect();
        Call { args, reads_default_permissions: is_legacy, ..Call::default() }
    }

    fn enqueue_job(&mut self, task: Task) -> u64 {
        self.last_job_number += 1;
        self.outgoing.push(format!("{}\n", json!(Job { number: self.last_job_number, task })));
        self.last_job_number
    }
}
