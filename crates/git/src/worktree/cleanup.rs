//! Removes a worktree's directory and branch, unless they hold unsaved work.

use std::fs;
use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::{KeptBranch, Worktree, WorktreeCleanup};
use threadbound_core::workspace::setup::CommandOutcome;

use super::commits::{count_unmerged_commits, list_nested_repositories, preserve_commits};
use super::directory::{read_git_link, remove_unused_worktree};
use super::record::{Phase, WorktreeRecord};
use super::setup::finish_setup;
use super::uncommitted::count_uncommitted_files;
use crate::paths::{append_suffix, map_io_error, read_json, remove_recursively, write_json};
use crate::repository::Repository;
use crate::runner::Runner;
use crate::undo::get_backup_root;

/// Any of these in a worktree's git directory means an unfinished operation.
const OPERATION_MARKERS: [&str; 7] =
    ["BISECT_LOG", "CHERRY_PICK_HEAD", "MERGE_HEAD", "REVERT_HEAD", "rebase-apply", "rebase-merge", "sequencer"];
/// Saved before the worktree is removed, because a repeat can no longer read its reflog.
const REPORT_FILE: &str = "cleanup.json";

pub(crate) fn clean_up_worktree(runner: &Runner, worktree: &Worktree) -> Result<WorktreeCleanup, UserError> {
    // The session may have been closed during setup. If this fails, what setup made counts as work.
    let _ = finish_setup(runner, CommandOutcome::from_failure("was stopped"));
    let mut record = WorktreeRecord::read(runner).unwrap_or_default();
    if record.phase == Phase::Creating {
        remove_unused_worktree(Path::new(&worktree.path))?;
    }
    // The session may not know the fetched base, or may not have renamed the branch of a warm worktree.
    let known = Some(&record.created.worktree).filter(|known| known.path == worktree.path).unwrap_or(worktree);
    let worktree = Worktree { merged_commit: worktree.merged_commit.clone(), ..known.clone() };
    record.phase = Phase::Released;
    let cleanup = remove_unless_work(runner, &worktree, &record)?;
    if cleanup.is_directory_kept {
        WorktreeRecord { is_warm: false, ..record }.save(runner)?;
    } else {
        WorktreeRecord::remove(runner)?;
    }
    Ok(cleanup)
}

/// Returns whether the directory was removed.
pub(crate) fn prune_worktree(runner: &Runner, worktree: &Worktree) -> Result<bool, UserError> {
    let is_reopened = WorktreeRecord::read(runner).is_some_and(|record| record.phase == Phase::Reopened);
    Ok(!is_reopened && !clean_up_worktree(runner, worktree)?.is_directory_kept)
}

/// Call it before a worktree is created again.
pub(super) fn forget_cleanup(runner: &Runner) -> Result<(), UserError> {
    remove_recursively(&runner.directory.join(REPORT_FILE))
}

fn remove_unless_work(
    runner: &Runner,
    worktree: &Worktree,
    record: &WorktreeRecord,
) -> Result<WorktreeCleanup, UserError> {
    let Worktree { path, branch, .. } = worktree;
    let repository = Repository::find(runner, Path::new(&worktree.repository))?;
    let (root, report_path) = (Path::new(path), runner.directory.join(REPORT_FILE));
    let removed_root = append_suffix(root, ".removing");
    let mut cleanup = match read_json(&report_path).filter(|_| !root.exists()) {
        Some(cleanup) => cleanup,
        None => inspect_worktree(&repository, worktree, record)?,
    };
    write_json(&report_path, &cleanup)?;

    if !cleanup.is_directory_kept && root.exists() {
        // A directory that was half deleted in place would look like uncommitted work to a repeat.
        remove_recursively(&removed_root)?;
        fs::rename(root, &removed_root).map_err(map_io_error(root))?;
    }
    if !cleanup.is_directory_kept && removed_root.exists() {
        // This fails if an earlier attempt got further.
        let _ = repository.git(&["worktree", "remove", "--", path]).run();
        remove_recursively(&removed_root)?;
    }

    let branch_ref = format!("refs/heads/{branch}");
    if repository.resolve_revision(&branch_ref)?.is_some() {
        let unmerged_count = count_unmerged_commits(&repository, worktree, branch, &[])?;
        let is_disposable = !worktree.source.is_branch_named || worktree.merged_commit.is_some();
        // Git refuses to delete a branch that is checked out somewhere.
        let is_deleted = is_disposable && !cleanup.is_directory_kept && unmerged_count == 0 && {
            repository.remove_ref_lock(&branch_ref);
            repository.git(&["branch", "--quiet", "-D", "--", branch]).run().is_ok()
        };
        if !is_deleted {
            cleanup.branches.insert(0, KeptBranch { name: branch.clone(), unmerged_count });
        }
    }
    let backup_root = get_backup_root(root);
    cleanup.backup_directory = backup_root.exists().then(|| backup_root.display().to_string());
    Ok(cleanup)
}

/// Also creates a branch for each commit that would become unreachable.
fn inspect_worktree(
    repository: &Repository,
    worktree: &Worktree,
    record: &WorktreeRecord,
) -> Result<WorktreeCleanup, UserError> {
    let root = Path::new(&worktree.path);
    // The agent can rewrite the `.git` file, and a user can delete the whole directory.
    let registrations = repository.common_directory.join("worktrees");
    let linked_directory = read_git_link(root).and_then(|path| path.canonicalize().ok());
    let linked_directory =
        linked_directory.filter(|path| path.parent() == registrations.canonicalize().ok().as_deref());
    let default_directory = Some(registrations.join(root.file_name().unwrap_or_default()));
    let git_directory = linked_directory.clone().or(default_directory.filter(|path| path.join("HEAD").exists()));

    let mut cleanup = preserve_commits(repository, worktree, git_directory.as_deref())?;
    cleanup.repositories = list_nested_repositories(repository.runner, root, git_directory.as_deref());
    cleanup.is_directory_kept = match linked_directory {
        Some(_) => {
            let checkout = Repository::find(repository.runner, root)?;
            // On an unborn branch, git can compare the index with nothing and does not read the reflog.
            let head = checkout.resolve_revision("HEAD")?;
            let commit = head.as_ref().unwrap_or(&worktree.base);
            cleanup.uncommitted_count = count_uncommitted_files(&checkout, commit, &record.setup_files)?;
            head.is_none()
                || cleanup.uncommitted_count > 0
                || !cleanup.repositories.is_empty()
                || find_keep_reason(&checkout, record).is_some()
        }
        None => fs::remove_dir(root).is_err() && root.exists(),
    };
    Ok(cleanup)
}

/// Why a worktree stays even if it has no uncommitted file.
pub(super) fn find_keep_reason(checkout: &Repository, record: &WorktreeRecord) -> Option<&'static str> {
    let exists = |name: &str| checkout.git_directory.join(name).exists();
    let reasons = [
        (exists("locked"), "locked"),
        (OPERATION_MARKERS.into_iter().any(exists), "an unfinished git operation"),
        (exists("modules") && record.setup_files.is_empty(), "submodules that setup did not check out"),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}
