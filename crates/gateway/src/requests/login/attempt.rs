//! Runs one login in a scratch directory and in the agent's sandbox, within its timeouts.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use threadbound_core::error::UserError;
use threadbound_core::login::{LOGIN_TIMEOUT, LoginOutcome, LoginPrompt, login_failed_error};
use threadbound_core::time::format_duration;
use threadbound_runtime::keeper::{KeeperLauncher, ProcessLauncher};
use threadbound_runtime::{AgentSpec, Login, Native};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::settings::Settings;
use crate::settings::sandbox::{SessionLocation, confine_agent};

/// How long the agent may take to start and to name a URL.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(crate) enum LoginState {
    Starting,
    Waiting(LoginPrompt),
    /// With the text for the user.
    Finished(Result<String, UserError>),
}

pub(super) struct Attempt {
    pub(super) settings: Arc<Settings>,
    pub(super) agent: AgentSpec,
    pub(super) method: Option<String>,
    pub(super) state: watch::Sender<LoginState>,
    pub(super) codes: mpsc::Receiver<String>,
    /// Completes when a newer login of the agent replaces this one.
    pub(super) replaced: oneshot::Receiver<()>,
}

impl Attempt {
    pub(super) async fn run(mut self) -> Result<LoginOutcome, UserError> {
        let (id, hint) = (self.agent.id.clone(), self.agent.login.clone());
        let build_error = |reason: &str| login_failed_error(&id, hint.as_deref(), reason);
        // The keepers' spools hold the URL and the code, so they are not in the state directory.
        let directory = tempfile::Builder::new().prefix("threadbound-login-").tempdir();
        let directory =
            directory.map_err(|error| build_error(&format!("no temporary directory was created ({error})")))?;
        let (path, agent) = (directory.path().to_owned(), self.agent);
        let agent = self.settings.check_paths(move |settings| confine_for_login(settings, agent, &path)).await?;

        let launcher = ProcessLauncher::new(directory.path().join("keepers"));
        let show_prompt = |prompt| drop(self.state.send_replace(LoginState::Waiting(prompt)));
        let login = Login { launcher: &launcher, agent: &agent, cwd: directory.path(), show_prompt: &show_prompt };
        let mut states = self.state.subscribe();
        let wait_for_timeout = async {
            let wait_for_prompt =
                async { drop(states.wait_for(|state| matches!(state, LoginState::Waiting(_))).await) };
            if timeout(PROMPT_TIMEOUT, wait_for_prompt).await.is_err() {
                return format!("it asked for no URL to be opened within {}", format_duration(PROMPT_TIMEOUT));
            }
            sleep(LOGIN_TIMEOUT).await;
            format!("it was not completed within {}", format_duration(LOGIN_TIMEOUT))
        };
        let result = tokio::select! {
            result = login.run(self.method.as_deref(), &mut self.codes) => result,
            reason = wait_for_timeout => Err(build_error(&reason)),
            _ = &mut self.replaced => Err(build_error("a newer login has replaced it")),
        };
        for incarnation in launcher.list_incarnations() {
            launcher.discard_incarnation(&incarnation).await;
        }
        let state = self.state.borrow().clone();
        let redact = |text: &str| {
            let text = self.settings.redactor.redact(text).into_owned();
            if let LoginState::Waiting(prompt) = &state { prompt.redact(&text) } else { text }
        };
        result.map_err(|error| error.map_text(redact))
    }
}

/// Blocks.
fn confine_for_login(settings: &Settings, mut agent: AgentSpec, directory: &Path) -> Result<AgentSpec, UserError> {
    agent.allow_login_writes();
    agent.resolve_programs();
    let location = SessionLocation::from_directory(&directory.display().to_string());
    confine_agent(&mut agent, &settings.acp, &Native::ID.into(), &location, settings.list_scratch_paths(directory))?;
    Ok(agent)
}
