//! Decides for each path that a turn changed whether undo restores it, keeps it, or must fail entirely.

use std::collections::{BTreeSet, HashSet};
use std::fs::Metadata;
use std::path::Path;

use rustix::fs::{Access, access};
use threadbound_core::error::UserError;

use super::rejection::{Rejection, build_no_changes_error};
use crate::paths::{RelativePath, has_matching_descendant, list_ancestors, read_metadata, to_path};
use crate::snapshot::manifest::{CLOCK_TICK, Entry, FileIdentity, FileStat, Manifest, Nanoseconds, is_same_state};

/// Builds routinely remove files from these, and the contents can be regenerated.
const GENERATED_DIRECTORY_NAMES: [&str; 9] =
    [".gradle", ".next", ".venv", "__pycache__", "build", "coverage", "dist", "node_modules", "target"];
/// Marks a directory of any name as regenerable: <https://bford.info/cachedir/>.
const CACHE_TAG_FILE: &str = "CACHEDIR.TAG";

pub(super) struct Plan {
    /// Differs from the current state in at least one file.
    pub target: Manifest,
    /// Paths that the turn changed and that the plan leaves as they are.
    pub kept_paths: BTreeSet<RelativePath>,
}

enum Decision {
    Restore,
    /// There is nothing to do or to report.
    Skip,
    /// The earlier state is not recorded, or the path may hold data that the turn did not produce.
    Keep,
    /// It has changed since the turn.
    Conflict,
    /// It changed while a snapshot was pending, so the turn's change cannot be separated from another.
    Unattributable,
}

struct Planner<'a> {
    before: &'a Manifest,
    after: &'a Manifest,
    current: &'a Manifest,
    /// The contents and the inodes that `before` has a copy of.
    copied_objects: HashSet<&'a str>,
    copied_identities: HashSet<FileIdentity>,
    /// The turn may have removed something that has no copy, so any new file may be what remains of it.
    has_removed_uncopied_data: bool,
}

pub(super) fn build_plan(
    root: &Path,
    before: &Manifest,
    after: &Manifest,
    current: &Manifest,
    is_redo: bool,
) -> Result<Plan, UserError> {
    let planner = Planner::new(root, before, after, current);
    let mut plan = Plan { target: current.clone(), kept_paths: list_changed_exclusions(root, before, after) };
    let (mut conflicts, mut unattributable_paths, mut restored_paths) = (Vec::new(), Vec::new(), Vec::new());
    // In reverse order, a directory comes after its contents.
    for path in before.list_differences(after).into_iter().rev() {
        match planner.decide_path(path, &plan.target) {
            Decision::Restore => {
                let entry = before.get_entry(path).map_or(Entry::ABSENT, |entry| Entry { stat: None, ..entry.clone() });
                plan.target.entries.insert(path.to_vec(), entry);
                restored_paths.push(path);
            }
            Decision::Skip => {}
            Decision::Keep => _ = plan.kept_paths.insert(path.to_vec()),
            Decision::Conflict => conflicts.push(path),
            Decision::Unattributable => unattributable_paths.push(path),
        }
    }
    Rejection::Unattributable.check_paths(unattributable_paths, is_redo)?;
    Rejection::ChangedSince.check_paths(conflicts, is_redo)?;
    let conflicting_paths = restored_paths.iter().filter_map(|path| find_conflicting_path(root, path, &plan.target));
    Rejection::Obstructing.check_paths(conflicting_paths.collect(), is_redo)?;
    // A missing parent directory becomes part of the plan, so that a redo removes it again.
    let created_paths = restored_paths.iter().filter(|path| before.get_entry(path).is_some());
    for ancestor in created_paths.flat_map(|path| list_ancestors(path)) {
        if plan.target.get_entry(ancestor).is_none() && !plan.target.is_excluded(ancestor) {
            plan.target.entries.insert(ancestor.to_vec(), Entry::DIRECTORY);
        }
    }
    let parents = restored_paths.iter().map(|path| list_ancestors(path).next().unwrap_or_default());
    // The apply step makes a directory writable if it restores that directory too.
    let read_only_directories = parents.collect::<BTreeSet<_>>().into_iter().filter(|parent| {
        is_same_state(current.get_entry(parent), plan.target.get_entry(parent))
            && access(root.join(to_path(parent)), Access::WRITE_OK)
                .is_err_and(|error| error != rustix::io::Errno::NOENT)
    });
    Rejection::ReadOnly.check_paths(read_only_directories.collect(), is_redo)?;

    let is_file =
        |path: &&[u8]| [current, &plan.target].iter().any(|state| state.get_entry(path).is_some_and(Entry::is_file));
    if !restored_paths.iter().any(is_file) {
        let kept_paths = plan.kept_paths.iter().map(Vec::as_slice).collect();
        Rejection::Unrestorable.check_paths(kept_paths, is_redo)?;
        return Err(build_no_changes_error(is_redo));
    }
    Ok(plan)
}

impl<'a> Planner<'a> {
    fn new(root: &Path, before: &'a Manifest, after: &'a Manifest, current: &'a Manifest) -> Self {
        let is_uncopied = |entry: &Entry| entry.is_excluded() || entry.is_uncopied_file();
        let copied_entries = before.entries.values().filter(|entry| !is_uncopied(entry));
        let mut uncopied_paths = before.entries.iter().filter(|(_, entry)| is_uncopied(entry));
        Self {
            before,
            after,
            current,
            copied_objects: copied_entries.clone().filter_map(|entry| entry.object.as_deref()).collect(),
            copied_identities: copied_entries.filter_map(|entry| Some(entry.stat?.get_identity())).collect(),
            has_removed_uncopied_data: uncopied_paths.any(|(path, _)| after.get_entry(path).is_none())
                || has_modified_data_directory(root, before, after),
        }
    }

    /// `target` already has the decisions for everything under `path`.
    fn decide_path(&self, path: &[u8], target: &Manifest) -> Decision {
        let [old, new, current] = [self.before, self.after, self.current].map(|manifest| manifest.get_entry(path));
        if is_same_state(current, old) {
            return Decision::Skip;
        }
        if !old.is_some_and(Entry::is_file) && !new.is_some_and(Entry::is_file) {
            let is_removable = || self.is_accounted_for(path) && find_descendant(target, path).is_none();
            let is_restorable = is_same_state(current, new) && (old.is_some() || is_removable());
            return if is_restorable { Decision::Restore } else { Decision::Skip };
        }
        if [self.before, self.after].iter().any(|manifest| manifest.header.uncertain_paths.contains(path)) {
            return Decision::Unattributable;
        }
        let is_restorable = match (old.filter(|old| old.is_file()), new.filter(|new| new.is_file())) {
            (Some(old), _) if old.is_uncopied_file() => false,
            (_, None) => true,
            (_, Some(new)) if new.object.as_deref().is_some_and(|object| self.has_copy(object, path)) => true,
            // A git tree records no inode, so an edit in place cannot be told from a move onto this path.
            (Some(old), Some(_)) => !old.has_exact_mode() || self.is_accounted_for(path),
            (None, Some(new)) => new.object.is_some() && !self.has_removed_uncopied_data && self.is_accounted_for(path),
        };
        if !is_restorable {
            Decision::Keep
        } else if is_same_state(current, new) && !self.current.is_excluded(path) {
            Decision::Restore
        } else {
            Decision::Conflict
        }
    }

    /// Whether `path` is a file of `before` under a new name or with new permissions, with `object` as its content.
    fn has_copy(&self, object: &str, path: &[u8]) -> bool {
        let is_at_path = |manifest: &Manifest, path: &[u8]| {
            manifest.get_entry(path).is_some_and(|entry| entry.object.as_deref() == Some(object))
        };
        let is_moved = || self.get_stat(path).is_some_and(|stat| self.copied_identities.contains(&stat.get_identity()));
        // A tree of version 0.1.0 records only content, and no inodes.
        let has_no_inodes = self.before.header.scanned_at == 0;
        self.copied_objects.contains(object) && (is_at_path(self.before, path) || has_no_inodes || is_moved())
    }

    /// Whether the inode at `path` was created by the turn, or was in the checkout's snapshot before. If not, it was
    /// moved here from an ignored directory or from outside, or had been ignored.
    fn is_accounted_for(&self, path: &[u8]) -> bool {
        let header = &self.before.header;
        self.get_stat(path).is_some_and(|stat| {
            let is_new = header.started_at.is_some_and(|time| stat.is_created_since(time - CLOCK_TICK));
            let identity = stat.get_identity();
            (is_new && !header.recent_files.contains(&identity)) || self.copied_identities.contains(&identity)
        })
    }

    fn get_stat(&self, path: &[u8]) -> Option<FileStat> {
        self.after.get_entry(path)?.stat.or_else(|| self.current.get_entry(path)?.stat)
    }
}

fn find_descendant<'a>(manifest: &'a Manifest, directory: &[u8]) -> Option<&'a [u8]> {
    let prefix = [directory, b"/"].concat();
    let paths = manifest.entries.range(prefix.clone()..).map(|(path, _)| path.as_slice());
    paths.take_while(|path| path.starts_with(&prefix)).find(|path| manifest.get_entry(path).is_some())
}

/// A path in `target` that cannot exist together with `path`.
fn find_conflicting_path<'a>(root: &Path, path: &'a [u8], target: &'a Manifest) -> Option<&'a [u8]> {
    let entry = target.get_entry(path)?;
    let is_not_directory = |ancestor: &&[u8]| match target.entries.get(*ancestor) {
        Some(entry) if !entry.is_excluded() => entry.is_file(),
        _ => read_metadata(root, ancestor).is_some_and(|metadata| !metadata.is_dir()),
    };
    list_ancestors(path).find(is_not_directory).or_else(|| find_descendant(target, path).filter(|_| entry.is_file()))
}

/// The ignored paths and nested repositories that were created, removed or changed since the turn started.
fn list_changed_exclusions(root: &Path, before: &Manifest, after: &Manifest) -> BTreeSet<RelativePath> {
    let is_changed = |path: &&RelativePath| match (before.get_entry(path), after.get_entry(path)) {
        (Some(old), Some(new)) if old.has_same_stat(new) => {
            before.header.started_at.is_some_and(|time| has_changed_descendant(&root.join(to_path(path)), time))
        }
        // A tree of version 0.1.0 does not list what it excludes.
        (None, Some(new)) if before.header.scanned_at == 0 => {
            new.stat.zip(before.header.started_at).is_some_and(|(stat, time)| stat.changed_at >= time)
        }
        _ => true,
    };
    let excluded_entries = before.entries.iter().chain(&after.entries).filter(|(_, entry)| entry.is_excluded());
    let excluded_paths: BTreeSet<_> = excluded_entries.map(|(path, _)| path).collect();
    excluded_paths.into_iter().filter(is_changed).cloned().collect()
}

fn has_changed_descendant(path: &Path, time: Nanoseconds) -> bool {
    has_matching_descendant(path, |_, metadata| FileStat::from_metadata(metadata).changed_at >= time)
}

/// Whether an entry was added or removed under an excluded directory that is not generated. A snapshot does not list
/// such a directory, so the two cases cannot be distinguished.
fn has_modified_data_directory(root: &Path, before: &Manifest, after: &Manifest) -> bool {
    // The two times are equal if the changes are those of an undo, which removes no excluded file.
    let Some(time) = before.header.started_at.filter(|&time| time != before.header.scanned_at) else { return false };
    let is_modified_directory = |path: &Path, metadata: &Metadata| {
        metadata.is_dir()
            && FileStat::from_metadata(metadata).modified_at >= time
            && !path.strip_prefix(root).unwrap_or(path).iter().any(|name| name == ".git")
    };
    before.entries.iter().filter(|(_, entry)| entry.is_excluded()).any(|(path, old)| {
        let directory = root.join(to_path(path));
        let is_generated = GENERATED_DIRECTORY_NAMES.iter().any(|name| directory.ends_with(name))
            || directory.join(CACHE_TAG_FILE).exists();
        !is_generated
            && read_metadata(root, path).is_some_and(|metadata| metadata.is_dir())
            && (after.get_entry(path).is_some_and(|new| !old.has_same_stat(new))
                || has_matching_descendant(&directory, is_modified_directory))
    })
}
