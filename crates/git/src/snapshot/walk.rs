//! Reads the metadata of a checkout's paths.
//!
//! Only `git status` can tell which directories are ignored. While it runs, directories are read speculatively.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::{fs, io};

use threadbound_core::error::UserError;

use super::manifest::{Entries, Entry, Kind, Manifest, Nanoseconds};
use crate::paths::{RelativePath, is_safe_path, join_name, map_io_error, read_metadata, split_records, to_path};

type Children = Vec<(RelativePath, Entry)>;

pub(super) struct Walker<'a> {
    root: &'a Path,
    started_at: Nanoseconds,
    /// By directory: its own entry from before its children were read, and those children.
    prefetched: HashMap<RelativePath, (Entry, Children)>,
}

impl<'a> Walker<'a> {
    /// Reads directories, shallowest first, until `should_stop` returns `true`.
    pub(super) fn prefetch(root: &'a Path, started_at: Nanoseconds, should_stop: impl Fn() -> bool) -> Self {
        let mut prefetched = HashMap::new();
        let list_directories = |children: &Children| -> Children {
            children.iter().filter(|(path, entry)| entry.is_directory() && is_safe_path(path)).cloned().collect()
        };
        let mut directories = VecDeque::from(list_directories(&read_children(root, b"").unwrap_or_default()));
        while let Some((directory, entry)) = directories.pop_front().filter(|_| !should_stop()) {
            // An ignored directory may be very large, so this stops within it.
            let Ok(iterator) = iterate_children(root, &directory) else { continue };
            let children: Children = iterator.take_while(|_| !should_stop()).collect();
            if !should_stop() {
                directories.extend(list_directories(&children));
                prefetched.insert(directory, (entry, children));
            }
        }
        Self { root, started_at, prefetched }
    }

    /// A file that `status` does not list as untracked is excluded, so one that is created meanwhile cannot leak.
    pub(super) fn walk(mut self, status: &[u8], base: &Manifest) -> Result<Entries, UserError> {
        let (mut included_files, mut excluded_paths) = (HashSet::new(), HashSet::new());
        for (code, path) in split_records(status).filter_map(|record| record.split_at_checked(3)) {
            // An untracked path that ends in a slash is a nested repository.
            match path.strip_suffix(b"/") {
                Some(directory) => excluded_paths.insert(directory),
                None => code == b"?? " && included_files.insert(path),
            };
        }
        excluded_paths.extend(base.entries.iter().filter(|(_, entry)| entry.is_excluded()).map(|(path, _)| &path[..]));

        let mut entries = Vec::with_capacity(included_files.len());
        let mut pending = read_children(self.root, b"").map_err(map_io_error(self.root))?;
        pending.reverse();
        while let Some((path, entry)) = pending.pop() {
            let is_included = !excluded_paths.contains(&path[..]) && is_safe_path(&path);
            if is_included && !entry.is_directory() && included_files.contains(&path[..]) {
                entries.push((path, entry));
            } else if is_included
                && entry.is_directory()
                && let Ok(children) = self.take_children(&path)
            {
                entries.push((path, entry));
                pending.extend(children.into_iter().rev());
            } else {
                entries.push((path, Entry { kind: Kind::Excluded, ..entry }));
            }
        }
        Ok(entries.into_iter().collect())
    }

    /// Prefetched children are used only if no name in `directory` has changed since, so they match git's status.
    fn take_children(&mut self, directory: &[u8]) -> io::Result<Children> {
        let is_current = |entry: &Entry| {
            entry.stat.is_some_and(|stat| !stat.is_racy(self.started_at))
                && read_metadata(self.root, directory)
                    .is_some_and(|metadata| entry.has_same_stat(&Entry::from_metadata(&metadata)))
        };
        match self.prefetched.remove(directory) {
            Some((entry, mut children)) if is_current(&entry) => {
                // A subdirectory's metadata must be no older than the children that are recorded for it.
                for (path, child) in children.iter_mut().filter(|(_, child)| child.is_directory()) {
                    if let Ok(metadata) = self.root.join(to_path(path)).symlink_metadata() {
                        *child = Entry::from_metadata(&metadata);
                    }
                }
                children.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
                Ok(children)
            }
            _ => read_children(self.root, directory),
        }
    }
}

/// Sorted, so that the walk's result is almost in order.
fn read_children(root: &Path, directory: &[u8]) -> io::Result<Children> {
    let mut children: Children = iterate_children(root, directory)?.collect();
    children.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
    Ok(children)
}

fn iterate_children(root: &Path, directory: &[u8]) -> io::Result<impl Iterator<Item = (RelativePath, Entry)> + use<>> {
    let (children, directory) = (fs::read_dir(root.join(to_path(directory)))?, directory.to_vec());
    Ok(children.flatten().filter_map(move |child| {
        let path = join_name(&directory, &child.file_name());
        let metadata = child.metadata().ok().filter(|_| path != b".git")?;
        Some((path, Entry::from_metadata(&metadata)))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directory_that_changes_after_the_prefetch_is_read_again() {
        let root = tempfile::tempdir().unwrap();
        for path in ["changed/old", "same/file", "ignored/file"].map(|path| root.path().join(path)) {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "")).unwrap();
        }
        // An old modification time makes the rename detectable within one clock tick.
        fs::File::open(root.path().join("changed")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let walker = Walker::prefetch(root.path(), Nanoseconds::MAX, || false);
        assert_eq!(walker.prefetched.len(), 3);
        fs::rename(root.path().join("changed/old"), root.path().join("changed/new")).unwrap();

        let entries = walker.walk(b"?? changed/new\0?? same/file\0!! ignored/\0", &Manifest::default()).unwrap();

        let actual = entries.iter().map(|(path, entry)| format!("{} {:?}", to_path(path).display(), entry.kind));
        let expected =
            ["changed Directory", "changed/new File", "ignored Excluded", "same Directory", "same/file File"];
        assert_eq!(actual.collect::<Vec<_>>(), expected);
    }
}
