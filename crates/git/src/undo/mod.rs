//! Reverts a turn's changes to files, by comparing the state before the turn, after it and now.
//!
//! The plan is saved before any file is touched, so a repeat after a crash completes the same plan. No file is ever
//! overwritten or deleted: it is moved to a backup directory beside the checkout.

pub(crate) mod rejection;

mod apply;
mod plan;

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::{Changes, NameList, UndoReport, UndoRequest};

use crate::diff::save_diff;
use crate::paths::{
    RelativePath, append_suffix, format_path, list_directory, read_json, read_metadata, remove_recursively,
    split_records, write_json,
};
use crate::snapshot::SnapshotStore;
use crate::snapshot::history::Cause;
use crate::snapshot::manifest::{Entry, Manifest, to_nanoseconds};

const JOURNAL_FILE: &str = "undo-journal.json";

#[derive(Serialize, Deserialize)]
struct Journal {
    requested: Changes,
    /// From the state that the undo found to the state that it produces.
    planned: Changes,
    kept_paths: BTreeSet<RelativePath>,
    backup_number: u64,
}

/// Holds one numbered directory per undo. It is beside the checkout, because a rename cannot cross file systems.
pub(super) fn get_backup_root(checkout_root: &Path) -> PathBuf {
    append_suffix(checkout_root, ".undo")
}

/// After this, a repeat of the last undo request gets a new plan instead of counting as a retry.
pub(super) fn remove_journal(store: &SnapshotStore) -> Result<(), UserError> {
    remove_recursively(&store.directory.join(JOURNAL_FILE))
}

pub(super) fn undo_changes(store: &SnapshotStore, request: &UndoRequest) -> Result<UndoReport, UserError> {
    let (root, journal_path) = (&store.repository.root, store.directory.join(JOURNAL_FILE));
    let backup_root = get_backup_root(root);
    let mut before = store.load(&request.changes.before)?;
    let saved_journal = read_json::<Journal>(&journal_path).filter(|journal| journal.requested == request.changes);
    let (journal, source, mut target, current) = match saved_journal {
        Some(journal) => {
            let (source, target) = (store.load(&journal.planned.before)?, store.load(&journal.planned.after)?);
            let planned_paths = source.list_differences(&target);
            let mut current = store.capture(&source, &planned_paths)?;
            include_directories(root, &mut current, planned_paths);
            (journal, source, target, Some(current))
        }
        None => {
            before.header.started_at = before.header.started_at.or(request.turn_started_at.map(to_nanoseconds));
            let after = store.load(&request.changes.after)?;
            let mut changed_paths = before.list_differences(&after);
            let mut source = store.capture(&after, &changed_paths)?;
            changed_paths.retain(|path| {
                [&before, &after].iter().all(|manifest| manifest.get_entry(path).is_some_and(Entry::is_directory))
            });
            include_directories(root, &mut source, changed_paths);
            source.header.started_at = Some(source.header.scanned_at);
            let plan::Plan { target, kept_paths } = plan::build_plan(root, &before, &after, &source, request.is_redo)?;
            let diff = save_diff(store, (&store.save(&source)?, &source), (&store.save(&target)?, &target))?;
            let used_numbers =
                list_directory(&backup_root).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            let journal = Journal {
                requested: request.changes.clone(),
                planned: diff.expect("a plan changes at least one file").changes,
                kept_paths,
                backup_number: used_numbers.max().unwrap_or(0u64) + 1,
            };
            let found = &journal.planned.before;
            store.record_delta(&Cause::Outside(&found.0), &after, (found, &source))?;
            write_json(&journal_path, &journal)?;
            (journal, source, target, None)
        }
    };

    let Journal { planned, mut kept_paths, backup_number, .. } = journal;
    let backup_directory = backup_root.join(backup_number.to_string());
    let current = current.as_ref().unwrap_or(&source);
    kept_paths.extend(apply::apply_plan(store, &source, &mut target, current, &backup_directory)?);
    store.overwrite(&planned.after, &target)?;
    store.record_delta(&Cause::Undo(&planned.after), &source, (&planned.after, &target))?;

    // The files are restored by now, so a repository that git cannot read must not turn this into a failure.
    let old_head = before.header.head_commit.as_ref().unwrap_or(&request.base_commit);
    Ok(UndoReport {
        changes: planned,
        kept_paths: kept_paths.iter().map(|path| format_path(path)).collect(),
        kept_commits: list_kept_commits(store, old_head, current).unwrap_or_default(),
        staged_paths: list_staged_paths(store, &source, &target).unwrap_or_default(),
        backup_directory: backup_directory.exists().then(|| backup_directory.display().to_string()),
    })
}

/// Records the directories among `paths` even if they are ignored, since an undo may have restored an ignore rule.
fn include_directories(root: &Path, manifest: &mut Manifest, paths: Vec<&[u8]>) {
    for path in paths {
        if let Some(metadata) = read_metadata(root, path).filter(Metadata::is_dir) {
            manifest.entries.insert(path.to_vec(), Entry::from_metadata(&metadata));
        }
    }
}

/// The commits that HEAD has gained, or else the commit that it has moved back to.
fn list_kept_commits(store: &SnapshotStore, old_head: &str, current: &Manifest) -> Result<NameList, UserError> {
    let Some(head) = current.header.head_commit.as_ref().filter(|head| *head != old_head) else {
        return Ok(NameList::default());
    };
    let list_commits =
        |range: &[&str]| store.repository.git(&[&["rev-list", "--oneline"], range, &["--"]].concat()).read_text();
    let mut commits = list_commits(&["--ignore-missing", head, "--not", old_head])?;
    if commits.is_empty() {
        commits = list_commits(&["--max-count=1", head])?;
    }
    Ok(commits.lines().map(str::to_owned).collect())
}

/// The restored files whose staged content is neither the committed nor the restored one.
fn list_staged_paths(store: &SnapshotStore, source: &Manifest, target: &Manifest) -> Result<NameList, UserError> {
    let query = ["diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules", "HEAD", "--"];
    let output = store.git_in_repository(&query).read_bytes()?;
    let (records, restored_paths) = (split_records(&output).collect::<Vec<_>>(), source.list_differences(target));
    let is_stale = |record: &&[&[u8]]| {
        let staged_object = record[0].split(|&byte| byte == b' ').nth(3).filter(|_| !record[0].ends_with(b"D"));
        let restored_object = target.get_entry(record[1]).and_then(|entry| entry.object.as_deref());
        restored_paths.binary_search(&record[1]).is_ok() && staged_object != restored_object.map(str::as_bytes)
    };
    Ok(records.chunks_exact(2).filter(is_stale).map(|record| format_path(record[1])).collect())
}
