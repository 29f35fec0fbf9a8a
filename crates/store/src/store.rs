//! The handle through which a gateway reads and writes its store.

use std::sync::Arc;

use threadbound_core::fleet::Term;
use tokio::sync::watch;

use crate::drivers::location::Location;
use crate::drivers::sqlite::Sqlite;
use crate::fleet::{CommitCounter, nodes};
use crate::sql::{Engine, Result, StoreError, Tx};
use crate::worker::checkpointer::CheckpointerHandle;
use crate::worker::group_commit::{JobQueue, Worker};

#[derive(Clone)]
pub struct Store {
    jobs: JobQueue,
    location: Option<Arc<Location>>,
    fence: Option<(watch::Receiver<Term>, Arc<CommitCounter>)>,
    /// Only for a SQLite file.
    checkpointer: Option<CheckpointerHandle>,
}

impl Store {
    pub fn start_on_thread(engine: Box<dyn Engine>) -> std::io::Result<Self> {
        let (store, worker) = Self::with_worker(engine);
        worker.spawn_thread().map(|()| store)
    }

    /// Runs a SQLite file for a gateway: checkpoints move to a background thread, and every write verifies that
    /// the files are still in place.
    pub fn start_with_checkpointer(mut sqlite: Sqlite) -> Result<Self> {
        if let Err(error) = sqlite.enable_incremental_vacuum() {
            tracing::warn!(%error, "cannot enable incremental vacuum; the store will not shrink before the next start");
        }
        let (jobs, checkpointer) = CheckpointerHandle::spawn_with_worker(sqlite)?;
        Ok(Self { jobs, location: None, fence: None, checkpointer: Some(checkpointer) })
    }

    pub fn with_worker(engine: Box<dyn Engine>) -> (Self, Worker) {
        let (jobs, worker) = Worker::new(engine);
        (Self { jobs, location: None, fence: None, checkpointer: None }, worker)
    }

    /// Returns a handle for a fleet node. A write fails if the term in which it was submitted has ended.
    pub fn with_fence(&self, term: watch::Receiver<Term>, counter: Arc<CommitCounter>) -> Self {
        Self { fence: Some((term, counter)), ..self.clone() }
    }

    /// Sets the value of [`Store::location`].
    pub fn with_location(self, location: Location) -> Self {
        Self { location: Some(Arc::new(location)), ..self }
    }

    pub fn location(&self) -> Option<&Location> {
        self.location.as_deref()
    }

    /// Returns the error of the last commit, if it failed. A full or locked store can still be read.
    pub fn last_commit_error(&self) -> Option<StoreError> {
        self.jobs.last_commit_error()
    }

    /// Fails if a write would fail now. It takes the write lock, and writes nothing.
    pub async fn check_writable(&self) -> Result<()> {
        match self.last_commit_error() {
            None | Some(StoreError::Locked) => self.write(|_| Ok(())).await,
            // An empty commit would succeed even on a full disk, and clear the error.
            Some(error) => Err(error),
        }
    }

    /// Resolves only if the worker's thread has died.
    pub async fn wait_for_worker_exit(&self) {
        self.jobs.wait_for_worker_exit().await;
    }

    /// Runs `operation` on a consistent snapshot of committed data.
    pub async fn read<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.jobs.read(operation).await
    }

    /// Runs `operation` atomically, and returns once it is durable or rolled back.
    pub async fn write<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let fence = self.fence.as_ref().map(|(term, counter)| (term.borrow().clone(), counter.clone()));
        let transaction = self.jobs.write(move |tx| {
            let number = fence.map(|(term, counter)| nodes::fence(tx, &term).and_then(|()| counter.assign_number(tx)));
            Ok((number.transpose()?, operation(tx)?))
        });
        let (number, result) = transaction.await?;
        if let Some(((_, counter), number)) = self.fence.as_ref().zip(number) {
            counter.confirm(number);
        }
        Ok(result)
    }

    /// Back-pressure for bulk writes: returns once a checkpoint that is due has been attempted. A writer that outpaces
    /// the checkpointer grows the WAL, and flushing and truncating a large WAL delays every session's commits.
    pub async fn wait_for_checkpoint(&self) {
        if let Some(checkpointer) = &self.checkpointer {
            checkpointer.wait_for_checkpoint().await;
        }
    }

    /// Returns a SQLite file's free pages to the file system. Returns `false` if another connection prevented that.
    pub async fn vacuum(&self) -> Result<bool> {
        let Some(checkpointer) = &self.checkpointer else { return Ok(true) };
        checkpointer.vacuum().await
    }

    /// Moves every commit into the main file and empties the WAL, so that the main file is complete and no deleted row
    /// remains in either. Returns `false` if another connection prevented that.
    pub async fn truncate_wal(&self) -> Result<bool> {
        let Some(checkpointer) = &self.checkpointer else { return Ok(true) };
        checkpointer.truncate_wal().await
    }
}
