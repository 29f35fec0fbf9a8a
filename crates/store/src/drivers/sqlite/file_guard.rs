//! Detects that a SQLite store's files were deleted, moved, replaced or overwritten. SQLite does not notice: it keeps
//! committing through its open descriptors, to files that the next start will not read.

use std::fs::{self, File, Metadata};
use std::mem::ManuallyDrop;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use crate::sql::{Result, StoreError};

// See https://www.sqlite.org/fileformat2.html.
const WRITE_VERSION_OFFSET: usize = 18;
const WAL_WRITE_VERSION: u8 = 2;
const APPLICATION_ID_OFFSET: usize = 68;
const WAL_MAGIC_PREFIX: [u8; 3] = [0x37, 0x7f, 0x06];
// See https://www.sqlite.org/walformat.html#the_wal_index_header.
const MAX_FRAME_OFFSET: usize = 16;
const BACKFILL_COUNT_OFFSET: usize = 96;
const FLUSH_INTERVAL: Duration = Duration::from_millis(5);

/// Device and inode.
type FileId = (u64, u64);

pub(crate) struct FileGuard {
    /// The main file, the WAL and the WAL index.
    expected_ids: [(PathBuf, FileId); 3],
    /// Never closed: closing any descriptor of a file releases every POSIX lock that this process holds on it.
    main_file: ManuallyDrop<File>,
    wal_file: File,
    /// Never closed, like `main_file`.
    index_file: ManuallyDrop<File>,
    generations: Mutex<Generations>,
}

/// A generation is a random `application_id` that is committed before each checkpoint. A file that was overwritten in
/// place keeps its inode, but has another generation in its header.
struct Generations {
    checkpointed: i32,
    committed: i32,
}

impl FileGuard {
    /// A connection must have read the store, so that the WAL and its index exist.
    pub(crate) fn open(path: &Path, committed_generation: i32) -> io::Result<Self> {
        let real_path = path.canonicalize()?;
        let [wal_path, index_path] = ["-wal", "-shm"].map(|suffix| {
            let mut name = real_path.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        });
        let (main_file, wal_file) = (ManuallyDrop::new(File::open(path)?), File::open(&wal_path)?);
        let index_file = ManuallyDrop::new(File::open(&index_path)?);
        let checkpointed =
            read_generation(&main_file).ok_or_else(|| io::Error::other("the store is not in WAL mode"))?;
        let identify = |path: PathBuf| fs::metadata(&path).map(|metadata| (path, get_file_id(&metadata)));
        Ok(Self {
            expected_ids: [identify(std::path::absolute(path)?)?, identify(wal_path)?, identify(index_path)?],
            main_file,
            wal_file,
            index_file,
            generations: Mutex::new(Generations { checkpointed, committed: committed_generation }),
        })
    }

    /// Costs three `stat` and two `pread` calls. It succeeds again once moved files are back.
    pub(crate) fn verify(&self) -> Result<()> {
        for (path, expected_id) in &self.expected_ids {
            match fs::metadata(path) {
                Ok(metadata) if get_file_id(&metadata) == *expected_id => {}
                Ok(_) => return Err(describe_change(path, "was replaced")),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Err(describe_change(path, "was deleted or moved"));
                }
                Err(error) => return Err(StoreError::Failed(format!("`{}`: {error}", path.display()))),
            }
        }
        self.verify_contents()
    }

    /// Checks that the open files still hold this store, whatever their paths are now.
    pub(crate) fn verify_contents(&self) -> Result<()> {
        let [(main_path, _), (wal_path, _), _] = &self.expected_ids;
        let mut generations = self.lock_generations();
        generations.checkpointed = read_generation(&self.main_file)
            .filter(|generation| [generations.checkpointed, generations.committed].contains(generation))
            .ok_or_else(|| describe_change(main_path, "was overwritten"))?;
        // A checkpoint may leave the WAL empty, in which case nothing is read.
        let mut magic = WAL_MAGIC_PREFIX;
        match self.wal_file.read_at(&mut magic, 0) {
            Ok(_) if magic == WAL_MAGIC_PREFIX => Ok(()),
            _ => Err(describe_change(wal_path, "was overwritten")),
        }
    }

    /// Accepts `next` from now on. Returns `false`, and changes nothing, if `current` has yet to reach the main file.
    pub(crate) fn advance_generation(&self, current: i32, next: i32) -> bool {
        let mut generations = self.lock_generations();
        let is_checkpointed = read_generation(&self.main_file) == Some(current);
        if is_checkpointed {
            *generations = Generations { checkpointed: current, committed: next };
        }
        is_checkpointed
    }

    /// Runs `write` while another thread keeps flushing the main file. One flush of hundreds of megabytes at the end
    /// would occupy the disk, and delay the `fsync` of every commit meanwhile. The rest is flushed before it returns:
    /// SQLite syncs only a complete checkpoint, which would leave that to the worker.
    pub(crate) fn flush_during<T>(&self, write: impl FnOnce() -> T) -> T {
        let (sender, finished) = mpsc::channel::<()>();
        let flush = move || {
            // SQLite's own `fsync` reports any error.
            while finished.recv_timeout(FLUSH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let _ = self.main_file.sync_data();
            }
            let _ = self.main_file.sync_data();
        };
        thread::scope(|scope| {
            let _ = thread::Builder::new().spawn_scoped(scope, flush);
            let _sender = sender;
            write()
        })
    }

    pub(crate) fn get_wal_bytes(&self) -> u64 {
        self.wal_file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Returns the WAL's frame count if the main file lacks any of those frames, and otherwise 0. It takes no lock, which
    /// makes it much cheaper than asking SQLite, but only a hint.
    pub(crate) fn count_unfinished_wal_frames(&self) -> u32 {
        let mut header = [0; BACKFILL_COUNT_OFFSET + size_of::<u32>()];
        let _ = self.index_file.read_at(&mut header, 0);
        let read_field = |offset: usize| header[offset..].first_chunk().copied().map_or(0, u32::from_ne_bytes);
        let frame_count = read_field(MAX_FRAME_OFFSET);
        if read_field(BACKFILL_COUNT_OFFSET) < frame_count { frame_count } else { 0 }
    }

    fn lock_generations(&self) -> MutexGuard<'_, Generations> {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn get_file_id(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

/// Returns `None` unless the file is a database in WAL mode, which a backup is not.
fn read_generation(main_file: &File) -> Option<i32> {
    let mut header = [0; APPLICATION_ID_OFFSET + size_of::<i32>()];
    main_file.read_exact_at(&mut header, 0).ok()?;
    let generation = i32::from_be_bytes(*header.last_chunk()?);
    (header[WRITE_VERSION_OFFSET] == WAL_WRITE_VERSION).then_some(generation)
}

fn describe_change(path: &Path, change: &str) -> StoreError {
    StoreError::FileChanged(format!("`{}` {change}", path.display()))
}
