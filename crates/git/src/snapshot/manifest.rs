//! What a snapshot records: each path's type, permissions, owner, content id and file system identity.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use threadbound_core::time::Timestamp;

use crate::paths::{RelativePath, list_ancestors, split_once, split_records};

/// Since the Unix epoch.
pub(crate) type Nanoseconds = i64;

/// File timestamps come from a clock that lags the system clock by up to one scheduler tick.
pub(crate) const CLOCK_TICK: Nanoseconds = 10_000_000;
pub(super) const SECOND: Nanoseconds = 1_000_000_000;

pub(crate) fn to_nanoseconds(time: Timestamp) -> Nanoseconds {
    time.millis().saturating_mul(1_000_000)
}

pub(super) fn convert_system_time(time: SystemTime) -> Nanoseconds {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_nanos().try_into().unwrap_or(Nanoseconds::MAX))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    File,
    Symlink,
    Directory,
    /// Ignored, a nested repository, or a special file. Neither it nor anything under it is copied.
    Excluded,
    /// Known not to exist, even if an ancestor is excluded.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) struct FileStat {
    pub size: u64,
    pub inode: u64,
    pub changed_at: Nanoseconds,
    pub modified_at: Nanoseconds,
    /// `None` where the file system records no birth time.
    pub created_at: Option<Nanoseconds>,
}

/// Stays the same when a file is moved or edited in place.
pub(crate) type FileIdentity = (u64, Option<Nanoseconds>);

impl FileStat {
    pub(crate) fn from_metadata(metadata: &Metadata) -> Self {
        let combine = |seconds: i64, nanoseconds| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        Self {
            size: metadata.len(),
            inode: metadata.ino(),
            changed_at: combine(metadata.ctime(), metadata.ctime_nsec()),
            modified_at: combine(metadata.mtime(), metadata.mtime_nsec()),
            created_at: metadata.created().ok().map(convert_system_time).filter(|&time| time > 0),
        }
    }

    pub(crate) fn get_identity(&self) -> FileIdentity {
        (self.inode, self.created_at)
    }

    /// Whether the path could have changed again after `scanned_at`, without a new timestamp.
    pub(super) fn is_racy(&self, scanned_at: Nanoseconds) -> bool {
        let granularity = if self.changed_at % SECOND == 0 { 2 * SECOND } else { CLOCK_TICK };
        self.changed_at + granularity >= scanned_at
    }

    /// A move preserves both the birth time and the modification time, which is the fallback if there is no birth time.
    pub(crate) fn is_created_since(&self, time: Nanoseconds) -> bool {
        self.created_at.unwrap_or(self.modified_at) >= time
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Entry {
    pub kind: Kind,
    pub mode: u32,
    /// The user and group ids. `None` for an entry from a git tree or index, whose `mode` has only the executable bit.
    pub owner: Option<(u32, u32)>,
    /// `None` for a file that is too large or cannot be read.
    pub object: Option<String>,
    pub stat: Option<FileStat>,
}

impl Entry {
    pub(crate) const ABSENT: Self = Self { kind: Kind::Absent, mode: 0, owner: None, object: None, stat: None };
    pub(crate) const DIRECTORY: Self =
        Self { kind: Kind::Directory, mode: 0o755, owner: None, object: None, stat: None };

    pub(crate) fn from_metadata(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            file_type if file_type.is_file() => Kind::File,
            file_type if file_type.is_symlink() => Kind::Symlink,
            file_type if file_type.is_dir() => Kind::Directory,
            _ => Kind::Excluded,
        };
        let (owner, stat) = (Some((metadata.uid(), metadata.gid())), Some(FileStat::from_metadata(metadata)));
        Self { kind, mode: metadata.mode() & 0o7777, owner, object: None, stat }
    }

    /// `None` for a submodule.
    pub(super) fn from_git_mode(git_mode: &str, object: &str) -> Option<Self> {
        let (kind, mode) = match git_mode {
            "100644" => (Kind::File, 0o644),
            "100755" => (Kind::File, 0o755),
            "120000" => (Kind::Symlink, 0o777),
            _ => return None,
        };
        Some(Self { kind, mode, owner: None, object: Some(object.into()), stat: None })
    }

    pub(crate) fn get_git_mode(&self) -> &'static str {
        match self.kind {
            Kind::Symlink => "120000",
            _ if self.mode & 0o100 != 0 => "100755",
            _ => "100644",
        }
    }

    /// A regular file or a symlink.
    pub(crate) fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Symlink)
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub(crate) fn is_excluded(&self) -> bool {
        self.kind == Kind::Excluded
    }

    pub(crate) fn is_uncopied_file(&self) -> bool {
        self.is_file() && self.object.is_none()
    }

    pub(crate) fn has_exact_mode(&self) -> bool {
        self.owner.is_some()
    }

    /// Git's index has no birth time, and only the low 32 bits of the size and the inode number.
    pub(crate) fn has_same_stat(&self, other: &Self) -> bool {
        let get_key = |stat: FileStat| (stat.size as u32, stat.inode as u32, stat.changed_at, stat.modified_at);
        self.stat.zip(other.stat).is_some_and(|(left, right)| get_key(left) == get_key(right))
    }
}

/// Whether two states of a path have the same type, permissions and content, as far as both record them.
pub(crate) fn is_same_state(left: Option<&Entry>, right: Option<&Entry>) -> bool {
    let (Some(left), Some(right)) = (left, right) else { return left.is_none() && right.is_none() };
    let mode_mask = match left.kind {
        Kind::Symlink => 0,
        _ if left.has_exact_mode() && right.has_exact_mode() => 0o7777,
        Kind::File => 0o100,
        _ => 0,
    };
    let is_rewritten = left.is_uncopied_file() && left.stat.and(right.stat).is_some() && !left.has_same_stat(right);
    left.kind == right.kind && left.object == right.object && (left.mode ^ right.mode) & mode_mask == 0 && !is_rewritten
}

pub(crate) type Entries = BTreeMap<RelativePath, Entry>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    /// When the scan began.
    pub scanned_at: Nanoseconds,
    /// The time whose state this describes, if a turn or an undo began then.
    pub started_at: Option<Nanoseconds>,
    pub head_commit: Option<String>,
    /// Paths that changed between the time that this describes and the scan, so that their entry is a guess.
    pub uncertain_paths: BTreeSet<RelativePath>,
    /// Files that existed at `started_at`, but were created too shortly before for their birth time to show it.
    pub recent_files: BTreeSet<FileIdentity>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Manifest {
    pub header: Header,
    pub entries: Entries,
}

impl Manifest {
    /// Adds the directories that `files` imply.
    pub(super) fn from_files(files: Entries) -> Self {
        let directories: BTreeSet<_> = files.keys().flat_map(|path| list_ancestors(path)).collect();
        let mut entries: Entries = directories.into_iter().map(|path| (path.to_vec(), Entry::DIRECTORY)).collect();
        entries.extend(files);
        Self { header: Header::default(), entries }
    }

    pub(crate) fn get_entry(&self, path: &[u8]) -> Option<&Entry> {
        filter_present(self.entries.get(path))
    }

    /// Whether the state of `path` is not recorded.
    pub(crate) fn is_excluded(&self, path: &[u8]) -> bool {
        match self.entries.get(path) {
            Some(entry) => entry.is_excluded(),
            None => list_ancestors(path).any(|ancestor| self.entries.get(ancestor).is_some_and(Entry::is_excluded)),
        }
    }

    /// In order. A path that either manifest excludes is not listed, since its state is unknown there.
    pub(crate) fn list_differences<'a>(&'a self, other: &'a Self) -> Vec<&'a [u8]> {
        pair_entries(&self.entries, &other.entries)
            .filter(|(_, left, right)| !is_same_state(filter_present(*left), filter_present(*right)))
            .map(|(path, ..)| path)
            .filter(|path| !self.is_excluded(path) && !other.is_excluded(path))
            .collect()
    }
}

pub(super) fn filter_present(entry: Option<&Entry>) -> Option<&Entry> {
    entry.filter(|entry| entry.kind != Kind::Absent)
}

/// Every path of either map, in order, with its entry in each. This is much faster than a lookup per path.
pub(super) fn pair_entries<'a>(
    left: &'a Entries,
    right: &'a Entries,
) -> impl Iterator<Item = (&'a [u8], Option<&'a Entry>, Option<&'a Entry>)> {
    let (mut left, mut right) = (left.iter().peekable(), right.iter().peekable());
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some((left_path, _)), Some((right_path, _))) => left_path.cmp(right_path),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let (left, right) = (left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge()));
        Some((left.or(right)?.0.as_slice(), left.map(|(_, entry)| entry), right.map(|(_, entry)| entry)))
    })
}

/// The header as JSON, then one record per entry: its fields as a JSON array, a tab and its path. Each ends with NUL.
pub(super) fn encode(header: &impl Serialize, entries: &Entries) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(header).expect("a header has only string keys");
    bytes.push(0);
    for (path, Entry { kind, mode, owner, object, stat }) in entries {
        // A derived `Deserialize` reads an array as the fields in their declared order.
        let stat = stat.map(|stat| (stat.size, stat.inode, stat.changed_at, stat.modified_at, stat.created_at));
        serde_json::to_writer(&mut bytes, &(kind, mode, owner, object, stat)).expect("an entry has no map");
        bytes.push(b'\t');
        bytes.extend_from_slice(path);
        bytes.push(0);
    }
    bytes
}

pub(super) fn decode<H: DeserializeOwned>(bytes: &[u8]) -> Option<(H, Entries)> {
    let mut records = split_records(bytes);
    let header = serde_json::from_slice(records.next()?).ok()?;
    let decode_entry = |record| {
        let (fields, path) = split_once(record, b'\t')?;
        Some((path.to_vec(), serde_json::from_slice(fields).ok()?))
    };
    Some((header, records.map(decode_entry).collect::<Option<_>>()?))
}
