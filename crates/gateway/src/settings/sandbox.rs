//! Tells the runtime which project a session belongs to, and which of the gateway's files its sandbox must hide.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use threadbound_core::access::roots::WorkspaceRoots;
use threadbound_core::config::{Acp, Engine};
use threadbound_core::error::UserError;
use threadbound_core::id::{BackendId, SessionKey};
use threadbound_core::sandbox::GatewayPaths;
use threadbound_core::session::Session;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::setup::CommandTarget;
use threadbound_runtime::{Acpx, AgentSpec, Native, SandboxTarget, sandbox};

use crate::state_dir::get_agents_directory;

pub(crate) const SESSION_ATTACHMENTS_PREFIX: &str = "session-";

/// Where a session works.
#[derive(Clone)]
pub(crate) struct SessionLocation {
    cwd: PathBuf,
    /// For a worktree, the corresponding directory of the checkout that it was created from. Otherwise `cwd`.
    origin: PathBuf,
    /// The project that the session was spawned in, which its directory may have left.
    project: Option<String>,
    /// The worktree has code from a fork.
    pub(crate) is_untrusted: bool,
    /// The session is a reviewer.
    pub(super) is_read_only: bool,
}

impl SessionLocation {
    pub(crate) fn new(cwd: &str, worktree: Option<&Worktree>, project: Option<String>) -> Self {
        let cwd = PathBuf::from(cwd);
        let origin = worktree
            .and_then(|worktree| Some(Path::new(&worktree.repository).join(cwd.strip_prefix(&worktree.path).ok()?)));
        let is_untrusted = worktree.is_some_and(|worktree| worktree.source.is_untrusted);
        Self { origin: origin.unwrap_or_else(|| cwd.clone()), cwd, project, is_untrusted, is_read_only: false }
    }

    pub(crate) fn from_directory(cwd: &str) -> Self {
        Self::new(cwd, None, None)
    }

    pub(crate) fn from_session(session: &Session) -> Self {
        let worktree = session.profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref());
        let worktree = worktree.or(session.profile.role.as_ref().and_then(|role| role.reviewed_worktree.as_ref()));
        let location = Self::new(&session.spec.cwd, worktree, session.profile.project.clone());
        Self { is_read_only: session.profile.is_read_only(), ..location }
    }

    pub(crate) fn from_target(target: &CommandTarget) -> Self {
        Self::new(&target.cwd, target.worktree.as_ref(), target.project.clone())
    }

    pub(crate) fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The directory decides, so that `--cwd` neither evades a project's restrictions nor takes its grants elsewhere.
    /// Blocks.
    pub(super) fn find_project<'a>(&self, acp: &'a Acp) -> Option<&'a str> {
        let candidates = acp.projects.iter().filter_map(|(name, project)| {
            let directory = project.cwd.canonicalize().ok().filter(|directory| self.origin.starts_with(directory))?;
            Some((directory, self.project.as_ref() == Some(name), name.as_str()))
        });
        // A project may be in a linked worktree, from which `origin` leads to the main checkout instead.
        let named_project = acp.projects.get_key_value(self.project.as_deref().unwrap_or_default());
        let named_project = named_project.filter(|_| self.origin != self.cwd).map(|(name, _)| name.as_str());
        candidates.max().map(|(_, _, name)| name).or(named_project)
    }
}

/// Holds the sessions' snapshots and attachments. If sessions can move between nodes, it is on their shared storage.
pub(crate) fn get_data_directory(acp: &Acp, workspace: &WorkspaceRoots, state_directory: &Path) -> PathBuf {
    match acp.control_plane.shared_storage && acp.control_plane.store == Engine::Postgres {
        true => workspace.worktree_directory().join(".threadbound"),
        false => state_directory.into(),
    }
}

pub(crate) fn get_snapshots_directory(data_directory: &Path) -> PathBuf {
    data_directory.join("git")
}

pub(crate) fn get_attachments_directory(data_directory: &Path) -> PathBuf {
    get_agents_directory(data_directory).join("files")
}

/// The only part of `attachments_directory` that the session's sandbox exposes.
pub(crate) fn get_session_attachments_directory(attachments_directory: &Path, session: &SessionKey) -> PathBuf {
    let digest = hex::encode(&Sha256::digest(session.as_str())[..8]);
    attachments_directory.join(format!("{SESSION_ATTACHMENTS_PREFIX}{digest}"))
}

pub(crate) fn list_gateway_paths(
    acp: &Acp,
    workspace: &WorkspaceRoots,
    state_directory: &Path,
    session: &SessionKey,
) -> GatewayPaths {
    let data_directory = get_data_directory(acp, workspace, state_directory);
    let mut store = vec![state_directory.with_extension(""), state_directory.to_owned(), data_directory.clone()];
    store.dedup();
    let store = store.into_iter().filter_map(|path| std::path::absolute(path).ok());
    GatewayPaths {
        private_paths: store.chain(acp.private_files.iter().cloned()).collect(),
        workspace_roots: workspace.roots().to_vec(),
        worktrees_directory: workspace.worktree_directory().to_owned(),
        tools_socket: get_agents_directory(state_directory).join("tools.sock"),
        attachments_directory: get_session_attachments_directory(&get_attachments_directory(&data_directory), session),
        caches_directory: state_directory.join("caches"),
    }
}

/// A custom backend starts its agents itself, so they get no sandbox. Blocks.
pub(crate) fn confine_agent(
    agent: &mut AgentSpec,
    acp: &Acp,
    backend: &BackendId,
    location: &SessionLocation,
    gateway: GatewayPaths,
) -> Result<(), UserError> {
    let uses_acpx = backend.as_str() == Acpx::ID;
    if !uses_acpx && backend.as_str() != Native::ID {
        return Ok(());
    }
    let project = location.find_project(acp);
    agent.confine(SandboxTarget {
        config: acp,
        project,
        cwd: &location.cwd,
        uses_acpx,
        is_read_only: location.is_read_only,
        gateway,
    })
}

/// Runs the probe in the background, so that the first agent does not wait for it.
pub(crate) fn start_probe(acp: &Acp) {
    if acp.sandbox.enabled {
        // A failure is reported to whoever starts an agent that needs a sandbox.
        let _ = std::thread::Builder::new().name("sandbox-probe".into()).spawn(sandbox::detect_support);
    }
}
