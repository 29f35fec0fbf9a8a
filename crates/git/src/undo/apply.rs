//! Applies an undo plan to the checkout. Every step is a rename that replaces nothing, so no concurrent write is lost.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, XattrFlags, lgetxattr, llistxattr, lsetxattr, renameat_with};
use rustix::io::Errno;
use threadbound_core::error::{Code, UserError};

use crate::paths::{
    RelativePath, create_private_directory, find_existing_prefix, format_path, read_metadata, remove_recursively,
    split_records, to_path,
};
use crate::snapshot::SnapshotStore;
use crate::snapshot::manifest::{Entry, Kind, Manifest, is_same_state};

const STAGING_DIRECTORY: &str = "staging";
/// Linux's limit on the list of a file's extended attributes, and on each value.
const XATTR_SIZE_LIMIT: usize = 64 << 10;

struct Step<'a> {
    path: &'a [u8],
    current: Option<&'a Entry>,
    target: Option<&'a Entry>,
    /// The file's name in the staging directory.
    staged_name: String,
}

struct Locations<'a> {
    root: &'a Path,
    backup_directory: &'a Path,
    staging_directory: PathBuf,
}

/// Turns `source` into `target`, and records the metadata of the restored files in `target`. `current` differs from
/// `source` on a repeat. Returns the paths that it skipped because someone has changed them since `source`.
pub(super) fn apply_plan(
    store: &SnapshotStore,
    source: &Manifest,
    target: &mut Manifest,
    current: &Manifest,
    backup_directory: &Path,
) -> Result<Vec<RelativePath>, UserError> {
    let staging_directory = backup_directory.with_file_name(STAGING_DIRECTORY);
    let locations = Locations { root: &store.repository.root, backup_directory, staging_directory };
    let (mut steps, mut skipped_paths) = (Vec::new(), Vec::new());
    for (index, path) in source.list_differences(target).into_iter().enumerate() {
        let step = Step {
            path,
            current: current.get_entry(path),
            target: target.get_entry(path),
            staged_name: index.to_string(),
        };
        if is_same_state(step.current, step.target) {
            continue;
        }
        let source_entry = source.get_entry(path);
        // An earlier attempt may have stopped between the two renames, or before it set a directory's permissions.
        let is_expected = match step.current {
            Some(entry) if entry.is_directory() => {
                [source_entry, step.target].into_iter().flatten().any(Entry::is_directory)
            }
            Some(_) => is_same_state(step.current, source_entry) && !locations.has_backup(path),
            None => !source_entry.is_some_and(Entry::is_file) || locations.has_backup(path),
        };
        if is_expected { steps.push(step) } else { skipped_paths.push(path.to_vec()) }
    }

    let result = stage_files(store, &steps, &locations).and_then(|()| run_steps(store, &steps, &locations));
    remove_recursively(&locations.staging_directory)?;
    // This removes the backup root only if it is empty.
    let _ = backup_directory.parent().map(fs::remove_dir);
    let mut restored_entries = Vec::new();
    for (step, outcome) in steps.iter().zip(result?) {
        match outcome {
            Outcome::Restored(entry) => restored_entries.push((step.path.to_vec(), entry)),
            Outcome::Skipped => skipped_paths.push(step.path.to_vec()),
            Outcome::Unreported => {}
        }
    }
    target.entries.extend(restored_entries);
    Ok(skipped_paths)
}

type Phase = fn(&Locations, &Step) -> io::Result<Outcome>;

#[derive(Clone)]
enum Outcome {
    Unreported,
    Restored(Entry),
    Skipped,
}

fn stage_files(store: &SnapshotStore, steps: &[Step], locations: &Locations) -> Result<(), UserError> {
    let staging_directory = &locations.staging_directory;
    remove_recursively(staging_directory)?;
    create_private_directory(staging_directory)?;
    let files = steps.iter().filter_map(|step| {
        let target = step.target?;
        Some((target.get_git_mode(), target.object.as_deref()?, step.staged_name.as_bytes()))
    });
    let prefix = [b"--prefix=", staging_directory.as_os_str().as_bytes(), b"/"].concat();
    store.git_with_index("staging-index", files, &["checkout-index", "--all"])?.arg(to_path(&prefix)).run()?;
    for step in steps {
        if let Some(target) = step.target.filter(|target| target.is_file()) {
            prepare_staged_file(step, target, locations).map_err(|error| build_error(step, &error, locations))?;
        }
    }
    Ok(())
}

fn prepare_staged_file(step: &Step, target: &Entry, locations: &Locations) -> io::Result<()> {
    let staged_path = locations.staging_directory.join(&step.staged_name);
    restore_owner(&staged_path, target);
    if target.kind == Kind::Symlink {
        return Ok(());
    }
    let file = File::open(&staged_path)?;
    let replaced_file = step.current.filter(|current| current.kind == Kind::File);
    if replaced_file.is_some() {
        copy_extended_attributes(&locations.root.join(to_path(step.path)), &staged_path);
    }
    let mode = match replaced_file {
        _ if target.has_exact_mode() => Some(target.mode),
        // Git records only the executable bit, and a private file must stay private.
        Some(current) if target.mode & 0o100 == 0 => Some(current.mode & 0o666),
        Some(current) => Some(current.mode & 0o777 | (current.mode & 0o444) >> 2),
        None => None,
    };
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.sync_all()
}

/// Returns one outcome per step.
fn run_steps(store: &SnapshotStore, steps: &[Step], locations: &Locations) -> Result<Vec<Outcome>, UserError> {
    let mut outcomes = vec![Outcome::Unreported; steps.len()];
    // Removals run from the leaves up, and creations from the root down.
    let phases: [(Phase, bool); 4] =
        [(unlock_directory, false), (remove_path, true), (create_path, false), (restore_directory_mode, true)];
    for (run_phase, is_reversed) in phases {
        for position in 0..steps.len() {
            let index = if is_reversed { steps.len() - 1 - position } else { position };
            store.repository.runner.check_cancelled()?;
            if !matches!(outcomes[index], Outcome::Skipped) {
                match run_phase(locations, &steps[index])
                    .map_err(|error| build_error(&steps[index], &error, locations))?
                {
                    Outcome::Unreported => {}
                    outcome => outcomes[index] = outcome,
                }
            }
        }
    }
    Ok(outcomes)
}

fn unlock_directory(locations: &Locations, step: &Step) -> io::Result<Outcome> {
    if let Some(entry) =
        locations.read_entry(step.path).filter(|entry| entry.is_directory() && entry.mode & 0o700 != 0o700)
    {
        fs::set_permissions(locations.root.join(to_path(step.path)), Permissions::from_mode(entry.mode | 0o700))?;
    }
    Ok(Outcome::Unreported)
}

/// A file that another file replaces is left to [`create_path`], so that its path is missing only briefly.
fn remove_path(locations: &Locations, step: &Step) -> io::Result<Outcome> {
    let is_removed = match step.current {
        Some(current) if current.is_file() && !step.target.is_some_and(Entry::is_file) => locations.back_up(step)?,
        Some(current) if current.is_directory() && !step.target.is_some_and(Entry::is_directory) => {
            locations.read_entry(step.path).is_none() || fs::remove_dir(locations.root.join(to_path(step.path))).is_ok()
        }
        _ => true,
    };
    Ok(if is_removed { Outcome::Unreported } else { Outcome::Skipped })
}

fn create_path(locations: &Locations, step: &Step) -> io::Result<Outcome> {
    let Some(target) = step.target else { return Ok(Outcome::Unreported) };
    if target.is_file() && step.current.is_some_and(Entry::is_file) && !locations.back_up(step)? {
        return Ok(Outcome::Skipped);
    }
    let destination = locations.root.join(to_path(step.path));
    match find_existing_prefix(locations.root, step.path) {
        Some((prefix, metadata)) if metadata.is_dir() && (prefix != step.path || target.is_directory()) => {}
        _ => return Ok(Outcome::Skipped),
    }
    if target.is_directory() {
        return fs::create_dir_all(destination).map(|()| Outcome::Unreported);
    }
    fs::create_dir_all(destination.parent().unwrap_or(locations.root))?;
    let staged_path = locations.staging_directory.join(&step.staged_name);
    let staged_stat = Entry::from_metadata(&staged_path.symlink_metadata()?).stat;
    match rename_without_replacing(&staged_path, &destination) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(Outcome::Skipped),
        result => result?,
    }
    let is_unmodified = |entry: &Entry| {
        entry
            .stat
            .zip(staged_stat)
            .is_some_and(|(now, staged)| (now.inode, now.modified_at) == (staged.inode, staged.modified_at))
    };
    let restored_entry = locations.read_entry(step.path).filter(is_unmodified);
    Ok(restored_entry
        .map_or(Outcome::Unreported, |entry| Outcome::Restored(Entry { object: target.object.clone(), ..entry })))
}

fn restore_directory_mode(locations: &Locations, step: &Step) -> io::Result<Outcome> {
    if let Some(target) = step.target.filter(|target| target.is_directory() && target.has_exact_mode())
        && locations.read_entry(step.path).is_some_and(|entry| entry.is_directory())
    {
        let path = locations.root.join(to_path(step.path));
        restore_owner(&path, target);
        fs::set_permissions(path, Permissions::from_mode(target.mode))?;
    }
    Ok(Outcome::Unreported)
}

impl Locations<'_> {
    fn read_entry(&self, path: &[u8]) -> Option<Entry> {
        read_metadata(self.root, path).map(|metadata| Entry::from_metadata(&metadata))
    }

    fn has_backup(&self, path: &[u8]) -> bool {
        read_metadata(self.backup_directory, path).is_some()
    }

    /// Moves the step's file to the backup directory. Returns `false`, and leaves it, if it has changed since the scan.
    fn back_up(&self, step: &Step) -> io::Result<bool> {
        // Moving one hard link updates the change time of the others.
        let get_key = |entry: &Entry| entry.stat.map(|stat| (stat.inode, stat.size, stat.modified_at, entry.mode));
        if self.read_entry(step.path).as_ref().and_then(get_key) != step.current.and_then(get_key) {
            return Ok(false);
        }
        let destination = self.backup_directory.join(to_path(step.path));
        fs::create_dir_all(destination.parent().unwrap_or(self.backup_directory))?;
        rename_without_replacing(&self.root.join(to_path(step.path)), &destination).map(|()| true)
    }
}

fn rename_without_replacing(source: &Path, destination: &Path) -> io::Result<()> {
    match renameat_with(CWD, source, CWD, destination, RenameFlags::NOREPLACE) {
        // NFS and some FUSE file systems do not support the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match destination.symlink_metadata() {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => fs::rename(source, destination),
        },
        result => Ok(result?),
    }
}

/// Only root can give a file to another user, so a failure is not an error.
fn restore_owner(path: &Path, entry: &Entry) {
    if let Some((user, group)) = entry.owner {
        let _ = lchown(path, Some(user), Some(group));
    }
}

/// Access control lists and labels belong to the inode, which a restored file does not share with the replaced one.
fn copy_extended_attributes(source: &Path, destination: &Path) {
    let mut names = vec![0u8; XATTR_SIZE_LIMIT];
    let length = llistxattr(source, &mut names[..]).unwrap_or(0);
    for name in split_records(&names[..length]) {
        let mut value = vec![0u8; XATTR_SIZE_LIMIT];
        if let Ok(length) = lgetxattr(source, name, &mut value[..]) {
            let _ = lsetxattr(destination, name, &value[..length], XattrFlags::empty());
        }
    }
}

fn build_error(step: &Step, error: &io::Error, locations: &Locations) -> UserError {
    let cause = format!(
        "The files are only partly restored: cannot restore {}: {error}. The files replaced so far are in {}.",
        format_path(step.path),
        locations.backup_directory.display()
    );
    UserError::new(
        Code::BackendUnavailable,
        cause,
        "Check the permissions and the free disk space, then run `/acp undo` again to finish.",
    )
}
