//! A worktree's directory, and its registration in the repository.

use std::fs;
use std::path::{Path, PathBuf};

use threadbound_core::error::{Code, UserError};
use threadbound_core::text::format_inline_code;

use crate::paths::{list_directory, remove_recursively};
use crate::repository::Repository;

/// Where the repository keeps the HEAD and the index of the worktree at `root`.
pub(super) fn read_git_link(root: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(root.join(".git")).ok()?;
    let git_directory = root.join(link.strip_prefix("gitdir: ")?.trim_end_matches('\n'));
    git_directory.parent()?.ends_with("worktrees").then_some(git_directory)
}

/// Whether git finished adding the worktree at `root`. It holds a lock meanwhile, and the index is written last.
pub(super) fn is_checked_out(root: &Path) -> bool {
    read_git_link(root).is_some_and(|git_directory| {
        let is_locked = fs::read(git_directory.join("locked")).is_ok_and(|reason| reason.starts_with(b"initializing"));
        !is_locked && git_directory.join("index").exists()
    })
}

/// Only for a worktree that no agent has worked in. Does nothing unless `root` has a `.git` file.
pub(super) fn remove_unused_worktree(root: &Path) -> Result<(), UserError> {
    let Some(git_directory) = read_git_link(root) else { return Ok(()) };
    // The `.git` file is removed last, since it tells a retry that the other files may be removed.
    list_directory(root)
        .filter(|entry| entry.file_name() != ".git")
        .try_for_each(|entry| remove_recursively(&entry.path()))?;
    remove_recursively(root)?;
    // A setup command without a sandbox can rewrite the link.
    let is_own = git_directory.file_name().zip(root.file_name()).is_some_and(|(name, root_name)| {
        name.as_encoded_bytes().starts_with(root_name.as_encoded_bytes())
            || fs::read_to_string(git_directory.join("gitdir"))
                .is_ok_and(|backlink| Path::new(backlink.trim_end()).ends_with(Path::new(root_name).join(".git")))
    });
    if is_own { remove_recursively(&git_directory) } else { Ok(()) }
}

/// Fails if `branch` is checked out anywhere but in a directory with the name of `root`.
pub(super) fn check_branch_is_free(repository: &Repository, branch: &str, root: &Path) -> Result<(), UserError> {
    let query = ["for-each-ref", "--format=%(refname) %(worktreepath)", &format!("refs/heads/{branch}")];
    let output = repository.git(&query).read_text()?;
    let prefix = format!("refs/heads/{branch} ");
    let checkout = output.lines().find_map(|line| line.strip_prefix(&prefix)).map(Path::new);
    let Some(checkout) = checkout.filter(|path| path.exists() && path.file_name() != root.file_name()) else {
        return Ok(());
    };
    let (branch, checkout) = (format_inline_code(branch), format_inline_code(&checkout.to_string_lossy()));
    let fix = "Switch that checkout to another branch, or spawn with `--base` to start a new branch from this one.";
    Err(UserError::new(Code::InvalidCommand, format!("The branch {branch} is checked out in {checkout}."), fix))
}
