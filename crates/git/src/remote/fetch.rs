//! Fetches one ref or commit, and creates the repository of a project that has only a URL.

use std::fs;
use std::path::Path;
use std::time::Duration;

use threadbound_core::error::{Code, UserError};
use threadbound_core::text::format_inline_code;
use threadbound_core::workspace::source::is_valid_branch_name;

use super::connection::RemoteConnection;
use crate::paths::{append_suffix, create_private_directory, map_io_error, remove_recursively};
use crate::runner::{GitCommand, Runner};

pub(crate) const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
/// For a fetch that may have to download the whole history.
pub(crate) const CLONE_TIMEOUT: Duration = Duration::from_secs(3600);
const FETCHED_REF: &str = "refs/fetched";
const MISSING_REF_MESSAGE: &str = "couldn't find remote ref";

impl<'a> RemoteConnection<'a> {
    /// `remote` is a name or a URL, and `source` a full ref or a commit id. Changes no ref of the repository.
    pub(crate) fn build_fetch(&self, remote: &str, source: &str) -> GitCommand<'a> {
        let options = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--"];
        self.git(&options).arg(remote).arg(format!("+{source}:{FETCHED_REF}"))
    }

    /// Returns the commit of `source`, or `None` if `remote` has no such ref.
    pub(crate) fn fetch_ref(&self, remote: &str, source: &str, timeout: Duration) -> Result<Option<String>, UserError> {
        match self.build_fetch(remote, source).timeout(timeout).run() {
            Ok(()) => self.git(&["rev-parse", "--verify", &format!("{FETCHED_REF}^{{commit}}")]).read_text().map(Some),
            Err(error) if error.detail.as_ref().is_some_and(|detail| detail.contains(MISSING_REF_MESSAGE)) => Ok(None),
            Err(error) => Err(build_fetch_error(remote, error)),
        }
    }

    /// Returns `None` if the HEAD of `remote` names no existing branch.
    pub(crate) fn query_default_branch(&self, remote: &str) -> Result<Option<String>, UserError> {
        let query = self.git(&["ls-remote", "--symref", "--", remote, "HEAD"]).timeout(FETCH_TIMEOUT);
        let output = query.read_text().map_err(|error| build_fetch_error(remote, error))?;
        let branch = output.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        Ok(branch.filter(|branch| is_valid_branch_name(branch)).map(str::to_owned))
    }
}

pub(crate) fn build_fetch_error(remote: &str, error: UserError) -> UserError {
    let cause = format!("Cannot fetch from the remote {}.", format_inline_code(remote));
    let fix = "Check its URL and the network. The gateway's user needs an SSH key, a credential helper in its global \
        git config, or a `forge` on the project.";
    UserError::new(Code::BackendUnavailable, cause, fix).with_detail(&error.detail.unwrap_or(error.cause))
}

/// Creates an empty repository whose remote `origin` is `url`, or updates that URL. Nothing is downloaded.
pub(crate) fn initialize_clone(runner: &Runner, directory: &Path, url: &str) -> Result<(), UserError> {
    let set_config = |root: &Path, key: &str, value: &str| {
        runner.git(root, &["config", "--file", ".git/config", "--", key, value]).run()
    };
    if directory.join(".git").exists() {
        let query = runner.git(directory, &["config", "--file", ".git/config", "remote.origin.url"]);
        let is_current = query.read_text().is_ok_and(|current_url| current_url == url);
        return if is_current { Ok(()) } else { set_config(directory, "remote.origin.url", url) };
    }
    let draft = append_suffix(directory, ".draft");
    remove_recursively(&draft)?;
    create_private_directory(&draft)?;
    // No real branch is checked out here, so that a session can use any.
    runner.git(&draft, &["init", "--quiet", "--initial-branch=threadbound-unborn"]).run()?;
    set_config(&draft, "remote.origin.url", url)?;
    set_config(&draft, "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")?;
    set_config(&draft, "submodule.active", ".")?;
    // The operator may have created the directory already, with files for `copyFiles`.
    create_private_directory(directory)?;
    fs::rename(draft.join(".git"), directory.join(".git")).map_err(map_io_error(directory))?;
    remove_recursively(&draft)
}
