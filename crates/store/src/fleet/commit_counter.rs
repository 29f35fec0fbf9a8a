//! Numbers a node's commits, in the database and in a local file. A database with a lower number than the file has lost
//! a commit that the node acted on.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sql::{Result, Tx, params};

pub struct CommitCounter {
    directory_id: String,
    last_assigned: AtomicI64,
    last_confirmed: Mutex<i64>,
    /// Not synced: a number that is too low reports no loss.
    file: File,
}

impl CommitCounter {
    pub fn open(path: &Path, directory_id: String) -> io::Result<Self> {
        let (file, mut bytes) =
            (File::options().read(true).write(true).create(true).truncate(false).open(path)?, [0; 8]);
        file.read_at(&mut bytes, 0)?;
        let number = i64::from_le_bytes(bytes);
        Ok(Self { directory_id, last_assigned: number.into(), last_confirmed: number.into(), file })
    }

    /// Returns the number to pass to [`Self::confirm`] once `tx` has committed.
    pub(crate) fn assign_number(&self, tx: &mut dyn Tx) -> Result<i64> {
        let number = self.last_assigned.fetch_add(1, Ordering::Relaxed) + 1;
        let sql = "UPDATE threadbound_commits SET number = ?2 WHERE directory_id = ?1";
        tx.execute_deferred(sql, params![self.directory_id, number]).map(|()| number)
    }

    pub(crate) fn confirm(&self, number: i64) {
        let mut last_confirmed = self.lock_last_confirmed();
        *last_confirmed = number.max(*last_confirmed);
        if let Err(error) = self.file.write_all_at(&last_confirmed.to_le_bytes(), 0) {
            tracing::debug!(%error, "cannot store the number of the last commit");
        }
    }

    /// Returns `false` for a database that this node has not joined.
    pub(crate) fn has_lost_commits(&self, tx: &mut dyn Tx) -> Result<bool> {
        let (sql, last_confirmed) =
            ("SELECT 1 FROM threadbound_commits WHERE directory_id = ?1 AND number < ?2", *self.lock_last_confirmed());
        Ok(!tx.query(sql, params![self.directory_id, last_confirmed])?.is_empty())
    }

    pub(crate) fn register(&self, tx: &mut dyn Tx) -> Result<()> {
        let sql = "INSERT INTO threadbound_commits (directory_id, number) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        tx.execute_deferred(sql, params![self.directory_id, self.last_assigned.load(Ordering::Relaxed)])
    }

    fn lock_last_confirmed(&self) -> MutexGuard<'_, i64> {
        self.last_confirmed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
