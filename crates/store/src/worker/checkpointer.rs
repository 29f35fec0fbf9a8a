//! Checkpoints, vacuums and truncates a SQLite store without stalling its worker.
//!
//! The bulk of each checkpoint runs on this thread's own connection, concurrently with commits. Whatever needs the write
//! lock runs on the worker between two transactions, in steps of bounded size that never wait for a lock.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use threadbound_core::time::backoff;
use tokio::sync::oneshot;

use crate::drivers::sqlite::file_guard::FileGuard;
use crate::drivers::sqlite::wal_monitor::WalMonitor;
use crate::drivers::sqlite::{BUSY_TIMEOUT, CheckpointMode, Sqlite, checkpoint_wal, read_pragma};
use crate::sql::{Result, StoreError, Tx};
use crate::worker::group_commit::{JobQueue, Worker};

/// The worker finishes a checkpoint only once at most this many frames remain.
const MAX_WORKER_FRAMES: i64 = 512;
const MAX_CHECKPOINT_PASSES: usize = 16;
/// A WAL file of up to this size is reused, which makes commits faster. A larger one is truncated by this much per step.
const RETAINED_WAL_BYTES: u64 = 8 << 20;
const VACUUM_STEP_PAGES: i64 = 128;
/// The main file is truncated by the checkpoint that follows this many steps.
const VACUUM_STEPS_PER_CHECKPOINT: usize = 16;
const RETAINED_FREE_PAGES: i64 = 32;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(25);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);
/// A commit wakes the checkpointer when it has work. This interval only detects a file that is moved while idle.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long another connection's transaction may block a request.
const BLOCKED_TIMEOUT: Duration = Duration::from_secs(2);

type Request = Box<dyn FnOnce(&mut Checkpointer) + Send>;

#[derive(Clone)]
pub(crate) struct CheckpointerHandle {
    requests: Arc<mpsc::Sender<Request>>,
    monitor: Arc<WalMonitor>,
}

struct Checkpointer {
    connection: Sqlite,
    monitor: Arc<WalMonitor>,
    jobs: JobQueue,
}

enum Progress {
    Done,
    Continuing,
    /// By another connection's transaction.
    Blocked,
}

impl CheckpointerHandle {
    /// Starts the worker's thread and the checkpointer's. The latter ends with the last clone of the handle.
    pub(crate) fn spawn_with_worker(mut sqlite: Sqlite) -> Result<(JobQueue, Self)> {
        let (sender, requests) = mpsc::channel::<Request>();
        let sender = Arc::new(sender);
        let weak_sender = Arc::downgrade(&sender);
        let (monitor, connection) = sqlite.monitor_files(move || {
            if let Some(sender) = weak_sender.upgrade() {
                let _ = sender.send(Box::new(|_| {}));
            }
        })?;
        let (jobs, worker) = Worker::new(Box::new(sqlite));
        let checkpointer = Checkpointer { connection, monitor: monitor.clone(), jobs: jobs.clone() };
        let run = move || {
            let jobs = checkpointer.jobs.clone();
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| checkpointer.run(&requests))) {
                // The gateway watches the worker's thread, and must not continue with a WAL that grows without bound.
                let _: Result<()> = jobs.run_outside_transaction(|_| resume_unwind(panic));
            }
        };
        let spawned =
            worker.spawn_thread().and_then(|()| thread::Builder::new().name("checkpointer".into()).spawn(run));
        spawned.map_err(|error| StoreError::Failed(format!("cannot start a thread: {error}")))?;
        Ok((jobs, Self { requests: sender, monitor }))
    }

    pub(crate) async fn wait_for_checkpoint(&self) {
        if self.monitor.is_checkpointer_busy() {
            // The checkpointer handles a request only between two checkpoints.
            let (sender, handled) = oneshot::channel::<()>();
            let _ = self.requests.send(Box::new(|_| drop(sender)));
            let _ = handled.await;
        }
    }

    pub(crate) async fn vacuum(&self) -> Result<bool> {
        self.repeat_until_done(Checkpointer::vacuum).await
    }

    pub(crate) async fn truncate_wal(&self) -> Result<bool> {
        self.repeat_until_done(Checkpointer::truncate_wal).await
    }

    async fn repeat_until_done(&self, operation: fn(&mut Checkpointer) -> Result<Progress>) -> Result<bool> {
        let stopped = || StoreError::Failed("the checkpointer thread has stopped".into());
        let mut blocked_since = None;
        loop {
            let (sender, result) = oneshot::channel();
            let request: Request = Box::new(move |checkpointer| {
                let _ = sender.send(checkpointer.verify_files().and_then(|()| operation(checkpointer)));
            });
            self.requests.send(request).map_err(|_| stopped())?;
            match result.await.map_err(|_| stopped())? {
                Ok(Progress::Done) => return Ok(true),
                Ok(Progress::Continuing) => blocked_since = None,
                Ok(Progress::Blocked) | Err(StoreError::Locked) => {
                    if blocked_since.get_or_insert_with(Instant::now).elapsed() > BLOCKED_TIMEOUT {
                        return Ok(false);
                    }
                    tokio::time::sleep(MIN_RETRY_DELAY).await;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Checkpointer {
    fn run(mut self, requests: &mpsc::Receiver<Request>) {
        let mut failure_count = 0;
        loop {
            let is_finished =
                self.limit_wal().inspect_err(|error| tracing::debug!(%error, "a checkpoint failed")) == Ok(true);
            self.monitor.set_checkpointer_busy(!is_finished);
            failure_count = if is_finished { 0 } else { failure_count + 1 };
            let timeout = if is_finished {
                IDLE_CHECK_INTERVAL
            } else {
                backoff(failure_count, MIN_RETRY_DELAY, MAX_RETRY_DELAY)
            };
            match requests.recv_timeout(timeout) {
                Ok(request) => request(&mut self),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Returns `false` if another connection prevented a checkpoint or a truncation that is due.
    fn limit_wal(&mut self) -> Result<bool> {
        self.verify_files()?;
        let is_due = self.monitor.is_checkpoint_due() || self.monitor.guard.get_wal_bytes() > RETAINED_WAL_BYTES;
        Ok(!is_due || (self.checkpoint()? && self.shrink_wal()?))
    }

    /// If a file was moved or deleted, the acknowledged commits are first moved into the open main file. That leaves a
    /// moved file complete, and no WAL for SQLite to apply to a replacement.
    fn verify_files(&mut self) -> Result<()> {
        self.monitor.guard.verify().inspect_err(|_| {
            if self.monitor.guard.verify_contents().is_ok() && self.monitor.guard.get_wal_bytes() > 0 {
                let _ = checkpoint_wal(&mut self.connection, CheckpointMode::Truncate);
            }
        })
    }

    /// Returns whether the main file holds every commit, in which case the next commit restarts the WAL.
    fn checkpoint(&mut self) -> Result<bool> {
        let monitor = self.monitor.clone();
        // A checkpoint is useful also when the store cannot be written.
        let _ = self.run_on_worker(move |tx| advance_generation(tx, &monitor.guard));
        for _ in 0..MAX_CHECKPOINT_PASSES {
            let status =
                self.monitor.guard.flush_during(|| checkpoint_wal(&mut self.connection, CheckpointMode::Passive))?;
            if checkpoint_wal(&mut self.connection, CheckpointMode::Noop)?.pending_count <= MAX_WORKER_FRAMES {
                return self.run_on_worker(|tx| finish_checkpoint(tx, CheckpointMode::Passive));
            }
            if status.pending_count > MAX_WORKER_FRAMES {
                break;
            }
        }
        Ok(false)
    }

    /// Returns whether the file is down to [`RETAINED_WAL_BYTES`]. Truncating hundreds of megabytes at once is slow.
    fn shrink_wal(&mut self) -> Result<bool> {
        loop {
            let wal_bytes = self.monitor.guard.get_wal_bytes();
            if wal_bytes <= RETAINED_WAL_BYTES {
                return Ok(true);
            }
            let limit = (wal_bytes - RETAINED_WAL_BYTES).max(RETAINED_WAL_BYTES);
            self.run_on_worker(move |tx| restart_wal(tx, limit))?;
            if self.monitor.guard.get_wal_bytes() >= wal_bytes {
                return Ok(false);
            }
        }
    }

    fn truncate_wal(&mut self) -> Result<Progress> {
        let is_done = self.monitor.guard.get_wal_bytes() == 0
            || (self.checkpoint()?
                && self.shrink_wal()?
                && self.run_on_worker(|tx| finish_checkpoint(tx, CheckpointMode::Truncate))?);
        Ok(if is_done { Progress::Done } else { Progress::Blocked })
    }

    fn vacuum(&mut self) -> Result<Progress> {
        let has_excess = |tx: &mut dyn Tx| Ok(read_pragma(tx, "freelist_count")? > RETAINED_FREE_PAGES);
        if !has_excess(&mut self.connection)? || !self.connection.has_incremental_vacuum()? {
            return Ok(Progress::Done);
        }
        // While a reader blocks checkpoints, vacuuming would only grow the WAL.
        if !self.checkpoint()? {
            return Ok(Progress::Blocked);
        }
        for _ in 0..VACUUM_STEPS_PER_CHECKPOINT {
            let step = format!("PRAGMA incremental_vacuum({VACUUM_STEP_PAGES})");
            if !self.run_on_worker(move |tx| tx.query(&step, &[]).and_then(|_| has_excess(tx)))? {
                return self.checkpoint().map(|_| Progress::Done);
            }
        }
        Ok(Progress::Continuing)
    }

    /// Afterwards it sleeps as long as the step took, so that other jobs get at least half of the worker's time.
    fn run_on_worker<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let monitor = self.monitor.clone();
        let (result, duration) = self.jobs.run_outside_transaction(move |tx| {
            let started_at = Instant::now();
            monitor.guard.verify()?;
            tx.execute_script("PRAGMA busy_timeout = 0")?;
            let result = step(tx);
            tx.execute_script(&format!("PRAGMA busy_timeout = {}", BUSY_TIMEOUT.as_millis()))?;
            Ok((result, started_at.elapsed()))
        })?;
        thread::sleep(duration);
        result
    }
}

fn advance_generation(tx: &mut dyn Tx, guard: &FileGuard) -> Result<()> {
    let current = read_pragma(tx, "application_id")? as i32;
    let next = tx.query_one("SELECT random()", &[], |row| row.take::<i64>())?.unwrap_or_default() as i32;
    if guard.advance_generation(current, next) {
        tx.execute_script(&format!("PRAGMA application_id = {next}"))
    } else {
        Ok(())
    }
}

/// Returns whether the checkpoint is complete. It does nothing if that would take long.
fn finish_checkpoint(tx: &mut dyn Tx, mode: CheckpointMode) -> Result<bool> {
    Ok(checkpoint_wal(tx, CheckpointMode::Noop)?.pending_count <= MAX_WORKER_FRAMES * 2
        && checkpoint_wal(tx, mode)?.is_complete())
}

/// SQLite applies `journal_size_limit` at the first commit after a complete checkpoint.
fn restart_wal(tx: &mut dyn Tx, limit_bytes: u64) -> Result<()> {
    if !finish_checkpoint(tx, CheckpointMode::Restart)? {
        return Ok(());
    }
    let generation = read_pragma(tx, "application_id")?;
    let committed =
        tx.execute_script(&format!("PRAGMA journal_size_limit = {limit_bytes}; PRAGMA application_id = {generation}"));
    tx.execute_script("PRAGMA journal_size_limit = -1").and(committed)
}
