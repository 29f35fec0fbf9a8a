//! SQLite in WAL mode, with every commit synced.

pub(crate) mod file_guard;
pub(crate) mod wal_monitor;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, params_from_iter};

use crate::drivers::sqlite::file_guard::FileGuard;
use crate::drivers::sqlite::wal_monitor::WalMonitor;
use crate::migrations;
use crate::sql::{Dialect, Engine, Result, Row, StoreError, Tx, Value};

/// How long a statement waits for another connection's lock.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const AUTO_VACUUM_INCREMENTAL: i64 = 2;
/// Rebuilding a larger store could outlast the grace period of running agents.
const MAX_REBUILD_BYTES_WITH_AGENTS: i64 = 1 << 30;

pub struct Sqlite {
    /// `None` for an in-memory store.
    path: Option<PathBuf>,
    connection: Option<Connection>,
    /// Set if the file has a checkpointer.
    monitor: Option<Arc<WalMonitor>>,
}

impl Sqlite {
    /// Opens and migrates a file that exists, though it may be empty: its creator decides who can read it.
    pub fn open(path: &Path) -> Result<Self> {
        let mut sqlite = Self::open_unmigrated(path);
        // A newer schema is rejected before anything is written.
        migrations::list_pending_migrations(&mut sqlite)?;
        if read_pragma(&mut sqlite, "page_count")? == 0 {
            sqlite.execute_script("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        sqlite.execute_script("PRAGMA journal_mode = WAL")?;
        migrations::migrate(&mut sqlite)?;
        Ok(sqlite)
    }

    /// Opens an existing file without running migrations.
    pub fn open_unmigrated(path: &Path) -> Self {
        Self { path: Some(path.to_owned()), connection: None, monitor: None }
    }

    pub fn in_memory() -> Result<Self> {
        let mut sqlite = Self { path: None, connection: None, monitor: None };
        migrations::migrate(&mut sqlite)?;
        Ok(sqlite)
    }

    /// Moves every commit into the main file, for when no gateway runs. Returns `false` if another connection prevented
    /// that.
    pub fn checkpoint(&mut self) -> Result<bool> {
        Ok(checkpoint_wal(self, CheckpointMode::Truncate)?.pending_count == 0)
    }

    pub(crate) fn has_incremental_vacuum(&mut self) -> Result<bool> {
        Ok(read_pragma(self, "auto_vacuum")? == AUTO_VACUUM_INCREMENTAL)
    }

    /// Rebuilds a file that an earlier release created, in one transaction. SQLite has no other way to change the mode.
    pub(crate) fn enable_incremental_vacuum(&mut self) -> Result<()> {
        if self.has_incremental_vacuum()? {
            return Ok(());
        }
        let used_pages = read_pragma(self, "page_count")? - read_pragma(self, "freelist_count")?;
        let used_bytes = used_pages * read_pragma(self, "page_size")?;
        let select_live_agents = "SELECT 1 FROM acp_sessions WHERE dormant = 0 AND awake = 1 LIMIT 1";
        if used_bytes > MAX_REBUILD_BYTES_WITH_AGENTS && !self.query(select_live_agents, &[])?.is_empty() {
            return Err(StoreError::Failed("the store is too large to rebuild while agents are running".into()));
        }
        tracing::info!(used_bytes, "rebuilding the store to enable incremental vacuum");
        let rebuilt = self.execute_script("PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
        // The next connection has the usual settings.
        self.connection = None;
        rebuilt
    }

    /// Hands checkpoints over to the caller, and verifies the files from now on. Returns the monitor and a second
    /// connection, which keeps SQLite from deleting the WAL when this one reconnects.
    pub(crate) fn monitor_files(
        &mut self,
        wake_checkpointer: impl Fn() + Send + Sync + 'static,
    ) -> Result<(Arc<WalMonitor>, Self)> {
        let path = self.path.clone().ok_or_else(|| StoreError::Failed("an in-memory store has no files".into()))?;
        let mut second = Self::open_unmigrated(&path);
        let generation = read_pragma(&mut second, "application_id")? as i32;
        let guard = FileGuard::open(&path, generation).map_err(|error| StoreError::Failed(error.to_string()))?;
        let monitor = Arc::new(WalMonitor::new(guard, wake_checkpointer));
        disable_automatic_checkpoints(second.ensure_connection()?)?;
        disable_automatic_checkpoints(self.ensure_connection()?)?;
        self.monitor = Some(monitor.clone());
        Ok((monitor, second))
    }

    fn ensure_connection(&mut self) -> Result<&Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                // The path may name another file by now.
                self.verify_files()?;
                let connection = connect(self.path.as_deref())?;
                if self.monitor.is_some() {
                    disable_automatic_checkpoints(&connection)?;
                }
                connection
            }
        };
        Ok(self.connection.insert(connection))
    }
}

fn connect(path: Option<&Path>) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = path.map_or_else(Connection::open_in_memory, |path| Connection::open_with_flags(path, flags))?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise SQLite recompiles a statement each time its `LIMIT ?` is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
         PRAGMA secure_delete = ON",
    )?;
    Ok(connection)
}

/// Includes the checkpoint on close, which would corrupt a main file that has been overwritten.
fn disable_automatic_checkpoints(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA wal_autocheckpoint = 0")
}

pub(crate) fn read_pragma(tx: &mut dyn Tx, name: &str) -> Result<i64> {
    Ok(tx.query_one(&format!("PRAGMA {name}"), &[], Row::take)?.unwrap_or_default())
}

/// See <https://www.sqlite.org/pragma.html#pragma_wal_checkpoint>.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CheckpointMode {
    Noop,
    Passive,
    Restart,
    Truncate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WalStatus {
    is_blocked: bool,
    /// Frames that the main file does not have yet.
    pub(crate) pending_count: i64,
}

impl WalStatus {
    pub(crate) fn is_complete(self) -> bool {
        !self.is_blocked && self.pending_count == 0
    }
}

pub(crate) fn checkpoint_wal(tx: &mut dyn Tx, mode: CheckpointMode) -> Result<WalStatus> {
    let read_status = |row: &mut Row| {
        let (is_blocked, frame_count, copied_count): (bool, i64, i64) = (row.take()?, row.take()?, row.take()?);
        Ok((!is_blocked || frame_count >= 0)
            .then_some(WalStatus { is_blocked, pending_count: frame_count - copied_count }))
    };
    // The counts are -1 while another connection is checkpointing.
    let status = tx.query_one(&format!("PRAGMA wal_checkpoint({mode:?})"), &[], read_status)?;
    status.flatten().ok_or(StoreError::Locked)
}

fn convert_row(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let read_value = |index| match row.get_ref(index)? {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(int) => Ok(Value::Int(int)),
        ValueRef::Blob(bytes) => Ok(Value::Blob(bytes.to_vec().into())),
        ValueRef::Real(real) => Ok(Value::Text(real.to_string().into())),
        // Invalid bytes in one row must not fail a whole query.
        ValueRef::Text(bytes) => Ok(Value::Text(String::from_utf8_lossy(bytes).into_owned().into())),
    };
    (0..row.as_ref().column_count()).map(read_value).collect::<rusqlite::Result<_>>().map(Row::new)
}

impl Tx for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<usize> {
        let mut statement = self.ensure_connection()?.prepare_cached(sql)?;
        if statement.column_count() == 0 {
            return Ok(statement.execute(params_from_iter(params))?);
        }
        // As in PostgreSQL, a query counts the rows that it returns.
        let rows = statement.query_map(params_from_iter(params), |_| Ok(()))?;
        Ok(rows.collect::<rusqlite::Result<Vec<()>>>()?.len())
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        let mut statement = self.ensure_connection()?.prepare_cached(sql)?;
        Ok(statement.query_map(params_from_iter(params), convert_row)?.collect::<rusqlite::Result<_>>()?)
    }

    fn for_each_row(&mut self, sql: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.ensure_connection()?.prepare(sql)?.query_map([], convert_row)?.try_for_each(|row| visit(row?))
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        Ok(self.ensure_connection()?.execute_batch(sql)?)
    }

    fn verify_files(&mut self) -> Result<()> {
        self.monitor.as_deref().map_or(Ok(()), WalMonitor::verify_files)
    }
}

impl Engine for Sqlite {
    fn begin(&mut self) -> Result<()> {
        self.verify_files()?;
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn begin_read(&mut self) -> Result<()> {
        // Moved or deleted files still hold every commit, so only an overwritten file invalidates a read.
        if let Some(monitor) = &self.monitor {
            monitor.guard.verify_contents()?;
        }
        self.execute("BEGIN", &[]).map(drop)
    }

    fn end_read(&mut self) -> Result<()> {
        self.execute("COMMIT", &[]).map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", &[])?;
        if let Some(monitor) = &self.monitor {
            monitor.record_commit();
        }
        Ok(())
    }

    fn reset(&mut self) {
        if let Some(connection) = &self.connection {
            // It fails only if SQLite has rolled back by itself.
            let _ = connection.execute_batch("ROLLBACK");
        }
        if self.path.is_some() {
            self.connection = None;
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => slot.assign_null(),
            Value::Int(int) => int.to_sql(slot),
            Value::Text(text) => text.to_sql(slot),
            Value::Blob(bytes) => bytes.to_sql(slot),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation) => Self::Conflict(error.to_string()),
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Corrupt(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
