//! The inputs and results of preparing a worktree, and of the commands that run in a session's sandbox.

use serde::{Deserialize, Serialize};

use super::changes::Worktree;
use super::check::format_command;
use crate::error::{Code, UserError};
use crate::id::AgentId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CreatedWorktree {
    /// With the base that was fetched.
    pub worktree: Worktree,
    /// A command must run in the sandbox before the agent starts.
    pub needs_setup: bool,
    /// It is a warm worktree that was up to date, so the agent that runs in it is usable too.
    pub is_adopted: bool,
    /// What could not be fetched, copied or checked out. The worktree is usable without it.
    pub warnings: Vec<UserError>,
}

/// The facts that decide a session's sandbox.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandTarget {
    pub agent: AgentId,
    pub cwd: String,
    pub worktree: Option<Worktree>,
    pub project: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandOutcome {
    /// Completes "The command …", such as "exited with code 1". `None` if it succeeded.
    pub failure: Option<String>,
    pub is_timed_out: bool,
    /// The end of its stdout and stderr.
    pub output: String,
}

impl CommandOutcome {
    pub fn from_failure(failure: &str) -> Self {
        Self { failure: Some(failure.into()), ..Self::default() }
    }

    /// Returns `None` if the setup `command` of `project` succeeded.
    pub fn to_setup_error(&self, project: &str, command: &str) -> Option<UserError> {
        let cause = format!(
            "The setup command {} {}. The session continues, and the agent is given this output.",
            format_command(command),
            self.failure.as_ref()?
        );
        let fix = match self.is_timed_out {
            true => format_timeout_fix(project),
            false => format!(
                "Correct `acp.projects.{project}.setupCommand`, or add the paths and hosts that it needs to \
                 `acp.projects.{project}.sandbox`."
            ),
        };
        Some(UserError::new(Code::SessionInitFailed, cause, fix).with_detail(&self.output))
    }
}

pub fn format_timeout_fix(project: &str) -> String {
    format!("Make the command exit by itself, or raise `acp.projects.{project}.commandTimeoutMinutes`.")
}
