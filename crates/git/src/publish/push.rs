//! Updates and deletes the session's branch on the forge. Neither discards a commit that someone else pushed.

use std::collections::BTreeSet;

use threadbound_core::error::{Code, UserError};
use threadbound_core::pull_request::{OperationError, Push};
use threadbound_core::text::format_inline_code;
use threadbound_core::workspace::changes::NameList;

use super::forge_remote::ForgeRemote;
use super::lfs::upload_objects;
use crate::paths::{format_path, split_records};
use crate::worktree::list_copied_paths;

pub(super) fn push_branch(remote: &ForgeRemote, push: &Push) -> Result<(), OperationError> {
    let Push { target, commit, expected_head, foreign_head } = push;
    let head = remote.fetch_branch(&target.branch)?;
    let has_moved = head != *expected_head;
    // An earlier attempt has succeeded.
    if let Some(head) = &head
        && (head == commit || (has_moved && remote.is_ancestor(commit, head)?))
    {
        return Ok(());
    }
    let keeps_foreign_head = foreign_head.as_ref().map(|foreign| remote.is_ancestor(foreign, commit)).transpose()?;
    if (has_moved && head.is_some()) || keeps_foreign_head == Some(false) {
        let cause = format!(
            "The push was rejected: someone else pushed commits to {} that the session's branch lacks. The session's \
             changes are committed in its worktree.",
            format_inline_code(&target.branch)
        );
        let tracking_branch = format_inline_code(&target.format_tracking_branch(&target.branch));
        let fix = format!("Ask the agent to merge {tracking_branch}, then send the command again.");
        return Err(UserError::new(Code::ForgeFailed, cause, fix).into());
    }
    check_copied_files(remote, commit)?;
    upload_objects(remote, commit)?;
    update_branch(remote, head.as_deref(), Some(commit))
}

/// A copied file such as `.env` is committed once a changed `.gitignore` no longer covers it.
fn check_copied_files(remote: &ForgeRemote, commit: &str) -> Result<(), UserError> {
    let copied_paths = list_copied_paths(remote.repository.runner);
    if copied_paths.is_empty() {
        return Ok(());
    }
    let pushed = format!("--remotes={}", remote.target.remote);
    let commits = remote.git(&["rev-list", commit, "--not", &pushed, "--"]).read_bytes()?;
    let query =
        ["diff-tree", "--stdin", "--root", "-r", "-c", "-z", "--no-commit-id", "--name-only", "--diff-filter=A"];
    let output = remote.git(&query).input(commits).read_bytes()?;
    let added_paths: BTreeSet<_> = split_records(&output).map(format_path).collect();
    let paths: NameList = copied_paths.into_iter().filter(|path| added_paths.contains(path)).collect();
    if paths.total_count == 0 {
        return Ok(());
    }
    let cause = format!(
        "Nothing was pushed: a commit adds files that were copied from the project and may hold secrets: {paths}."
    );
    let fix = "Ask the agent to ignore them again and to remove them from the unpushed commits.";
    Err(UserError::new(Code::PolicyRejected, cause, fix))
}

pub(super) fn delete_branch(remote: &ForgeRemote, expected_head: &str) -> Result<(), OperationError> {
    match remote.fetch_branch(&remote.target.branch)? {
        Some(head) if head == expected_head => update_branch(remote, Some(&head), None),
        _ => Ok(()),
    }
}

/// The forge applies the update only if the branch is still at `old_commit`.
fn update_branch(
    remote: &ForgeRemote,
    old_commit: Option<&str>,
    new_commit: Option<&str>,
) -> Result<(), OperationError> {
    let branch = &remote.target.branch;
    let lease = format!("--force-with-lease=refs/heads/{branch}:{}", old_commit.unwrap_or_default());
    let refspec = format!("{}:refs/heads/{branch}", new_commit.unwrap_or_default());
    let options = ["push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
    let push = remote.git(&[&options[..], &[&lease, "--", remote.url, &refspec]].concat());
    let action = format!("{} {}", if new_commit.is_some() { "push" } else { "delete" }, format_inline_code(branch));
    push.run().map_err(|error| remote.classify_error(&action, error))?;
    remote.set_tracking_branch(branch, new_commit);
    Ok(())
}
