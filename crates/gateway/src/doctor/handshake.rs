//! Starts an agent as a session would, then stops it. No prompt is sent, so there is no model cost.

use std::time::{Duration, SystemTime};

use threadbound_core::agent::{AgentCapabilities, AgentEvent, AgentExit, StartMode, StopMode};
use threadbound_core::command::Mode;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{AgentId, SessionKey};
use threadbound_core::request::Principal;
use threadbound_core::session::SessionSpec;
use threadbound_core::time::format_duration;
use threadbound_runtime::{AgentSpec, Runtime, RuntimeSession};
use tokio::time::timeout;

use super::sandbox::SandboxCheck;

/// How long the agent survives if the doctor process is killed.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// Short, since the agent has no state to save.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Handshake<'a> {
    pub(super) backend: &'a dyn Runtime,
    pub(super) sandbox: &'a SandboxCheck,
    pub(super) timeout: Duration,
}

enum StartupEvent {
    Ready(AgentCapabilities),
    Failed(UserError),
    Exited(AgentExit),
}

impl Handshake<'_> {
    pub(super) async fn run(&self, agent: AgentSpec) -> Result<AgentCapabilities, UserError> {
        self.backend.health(&agent)?;
        let (mut agent, cwd) = self.sandbox.confine(agent).await?;
        (agent.grace, agent.stop_timeout, agent.acpx.stop_timeout) = (GRACE_PERIOD, STOP_TIMEOUT, STOP_TIMEOUT);
        let key = format!("doctor-{}", SessionKey::derive(agent.id.as_str(), SystemTime::now().into()));
        let mut session = self.backend.ensure_session(&key.into(), &self.build_spec(&agent.id, cwd), None)?;
        session.start(&agent, StartMode::Resume);
        let outcome = match timeout(self.timeout, wait_for_startup_event(&mut *session)).await {
            Ok(StartupEvent::Exited(agent_exit)) => return Err(exited_during_startup_error(&agent.id, &agent_exit)),
            Ok(StartupEvent::Ready(capabilities)) => Ok(capabilities),
            Ok(StartupEvent::Failed(error)) => Err(error),
            Err(_) => Err(startup_timeout_error(&agent.id, self.timeout)),
        };
        if outcome.is_ok() {
            session.delete_state(None);
        }
        session.close(StopMode::Graceful);
        let stderr_tail = timeout(EXIT_TIMEOUT, wait_for_stderr_tail(&mut *session)).await.unwrap_or_default();
        outcome.map_err(|error| if error.detail.is_some() { error } else { error.with_detail(&stderr_tail) })
    }

    fn build_spec(&self, agent: &AgentId, cwd: String) -> SessionSpec {
        SessionSpec {
            agent: agent.clone(),
            backend: self.backend.id(),
            mode: Mode::Oneshot,
            cwd,
            label: None,
            owner: Principal::operator().id(),
            account: None,
        }
    }
}

/// Nothing is stored, so every step is marked as committed immediately.
async fn wait_for_startup_event(session: &mut dyn RuntimeSession) -> StartupEvent {
    loop {
        session.committed();
        for event in session.stream().await {
            match event {
                AgentEvent::Ready { capabilities, .. } => return StartupEvent::Ready(capabilities),
                AgentEvent::StartFailed(failure) => return StartupEvent::Failed(failure.error),
                AgentEvent::Gone(agent_exit) => return StartupEvent::Exited(agent_exit),
                _ => {}
            }
        }
    }
}

async fn wait_for_stderr_tail(session: &mut dyn RuntimeSession) -> String {
    loop {
        if let StartupEvent::Exited(agent_exit) = wait_for_startup_event(session).await {
            return agent_exit.stderr;
        }
    }
}

fn exited_during_startup_error(agent: &AgentId, agent_exit: &AgentExit) -> UserError {
    let cause = format!("The agent `{agent}` {} while it was starting.", agent_exit.description);
    let fix = format!(
        "Run the command in `acp.agents.{agent}` manually. If it is a script, put its interpreter on the gateway's PATH."
    );
    UserError::new(Code::SessionInitFailed, cause, fix).with_detail(&agent_exit.stderr)
}

fn startup_timeout_error(agent: &AgentId, startup_timeout: Duration) -> UserError {
    let cause = format!("The agent `{agent}` was not ready after {}.", format_duration(startup_timeout));
    let fix = format!(
        "Check that the command in `acp.agents.{agent}` implements ACP. If it is only slow, raise `acp.runtime.startupTimeoutMs`."
    );
    UserError::new(Code::SessionInitFailed, cause, fix)
}
