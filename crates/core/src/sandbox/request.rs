//! The inputs of a policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file_system::FileSystem;
use super::mechanism::Mechanism;
use crate::config::Sandbox;

/// What the gateway knows about a session. It does not depend on the state of the session's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyRequest {
    pub settings: Sandbox,
    pub cwd: PathBuf,
    /// The agent may write nothing in `cwd` or in its repository.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_read_only: bool,
    /// The programs of the agent and of its MCP servers, and their arguments that are absolute paths.
    pub programs: Vec<PathBuf>,
    pub agent_files: AgentFiles,
    /// acpx runs inside the sandbox too, and has state of its own.
    pub uses_acpx: bool,
    pub gateway: GatewayPaths,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GatewayPaths {
    /// The config, the token files, the store and the state directory. No grant exposes them.
    pub private_paths: Vec<PathBuf>,
    pub workspace_roots: Vec<PathBuf>,
    pub worktrees_directory: PathBuf,
    pub tools_socket: PathBuf,
    /// This session's. Its siblings belong to other sessions.
    pub attachments_directory: PathBuf,
    /// Each project gets a subdirectory.
    pub caches_directory: PathBuf,
}

/// A preset's own files. Each path is a template for [`Host::expand_path`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AgentFiles {
    pub state: Vec<StateDirectory>,
    /// Read-only directories that the agent expects to exist.
    pub config_directories: Vec<String>,
    /// Files that the agent would fail to create in each of those, with their text.
    pub config_files: BTreeMap<String, String>,
    pub read_paths: Vec<String>,
    pub write_paths: Vec<String>,
}

/// A writable directory, which is created if it is missing. The lists name its entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StateDirectory {
    pub path: String,
    /// Read-only, and created empty if missing, since the agent would load them. A directory's name ends in `/`.
    pub autoloaded: Vec<String>,
    /// Read-only if they exist. A name may start with `*`.
    pub read_only: Vec<String>,
    /// Directories that the agent must write, but whose contents its unconfined processes trust.
    pub private: Vec<String>,
}

/// The machine at the time that the agent starts.
pub struct Host<'a> {
    pub file_system: &'a dyn FileSystem,
    pub mechanism: Mechanism,
    /// The agent's environment.
    pub env: &'a BTreeMap<String, String>,
    pub is_root: bool,
    /// The gateway's own program.
    pub executable: &'a Path,
    /// An empty directory for `TMPDIR`. `None` for bubblewrap, which mounts one on `/tmp`.
    pub temporary_directory: Option<&'a Path>,
    /// The entries of the user's global git config.
    pub git_config: &'a [(String, String)],
}

impl Host<'_> {
    /// A template lists alternatives separated by `|`, each of which may start with `~` or `$VARIABLE`. Returns the first
    /// that yields an absolute path.
    pub(super) fn expand_path(&self, template: &str) -> Option<PathBuf> {
        template.split('|').find_map(|alternative| {
            let (first, rest) = alternative.split_once('/').unwrap_or((alternative, ""));
            let path = match first.strip_prefix('$').or((first == "~").then_some("HOME")) {
                Some(variable) => Path::new(self.env.get(variable)?).join(rest).components().collect(),
                None => PathBuf::from(alternative),
            };
            path.is_absolute().then_some(path)
        })
    }
}
