//! A user's clone of a repository on a test forge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use threadbound_gateway::core::forge::Repository;

use super::controls::{OWNER, TestForge};

/// The URL of its remote `origin` contains [`OWNER`]'s credentials.
pub struct Checkout {
    pub directory: PathBuf,
}

impl Checkout {
    /// Creates the clone of an empty repository, and pushes a first commit to `main`.
    pub fn create(forge: &dyn TestForge, repository: &Repository, directory: &Path) -> Self {
        let checkout = Self::initialize(forge, repository, directory);
        checkout.commit_file("README.md", "Shop\n");
        checkout.run_git(&["push", "--set-upstream", "origin", "main"]);
        checkout.run_git(&["remote", "set-head", "origin", "main"]);
        checkout
    }

    /// Creates a clone that has fetched nothing.
    pub fn initialize(forge: &dyn TestForge, repository: &Repository, directory: &Path) -> Self {
        fs::create_dir_all(directory).expect("the parent directory is writable");
        let checkout = Self { directory: directory.to_owned() };
        let root = forge.base_url().replace("://", &format!("://{OWNER}:{}@", forge.get_token(OWNER)));
        checkout.run_git(&["init", "--initial-branch", "main"]);
        checkout.run_git(&["config", "user.name", "Owner"]);
        checkout.run_git(&["config", "user.email", "owner@example.org"]);
        checkout.run_git(&["remote", "add", "origin", &format!("{root}/{repository}.git")]);
        checkout
    }

    /// Returns the trimmed stdout. Panics if git fails.
    #[track_caller]
    pub fn run_git(&self, arguments: &[&str]) -> String {
        let output = build_git_command(&self.directory).args(arguments).output().expect("git starts");
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn write_file(&self, path: &str, content: &str) {
        let path = self.directory.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content)).unwrap();
    }

    /// Returns the commit's id.
    #[track_caller]
    pub fn commit_file(&self, path: &str, content: &str) -> String {
        self.write_file(path, content);
        self.run_git(&["add", "--all"]);
        self.run_git(&["commit", "--message", &format!("Write {path}")]);
        self.run_git(&["rev-parse", "HEAD"])
    }

    /// Pushes a commit to `branch`, which starts at the remote's `main` if it is new. Returns the commit's id.
    #[track_caller]
    pub fn push_file(&self, branch: &str, path: &str, content: &str) -> String {
        let start_branch = if self.get_remote_commit(branch).is_some() { branch } else { "main" };
        self.run_git(&["fetch", "origin", start_branch]);
        self.run_git(&["checkout", "--detach", "FETCH_HEAD"]);
        let commit = self.commit_file(path, content);
        self.run_git(&["push", "origin", &format!("HEAD:refs/heads/{branch}")]);
        commit
    }

    #[track_caller]
    pub fn get_remote_commit(&self, branch: &str) -> Option<String> {
        let listing = self.run_git(&["ls-remote", "origin", &format!("refs/heads/{branch}")]);
        listing.split_whitespace().next().map(str::to_owned)
    }
}

/// Builds a command that reads none of the host's git config and proxy variables.
pub(super) fn build_git_command(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(directory).env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_TERMINAL_PROMPT", "0");
    command
}
