//! What one agent process and its descendants may access.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Least access first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    /// An empty writable directory that is discarded with the agent. Only bubblewrap has it.
    Private,
    /// The agent may connect to the Unix sockets in this directory.
    Connect,
    /// Includes execution.
    Read,
    Write,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// The rule of the nearest ancestor applies to a path, and [`Access::Hidden`] if it has none. No key contains a
    /// symlink. For Landlock, no rule grants less than that of an ancestor.
    pub rules: BTreeMap<PathBuf, Access>,
    /// Symlinks in hidden directories that lead to granted paths, with their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Missing paths that need a rule, to be created first: a file with this text, or a directory for `None`.
    pub placeholders: BTreeMap<PathBuf, Option<String>>,
    /// The read-only git directory that the session's worktree shares. Git locks its `packed-refs` to delete any ref.
    pub shared_git_directory: Option<PathBuf>,
    /// Overrides the agent's environment.
    pub env: BTreeMap<String, String>,
    /// Files to write in the project's cache, with their text. Agents can plant symlinks there, so only a confined
    /// process may write them.
    pub cache_files: BTreeMap<PathBuf, String>,
    /// Paths that take effect outside the sandbox, but that the mechanism cannot keep the agent from writing.
    pub audited_paths: BTreeSet<PathBuf>,
    /// The git directory whose branches the agent can write.
    pub audited_repository: Option<PathBuf>,
}

impl Policy {
    pub fn get_access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|ancestor| self.rules.get(ancestor).copied()).unwrap_or(Access::Hidden)
    }

    /// The access that `path` would have without a rule of its own.
    pub(super) fn get_inherited_access(&self, path: &Path) -> Access {
        path.parent().map_or(Access::Hidden, |parent| self.get_access(parent))
    }
}
