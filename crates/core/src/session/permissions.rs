//! A session's initial `permissions`, and the conditions of `auto`. They are checked again for every request.

use super::context::Context;
use super::state::{ProcessState, Session};
use crate::agent::AgentCapabilities;
use crate::agent::profile::Permissions;
use crate::config::{NetworkMode, Project};
use crate::error::{Code, UserError};

impl Session {
    pub(super) fn find_spawn_project<'a>(&self, cx: &Context<'a>) -> Option<&'a Project> {
        cx.config.projects.get(self.profile.project.as_ref()?)
    }

    /// What the config sets. A child session does not inherit auto-approval.
    pub(super) fn get_default_permissions(&self, cx: &Context) -> Permissions {
        let rule = cx.config.get_default_permissions(self.find_spawn_project(cx));
        if self.profile.parent_link.is_some() { rule.min(Permissions::Ask) } else { rule }
    }

    /// `requested` has been authorized.
    pub(super) fn apply_initial_permissions(&mut self, requested: Option<Permissions>, cx: &Context) {
        let inherited = Some(self.profile.options.permissions).filter(|rule| *rule != Permissions::Ask);
        self.profile.options.permissions = requested.or(inherited).unwrap_or(self.get_default_permissions(cx));
    }

    /// Call it when a new session's agent is ready, since only then are its capabilities and its proxy known.
    pub(super) fn check_default_permissions(
        &self,
        capabilities: AgentCapabilities,
        cx: &Context,
    ) -> Result<(), UserError> {
        let has_project_rule = self.find_spawn_project(cx).is_some_and(|project| project.permissions.is_some());
        match self.profile.options.permissions {
            Permissions::Ask => Ok(()),
            rule if !capabilities.configure => {
                let (backend, rule) = (&self.spec.backend, rule.as_str());
                let cause = format!("The `{backend}` backend cannot apply `permissions = \"{rule}\"`.");
                let fix = "Use the `native` backend, or set `permissions` to `ask` for this session.";
                Err(UserError::new(Code::UnsupportedControl, cause, fix))
            }
            // `acp.permissions` also covers sessions that cannot meet the conditions. They ask instead.
            Permissions::Auto if cx.config.permissions == Permissions::Auto && !has_project_rule => Ok(()),
            Permissions::Auto => self.check_auto_available(cx),
            Permissions::Deny | Permissions::Allow => Ok(()),
        }
    }

    /// Stops an idle agent that was started without the proxy, if it can resume. Its next start is behind the proxy, or
    /// fails.
    pub(super) fn prepare_for_auto(&mut self, cx: &mut Context) -> Result<(), UserError> {
        self.check_auto_configured(cx)?;
        match self.data.process {
            ProcessState::Ready(_) if self.data.network.has_proxy => {}
            ProcessState::Ready(capabilities) if capabilities.resume && self.is_idle() => self.stop_agent(None, cx),
            ProcessState::Ready(_) => return self.check_auto_available(cx),
            _ => {}
        }
        Ok(())
    }

    fn check_auto_available(&self, cx: &Context) -> Result<(), UserError> {
        self.check_auto_configured(cx)?;
        let cause = "the running agent was started without the network allowlist";
        let fix = "Send `/acp permissions auto` between turns, or restart the agent with `/new`.";
        if self.data.network.has_proxy { Ok(()) } else { Err(auto_unavailable_error(cause, fix)) }
    }

    fn check_auto_configured(&self, cx: &Context) -> Result<(), UserError> {
        let settings = self.resolve_sandbox_settings(cx);
        let (cause, fix) = if self.worktree().is_none() {
            ("the session has no worktree of its own", "Spawn a session with `--worktree`.")
        } else if !settings.enabled {
            ("the sandbox is disabled", "Set `acp.sandbox.enabled = true`, also for this project and agent.")
        } else if settings.network != NetworkMode::Allowlist {
            ("the network is open", "Set `acp.sandbox.network = \"allowlist\"`, or the same key of the project.")
        } else {
            return Ok(());
        };
        Err(auto_unavailable_error(cause, fix))
    }

    /// Returns `false` if the agent's request must be asked about despite `auto`. The cause is posted once.
    pub(super) fn confirm_auto_approval(&mut self, cx: &mut Context) -> bool {
        let result = self.check_auto_available(cx);
        let was_suspended = std::mem::replace(&mut self.data.network.is_auto_suspended, result.is_err());
        if let (Err(error), false) = (&result, was_suspended) {
            self.end_answer_message(cx);
            self.post_info(format!("{} Requests need approval meanwhile. {}", error.cause, error.fix), cx);
        }
        // Allowing a request may end plan mode, which only an admin may do.
        result.is_ok() && !self.profile.admin_limits.requires_plan_mode()
    }
}

fn auto_unavailable_error(cause: &str, fix: &str) -> UserError {
    UserError::new(Code::PolicyRejected, format!("Permissions `auto` cannot apply: {cause}."), fix)
}
