//! The real store on a simulated disk that adds latency, can be full, and has crash points before and after each
//! commit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use threadbound_gateway::store::{
    Dialect, Engine, ExpectedRows, Row, Sqlite, Store, StoreError, Tx, Value, list_tables,
};

use super::environment::GatewayRun;
use crate::postgres::copy_to_sqlite;

pub(super) type SharedEngine = Arc<Mutex<dyn Engine>>;

thread_local! {
    /// Creating the tables and compiling the statements would dominate a seed's run time, so seeds reuse one store.
    pub(super) static SQLITE: SharedEngine = Arc::new(Mutex::new(Sqlite::in_memory().unwrap()));
}

pub(super) struct Disk {
    engine: SharedEngine,
    is_full: AtomicBool,
    /// A SQLite copy of another engine's store, valid until the next commit.
    mirror: Mutex<Option<Sqlite>>,
}

struct Connection {
    disk: Arc<Disk>,
    gateway: Arc<GatewayRun>,
}

impl Disk {
    pub(super) fn new(engine: SharedEngine) -> Arc<Self> {
        let disk = Self { engine, is_full: AtomicBool::new(false), mirror: Mutex::default() };
        delete_all_rows(&mut *disk.lock_engine()).unwrap();
        Arc::new(disk)
    }

    pub(super) fn lock_engine(&self) -> MutexGuard<'_, dyn Engine + 'static> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `sql` is in SQLite's dialect, regardless of the engine.
    pub(super) fn select(&self, sql: &str) -> Result<Vec<Row>, StoreError> {
        let mut engine = self.lock_engine();
        if engine.dialect() == Dialect::Sqlite {
            return engine.query(sql, &[]);
        }
        self.mirror.lock().unwrap().get_or_insert_with(|| copy_to_sqlite(&mut *engine)).query(sql, &[])
    }

    pub(super) fn set_full(&self, is_full: bool) {
        self.is_full.store(is_full, Ordering::Relaxed);
    }

    pub(super) fn open_store(self: &Arc<Self>, gateway: &Arc<GatewayRun>) -> Store {
        let (store, mut worker) =
            Store::with_worker(Box::new(Connection { disk: self.clone(), gateway: gateway.clone() }));
        let gateway = gateway.clone();
        tokio::spawn(async move {
            while worker.wait_for_job().await {
                gateway.env.sleep_random(0..=3).await;
                if gateway.is_dead() {
                    return;
                }
                worker.run_batch();
            }
        });
        store
    }
}

fn delete_all_rows(engine: &mut dyn Engine) -> Result<(), StoreError> {
    engine.reset();
    engine.begin()?;
    for table in list_tables(engine)?.iter().rev() {
        engine.execute(&format!("DELETE FROM {table}"), &[])?;
    }
    engine.commit()
}

impl Tx for Connection {
    fn dialect(&self) -> Dialect {
        self.disk.lock_engine().dialect()
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<usize, StoreError> {
        self.disk.lock_engine().execute(sql, params)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>, StoreError> {
        self.disk.lock_engine().query(sql, params)
    }

    fn execute_script(&mut self, sql: &str) -> Result<(), StoreError> {
        self.disk.lock_engine().execute_script(sql)
    }

    fn defer(&mut self, sql: &str, params: &[Value], expected_rows: ExpectedRows) -> Result<(), StoreError> {
        self.disk.lock_engine().defer(sql, params, expected_rows)
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        self.disk.lock_engine().flush()
    }
}

impl Engine for Connection {
    fn begin(&mut self) -> Result<(), StoreError> {
        self.disk.lock_engine().begin()
    }

    fn begin_read(&mut self) -> Result<(), StoreError> {
        self.disk.lock_engine().begin_read()
    }

    fn end_read(&mut self) -> Result<(), StoreError> {
        self.disk.lock_engine().end_read()
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        if self.disk.is_full.load(Ordering::Relaxed) || !self.gateway.pass_crash_point("before a commit") {
            return Err(StoreError::Full);
        }
        let committed = self.disk.lock_engine().commit();
        *self.disk.mirror.lock().unwrap() = None;
        self.gateway.pass_crash_point("after a commit");
        committed
    }

    fn reset(&mut self) {
        self.disk.lock_engine().reset();
    }
}
