//! Applies a project's keys to its worktrees and commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use threadbound_core::config::Project;
use threadbound_core::error::UserError;
use threadbound_core::forge::Endpoint;
use threadbound_core::id::{AgentId, SessionKey};
use threadbound_core::sandbox::{self, AgentFiles};
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::setup::CommandTarget;
use threadbound_git::{CreateOptions, PlanOptions, RemoteCredentials};
use threadbound_runtime::sandbox::detect_support;
use threadbound_runtime::{AgentSpec, Native};

use super::Settings;
use super::sandbox::{SessionLocation, confine_agent, list_gateway_paths};

impl Settings {
    /// Creates the repositories of the projects that have a `url`, without the network.
    pub(crate) async fn initialize_clones(&self) {
        for (name, project) in &self.acp.projects {
            let Some(url) = &project.url else { continue };
            if let Err(error) = self.git.initialize_clone(&project.cwd, url).await {
                tracing::warn!(project = name, %error, "a project's repository cannot be created");
            }
        }
    }

    /// Returns a new worktree of the repository that holds `cwd`, and the directory in it that corresponds to `cwd`.
    /// `project` is preferred among the projects that share a directory.
    pub(crate) async fn plan_worktree(
        self: &Arc<Self>,
        key: &SessionKey,
        cwd: &str,
        project: Option<String>,
        options: PlanOptions,
    ) -> Result<(Worktree, String), UserError> {
        let name = self.find_project_name(SessionLocation::new(cwd, None, project)).await;
        let default_base = self.get_project(name.as_deref()).and_then(|project| project.base_branch.clone());
        let options = PlanOptions { default_base, topic: self.redactor.redact(&options.topic).into_owned(), ..options };
        let parent = self.workspace.worktree_directory();
        let (mut worktree, worktree_cwd) =
            self.git.plan_worktree(Path::new(cwd), parent, key.as_str(), options).await?;
        worktree.source.project = match name {
            Some(name) => Some(name),
            // `cwd` is in another worktree, as for a child session.
            None => self.find_project_name(SessionLocation::new(&worktree_cwd, Some(&worktree), None)).await,
        };
        Ok((worktree, worktree_cwd))
    }

    pub(crate) async fn find_project_name(self: &Arc<Self>, location: SessionLocation) -> Option<String> {
        self.check_paths(move |settings| location.find_project(&settings.acp).map(str::to_owned)).await
    }

    pub(crate) fn get_project(&self, name: Option<&str>) -> Option<&Project> {
        self.acp.projects.get(name?)
    }

    pub(crate) async fn build_create_options(self: &Arc<Self>, agent: &AgentId, worktree: &Worktree) -> CreateOptions {
        let name = worktree.source.project.as_deref();
        let project = self.get_project(name).cloned().unwrap_or_default();
        let is_sandboxed = sandbox::resolve_settings(&self.acp, agent, name).enabled
            && self.check_paths(|_| matches!(detect_support(), Ok(Some(_)))).await;
        CreateOptions {
            copy_patterns: project.copy_files,
            setup_command: project.setup_command,
            credentials: self.get_remote_credentials(name),
            is_sandboxed,
            is_managed_clone: project.url.is_some(),
            is_warm: false,
        }
    }

    /// The token of the project's forge, for the repositories on that forge.
    pub(crate) fn get_remote_credentials(&self, project: Option<&str>) -> Option<RemoteCredentials> {
        let name = self.get_project(project)?.forge.as_ref()?;
        let endpoint = Endpoint::from_config(name, self.acp.forges.get(name)?).ok()?;
        let authorization = endpoint.build_git_authorization().expose().into();
        Some(RemoteCredentials { url_prefix: format!("{}/", endpoint.format_web_root()), authorization })
    }

    /// Returns the timeout of the project's commands, and the directory that they run in. Blocks.
    pub(crate) fn locate_commands(&self, target: &CommandTarget) -> (Option<Duration>, PathBuf) {
        let name = SessionLocation::from_target(target).find_project(&self.acp);
        let project = self.get_project(name).cloned().unwrap_or_default();
        let directory = target.worktree.as_ref().and_then(|worktree| {
            let directory = project.cwd.canonicalize().ok()?;
            Some(Path::new(&worktree.path).join(directory.strip_prefix(&worktree.repository).ok()?))
        });
        (project.command_timeout_minutes.0, directory.unwrap_or_else(|| target.cwd.clone().into()))
    }

    /// The environment and the sandbox of the session's agent, without that agent's login and state. Blocks.
    pub(crate) fn resolve_command_sandbox(
        &self,
        agent: &AgentId,
        session: &SessionKey,
        location: &SessionLocation,
    ) -> Result<AgentSpec, UserError> {
        let mut agent = self.catalog.resolve(Some(agent.as_str()))?;
        // This also confines the commands of an agent that needs no sandbox itself.
        agent.files = Some(AgentFiles::default());
        let paths = list_gateway_paths(&self.acp, &self.workspace, &self.state_directory, session);
        confine_agent(&mut agent, &self.acp, &Native::ID.into(), location, paths)?;
        Ok(agent)
    }
}
