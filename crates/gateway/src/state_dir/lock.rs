//! Admits one gateway per store.
//!
//! The lock is a byte of the directory that holds the store, so deleting `<store>.run` does not release it. The lock file
//! in `<store>.run` is held as well: earlier versions know only that one, and some file systems cannot lock a directory.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use sha2::{Digest, Sha256};
use threadbound_runtime::os;

use super::files::{create_private_directory, open_private_file};

const LOCK_FILE: &str = "lock";

pub(crate) struct StoreLock {
    /// `None` if the file system does not support the lock.
    parent_directory: Option<File>,
    lock_file: File,
}

impl StoreLock {
    /// Creates `state_directory` if it is missing. Returns `None` if another process holds the lock.
    pub(crate) fn try_acquire(state_directory: &Path) -> io::Result<Option<Self>> {
        Self::try_acquire_with(state_directory, None)
    }

    /// Acquires the lock again after its file was deleted, without releasing it in between.
    pub(crate) fn try_renew(&self, state_directory: &Path) -> io::Result<Option<Self>> {
        let parent = get_parent(state_directory);
        let held_directory = self.parent_directory.as_ref().filter(|held| is_same_file(held, parent));
        Self::try_acquire_with(state_directory, held_directory.map(File::try_clone).transpose()?)
    }

    fn try_acquire_with(state_directory: &Path, mut parent_directory: Option<File>) -> io::Result<Option<Self>> {
        create_private_directory(get_parent(state_directory))?;
        if parent_directory.is_none() {
            // Locking before testing means that two processes may both fail, but never both succeed.
            let offset = compute_offset(state_directory);
            let attempt = File::open(get_parent(state_directory)).and_then(|directory| {
                os::lock_byte_shared(&directory, offset)?;
                Ok((os::is_byte_locked(&directory, offset)?, directory))
            });
            match attempt {
                Ok((true, _)) => return Ok(None),
                Ok((false, directory)) => parent_directory = Some(directory),
                Err(error) => tracing::debug!(%error, "the store's directory cannot be locked"),
            }
        }
        create_private_directory(state_directory)?;
        std::fs::set_permissions(state_directory, Permissions::from_mode(0o700))?;
        let lock_file = open_private_file(&state_directory.join(LOCK_FILE))?;
        match lock_file.try_lock() {
            Ok(()) => Ok(Some(Self { parent_directory, lock_file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(crate) fn is_file_intact(&self, state_directory: &Path) -> bool {
        is_same_file(&self.lock_file, &state_directory.join(LOCK_FILE))
    }

    /// Creates nothing.
    pub(crate) fn is_held(state_directory: &Path) -> bool {
        let offset = compute_offset(state_directory);
        File::open(get_parent(state_directory)).and_then(|parent| os::is_byte_locked(&parent, offset)).unwrap_or(false)
            || File::open(state_directory.join(LOCK_FILE))
                .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

fn get_parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Distinguishes the stores of one directory. Gateways of different versions must agree on it.
fn compute_offset(state_directory: &Path) -> u32 {
    let digest = Sha256::digest(state_directory.file_name().unwrap_or_default().as_encoded_bytes());
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 1
}

fn is_same_file(file: &File, path: &Path) -> bool {
    let get_identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    path.metadata().map(get_identity).is_ok_and(|found| file.metadata().map(get_identity).ok() == Some(found))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_outlasts_its_directory_and_excludes_no_other_store() {
        let parent = tempfile::tempdir().unwrap();
        let state_directory = parent.path().join("a.run");
        let lock = StoreLock::try_acquire(&state_directory).unwrap().unwrap();
        assert!(StoreLock::try_acquire(&parent.path().join("b.run")).unwrap().is_some());

        std::fs::remove_dir_all(&state_directory).unwrap();
        assert!(StoreLock::is_held(&state_directory) && !lock.is_file_intact(&state_directory));
        assert!(StoreLock::try_acquire(&state_directory).unwrap().is_none());

        let renewed = lock.try_renew(&state_directory).unwrap().unwrap();
        drop(lock);
        assert!(renewed.is_file_intact(&state_directory));
        std::fs::remove_dir_all(&state_directory).unwrap();
        assert!(StoreLock::is_held(&state_directory));
    }
}
