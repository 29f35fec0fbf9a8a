//! Queued writes share a commit, and still succeed or fail independently.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};

use threadbound_store::{Dialect, Engine, ExpectedRows, Row, Store, StoreError, Tx, Value, Worker};

use crate::new_store;

type StoreResult<T> = Result<T, StoreError>;
type Job<'a, T> = Pin<Box<dyn Future<Output = StoreResult<T>> + 'a>>;

#[derive(Default)]
pub(crate) struct DiskState {
    commit_count: AtomicUsize,
    is_full: AtomicBool,
}

struct InstrumentedEngine(
    Box<dyn Engine>,
    Arc<DiskState>,
    #[expect(dead_code, reason = "it outlives the engine")] Box<dyn Send>,
);

impl Tx for InstrumentedEngine {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> StoreResult<usize> {
        self.0.execute(sql, params)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> StoreResult<Vec<Row>> {
        self.0.query(sql, params)
    }

    fn execute_script(&mut self, sql: &str) -> StoreResult<()> {
        self.0.execute_script(sql)
    }

    fn defer(&mut self, sql: &str, params: &[Value], expected_rows: ExpectedRows) -> StoreResult<()> {
        self.0.defer(sql, params, expected_rows)
    }

    fn flush(&mut self) -> StoreResult<()> {
        self.0.flush()
    }
}

impl Engine for InstrumentedEngine {
    fn begin(&mut self) -> StoreResult<()> {
        self.0.begin()
    }

    fn begin_read(&mut self) -> StoreResult<()> {
        self.0.begin_read()
    }

    fn end_read(&mut self) -> StoreResult<()> {
        self.0.end_read()
    }

    fn commit(&mut self) -> StoreResult<()> {
        self.1.commit_count.fetch_add(1, Ordering::Relaxed);
        if self.1.is_full.load(Ordering::Relaxed) { Err(StoreError::Full) } else { self.0.commit() }
    }

    fn reset(&mut self) {
        self.0.reset();
    }
}

pub(crate) fn create_store() -> (Store, Worker, Arc<DiskState>) {
    let ((mut engine, guard), disk) = (new_store(), Arc::<DiskState>::default());
    engine.execute_script("CREATE TABLE numbers (n INTEGER PRIMARY KEY, padding TEXT)").unwrap();
    let (store, worker) = Store::with_worker(Box::new(InstrumentedEngine(engine, Arc::clone(&disk), Box::new(guard))));
    (store, worker, disk)
}

fn poll_job<T>(job: &mut Job<T>) -> Poll<StoreResult<T>> {
    job.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls `job` once, so that it enters the worker's queue.
fn enqueue_job<'a, T>(job: impl Future<Output = StoreResult<T>> + 'a) -> Job<'a, T> {
    let mut job: Job<T> = Box::pin(job);
    assert!(poll_job(&mut job).is_pending());
    job
}

pub(crate) fn enqueue_write(store: &Store, sql: impl Into<String>) -> Job<'_, ()> {
    let sql = sql.into();
    enqueue_job(store.write(move |tx| tx.execute_script(&sql)))
}

pub(crate) fn enqueue_insert(store: &Store, number: i64) -> Job<'_, ()> {
    enqueue_write(store, format!("INSERT INTO numbers (n) VALUES ({number})"))
}

fn enqueue_read(store: &Store) -> Job<'_, Vec<i64>> {
    enqueue_job(store.read(|tx| tx.query("SELECT n FROM numbers ORDER BY n", &[])?.iter_mut().map(Row::take).collect()))
}

pub(crate) fn take_result<T>(mut job: Job<T>) -> StoreResult<T> {
    let Poll::Ready(result) = poll_job(&mut job) else { panic!("the job has no answer") };
    result
}

pub(crate) fn read_numbers(store: &Store, worker: &mut Worker) -> Vec<i64> {
    let job = enqueue_read(store);
    worker.run_batch();
    take_result(job).unwrap()
}

#[test]
fn a_hundred_queued_writes_share_one_commit() {
    let (store, mut worker, disk) = create_store();
    let writes: Vec<_> = (0..100).map(|number| enqueue_insert(&store, number)).collect();
    worker.run_batch();
    assert!(writes.into_iter().all(|write| take_result(write).is_ok()));
    assert_eq!(read_numbers(&store, &mut worker), Vec::from_iter(0..100));
    assert_eq!(disk.commit_count.load(Ordering::Relaxed), 1);
}

#[test]
fn a_failed_job_is_rolled_back_without_affecting_its_batch() {
    let (store, mut worker, _) = create_store();
    let conflicting_sql = "INSERT INTO numbers (n) VALUES (2); INSERT INTO numbers (n) VALUES (1)";
    let writes = [enqueue_insert(&store, 1), enqueue_write(&store, conflicting_sql), enqueue_insert(&store, 3)];
    worker.run_batch();
    assert!(matches!(writes.map(take_result), [Ok(()), Err(StoreError::Conflict(_)), Ok(())]));
    assert_eq!(read_numbers(&store, &mut worker), [1, 3]);
}

#[test]
fn a_read_never_sees_a_write_whose_commit_then_fails_and_the_store_recovers() {
    let (store, mut worker, disk) = create_store();
    disk.is_full.store(true, Ordering::Relaxed);
    let (first, between, second) = (enqueue_insert(&store, 1), enqueue_read(&store), enqueue_insert(&store, 2));
    worker.run_batch();
    assert_eq!([first, second].map(take_result), [Err(StoreError::Full), Err(StoreError::Full)]);
    assert_eq!(take_result(between), Ok(Vec::new()));

    disk.is_full.store(false, Ordering::Relaxed);
    let retry = enqueue_insert(&store, 2);
    worker.run_batch();
    assert_eq!((take_result(retry), read_numbers(&store, &mut worker)), (Ok(()), vec![2]));
}

#[test]
fn a_job_that_ignores_an_error_or_affects_no_row_does_not_fail_its_batch() {
    let (store, mut worker, _) = create_store();
    let ignore_error = |tx: &mut dyn Tx| tx.execute_script("SELECT nothing FROM numbers").or(Ok(()));
    let affect_no_row = |tx: &mut dyn Tx| {
        tx.defer("INSERT INTO numbers (n) VALUES (2)", &[], ExpectedRows::One)?;
        tx.defer("DELETE FROM numbers WHERE n = 7", &[], ExpectedRows::One)
    };
    let writes = [
        enqueue_insert(&store, 1),
        enqueue_job(store.write(ignore_error)),
        enqueue_job(store.write(affect_no_row)),
        enqueue_insert(&store, 3),
    ];
    worker.run_batch();
    assert!(matches!(writes.map(take_result), [Ok(()), _, Err(StoreError::Conflict(_)), Ok(())]));
    assert_eq!(read_numbers(&store, &mut worker), [1, 3]);
}

#[test]
fn a_write_is_committed_after_its_future_is_dropped() {
    let (store, mut worker, _) = create_store();
    drop(enqueue_insert(&store, 1));
    worker.run_batch();
    assert_eq!(read_numbers(&store, &mut worker), [1]);
}
