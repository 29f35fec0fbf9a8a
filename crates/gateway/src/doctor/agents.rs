//! Checks the backend and each allowed agent. Only a failure of the default agent is an error.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use threadbound_core::access::roots::CallerKind;
use threadbound_core::error::{Code, UserError};
use threadbound_core::text;
use threadbound_core::view::{Diagnostic, Severity};
use threadbound_runtime::keeper::{KeeperLauncher, ProcessLauncher};
use threadbound_runtime::{Acpx, AgentSpec, Native, Runtime};
use tokio::sync::Mutex;

use super::context::{CheckContext, build_diagnostic};
use super::handshake::Handshake;
use super::sandbox::SandboxCheck;

const MAX_CONCURRENT_CHECKS: usize = 8;
/// Caps `startupTimeoutMs`, since a user is waiting for the result.
const MAX_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// Serializes doctor runs, since the agents that they start count against no concurrency limit.
static CHECK_LOCK: Mutex<()> = Mutex::const_new(());

const MAX_REMOVAL_ATTEMPTS: usize = 10;

/// Retries its removal, which fails if a keeper of an interrupted check writes its exit record meanwhile.
struct ScratchDirectory(tempfile::TempDir);

impl Drop for ScratchDirectory {
    fn drop(&mut self) {
        let _ = (0..MAX_REMOVAL_ATTEMPTS).any(|_| std::fs::remove_dir_all(self.0.path()).is_ok());
    }
}

pub(super) async fn check_agents(context: &CheckContext<'_>) -> Vec<Diagnostic> {
    let _guard = CHECK_LOCK.lock().await;
    // Separate from the gateway's keepers directory, where these keepers would be killed as orphans.
    let directory = match tempfile::Builder::new().prefix("threadbound-doctor-").tempdir() {
        Ok(directory) => ScratchDirectory(directory),
        Err(error) => {
            let text = format!("No agent was checked, because a temporary directory cannot be created: {error}.");
            return vec![Diagnostic::error("agents", text, "Set `TMPDIR` to a writable directory.")];
        }
    };
    let keepers = Arc::new(ProcessLauncher::new(directory.0.path().join("keepers")));
    let mut registry = context.registry.clone();
    registry.register(Arc::new(Native::new(keepers.clone())));
    registry.register(Arc::new(Acpx::new(keepers.clone())));

    let cwd = context.settings.workspace.resolve(None, None, CallerKind::Operator);
    let diagnostics = match registry.require(&context.settings.acp.backend) {
        Ok(backend) => {
            let cwd = cwd.unwrap_or_else(|_| directory.0.path().display().to_string());
            let sandbox = SandboxCheck::new(context.settings, &cwd, directory.0.path());
            check_backend_and_agents(context, &**backend, &sandbox).await
        }
        Err(error) => vec![build_diagnostic(Severity::Error, "backend", error)],
    };
    for incarnation in keepers.list_incarnations() {
        keepers.discard_incarnation(&incarnation).await;
    }
    diagnostics
}

async fn check_backend_and_agents(
    context: &CheckContext<'_>,
    backend: &dyn Runtime,
    sandbox: &SandboxCheck,
) -> Vec<Diagnostic> {
    let catalog = &context.settings.catalog;
    let (mut diagnostics, mut agents) = (Vec::new(), Vec::<(AgentSpec, Severity)>::new());
    match catalog.resolve(None) {
        Ok(default) => agents.push((default, Severity::Error)),
        Err(error) => diagnostics.push(build_diagnostic(Severity::Error, "default agent", error)),
    }
    for id in catalog.list_allowed_agents() {
        match catalog.resolve(Some(id.as_str())) {
            Ok(agent) if agents.iter().any(|(listed, _)| listed.id == agent.id) => {}
            Ok(agent) => agents.push((agent, Severity::Warning)),
            Err(error) => diagnostics.push(build_diagnostic(Severity::Warning, &format!("agent {id}"), error)),
        }
    }
    let mut health_errors = agents.iter().filter_map(|(agent, _)| backend.health(agent).err());
    if let Some(error) =
        health_errors.find(|error| matches!(error.code, Code::BackendMissing | Code::BackendUnavailable))
    {
        return [vec![build_diagnostic(Severity::Error, "backend", error)], diagnostics].concat();
    }
    diagnostics.insert(
        0,
        Diagnostic::ok("backend", format!("New sessions use {}.", text::format_inline_code(backend.id().as_str()))),
    );

    let limits = context.settings.acp.runtime_for(&backend.id());
    let timeout = Duration::from_millis(limits.startup_timeout_ms.get()).min(MAX_STARTUP_TIMEOUT);
    if let Some((agent, _)) = agents.iter().find(|(agent, _)| agent.files.is_some()) {
        diagnostics.extend(sandbox.describe(agent.clone()).await);
    }
    let handshake = Handshake { backend, sandbox, timeout };
    let checks: Vec<_> = agents.into_iter().map(|(agent, severity)| check_agent(&handshake, agent, severity)).collect();
    diagnostics.extend(stream::iter(checks).buffered(MAX_CONCURRENT_CHECKS).collect::<Vec<_>>().await);
    diagnostics
}

async fn check_agent(handshake: &Handshake<'_>, agent: AgentSpec, severity: Severity) -> Diagnostic {
    let subject = format!("agent {}", agent.id);
    let default_note = if severity == Severity::Error { " It is the default." } else { "" };
    match handshake.run(agent).await {
        Ok(capabilities) if capabilities.resume => {
            Diagnostic::ok(subject, format!("It starts and opens a session.{default_note}"))
        }
        Ok(_) => Diagnostic::warning(
            subject,
            format!("It starts, but cannot resume: a session loses its context when its process ends.{default_note}"),
            "Use a version of the agent that supports `session/load` or `session/resume`.",
        ),
        Err(error) => {
            build_diagnostic(severity, &subject, UserError { cause: format!("{}{default_note}", error.cause), ..error })
        }
    }
}
