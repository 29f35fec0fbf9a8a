//! Restricts agents' working directories to the workspace roots, with symlinks resolved.

use std::path::{Path, PathBuf};

use crate::config::Acp;
use crate::error::{Code, UserError};
use crate::text;

/// The only access to the file system: the canonical form of a path, or `None` if it is not a directory.
pub type ResolveDirectory = fn(&Path) -> Option<PathBuf>;

pub struct WorkspaceRoots {
    default_cwd: PathBuf,
    roots: Vec<PathBuf>,
    worktree_directory: PathBuf,
    home: Option<PathBuf>,
    /// The only root is the gateway's startup directory.
    has_implicit_root: bool,
    resolve_directory: ResolveDirectory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerKind {
    Operator,
    Platform,
}

impl WorkspaceRoots {
    pub fn new(
        acp: &Acp,
        startup_directory: &Path,
        home: Option<PathBuf>,
        state_directory: &Path,
        resolve_directory: ResolveDirectory,
    ) -> Self {
        let projects = acp.projects.values().map(|project| project.cwd.clone());
        let roots: Vec<_> = acp.workspace_roots.iter().cloned().chain(projects).collect();
        let mut this = Self {
            default_cwd: acp.default_cwd.clone().unwrap_or_else(|| startup_directory.to_owned()),
            has_implicit_root: roots.is_empty() && acp.default_cwd.is_none(),
            roots,
            worktree_directory: get_worktree_directory(acp, state_directory),
            home,
            resolve_directory,
        };
        if let Some(first_root) = this.roots.first()
            && acp.default_cwd.is_none()
            && !this.is_under(startup_directory, &this.roots)
        {
            this.default_cwd = first_root.clone();
        }
        if acp.workspace_roots.is_empty() && !this.roots.contains(&this.default_cwd) {
            this.roots.insert(0, this.default_cwd.clone());
        }
        this
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub fn worktree_directory(&self) -> &Path {
        &self.worktree_directory
    }

    /// A relative `requested_path` is resolved against `base_directory`, or else against the default directory.
    pub fn resolve(
        &self,
        base_directory: Option<&Path>,
        requested_path: Option<&str>,
        caller_kind: CallerKind,
    ) -> Result<String, UserError> {
        if caller_kind == CallerKind::Platform && self.has_implicit_root && self.contains_home(&self.default_cwd) {
            let cause = format!(
                "The default working directory {} is or contains the home directory, so chat may not use it.",
                format_path(&self.default_cwd)
            );
            let fix = "Set `acp.workspaceRoots`, or start the gateway in a project's directory.";
            return Err(UserError::new(Code::PolicyRejected, cause, fix));
        }
        let base_directory = base_directory.unwrap_or(&self.default_cwd);
        let path = requested_path
            .map_or_else(|| base_directory.to_owned(), |path| base_directory.join(self.expand_tilde(path)));
        // One error for missing and forbidden, so that chat users cannot probe the rest of the disk.
        self.resolve_to_string(&path).filter(|canonical| self.is_under(Path::new(canonical), &self.roots)).ok_or_else(
            || {
                let roots: Vec<String> = self.roots.iter().map(|root| format_path(root)).collect();
                let cause = format!("{} is not a directory under {}.", format_path(&path), roots.join(" or "));
                UserError::new(
                    Code::PolicyRejected,
                    cause,
                    "Choose a directory under a root, or add it to `acp.workspaceRoots`.",
                )
            },
        )
    }

    /// The directory that an API client's own working directory `cwd` gives a new session, if any. `is_local` means that
    /// the client is on the control socket. `channel_has_project` is set if the session gets a thread.
    pub fn resolve_caller_cwd(
        &self,
        cwd: &str,
        is_local: bool,
        channel_has_project: Option<bool>,
    ) -> Result<Option<String>, UserError> {
        // If the config names no directory, the operator may use any, as a gateway that was started there would.
        let canonical = match self.resolve(None, Some(cwd), CallerKind::Operator) {
            Err(error) if !is_local => return Err(error),
            Err(_) if self.has_implicit_root => self.resolve_to_string(Path::new(cwd)),
            result => result.ok(),
        };
        Ok(match channel_has_project {
            None => canonical,
            Some(true) => None,
            Some(false) => self.resolve(None, Some(cwd), CallerKind::Platform).ok(),
        })
    }

    /// Whether a stored session may still use `cwd`. The operator's own sessions stay valid wherever a later gateway is
    /// started.
    pub fn check_session_cwd(&self, cwd: &str, caller_kind: CallerKind) -> Result<(), UserError> {
        let problem = match caller_kind {
            _ if (self.resolve_directory)(Path::new(cwd)).is_none() => "no longer exists",
            _ if self.is_under(Path::new(cwd), std::slice::from_ref(&self.worktree_directory)) => return Ok(()),
            CallerKind::Platform if self.resolve(None, Some(cwd), caller_kind).is_err() => {
                "is not under `acp.workspaceRoots`"
            }
            _ => return Ok(()),
        };
        let cause = format!("This session's working directory {} {problem}.", format_path(Path::new(cwd)));
        Err(UserError::new(Code::StaleBinding, cause, "Restore it, or `/acp close` the session and spawn another."))
    }

    fn resolve_to_string(&self, path: &Path) -> Option<String> {
        (self.resolve_directory)(path)?.into_os_string().into_string().ok()
    }

    fn expand_tilde(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.into(),
        }
    }

    /// Returns `true` for `/`, the home directory, or any ancestor of it.
    fn contains_home(&self, directory: &Path) -> bool {
        directory.parent().is_none()
            || self.home.as_ref().is_some_and(|home| self.is_under(home, &[directory.to_owned()]))
    }

    fn is_under(&self, path: &Path, roots: &[PathBuf]) -> bool {
        let Some(path) = (self.resolve_directory)(path) else { return false };
        roots.iter().filter_map(|root| (self.resolve_directory)(root)).any(|root| path.starts_with(root))
    }
}

/// Gives each project that has a `url` a directory beside the worktrees. Nothing is checked out there.
pub fn assign_clone_directories(acp: &mut Acp, state_directory: &Path) {
    let parent = get_worktree_directory(acp, state_directory).join(".repositories");
    for (name, project) in acp.projects.iter_mut().filter(|(_, project)| project.url.is_some()) {
        (project.cwd, project.worktree) = (parent.join(name), true);
    }
}

fn get_worktree_directory(acp: &Acp, state_directory: &Path) -> PathBuf {
    acp.worktree_dir.clone().unwrap_or_else(|| state_directory.with_extension("worktrees"))
}

fn format_path(path: &Path) -> String {
    text::format_inline_code(&text::truncate(&path.to_string_lossy(), 300))
}
