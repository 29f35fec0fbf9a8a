//! The PostgreSQL engine. Writers are serialized by one lock, as on SQLite, so every query has the same semantics on
//! both.
//!
//! Round trips under that lock limit the throughput of the whole fleet. So a statement whose result is not needed is
//! deferred, and sent with the next one whose result is.

mod config;
mod connection;
mod error;
mod tls;
mod values;

use tokio::runtime::{Builder, Handle, Runtime};

pub use self::config::PostgresConfig;
use self::connection::{Connection, Request, Response};
use crate::migrations;
use crate::sql::{Dialect, Engine, ExpectedRows, Result, Row, StoreError, Tx, Value};

/// One advisory lock per schema. The first key is "thrb" in ASCII.
const ACQUIRE_WRITE_LOCK: &str =
    "SELECT pg_advisory_xact_lock(1953002082, oid::int) FROM pg_namespace WHERE nspname = current_schema()";

const FETCH_ROW_COUNT: usize = 64;

pub struct Postgres {
    config: PostgresConfig,
    connection: Option<Connection>,
    transaction: Option<Transaction>,
    runtime: BlockingRuntime,
}

#[derive(Default)]
struct Transaction {
    deferred: Vec<Request>,
    /// The server has received part of the transaction, so it cannot continue on a new connection.
    has_begun: bool,
    /// The first error since the last [`Tx::flush`].
    failure: Option<StoreError>,
}

impl Postgres {
    /// Connects to a database that exists, and migrates the first schema of its search path.
    pub fn open(config: &PostgresConfig) -> Result<Self> {
        let mut postgres = Self::open_unmigrated(config)?;
        let encoding = (&mut postgres as &mut dyn Tx).query_one("SHOW server_encoding", &[], Row::take::<String>)?;
        if let Some(other) = encoding.filter(|encoding| encoding != "UTF8") {
            return Err(StoreError::Rejected(format!("the database encoding is {other}, not UTF8")));
        }
        migrations::migrate(&mut postgres)?;
        Ok(postgres)
    }

    /// Runs no migrations, and connects on first use.
    pub fn open_unmigrated(config: &PostgresConfig) -> Result<Self> {
        Ok(Self { config: config.clone(), connection: None, transaction: None, runtime: BlockingRuntime::new()? })
    }

    /// Sends the deferred requests, followed by `last`.
    fn send(&mut self, last: Option<Request>) -> Result<Response> {
        let mut requests =
            self.transaction.as_mut().map(|transaction| std::mem::take(&mut transaction.deferred)).unwrap_or_default();
        requests.extend(last);
        if requests.is_empty() { Ok(Response::default()) } else { self.call(Call::Requests(&requests)) }
    }

    fn call(&mut self, call: Call) -> Result<Response> {
        let Self { config, connection, transaction, runtime } = self;
        if let Some(failure) = transaction.as_ref().and_then(|transaction| transaction.failure.clone()) {
            return Err(failure);
        }
        let has_begun =
            transaction.as_mut().is_some_and(|transaction| std::mem::replace(&mut transaction.has_begun, true));
        let response = runtime.block_on(async {
            let open_connection = match connection.take() {
                Some(open_connection) if has_begun || !open_connection.is_closed().await => open_connection,
                None if has_begun => return Err(StoreError::Unreachable("the connection was lost".into())),
                _ => Connection::open(config).await?,
            };
            let open_connection = connection.insert(open_connection);
            let response = match call {
                Call::Requests(requests) => open_connection.send(config, requests).await,
                Call::Script(sql) => open_connection.execute_script(config, sql).await.map(|()| Response::default()),
            };
            if let Err(StoreError::Unreachable(_)) = response {
                *connection = None;
                // Lets the aborted task run, which closes the socket.
                tokio::task::yield_now().await;
            }
            response
        });
        if let (Err(error), Some(transaction)) = (&response, transaction) {
            transaction.failure = Some(error.clone());
        }
        response
    }

    fn start_transaction(&mut self, statements: &[&str]) {
        self.reset();
        let deferred = statements.iter().map(|sql| build_request(sql, &[], ExpectedRows::Any)).collect();
        self.transaction = Some(Transaction { deferred, ..Transaction::default() });
    }
}

enum Call<'a> {
    Requests(&'a [Request]),
    Script(&'a str),
}

fn build_request(sql: &str, params: &[Value], expected_rows: ExpectedRows) -> Request {
    Request { sql: sql.to_owned(), params: params.iter().map(Value::to_static).collect(), expected_rows }
}

impl Tx for Postgres {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<usize> {
        Ok(self.send(Some(build_request(sql, params, ExpectedRows::Any)))?.affected_rows)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>> {
        Ok(self.send(Some(build_request(sql, params, ExpectedRows::Any)))?.rows)
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.send(None)?;
        self.call(Call::Script(sql)).map(drop)
    }

    fn for_each_row(&mut self, sql: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.execute_script(&format!("DECLARE each_row NO SCROLL CURSOR FOR {sql}"))?;
        // The SQL comment gives each row type its own prepared statement.
        let fetch = format!("FETCH {FETCH_ROW_COUNT} FROM each_row -- {sql}");
        loop {
            let rows = self.query(&fetch, &[])?;
            if rows.is_empty() {
                return self.execute_script("CLOSE each_row");
            }
            rows.into_iter().try_for_each(&mut *visit)?;
        }
    }

    fn defer(&mut self, sql: &str, params: &[Value], expected_rows: ExpectedRows) -> Result<()> {
        let request = build_request(sql, params, expected_rows);
        let Some(transaction) = &mut self.transaction else { return self.send(Some(request)).map(drop) };
        transaction.deferred.push(request);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let sent = self.send(None);
        self.transaction.as_mut().and_then(|transaction| transaction.failure.take()).map_or(sent.map(drop), Err)
    }
}

impl Engine for Postgres {
    fn begin(&mut self) -> Result<()> {
        self.start_transaction(&["BEGIN", ACQUIRE_WRITE_LOCK]);
        Ok(())
    }

    fn begin_read(&mut self) -> Result<()> {
        self.start_transaction(&["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        // The server rolls back a transaction in which a statement failed, but only the client checks the number of
        // affected rows.
        if self
            .transaction
            .iter()
            .flat_map(|transaction| &transaction.deferred)
            .any(|request| request.expected_rows == ExpectedRows::One)
        {
            self.send(None)?;
        }
        self.execute("COMMIT", &[])?;
        self.transaction = None;
        Ok(())
    }

    fn reset(&mut self) {
        let transaction =
            self.transaction.take().is_some_and(|transaction| transaction.has_begun) && self.connection.is_some();
        if transaction && self.execute_script("ROLLBACK").is_err() {
            self.connection = None;
        }
    }
}

/// A Tokio runtime that may be used and dropped from a thread that is inside another runtime.
struct BlockingRuntime(Option<Runtime>);

impl BlockingRuntime {
    fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        runtime.map(|runtime| Self(Some(runtime))).map_err(|error| StoreError::Unreachable(error.to_string()))
    }

    fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("only dropping takes the runtime");
        if Handle::try_current().is_err() {
            return runtime.block_on(future);
        }
        let result = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(future)).join());
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for BlockingRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
