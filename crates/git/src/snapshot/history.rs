//! Every change between a session's snapshots, in order. Full manifests are pruned, and these deltas are not, so the
//! state after any turn is the latest snapshot with the later deltas reversed.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::RunId;
use threadbound_core::workspace::changes::Snapshot;

use super::manifest::{self, Entries, Entry, Header, Manifest};
use super::store::SnapshotStore;
use crate::paths::{RelativePath, create_private_directory, encode_file_name, list_directory, write_atomically};

const HISTORY_DIRECTORY: &str = "history";
const OUTSIDE_PREFIX: &str = "outside-";
/// In a delta's file, each path has one of these prefixes.
const BEFORE_MARK: u8 = b'-';
const AFTER_MARK: u8 = b'+';

/// What caused a delta. A repeated job has the same cause, and replaces its delta.
pub(crate) enum Cause<'a> {
    Turn(&'a RunId),
    /// An undo or a rewind, by the snapshot that it produces.
    Undo(&'a Snapshot),
    /// Anything that happened between those, by a unique name.
    Outside(&'a str),
}

impl Cause<'_> {
    fn format_label(&self) -> String {
        encode_file_name(&match self {
            Self::Turn(run) => format!("turn-{}", run.number()),
            Self::Undo(snapshot) => format!("undo-{}", snapshot.0),
            Self::Outside(name) => format!("{OUTSIDE_PREFIX}{name}"),
        })
    }
}

/// Both manifests hold only the paths that differ, and their own excluded paths.
pub(crate) struct Delta {
    pub before: Manifest,
    pub after: Manifest,
    pub is_outside: bool,
    /// The full manifest of `after`.
    snapshot: Snapshot,
}

impl Delta {
    /// Each path that differs, with its entry before.
    pub(crate) fn list_old_entries(&self) -> impl Iterator<Item = (&RelativePath, &Entry)> {
        self.before.entries.iter().filter(|(_, entry)| !entry.is_excluded())
    }
}

#[derive(Serialize, Deserialize)]
struct DeltaHeader {
    snapshot: Snapshot,
    before: Header,
    after: Header,
}

/// A delta's file is named `INDEX_LABEL`.
struct DeltaFile {
    index: u64,
    label: String,
}

impl SnapshotStore<'_> {
    /// `snapshot` is the id of `after`.
    pub(crate) fn record_delta(
        &self,
        cause: &Cause,
        before: &Manifest,
        (snapshot, after): (&Snapshot, &Manifest),
    ) -> Result<(), UserError> {
        let paths = before.list_differences(after);
        if paths.is_empty() && matches!(cause, Cause::Outside(_)) {
            return Ok(());
        }
        let mut entries = Entries::new();
        for (mark, manifest) in [(BEFORE_MARK, before), (AFTER_MARK, after)] {
            let changed = paths.iter().map(|&path| (path, manifest.get_entry(path).cloned().unwrap_or(Entry::ABSENT)));
            let excluded = manifest.entries.iter().filter(|(_, entry)| entry.is_excluded());
            let all_entries = changed.chain(excluded.map(|(path, entry)| (path.as_slice(), entry.clone())));
            entries.extend(all_entries.map(|(path, entry)| ([&[mark][..], path].concat(), entry)));
        }
        let (files, label) = (self.list_delta_files(), cause.format_label());
        let index = match files.iter().find(|file| file.label == label) {
            Some(file) => file.index,
            None => files.last().map_or(0, |file| file.index + 1),
        };
        let header =
            DeltaHeader { snapshot: snapshot.clone(), before: before.header.clone(), after: after.header.clone() };
        create_private_directory(&self.directory.join(HISTORY_DIRECTORY))?;
        write_atomically(&self.get_delta_path(&DeltaFile { index, label }), &manifest::encode(&header, &entries))
    }

    /// Returns the latest snapshot, and the delta of `run` followed by all later ones.
    pub(crate) fn load_history(&self, run: &RunId) -> Result<(Manifest, Vec<Delta>), UserError> {
        let (files, label) = (self.list_delta_files(), Cause::Turn(run).format_label());
        let files = files.iter().skip_while(|file| file.label != label);
        let deltas: Vec<Delta> = files.map(|file| self.read_delta(file)).collect::<Option<_>>().unwrap_or_default();
        let latest = deltas.last().and_then(|delta| self.read(&delta.snapshot)).ok_or_else(|| {
            let cause = format!(
                "Turn {} has no snapshot of its files: it did not reach the agent, or it ran before the session was \
                 reopened, reassigned or upgraded.",
                run.number()
            );
            UserError::new(Code::UnsupportedControl, cause, "Choose another turn.")
        })?;
        Ok((latest, deltas))
    }

    /// `None` before the first turn has ended.
    pub(super) fn read_latest(&self) -> Option<Manifest> {
        self.read(&self.read_delta(self.list_delta_files().last()?)?.snapshot)
    }

    fn read_delta(&self, file: &DeltaFile) -> Option<Delta> {
        let (DeltaHeader { snapshot, before, after }, entries) =
            manifest::decode(&fs::read(self.get_delta_path(file)).ok()?)?;
        let [mut before, mut after] = [before, after].map(|header| Manifest { header, entries: Entries::new() });
        for (marked_path, entry) in entries {
            let (mark, path) = marked_path.split_first()?;
            let manifest = if *mark == BEFORE_MARK { &mut before } else { &mut after };
            manifest.entries.insert(path.to_vec(), entry);
        }
        Some(Delta { before, after, is_outside: file.label.starts_with(OUTSIDE_PREFIX), snapshot })
    }

    /// Oldest first.
    fn list_delta_files(&self) -> Vec<DeltaFile> {
        let parse_name = |name: &str| {
            // An interrupted write leaves a file with an extension.
            let (index, label) = name.split_once('_').filter(|_| !name.contains('.'))?;
            Some(DeltaFile { index: index.parse().ok()?, label: label.into() })
        };
        let entries = list_directory(&self.directory.join(HISTORY_DIRECTORY));
        let mut files: Vec<_> = entries.filter_map(|entry| parse_name(entry.file_name().to_str()?)).collect();
        files.sort_by_key(|file| file.index);
        files
    }

    fn get_delta_path(&self, DeltaFile { index, label }: &DeltaFile) -> PathBuf {
        self.directory.join(HISTORY_DIRECTORY).join(format!("{index}_{label}"))
    }
}
