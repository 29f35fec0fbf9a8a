//! Creates and sets up a worktree, and runs a project's check. Each step may be a repeat.

use std::path::{Path, PathBuf};

use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::session::{ProjectJob, ProjectJobResult};
use threadbound_core::workspace::setup::{CommandOutcome, CommandTarget};
use threadbound_git::SetupPlan;
use threadbound_runtime::keeper::Launch;

use super::sandboxed_command::{CommandRunner, SandboxedCommand};
use crate::settings::handle::SettingsHandle;
use crate::settings::sandbox::SessionLocation;

#[derive(new)]
pub(super) struct ProjectJobRunner {
    settings: SettingsHandle,
    commands: CommandRunner,
}

impl ProjectJobRunner {
    pub(super) async fn run(
        &self,
        session: &SessionKey,
        target: &CommandTarget,
        job: ProjectJob,
    ) -> Result<ProjectJobResult, UserError> {
        let settings = self.settings.get();
        Ok(match job {
            ProjectJob::CreateWorktree(worktree) => {
                let options = settings.build_create_options(&target.agent, &worktree).await;
                ProjectJobResult::Created(Box::new(settings.git.create_worktree(session, &worktree, options).await?))
            }
            ProjectJob::SetUp { number, command } => {
                ProjectJobResult::Finished(self.set_up(session, target, number, command).await?)
            }
            ProjectJob::ReadTree => {
                ProjectJobResult::TreeRead(settings.git.get_working_tree(session, Path::new(&target.cwd)).await?)
            }
            ProjectJob::Check { number, command } => {
                let (command, directory) = self.prepare_command(session, target, number, command).await;
                // Many test runners otherwise watch for changes, and never exit.
                let command = SandboxedCommand { env: vec![("CI".into(), "true".into())], ..command };
                let outcome = self.commands.run_with(command, |launch| launch.cwd = directory).await;
                self.commands.stop_commands(session).await;
                ProjectJobResult::Finished(outcome?)
            }
            ProjectJob::Stop => {
                self.commands.stop_commands(session).await;
                let outcome = CommandOutcome::from_failure("was stopped");
                if let SetupPlan::Pending { filter_script: Some(_), .. } = settings.git.plan_setup(session).await? {
                    check_filter_outcome(outcome.clone())?;
                }
                settings.git.finish_setup(session, outcome.clone()).await?;
                ProjectJobResult::Finished(outcome)
            }
        })
    }

    /// Fails if the worktree's files are unusable. A failure of `command` is only an outcome.
    pub(super) async fn set_up(
        &self,
        session: &SessionKey,
        target: &CommandTarget,
        number: u64,
        command: Option<String>,
    ) -> Result<CommandOutcome, UserError> {
        let git = self.settings.get().git.clone();
        let (filter_script, hooks_directory, scratch_config) = match git.plan_setup(session).await? {
            SetupPlan::Finished(outcome) => {
                self.commands.stop_commands(session).await;
                return Ok(outcome);
            }
            SetupPlan::Pending { filter_script, hooks_directory, scratch_config } => {
                (filter_script, hooks_directory, scratch_config)
            }
        };
        if let Some(script) = filter_script {
            let (command, _) = self.prepare_command(session, target, number, script).await;
            check_filter_outcome(self.commands.run(command).await?)?;
            git.finish_filters(session).await?;
        }
        let mut outcome = CommandOutcome::default();
        if let Some(script) = command {
            let (command, directory) = self.prepare_command(session, target, number, script).await;
            let allow_hook_installer = |launch: &mut Launch| {
                launch.cwd = directory;
                if let Some(sandbox) = &mut launch.sandbox {
                    sandbox.request.settings.write_paths.extend(hooks_directory);
                    launch.env.insert("GIT_CONFIG".into(), scratch_config.display().to_string());
                }
            };
            outcome = self.commands.run_with(command, allow_hook_installer).await?;
            outcome.output = self.settings.get().redactor.redact(&outcome.output).into_owned();
        }
        // The keeper holds the outcome until it is recorded, so that a crash does not run the command again.
        let result = git.finish_setup(session, outcome.clone()).await;
        self.commands.stop_commands(session).await;
        result.map(|()| outcome)
    }

    /// Also returns the project's directory in the session's worktree, or else the session's directory.
    async fn prepare_command(
        &self,
        session: &SessionKey,
        target: &CommandTarget,
        number: u64,
        script: String,
    ) -> (SandboxedCommand, PathBuf) {
        let (settings, checked_target) = (self.settings.get(), target.clone());
        let (timeout, directory) =
            settings.check_paths(move |settings| settings.locate_commands(&checked_target)).await;
        let (session, agent, location) = (session.clone(), target.agent.clone(), SessionLocation::from_target(target));
        (SandboxedCommand { session, number, agent, location, script, env: Vec::new(), timeout }, directory)
    }
}

fn check_filter_outcome(CommandOutcome { failure, output, .. }: CommandOutcome) -> Result<(), UserError> {
    let Some(failure) = failure else { return Ok(()) };
    let cause =
        format!("A git filter of the repository's config {failure} in the worktree, so its files are not decoded.");
    let fix = "Add the filter's program and keys to `acp.sandbox.readPaths`, or spawn with `--worktree=no`.";
    Err(UserError::new(Code::SessionInitFailed, cause, fix).with_detail(&output))
}
