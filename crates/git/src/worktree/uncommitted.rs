//! Finds the files of a worktree that no commit holds, and tells work from what setup and package managers made.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use threadbound_core::error::UserError;

use super::record::Fingerprint;
use crate::paths::{RelativePath, format_path, list_directory, split_once, split_records, to_path};
use crate::repository::{IsolatedRepository, Repository};

/// If git ignores one of these, a tool can create it again.
pub(super) const DEPENDENCY_DIRECTORIES: [&str; 9] =
    ["node_modules", "__pycache__", ".venv", ".tox", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"];
/// A directory with one of these files is a cache or a Python environment, whatever its name.
const DEPENDENCY_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

struct UncommittedPaths {
    staged: BTreeSet<RelativePath>,
    /// Changed, untracked or ignored, except dependency directories.
    unstaged: BTreeSet<RelativePath>,
}

/// `setup_files` count only if they have changed since.
pub(super) fn count_uncommitted_files(
    checkout: &Repository,
    head: &str,
    setup_files: &BTreeMap<String, Fingerprint>,
) -> Result<usize, UserError> {
    let UncommittedPaths { staged, unstaged } = list_uncommitted_paths(checkout, head)?;
    let is_from_setup = |path: &RelativePath| {
        setup_files.get(&format_path(path)).is_some_and(|old| *old == compute_fingerprint(&checkout.root, path))
    };
    Ok(staged.len() + unstaged.difference(&staged).filter(|path| !is_from_setup(path)).count())
}

pub(super) fn fingerprint_uncommitted_files(
    checkout: &Repository,
    head: &str,
) -> Result<BTreeMap<String, Fingerprint>, UserError> {
    let paths = list_uncommitted_paths(checkout, head)?.unstaged;
    Ok(paths.iter().map(|path| (format_path(path), compute_fingerprint(&checkout.root, path))).collect())
}

/// Includes the staged files.
pub(super) fn fingerprint_changed_files(
    checkout: &Repository,
    head: &str,
) -> Result<BTreeMap<String, Fingerprint>, UserError> {
    let UncommittedPaths { staged, unstaged } = list_uncommitted_paths(checkout, head)?;
    Ok(staged.union(&unstaged).map(|path| (format_path(path), compute_fingerprint(&checkout.root, path))).collect())
}

fn list_uncommitted_paths(checkout: &Repository, head: &str) -> Result<UncommittedPaths, UserError> {
    let isolated = IsolatedRepository::create(checkout, head)?;
    // Looking inside a submodule would apply its config.
    let query =
        ["status", "--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching", "--ignore-submodules=dirty"];
    let status = isolated.git(&query).read_bytes()?;
    let index = isolated.git(&["ls-files", "-z", "-v", "--stage"]).read_bytes()?;
    // The status skips submodules, and files that are flagged assume-unchanged or skip-worktree.
    let may_hide_changes = |(fields, path): &(&[u8], &[u8])| match fields.split_at_checked(2) {
        Some((_, mode)) if mode.starts_with(b"160000") => {
            list_directory(&checkout.root.join(to_path(path))).next().is_some()
        }
        Some((b"H " | b"M ", _)) => false,
        _ => checkout.root.join(to_path(path)).symlink_metadata().is_ok(),
    };
    let index_entries = split_records(&index).filter_map(|record| split_once(record, b'\t'));
    let unstaged = index_entries.filter(may_hide_changes).map(|(_, path)| path.to_vec()).collect();
    let mut paths = UncommittedPaths { staged: BTreeSet::new(), unstaged };
    for (code, path) in split_records(&status).filter_map(|record| record.split_at_checked(3)) {
        match code[0] {
            b'!' if is_in_dependency_directory(&checkout.root, path) => false,
            b'!' | b'?' | b' ' => paths.unstaged.insert(path.to_vec()),
            _ => paths.staged.insert(path.to_vec()),
        };
    }
    Ok(paths)
}

/// Git lists the files of a directory that ignores its own contents, such as `.pytest_cache`, one by one.
fn is_in_dependency_directory(root: &Path, path: &[u8]) -> bool {
    let mut directories = to_path(path).ancestors().filter(|directory| !directory.as_os_str().is_empty());
    directories.any(|directory| is_dependency_directory(&root.join(directory)))
}

fn is_dependency_directory(path: &Path) -> bool {
    path.is_dir()
        && (DEPENDENCY_DIRECTORIES.iter().any(|name| path.ends_with(name))
            || DEPENDENCY_MARKERS.iter().any(|name| path.join(name).is_file()))
}

/// Skips the dependency directories under `path`.
fn compute_fingerprint(root: &Path, path: &[u8]) -> Fingerprint {
    let (mut fingerprint, mut pending) = (Fingerprint::default(), vec![root.join(to_path(path))]);
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {
                let children = list_directory(&path).map(|child| child.path());
                pending.extend(children.filter(|child| !is_dependency_directory(child)));
            }
            Ok(metadata) => {
                fingerprint.file_count += 1;
                fingerprint.size_bytes += metadata.size();
                fingerprint.changed_at = fingerprint.changed_at.max((metadata.ctime(), metadata.ctime_nsec()));
            }
            Err(_) => {}
        }
    }
    fingerprint
}
