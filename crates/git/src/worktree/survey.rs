//! Measures the worktrees on disk, and changes nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::source::{BRANCH_PREFIXES, WorktreeSource};
use threadbound_core::workspace::usage::WorktreeContents;

use super::cleanup::find_keep_reason;
use super::commits::{count_unpushed_commits, list_nested_repositories};
use super::record::{Phase, WorktreeRecord};
use super::uncommitted::count_uncommitted_files;
use crate::paths::list_directory;
use crate::repository::Repository;
use crate::runner::Runner;

const KEY_LENGTH: usize = 12;
const BLOCK_BYTES: u64 = 512;

/// The directories in `parent` whose names end in a session key, with that key.
pub(crate) fn list_worktree_directories(parent: &Path) -> Vec<(SessionKey, PathBuf)> {
    let parse_entry = |entry: std::fs::DirEntry| {
        let name =
            entry.file_name().into_string().ok().filter(|_| entry.file_type().is_ok_and(|kind| kind.is_dir()))?;
        let (_, key) = name.rsplit_once('-')?;
        let is_key = key.len() == KEY_LENGTH && key.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_key.then(|| (SessionKey::from(key), entry.path()))
    };
    let mut directories: Vec<_> = list_directory(parent).filter_map(parse_entry).collect();
    directories.sort_by(|(_, left), (_, right)| left.cmp(right));
    directories
}

/// The worktree at `root`, whose session is not in the store. Its base is unknown.
pub(crate) fn describe_orphan(runner: &Runner, root: &Path) -> Result<Worktree, UserError> {
    let checkout = Repository::open(runner, root.to_owned())?;
    let branch = read_branch(&checkout).unwrap_or_else(|| format!("{}detached", BRANCH_PREFIXES[0]));
    let is_branch_named = !BRANCH_PREFIXES.iter().any(|prefix| branch.starts_with(prefix));
    Ok(Worktree {
        repository: checkout.common_directory.parent().unwrap_or(root).display().to_string(),
        path: root.display().to_string(),
        branch,
        source: WorktreeSource { is_branch_named, ..WorktreeSource::default() },
        ..Worktree::default()
    })
}

/// `worktree` is `None` if its session is not in the store.
pub(crate) fn inspect_contents(runner: &Runner, root: &Path, worktree: Option<&Worktree>) -> WorktreeContents {
    let contents = count_work(runner, root, worktree)
        .unwrap_or_else(|error| WorktreeContents { keep_reason: Some(error.cause), ..WorktreeContents::default() });
    WorktreeContents { size_bytes: measure_size(root), ..contents }
}

fn count_work(runner: &Runner, root: &Path, worktree: Option<&Worktree>) -> Result<WorktreeContents, UserError> {
    let unreadable =
        |reason: &str| WorktreeContents { keep_reason: Some(reason.into()), ..WorktreeContents::default() };
    if !root.join(".git").is_file() {
        return Ok(unreadable("not a git worktree"));
    }
    let (checkout, record) = (Repository::find(runner, root)?, WorktreeRecord::read(runner).unwrap_or_default());
    if matches!(record.phase, Phase::Creating | Phase::SettingUp) {
        return Ok(WorktreeContents { branch: read_branch(&checkout), ..unreadable("setup has not finished") });
    }
    let Some(head) = checkout.resolve_revision("HEAD")? else { return Ok(unreadable("no commit on its branch")) };
    let (branch, nested) =
        (read_branch(&checkout), list_nested_repositories(runner, root, Some(&checkout.git_directory)));
    let nested_count: usize = nested.iter().map(|repository| repository.unpushed_count).sum();
    Ok(WorktreeContents {
        uncommitted_count: count_uncommitted_files(&checkout, &head, &record.setup_files)?,
        unpushed_count: nested_count + count_unpushed_commits(&checkout, worktree, branch.as_deref())?,
        keep_reason: find_keep_reason(&checkout, &record).map(str::to_owned),
        size_bytes: 0,
        branch,
    })
}

fn read_branch(checkout: &Repository) -> Option<String> {
    let name = checkout.git(&["symbolic-ref", "--quiet", "HEAD"]).read_text().ok()?;
    name.strip_prefix("refs/heads/").map(str::to_owned)
}

fn measure_size(root: &Path) -> u64 {
    let (mut size_bytes, mut directories) = (0, vec![root.to_owned()]);
    while let Some(directory) = directories.pop() {
        for child in list_directory(&directory) {
            let Ok(metadata) = child.metadata() else { continue };
            size_bytes += metadata.blocks() * BLOCK_BYTES;
            directories.extend(metadata.is_dir().then(|| child.path()));
        }
    }
    size_bytes
}
