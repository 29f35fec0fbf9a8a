//! Reads the facts about this machine from which a policy is computed. Every function blocks.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, FileType, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use threadbound_core::error::UserError;
use threadbound_core::sandbox::{Entry, FileSystem, Host, Policy, compute_policy};

use super::spec::SandboxSpec;

/// A program that runs outside the sandbox is never looked up on PATH, which may include a directory that agents write.
const SYSTEM_SEARCH_PATH: &str =
    "/opt/homebrew/bin:/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin:/home/linuxbrew/.linuxbrew/bin";

/// One policy resolves hundreds of paths, which share most of their ancestors.
#[derive(Default)]
struct Disk {
    entry_cache: RefCell<HashMap<OsString, Option<Entry>>>,
}

impl FileSystem for Disk {
    fn inspect(&self, path: &Path) -> Option<Entry> {
        let read_entry = || to_entry(path, path.symlink_metadata().ok()?.file_type());
        self.entry_cache.borrow_mut().entry(path.into()).or_insert_with(read_entry).clone()
    }

    fn list_directory(&self, path: &Path) -> Vec<(String, Entry)> {
        let describe = |entry: fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, to_entry(&entry.path(), entry.file_type().ok()?)?))
        };
        fs::read_dir(path).into_iter().flatten().flatten().filter_map(describe).collect()
    }

    fn read_text(&self, path: &Path, max_bytes: usize) -> Option<String> {
        // Opening a named pipe would otherwise block.
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path).ok()?;
        file.metadata().ok().filter(fs::Metadata::is_file)?;
        let mut bytes = Vec::new();
        file.take(max_bytes as u64).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn to_entry(path: &Path, file_type: FileType) -> Option<Entry> {
    if file_type.is_symlink() {
        return fs::read_link(path).ok().map(Entry::Link);
    }
    Some(if file_type.is_dir() { Entry::Directory } else { Entry::File })
}

pub(super) fn find_system_program(name: &str) -> Option<PathBuf> {
    which::which_in(name, Some(SYSTEM_SEARCH_PATH), "/").ok()
}

/// The path that this program was started from. After an upgrade it holds another version.
pub(super) fn get_installed_executable() -> PathBuf {
    let path = std::env::current_exe().unwrap_or_default();
    path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or_else(|| path.clone(), PathBuf::from)
}

/// Returns the policy that an agent with the environment `env` would get now. It changes nothing.
pub fn preview_policy(spec: &SandboxSpec, env: &BTreeMap<String, String>) -> Result<Policy, UserError> {
    compute_host_policy(spec, env, None, &[])
}

pub(super) fn compute_host_policy(
    spec: &SandboxSpec,
    env: &BTreeMap<String, String>,
    temporary_directory: Option<&Path>,
    git_config: &[(String, String)],
) -> Result<Policy, UserError> {
    let host = Host {
        file_system: &Disk::default(),
        mechanism: spec.support.mechanism,
        env,
        is_root: rustix::process::geteuid().is_root(),
        executable: &get_installed_executable(),
        temporary_directory,
        git_config,
    };
    compute_policy(&spec.request, &host)
}

/// Lists the user's global git config as it applies in `cwd`, with its includes.
pub(super) fn read_git_config(cwd: &Path, env: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let candidates = [("HOME", ".gitconfig"), ("HOME", ".config/git/config"), ("XDG_CONFIG_HOME", "git/config")];
    let exists =
        |(variable, name): &(&str, &str)| env.get(*variable).is_some_and(|base| Path::new(base).join(name).exists());
    let output = candidates.iter().any(exists).then(|| find_system_program("git")).flatten().and_then(|git| {
        let mut command = Command::new(git);
        command.args(["config", "--list", "--show-scope", "-z"]).current_dir(cwd).env_clear();
        let env = env.iter().filter(|(name, _)| candidates.iter().any(|(variable, _)| variable == name));
        command.envs(env).stdin(Stdio::null()).output().ok()
    });
    let output = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let records: Vec<&str> = output.split('\0').collect();
    let entries = records.chunks_exact(2).filter(|record| record[0] == "global").map(|record| record[1]);
    let entries = entries.map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
    entries.map(|(key, value)| (key.into(), value.into())).collect()
}
