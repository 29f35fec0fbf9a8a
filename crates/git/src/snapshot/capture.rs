//! Scans a checkout, and copies the contents of new and changed files into the store.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use threadbound_core::error::{Code, UserError};

use super::manifest::{Entries, Entry, Header, Kind, Manifest, Nanoseconds, convert_system_time, filter_present};
use super::store::SnapshotStore;
use super::walk::Walker;
use crate::paths::{is_safe_path, list_ancestors, map_io_error, read_metadata, split_records, to_path};

/// A snapshot holds no copy of a new or changed file that is larger than this.
pub const FILE_LIMIT: u64 = 32 << 20;
/// The maximum number of bytes and files that one snapshot copies.
const TOTAL_SIZE_LIMIT: u64 = 1 << 30;
const FILE_COUNT_LIMIT: usize = 200_000;

/// The part of a snapshot that does not depend on an earlier one, which can therefore be loaded meanwhile.
pub(super) struct Scan<'a> {
    store: &'a SnapshotStore<'a>,
    scanned_at: Nanoseconds,
    status: Vec<u8>,
    walker: Walker<'a>,
}

impl Scan<'_> {
    /// See [`SnapshotStore::capture`].
    pub(super) fn build_manifest(self, base: &Manifest, extra_paths: &[&[u8]]) -> Result<Manifest, UserError> {
        let Self { store, scanned_at, status, walker } = self;
        let repository = &store.repository;
        // Ignore rules do not apply to tracked files. An unreadable index leaves just those files excluded.
        let read_repository = || {
            let tracked_paths = store.git_in_repository(&["ls-files", "-z"]).read_bytes().unwrap_or_default();
            Ok((tracked_paths, repository.resolve_revision("HEAD")?))
        };
        let ((tracked_paths, head_commit), entries) =
            repository.runner.join(read_repository, || walker.walk(&status, base))?;
        let mut manifest = Manifest { header: Header { scanned_at, head_commit, ..Header::default() }, entries };

        // Few paths are excluded, so this set is much faster to search than the manifest.
        let excluded_paths: BTreeSet<_> =
            manifest.entries.iter().filter(|(_, entry)| entry.is_excluded()).map(|(path, _)| path.clone()).collect();
        let may_be_excluded =
            |path: &&[u8]| list_ancestors(path).chain([*path]).any(|prefix| excluded_paths.contains(prefix));
        let base_files = base.entries.iter().filter(|(_, entry)| entry.is_file()).map(|(path, _)| path.as_slice());
        let included_paths = split_records(&tracked_paths).chain(base_files).chain(extra_paths.iter().copied());
        for path in included_paths.filter(may_be_excluded) {
            if manifest.is_excluded(path) && !base.is_excluded(path) && is_safe_path(path) {
                let metadata = read_metadata(&repository.root, path);
                let entry = metadata.map_or(Entry::ABSENT, |metadata| Entry::from_metadata(&metadata));
                if !entry.is_directory() {
                    manifest.entries.insert(path.to_vec(), entry);
                }
            }
        }
        Ok(manifest)
    }
}

impl SnapshotStore<'_> {
    /// The current state, comparable with `base` whatever has happened to the ignore rules since: what `base` excludes
    /// stays excluded, and its files and `extra_paths` stay included.
    pub(crate) fn capture(&self, base: &Manifest, extra_paths: &[&[u8]]) -> Result<Manifest, UserError> {
        let mut manifest = self.scan()?.build_manifest(base, extra_paths)?;
        self.copy_contents(&mut manifest, base)?;
        Ok(manifest)
    }

    /// Reads no file contents.
    pub(super) fn scan(&self) -> Result<Scan<'_>, UserError> {
        let (runner, root) = (self.repository.runner, &self.repository.root);
        let scanned_at = convert_system_time(SystemTime::now());
        let is_status_done = AtomicBool::new(false);
        let read_status = || {
            // With an empty index every path is untracked or ignored, and git reads no file but the ignore rules.
            let status = self.git(&["status", "--porcelain", "-z", "-uall", "--ignored=matching"]).read_bytes();
            is_status_done.store(true, Ordering::Relaxed);
            status
        };
        let prefetch = || Ok(Walker::prefetch(root, scanned_at, || is_status_done.load(Ordering::Relaxed)));
        let (status, walker) = runner.join(read_status, prefetch)?;
        Ok(Scan { store: self, scanned_at, status, walker })
    }

    /// Reads only the files that differ from `cache`. Returns the scanned entries of those that changed since the scan.
    pub(super) fn copy_contents(&self, manifest: &mut Manifest, cache: &Manifest) -> Result<Entries, UserError> {
        let (mut unread_files, mut cached_entries) = (Vec::new(), cache.entries.iter().peekable());
        for (path, entry) in manifest.entries.iter_mut().filter(|(_, entry)| entry.is_file()) {
            let Some(stat) = entry.stat else { continue };
            while cached_entries.next_if(|(cached_path, _)| *cached_path < path).is_some() {}
            let cached_entry = cached_entries.next_if(|(cached_path, _)| *cached_path == path).map(|(_, entry)| entry);
            let cached_entry = filter_present(cached_entry).filter(|cached_entry| cached_entry.has_same_stat(entry));
            entry.object = cached_entry.and_then(|cached_entry| cached_entry.object.clone());
            if stat.size <= FILE_LIMIT && (entry.object.is_none() || stat.is_racy(cache.header.scanned_at)) {
                unread_files.push((path, stat.size, entry));
            }
        }
        let total_size: u64 = unread_files.iter().map(|(_, size, _)| size).sum();
        if total_size > TOTAL_SIZE_LIMIT || unread_files.len() > FILE_COUNT_LIMIT {
            let cause = format!(
                "The new and changed files exceed the snapshot limit of {} GiB or {FILE_COUNT_LIMIT} files.",
                TOTAL_SIZE_LIMIT >> 30
            );
            return Err(UserError::new(Code::LimitReached, cause, "Add generated directories to .gitignore."));
        }

        let to_user_error = map_io_error(&self.directory);
        let mut stream = BufWriter::new(self.repository.runner.create_temporary_file()?);
        let (mut copied_entries, mut stale_entries) = (Vec::new(), Entries::new());
        for (path, _, entry) in unread_files {
            self.repository.runner.check_cancelled()?;
            let (current_entry, content) = read_file(&self.repository.root, path, entry);
            if !current_entry.has_same_stat(entry) {
                stale_entries.insert(path.clone(), std::mem::replace(entry, current_entry));
            }
            if let Some(content) = content {
                let mark = copied_entries.len() + 1;
                write!(stream, "blob\nmark :{mark}\ndata {}\n", content.len())
                    .and_then(|()| stream.write_all(&content))
                    .and_then(|()| write!(stream, "\nget-mark :{mark}\n"))
                    .map_err(&to_user_error)?;
                copied_entries.push(entry);
            }
        }
        if !copied_entries.is_empty() {
            let stream = stream.into_inner().map_err(|error| to_user_error(error.into_error()))?;
            let sync_config = [("core.fsync", "loose-object"), ("core.fsyncmethod", "batch")];
            let import = self.git(&["fast-import", "--quiet", "--depth=0"]).config(&sync_config).input_file(stream);
            for (entry, object) in copied_entries.into_iter().zip(import.read_text()?.lines()) {
                entry.object = Some(object.to_owned());
            }
        }
        Ok(stale_entries)
    }
}

/// Returns the current entry of `path`, and the content that matches it if there is any.
fn read_file(root: &Path, path: &[u8], scanned_entry: &Entry) -> (Entry, Option<Vec<u8>>) {
    let read_entry = || read_metadata(root, path).map_or(Entry::ABSENT, |metadata| Entry::from_metadata(&metadata));
    let mut entry = Entry { object: None, ..scanned_entry.clone() };
    for _ in 0..3 {
        if let Some(content) = read_unchanged_content(&root.join(to_path(path)), &entry) {
            return (entry, Some(content));
        }
        let previous_entry = std::mem::replace(&mut entry, read_entry());
        if !entry.is_file() || entry.has_same_stat(&previous_entry) {
            break;
        }
    }
    (entry, None)
}

/// The comparison with `entry` also rejects another file that a replaced ancestor directory leads to.
fn read_unchanged_content(path: &Path, entry: &Entry) -> Option<Vec<u8>> {
    let (content, metadata) = if entry.kind == Kind::Symlink {
        (fs::read_link(path).ok()?.into_os_string().into_vec(), path.symlink_metadata().ok()?)
    } else {
        let file = File::options()
            .read(true)
            .custom_flags((rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK).bits().cast_signed())
            .open(path)
            .ok()?;
        let mut content = Vec::with_capacity(entry.stat?.size.min(FILE_LIMIT) as usize);
        (&file).take(FILE_LIMIT).read_to_end(&mut content).ok()?;
        (content, file.metadata().ok()?)
    };
    (metadata.len() <= FILE_LIMIT && entry.has_same_stat(&Entry::from_metadata(&metadata))).then_some(content)
}
