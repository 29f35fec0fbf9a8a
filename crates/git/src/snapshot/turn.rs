//! The snapshots at the start and the end of a turn.
//!
//! Both are taken after the time that they describe, since neither the prompt nor the answer waits for git. A path
//! that changed in between is reconstructed if its file metadata proves what it held, and marked uncertain otherwise.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use threadbound_core::error::UserError;
use threadbound_core::time::Timestamp;
use threadbound_core::workspace::changes::Snapshot;

use super::manifest::{
    self, CLOCK_TICK, Entries, Entry, FileStat, Kind, Manifest, Nanoseconds, filter_present, pair_entries,
    to_nanoseconds,
};
use super::store::{INITIAL_INDEX, SnapshotStore};
use crate::paths::{
    RelativePath, create_private_directory, find_existing_prefix, join_name, list_ancestors, list_directory,
    map_io_error, remove_recursively, to_path,
};

/// Small enough for the listing to finish while the prompt's transaction is synced to disk.
const LISTING_ENTRY_LIMIT: usize = 256;
const LISTING_PREFIX: &str = "listing-";

/// The metadata of a checkout's shallowest paths, read before a prompt is sent.
#[derive(Default)]
pub(crate) struct StartListing {
    /// The directories whose children are all in `entries`.
    complete_directories: BTreeSet<RelativePath>,
    entries: Entries,
}

impl StartListing {
    pub(crate) fn read_checkout(root: &Path) -> Self {
        let mut listing = Self::default();
        let mut directories = VecDeque::from([Vec::new()]);
        while let Some(directory) = directories.pop_front() {
            let Ok(children) = fs::read_dir(root.join(to_path(&directory))) else { continue };
            let mut is_complete = true;
            for child in children {
                if listing.entries.len() == LISTING_ENTRY_LIMIT {
                    return listing;
                }
                match child.and_then(|child| Ok((child.file_name(), child.metadata()?))) {
                    Ok((name, _)) if name == ".git" && directory.is_empty() => {}
                    Ok((name, metadata)) => {
                        let path = join_name(&directory, &name);
                        directories.extend((metadata.is_dir() && name != ".git").then(|| path.clone()));
                        listing.entries.insert(path, Entry::from_metadata(&metadata));
                    }
                    Err(_) => is_complete = false,
                }
            }
            listing.complete_directories.extend(is_complete.then_some(directory));
        }
        listing
    }

    /// Not synced. A listing that a power cut truncates fails the count check, and is treated as missing.
    pub(crate) fn save(&self, session_directory: &Path, time: Timestamp) -> Result<(), UserError> {
        create_private_directory(session_directory)?;
        let path = get_listing_path(session_directory, time);
        let header = (self.entries.len(), &self.complete_directories);
        fs::write(&path, manifest::encode(&header, &self.entries)).map_err(map_io_error(&path))
    }

    fn load(session_directory: &Path, time: Timestamp) -> Option<Self> {
        let bytes = fs::read(get_listing_path(session_directory, time)).ok().filter(|bytes| bytes.ends_with(&[0]))?;
        let ((entry_count, complete_directories), entries): ((usize, _), _) = manifest::decode(&bytes)?;
        (entries.len() == entry_count).then_some(Self { complete_directories, entries })
    }

    /// `None` if the listing does not cover `path`, and `Some(None)` if `path` did not exist.
    fn get_state(&self, path: &[u8]) -> Option<Option<&Entry>> {
        if let Some(entry) = self.entries.get(path) {
            return Some(Some(entry));
        }
        let nearest_ancestor = list_ancestors(path).find_map(|ancestor| self.entries.get_key_value(ancestor));
        let is_absent = match nearest_ancestor {
            Some((ancestor, entry)) => !entry.is_directory() || self.complete_directories.contains(ancestor),
            None => self.complete_directories.contains(&Vec::new()),
        };
        is_absent.then_some(None)
    }
}

fn get_listing_path(session_directory: &Path, time: Timestamp) -> PathBuf {
    session_directory.join(format!("{LISTING_PREFIX}{}", time.millis()))
}

/// Removes the listings of turns that started before `time`.
pub(crate) fn remove_listings(session_directory: &Path, time: Timestamp) -> Result<(), UserError> {
    list_listing_times(session_directory)
        .filter(|&listed_at| listed_at < time)
        .try_for_each(|listed_at| remove_recursively(&get_listing_path(session_directory, listed_at)))
}

fn list_listing_times(session_directory: &Path) -> impl Iterator<Item = Timestamp> {
    let parse_time = |name: &str| name.strip_prefix(LISTING_PREFIX)?.parse().ok().map(Timestamp::from_millis);
    list_directory(session_directory).filter_map(move |entry| parse_time(entry.file_name().to_str()?))
}

impl SnapshotStore<'_> {
    /// Returns the manifest of `previous`, which is the session's latest snapshot, and the state at `time`.
    pub(crate) fn capture_turn_start(
        &self,
        time: Timestamp,
        previous: Option<&Snapshot>,
    ) -> Result<(Manifest, Manifest), UserError> {
        let session_directory = &self.repository.runner.directory;
        // The scan waits for nothing, because whatever the agent changes before it may become uncertain.
        let (previous, mut manifest) = self.repository.runner.join(
            || Ok(previous.and_then(|snapshot| self.read(snapshot))),
            || self.scan()?.build_manifest(&Manifest::default(), &[]),
        )?;
        let previous = match previous {
            Some(previous) => remove_recursively(&session_directory.join(INITIAL_INDEX)).map(|()| previous)?,
            None => self.build_seed(time)?,
        };
        let stale_entries = self.copy_contents(&mut manifest, &previous)?;
        let listing = StartListing::load(session_directory, time).unwrap_or_default();
        let started_at = to_nanoseconds(time);
        let resolver = StartStateResolver { root: &self.repository.root, started_at, listing, stale_entries, previous };
        resolver.reconstruct_start_state(&mut manifest);

        let reflog = self.repository.git_directory.join("logs/HEAD").metadata();
        if !reflog.is_ok_and(|metadata| FileStat::from_metadata(&metadata).changed_at < started_at) {
            manifest.header.head_commit.clone_from(&resolver.previous.header.head_commit);
        }
        remove_listings(session_directory, time)?;
        Ok((resolver.previous, manifest))
    }

    /// Returns the manifest of `before`, and the state at `time`.
    pub(crate) fn capture_turn_end(
        &self,
        before: &Snapshot,
        time: Option<Timestamp>,
    ) -> Result<(Manifest, Manifest), UserError> {
        let (before, scan) = self.repository.runner.join(|| self.load(before), || self.scan())?;
        let mut manifest = scan.build_manifest(&before, &[])?;
        self.copy_contents(&mut manifest, &before)?;
        if let Some(time) = time {
            self.reconstruct_end_state(&mut manifest, &before, time);
        }
        Ok((before, manifest))
    }

    /// Whatever differs from `before` and changed after `time` is uncertain.
    fn reconstruct_end_state(&self, manifest: &mut Manifest, before: &Manifest, time: Timestamp) {
        // `time` is rounded down to a millisecond.
        let ended_at = to_nanoseconds(Timestamp::from_millis(time.millis() + 1));
        let is_late = |path: &&[u8]| {
            let changed_at = match manifest.get_entry(path) {
                Some(entry) => entry.stat.map(|stat| stat.changed_at),
                None => read_removal_time(&self.repository.root, path),
            };
            changed_at.is_none_or(|changed_at| changed_at >= ended_at)
        };
        let late_paths: Vec<_> =
            before.list_differences(manifest).into_iter().filter(is_late).map(<[u8]>::to_vec).collect();

        // If the next turn has started, its listing can prove that a path was still as in `before` then.
        let session_directory = &self.repository.runner.directory;
        // After a disconnect, `time` can equal the time of this turn's own listing.
        let is_next_turn =
            |listed_at: &Timestamp| *listed_at >= time && Some(to_nanoseconds(*listed_at)) != before.header.started_at;
        let next_start = list_listing_times(session_directory).filter(is_next_turn).min();
        let next_listing = next_start.and_then(|time| StartListing::load(session_directory, time)).unwrap_or_default();
        for path in late_paths {
            match (next_listing.get_state(&path), before.get_entry(&path)) {
                (Some(None), None) => _ = manifest.entries.remove(&path),
                (Some(Some(listed)), Some(entry)) if listed.has_same_stat(entry) => {
                    manifest.entries.insert(path, entry.clone());
                }
                _ => _ = manifest.header.uncertain_paths.insert(path),
            }
        }
    }
}

/// The latest time at which `path` can have been removed.
fn read_removal_time(root: &Path, path: &[u8]) -> Option<Nanoseconds> {
    find_existing_prefix(root, path).map(|(_, metadata)| FileStat::from_metadata(&metadata).changed_at)
}

/// What is known about a checkout at the start of a turn.
struct StartStateResolver<'a> {
    root: &'a Path,
    started_at: Nanoseconds,
    listing: StartListing,
    /// The scanned entries of files that changed before their content was read.
    stale_entries: Entries,
    previous: Manifest,
}

enum StartState {
    AsScanned,
    Known(Option<Entry>),
    Guessed(Option<Entry>),
}

impl StartStateResolver<'_> {
    fn reconstruct_start_state(&self, manifest: &mut Manifest) {
        // A path that has not changed since the turn started is as scanned, unless the listing says otherwise.
        let is_unchanged = |entry: &Entry| entry.stat.is_some_and(|stat| stat.changed_at < self.started_at);
        let changed_paths = pair_entries(&manifest.entries, &self.previous.entries)
            .filter(|&(path, current, _)| {
                !filter_present(current).is_some_and(is_unchanged) || self.listing.get_state(path).is_some()
            })
            .map(|(path, ..)| path.to_vec());
        let other_paths = self.listing.entries.keys().chain(self.stale_entries.keys()).cloned();
        let mut paths: Vec<_> = changed_paths.chain(other_paths).collect();
        // A path's state depends on whether its ancestors turn out to be excluded.
        paths.sort();
        paths.dedup();
        for path in paths {
            let entry = match self.find_start_state(&path, manifest) {
                StartState::AsScanned => continue,
                StartState::Known(entry) => entry,
                StartState::Guessed(entry) => {
                    manifest.header.uncertain_paths.insert(path.clone());
                    entry
                }
            };
            match entry {
                Some(entry) => manifest.entries.insert(path, entry),
                None => manifest.entries.remove(&path),
            };
        }
        let stats = self.listing.entries.values().filter_map(|entry| entry.stat);
        let recent_stats = stats.filter(|stat| stat.is_created_since(self.started_at - CLOCK_TICK));
        manifest.header.recent_files = recent_stats.map(|stat| stat.get_identity()).collect();
        manifest.header.started_at = Some(self.started_at);
    }

    fn find_start_state(&self, path: &[u8], manifest: &Manifest) -> StartState {
        let (current, previous) = (manifest.get_entry(path), self.previous.get_entry(path));
        let start = match self.find_start_metadata(path, current) {
            None => return self.guess_start_state(current, previous),
            Some(None) if current.is_none() => return StartState::AsScanned,
            Some(None) => return StartState::Known(None),
            Some(Some(start)) => start,
        };
        if current.is_some_and(|current| current.has_same_stat(start)) {
            return StartState::AsScanned;
        }
        if let Some(previous) = previous.filter(|previous| previous.is_file() && previous.has_same_stat(start)) {
            return StartState::Known(Some(Entry { object: previous.object.clone(), ..start.clone() }));
        }
        if current.is_none() && manifest.is_excluded(path) && !previous.is_some_and(Entry::is_file) {
            return StartState::AsScanned;
        }
        // A path that disappeared before any scan classified it may have been ignored.
        let was_excluded =
            current.or(previous).is_none_or(Entry::is_excluded) || previous.is_some_and(Entry::is_excluded);
        if was_excluded || start.is_excluded() {
            StartState::Known(Some(Entry { kind: Kind::Excluded, ..start.clone() }))
        } else if start.is_directory() {
            StartState::Known(Some(start.clone()))
        } else {
            StartState::Guessed(previous.filter(|previous| previous.is_file()).cloned())
        }
    }

    /// `None` if it is unknown, and `Some(None)` if `path` did not exist.
    fn find_start_metadata<'b>(&'b self, path: &[u8], current: Option<&'b Entry>) -> Option<Option<&'b Entry>> {
        self.listing.get_state(path).or_else(|| {
            let scanned = self.stale_entries.get(path).or(current);
            let changed_at = match scanned {
                Some(entry) => entry.stat?.changed_at,
                None => read_removal_time(self.root, path)?,
            };
            (changed_at < self.started_at).then_some(scanned)
        })
    }

    fn guess_start_state(&self, current: Option<&Entry>, previous: Option<&Entry>) -> StartState {
        // A directory's timestamps change with its contents, and an excluded path has no content to guess.
        let has_existed = |current: &Entry| {
            previous.is_some_and(|previous| previous.kind == current.kind)
                || current.stat.is_some_and(|stat| !stat.is_created_since(self.started_at))
        };
        match current {
            Some(current) if !current.is_file() && has_existed(current) => StartState::AsScanned,
            _ => StartState::Guessed(previous.cloned()),
        }
    }
}
