//! Puts the agents that are checked in their sandboxes, and reports what those enforce.

use std::path::{Path, PathBuf};

use threadbound_core::config::Acp;
use threadbound_core::error::UserError;
use threadbound_core::sandbox::{Access, GatewayPaths, Mechanism, Policy};
use threadbound_core::text;
use threadbound_core::view::Diagnostic;
use threadbound_runtime::AgentSpec;
use threadbound_runtime::sandbox::{SandboxSpec, preview_policy};
use threadbound_runtime::util::blocking;

use crate::settings::Settings;
use crate::settings::sandbox::{SessionLocation, confine_agent};

const SUBJECT: &str = "sandbox";
const MAX_LISTED_PATHS: usize = 30;

/// Builds a sandbox like a session's, except that its caches and attachments are in a scratch directory.
#[derive(Clone)]
pub(super) struct SandboxCheck {
    acp: Acp,
    gateway: GatewayPaths,
    cwd: String,
    scratch_directory: PathBuf,
}

impl SandboxCheck {
    pub(super) fn new(settings: &Settings, cwd: &str, scratch_directory: &Path) -> Self {
        let gateway = settings.list_scratch_paths(scratch_directory);
        Self { acp: settings.acp.clone(), gateway, cwd: cwd.into(), scratch_directory: scratch_directory.into() }
    }

    /// Returns the confined agent, and its directory. That is the scratch directory if the sandbox rejects the default one,
    /// which may only be where `doctor` was run.
    pub(super) async fn confine(&self, mut agent: AgentSpec) -> Result<(AgentSpec, String), UserError> {
        let check = self.clone();
        blocking::run(move || {
            agent.enable_login_check();
            let fallback = || check.confine_in(agent.clone(), &check.scratch_directory.display().to_string());
            check.confine_in(agent.clone(), &check.cwd).or_else(|_| fallback())
        })
        .await
    }

    /// Returns nothing if `agent` needs no sandbox.
    pub(super) async fn describe(&self, agent: AgentSpec) -> Option<Diagnostic> {
        let check = self.clone();
        agent.files.as_ref()?;
        blocking::run(move || {
            let diagnostic = check.confine_in(agent, &check.cwd).and_then(|(agent, _)| match &agent.sandbox {
                Some(spec) => Ok(describe_policy(&agent, spec, &preview_policy(spec, &agent.env)?)),
                None => Ok(Diagnostic::ok(
                    SUBJECT,
                    format!("It is off for `{}`, which can access all your files.", agent.id),
                )),
            });
            Some(diagnostic.unwrap_or_else(|error| Diagnostic::warning(SUBJECT, error.cause, error.fix)))
        })
        .await
    }

    fn confine_in(&self, mut agent: AgentSpec, cwd: &str) -> Result<(AgentSpec, String), UserError> {
        let location = SessionLocation::from_directory(cwd);
        confine_agent(&mut agent, &self.acp, &self.acp.backend, &location, self.gateway.clone())?;
        Ok((agent, cwd.into()))
    }
}

fn describe_policy(agent: &AgentSpec, spec: &SandboxSpec, policy: &Policy) -> Diagnostic {
    let list_paths = |expected: Access| {
        let is_listed = |path: &&PathBuf| {
            let inherited = path.parent().map(|parent| policy.get_access(parent));
            policy.get_access(path) == expected
                && inherited != Some(expected)
                && !path.starts_with(&spec.request.gateway.caches_directory)
        };
        let (system, own): (Vec<_>, Vec<_>) =
            policy.rules.keys().filter(is_listed).partition(|path| path.starts_with("/etc"));
        // Landlock may need a rule for each entry of `/etc`.
        let system = (!system.is_empty()).then(|| "`/etc`".to_owned());
        let paths = own.iter().map(|path| text::format_inline_code(&path.to_string_lossy()));
        let mut paths: Vec<String> = system.into_iter().chain(paths).collect();
        if paths.len() > MAX_LISTED_PATHS {
            let omitted_count = paths.split_off(MAX_LISTED_PATHS).len();
            paths.push(format!("and {omitted_count} more"));
        }
        paths.join(", ")
    };
    let text = format!(
        "`{}` runs in {}. A probe confirmed that it denies access. Writable: {}, and private caches. Read-only: {}. Grant \
         other paths with `acp.sandbox.readPaths` and `writePaths`.",
        agent.id,
        spec.to_enforcement(),
        list_paths(Access::Write),
        list_paths(Access::Read),
    );
    if spec.support.mechanism != Mechanism::Landlock {
        return Diagnostic::ok(SUBJECT, text);
    }
    let sockets =
        if spec.support.blocks_unix_sockets() { " On this kernel, agents can create no Unix socket." } else { "" };
    let limits = "Landlock cannot protect git hooks, git config or agent settings inside a writable directory.";
    let fix = "Install the package `bubblewrap` and allow user namespaces, then restart the gateway.";
    Diagnostic::warning(SUBJECT, format!("{text} {limits}{sockets}"), fix)
}
