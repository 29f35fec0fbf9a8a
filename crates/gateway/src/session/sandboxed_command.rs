//! Runs a shell script in a session's sandbox. A repeat after a crash attaches to the script that is still running.

use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{AgentId, SessionKey};
use threadbound_core::workspace::setup::CommandOutcome;
use threadbound_runtime::keeper::{self, Launch};
use threadbound_store::Store;
use threadbound_store::tables::host_grants;

use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;
use crate::settings::sandbox::SessionLocation;

/// How often a command is started, if something other than itself ends it.
const MAX_ATTEMPTS: usize = 3;

#[derive(Clone)]
pub(crate) struct SandboxedCommand {
    pub(crate) session: SessionKey,
    /// The same for a repeat, and different for each other command of the session.
    pub(crate) number: u64,
    pub(crate) agent: AgentId,
    pub(crate) location: SessionLocation,
    pub(crate) script: String,
    /// Added to the agent's environment.
    pub(crate) env: Vec<(String, String)>,
    pub(crate) timeout: Option<Duration>,
}

#[derive(Clone, new)]
pub(crate) struct CommandRunner {
    store: Store,
    settings: SettingsHandle,
}

impl CommandRunner {
    pub(crate) async fn run(&self, command: SandboxedCommand) -> Result<CommandOutcome, UserError> {
        let session = command.session.clone();
        let outcome = self.run_with(command, |_| {}).await;
        self.stop_commands(&session).await;
        outcome
    }

    /// `adjust` may change the launch's directory, environment and sandbox. A repeat returns the same outcome, until
    /// [`Self::stop_commands`].
    pub(super) async fn run_with(
        &self,
        command: SandboxedCommand,
        adjust: impl FnOnce(&mut Launch) + Send,
    ) -> Result<CommandOutcome, UserError> {
        let settings = self.settings.get();
        let launcher = settings.keeper_launcher.clone().ok_or_else(|| {
            let cause = "This gateway has no keepers, so it cannot run a project's commands.";
            UserError::new(Code::UnsupportedControl, cause, "Start it with `Gateway::builder`.")
        })?;
        let planned_command = command.clone();
        let mut launch = settings.check_paths(move |settings| build_launch(settings, planned_command)).await?;
        if let Some(sandbox) = &mut launch.sandbox
            && let Some(proxy_policy) = &mut sandbox.proxy_policy
            && let Some(project) = sandbox.project.clone()
        {
            proxy_policy.rules.approved = self.store.read(move |tx| host_grants::list_hosts(tx, project)).await?;
        }
        adjust(&mut launch);
        for _ in 0..MAX_ATTEMPTS {
            if self.settings.get_runtime_config().halted {
                // The next gateway runs it.
                return pending().await;
            }
            let run =
                keeper::run_command(&*launcher, &command.session, command.number, launch.clone(), command.timeout);
            if let Some(outcome) = run.await {
                return Ok(outcome);
            }
        }
        Ok(CommandOutcome::from_failure(&format!("was killed from outside {MAX_ATTEMPTS} times")))
    }

    pub(super) async fn stop_commands(&self, session: &SessionKey) {
        if let Some(launcher) = self.settings.get().keeper_launcher.clone() {
            keeper::discard_commands(&*launcher, session).await;
        }
    }
}

/// Blocks.
fn build_launch(settings: &Settings, command: SandboxedCommand) -> Result<Launch, UserError> {
    let SandboxedCommand { session, agent, location, script, env: extra_env, .. } = command;
    let mut agent = settings.resolve_command_sandbox(&agent, &session, &location)?;
    if location.is_untrusted {
        // A fork's scripts get no credential, such as the model's key.
        agent.env.retain(|_, value| settings.redactor.redact(value) == value.as_str());
    }
    Ok(Launch {
        program: PathBuf::from(keeper::SHELL),
        args: keeper::build_shell_arguments(&script),
        env: agent.env.into_iter().chain([("NO_COLOR".into(), "1".into())]).chain(extra_env).collect(),
        cwd: location.cwd().into(),
        grace_period: agent.grace,
        stop_timeout: agent.stop_timeout,
        sandbox: agent.sandbox,
    })
}
