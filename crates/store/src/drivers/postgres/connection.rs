//! One PostgreSQL connection, with its prepared statements and response timeouts.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, Statement};

use super::PostgresConfig;
use crate::sql::{ExpectedRows, Result, Row, StoreError, Value};

/// How long to wait for a response before checking whether the server's backend is still active.
const LIVENESS_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The timeout of a trivial query.
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// Allows for a response that was in flight when the server reported the backend as idle.
const RESPONSE_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Request {
    pub sql: String,
    pub params: Vec<Value<'static>>,
    pub expected_rows: ExpectedRows,
}

#[derive(Default)]
pub(super) struct Response {
    pub rows: Vec<Row>,
    pub affected_rows: usize,
}

pub(super) struct Connection {
    client: Client,
    statements: HashMap<String, Statement>,
    /// The pid of the server process for this connection.
    backend_pid: i32,
    task: AbortOnDrop,
}

/// Aborts the connection's task when dropped, which closes the socket even if requests are in flight.
struct AbortOnDrop(JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn connect(config: &PostgresConfig) -> Result<(Client, AbortOnDrop)> {
    let (client, connection) = config.connect().await?;
    Ok((client, AbortOnDrop(tokio::spawn(async { drop(connection.await) }))))
}

fn unresponsive_error() -> StoreError {
    StoreError::Unreachable("the server stopped responding".into())
}

impl Connection {
    pub(super) async fn open(config: &PostgresConfig) -> Result<Self> {
        let (client, task) = connect(config).await?;
        let result = timeout(PROBE_TIMEOUT, client.query_typed_one("SELECT pg_backend_pid()", &[])).await;
        let backend_pid = result.map_err(|_| unresponsive_error())??.try_get(0)?;
        Ok(Self { client, statements: HashMap::new(), backend_pid, task })
    }

    /// Returns `true` if the server has closed the connection since the last call.
    pub(super) async fn is_closed(&self) -> bool {
        // Yield once for the runtime to poll the socket, and once for the connection's task to run.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        self.task.0.is_finished()
    }

    /// Pipelines `requests`. Returns the first error, or the last response.
    pub(super) async fn send(&mut self, config: &PostgresConfig, requests: &[Request]) -> Result<Response> {
        let Self { client, statements, backend_pid, .. } = self;
        let operation = async {
            for Request { sql, .. } in requests {
                if !statements.contains_key(sql) {
                    // Every `?` in the store's SQL is a parameter.
                    statements.insert(sql.clone(), client.prepare(&sql.replace('?', "$")).await?);
                }
            }
            let responses =
                join_all(requests.iter().map(|request| execute_request(client, &statements[&request.sql], request)));
            responses.await.into_iter().try_fold(Response::default(), |_, response| response)
        };
        run_with_liveness_check(config, *backend_pid, operation).await
    }

    pub(super) async fn execute_script(&self, config: &PostgresConfig, sql: &str) -> Result<()> {
        run_with_liveness_check(config, self.backend_pid, async { Ok(self.client.batch_execute(sql).await?) }).await
    }
}

async fn execute_request(client: &Client, statement: &Statement, request: &Request) -> Result<Response> {
    let (mut stream, mut rows) = (pin!(client.query_raw(statement, &request.params).await?), Vec::new());
    while let Some(row) = stream.try_next().await? {
        rows.push(Row::new((0..row.len()).map(|index| row.try_get(index)).collect::<std::result::Result<_, _>>()?));
    }
    let affected_rows = stream.rows_affected().and_then(|count| count.try_into().ok()).unwrap_or(0);
    request.expected_rows.check(affected_rows).map(|()| Response { rows, affected_rows })
}

/// A slow statement is indistinguishable from a network failure here, so a second connection checks whether the backend
/// is active.
async fn run_with_liveness_check<T>(
    config: &PostgresConfig,
    backend_pid: i32,
    operation: impl Future<Output = Result<T>>,
) -> Result<T> {
    let unresponsive = async {
        sleep(LIVENESS_CHECK_INTERVAL).await;
        while let Ok(Ok(true)) = timeout(PROBE_TIMEOUT, is_backend_active(config, backend_pid)).await {
            sleep(LIVENESS_CHECK_INTERVAL).await;
        }
        sleep(RESPONSE_GRACE).await;
    };
    tokio::select! {
        biased;
        result = operation => result,
        () = unresponsive => Err(unresponsive_error()),
    }
}

async fn is_backend_active(config: &PostgresConfig, backend_pid: i32) -> Result<bool> {
    let (client, _task) = connect(config).await?;
    let sql = "SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND (state_change > now() - interval '1 second'
        OR state = 'active' AND wait_event_type IS DISTINCT FROM 'Client')";
    Ok(client.query_opt(sql, &[&backend_pid]).await?.is_some())
}
