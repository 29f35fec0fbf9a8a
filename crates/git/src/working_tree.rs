//! A checkout's current files as a git tree, and their diff from a worktree's base. The repository gains no object.

use std::path::Path;

use threadbound_core::error::{Code, UserError};
use threadbound_core::workspace::changes::{Changes, NAME_LIMIT, Snapshot, Worktree};

use crate::diff::{DIFF_LIMIT, Diff, add_line_counts, limit_diff};
use crate::paths::{copy_index, format_path, map_io_error, split_records};
use crate::repository::{IsolatedRepository, Repository};
use crate::runner::Runner;

/// The id of the tree that `git add -A` and `git write-tree` would create in the checkout that holds `cwd`.
pub(super) fn compute_working_tree(runner: &Runner, cwd: &Path) -> Result<String, UserError> {
    let checkout = Repository::find(runner, cwd)?;
    let head = checkout.resolve_revision("HEAD")?.unwrap_or_else(|| "ref: refs/heads/none".into());
    write_working_tree(&checkout, &IsolatedRepository::create(&checkout, &head)?)
}

/// Compares the worktree's files, or its branch if the directory is gone, with where it left its base.
pub(super) fn get_base_diff(runner: &Runner, worktree: &Worktree) -> Result<Option<Diff>, UserError> {
    let has_directory = Path::new(&worktree.path).join(".git").exists();
    let repository =
        Repository::find(runner, Path::new(if has_directory { &worktree.path } else { &worktree.repository }))?;
    let tip = if has_directory { "HEAD".into() } else { format!("refs/heads/{}", worktree.branch) };
    let head = repository.resolve_revision(&tip)?.ok_or_else(|| {
        let cause =
            "The worktree's branch does not exist: it is not created yet, or it was removed with no unmerged work.";
        UserError::new(Code::InvalidCommand, cause, "`/acp diff session` shows what the session changed.")
    })?;
    // The branch may have merged a newer base, or have been rebased onto it.
    let base_ref = worktree.source.format_tracking_ref().or(worktree.source.base_ref.clone());
    let base_tip = base_ref.map(|name| repository.resolve_revision(&name)).transpose()?.flatten();
    let merge_base = base_tip.and_then(|base_tip| repository.git(&["merge-base", &base_tip, &head]).read_text().ok());
    let before = merge_base.unwrap_or_else(|| worktree.base.clone());

    let isolated = IsolatedRepository::create(&repository, &head)?;
    let after = if has_directory { write_working_tree(&repository, &isolated)? } else { head };
    let options = ["diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"];
    let diff_trees = |format: &[&str]| {
        isolated.git(&[&options[..], format, &[&before, &after]].concat()).config(&[("core.quotepath", "false")])
    };
    let line_counts = diff_trees(&["--numstat", "-z"]).read_bytes()?;
    let patch = String::from_utf8_lossy(&diff_trees(&["--patch"]).read_prefix(DIFF_LIMIT + 1)?).into_owned();
    let paths: Vec<_> =
        split_records(&line_counts).filter_map(|record| record.splitn(3, |&byte| byte == b'\t').nth(2)).collect();
    let mut changes = Changes {
        before: Snapshot(before.clone()),
        after: Snapshot(after.clone()),
        files: paths.len(),
        added: 0,
        removed: 0,
        paths: paths.iter().take(NAME_LIMIT).map(|path| format_path(path)).collect(),
    };
    add_line_counts(&mut changes, &line_counts);
    (changes.files > 0).then(|| limit_diff(runner, Diff { changes, patch }, diff_trees(&["--patch"]))).transpose()
}

/// `git add` is not used, since it looks inside submodules, with their config.
fn write_working_tree(checkout: &Repository, isolated: &IsolatedRepository) -> Result<String, UserError> {
    let query = ["status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty"];
    let status = isolated.git(&query).read_bytes()?;
    // A path that ends in a slash is a nested repository.
    let paths = split_records(&status).filter_map(|record| record.get(3..)).filter(|path| !path.ends_with(b"/"));
    let input: Vec<u8> = paths.flat_map(|path| [path, b"\0"].concat()).collect();
    let (index, private_index) = (checkout.git_directory.join("index"), isolated.git_directory.join("index"));
    if index.is_file() {
        copy_index(&index, &private_index).map_err(map_io_error(&index))?;
    }
    let git = |arguments: &[&str]| isolated.git(arguments).env("GIT_INDEX_FILE", &private_index);
    git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]).input(input).run()?;
    git(&["write-tree", "--missing-ok"]).read_text()
}
