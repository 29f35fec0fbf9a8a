//! The worker and its job queue, with group commit: writes that queue up during one `fsync` share the next commit, and
//! each still succeeds or fails independently.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::sync::{mpsc, oneshot, watch};

use crate::sql::{Engine, ExpectedRows, Result, StoreError, Tx};

const MAX_BATCH_JOBS: usize = 512;

/// Every caller waits for its own job, so the queue is no longer than the number of callers.
#[derive(Clone)]
pub(crate) struct JobQueue {
    jobs: mpsc::UnboundedSender<QueuedJob>,
    commit_error: watch::Receiver<Option<StoreError>>,
}

/// Runs a store's jobs. A gateway drives it on a thread; a simulation drives it directly.
pub struct Worker {
    engine: Box<dyn Engine>,
    jobs: mpsc::UnboundedReceiver<QueuedJob>,
    next_job: Option<QueuedJob>,
    commit_error: watch::Sender<Option<StoreError>>,
}

enum QueuedJob {
    Read(Job),
    Write(Job),
    /// Runs outside any transaction, after the writes that were queued before it.
    Maintenance(MaintenanceJob),
}

/// Receives a transaction, or the error from beginning one. Runs the operation and returns a callback that responds to
/// the caller.
type Job = Box<dyn FnOnce(Result<&mut dyn Tx>) -> JobOutcome + Send>;

type MaintenanceJob = Box<dyn FnOnce(&mut dyn Tx) + Send>;

struct JobOutcome {
    error: Option<StoreError>,
    respond: Box<dyn FnOnce(Result<()>)>,
}

impl JobQueue {
    pub(crate) fn last_commit_error(&self) -> Option<StoreError> {
        self.commit_error.borrow().clone()
    }

    pub(crate) async fn wait_for_worker_exit(&self) {
        self.jobs.closed().await;
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_job(QueuedJob::Read, operation).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_job(QueuedJob::Write, operation).await
    }

    /// Blocks the calling thread until the worker has run `operation`.
    pub(crate) fn run_outside_transaction<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = oneshot::channel();
        self.jobs
            .send(QueuedJob::Maintenance(Box::new(|tx| drop(sender.send(operation(tx))))))
            .map_err(describe_stop)?;
        result.blocking_recv().map_err(describe_stop)?
    }

    async fn run_job<T: Send + 'static>(
        &self,
        kind: fn(Job) -> QueuedJob,
        operation: impl FnOnce(&mut dyn Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(|tx| {
            let result = tx.and_then(|tx| {
                let result = catch_unwind(AssertUnwindSafe(|| operation(tx)))
                    .unwrap_or_else(|_| Err(StoreError::Failed("a query panicked".into())));
                tx.flush().and(result)
            });
            let error = result.as_ref().err().cloned();
            JobOutcome { error, respond: Box::new(|committed| drop(sender.send(committed.and(result)))) }
        });
        self.jobs.send(kind(job)).map_err(describe_stop)?;
        receiver.await.map_err(describe_stop)?
    }
}

fn describe_stop<ChannelError>(_: ChannelError) -> StoreError {
    StoreError::Failed("the worker thread has stopped".into())
}

impl Worker {
    pub(crate) fn new(engine: Box<dyn Engine>) -> (JobQueue, Self) {
        let (sender, jobs) = mpsc::unbounded_channel();
        let commit_error = watch::Sender::new(None);
        let queue = JobQueue { jobs: sender, commit_error: commit_error.subscribe() };
        (queue, Self { engine, jobs, next_job: None, commit_error })
    }

    /// The thread ends once every handle of the store has been dropped.
    pub(crate) fn spawn_thread(mut self) -> std::io::Result<()> {
        let run = move || {
            while let Some(job) = self.jobs.blocking_recv() {
                self.next_job = Some(job);
                self.run_batch();
            }
        };
        std::thread::Builder::new().name("store".into()).spawn(run).map(drop)
    }

    /// Returns `false` once every handle of the store has been dropped.
    pub async fn wait_for_job(&mut self) -> bool {
        if self.next_job.is_none() {
            self.next_job = self.jobs.recv().await;
        }
        self.next_job.is_some()
    }

    pub fn run_batch(&mut self) {
        let (mut writes, mut maintenance) = (Vec::new(), None);
        for _ in 0..MAX_BATCH_JOBS {
            match self.next_job.take().or_else(|| self.jobs.try_recv().ok()) {
                Some(QueuedJob::Read(job)) => self.run_read(job),
                Some(QueuedJob::Write(job)) => writes.push(job),
                Some(QueuedJob::Maintenance(job)) => {
                    maintenance = Some(job);
                    break;
                }
                None => break,
            }
        }
        if !writes.is_empty() {
            self.commit_batch(writes);
        }
        if let Some(job) = maintenance {
            job(&mut *self.engine);
        }
    }

    fn run_read(&mut self, job: Job) {
        let outcome = job(self.engine.begin_read().map(|()| &mut *self.engine as &mut dyn Tx));
        (outcome.respond)(Ok(()));
        if outcome.error.is_some() || self.engine.end_read().is_err() {
            self.engine.reset();
        }
    }

    fn commit_batch(&mut self, writes: Vec<Job>) {
        let mut batch_result = self.engine.begin();
        let mut responders = Vec::with_capacity(writes.len());
        for job in writes {
            batch_result = batch_result.and_then(|()| self.engine.defer("SAVEPOINT job", &[], ExpectedRows::Any));
            let outcome = job(batch_result.clone().map(|()| &mut *self.engine as &mut dyn Tx));
            batch_result = batch_result.and_then(|()| match outcome.error {
                None => self.engine.defer("RELEASE job", &[], ExpectedRows::Any),
                // If the engine has rolled back the whole transaction, every job in the batch fails with this job's
                // error.
                Some(error) => self.engine.execute_script("ROLLBACK TO job; RELEASE job").map_err(|_| error),
            });
            responders.push(outcome.respond);
        }
        let batch_result = batch_result.and_then(|()| self.engine.commit());
        if let Err(error) = &batch_result {
            tracing::error!(%error, "a commit failed");
            self.engine.reset();
        }
        self.commit_error.send_replace(batch_result.clone().err());
        for respond in responders {
            respond(batch_result.clone());
        }
    }
}
