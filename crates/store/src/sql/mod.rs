//! A minimal database interface, so that every engine can run the same queries.

pub(crate) mod batch;

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{
    AccountId, AgentId, ApprovalId, BackendId, ConversationId, MessageId, NodeId, OutboxKey, Position, RunId,
    ScheduleId, Seq, SessionKey,
};
use threadbound_core::time::Timestamp;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// Statements number their parameters `?1`, `?2`, …
pub trait Tx {
    fn dialect(&self) -> Dialect;
    /// Returns the number of affected rows.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<usize>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>>;
    /// Executes several statements without parameters.
    fn execute_script(&mut self, sql: &str) -> Result<()>;

    /// Streams a result that may not fit in memory. Requires a transaction.
    fn for_each_row(&mut self, sql: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.query(sql, &[])?.into_iter().try_for_each(visit)
    }

    /// Executes a statement whose result is not needed. Its error may be returned by a later call in the same
    /// transaction.
    fn defer(&mut self, sql: &str, params: &[Value], expected_rows: ExpectedRows) -> Result<()> {
        expected_rows.check(self.execute(sql, params)?)
    }

    /// Fails if any statement since the last flush failed. On PostgreSQL, only a rollback can follow such a failure.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Fails if a gateway's SQLite files were deleted, moved, replaced or overwritten. Every write checks this first.
    fn verify_files(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// The number of rows that a statement must affect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpectedRows {
    Any,
    One,
}

impl ExpectedRows {
    pub(crate) fn check(self, affected_rows: usize) -> Result<()> {
        match self {
            Self::One if affected_rows != 1 => Err(StoreError::Conflict("a row was not in the expected state".into())),
            _ => Ok(()),
        }
    }
}

/// One connection.
pub trait Engine: Tx + Send {
    /// Begins a write transaction. Writers are serialized across all connections.
    fn begin(&mut self) -> Result<()>;
    /// Until [`Engine::end_read`], every query sees the same snapshot. It blocks no writer.
    fn begin_read(&mut self) -> Result<()>;

    fn end_read(&mut self) -> Result<()> {
        self.commit()
    }

    /// Returns once the transaction is durable.
    fn commit(&mut self) -> Result<()>;
    /// Rolls back any open transaction and drops cached state, so that the next call sees the store's current state.
    fn reset(&mut self);
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// A constraint rejected the change because of a concurrent request.
    #[error("a constraint rejected the change ({0})")]
    Conflict(String),
    #[error("the disk is full")]
    Full,
    #[error("the database is locked by another process")]
    Locked,
    #[error("the database is corrupt ({0})")]
    Corrupt(String),
    /// One stored value is affected, and the rest of the store is usable. Holds the value's name.
    #[error("{0} cannot be decoded")]
    Undecodable(String),
    #[error("{0} while the gateway was running")]
    FileChanged(String),
    #[error("format {0} requires a newer threadbound")]
    TooNew(i64),
    /// A commit that fails with this error may have been applied.
    #[error("PostgreSQL is unreachable ({0})")]
    Unreachable(String),
    #[error("PostgreSQL rejected the request ({0})")]
    Rejected(String),
    #[error("{0}")]
    Failed(String),
}

impl From<StoreError> for UserError {
    fn from(error: StoreError) -> Self {
        let fix = match error {
            StoreError::Conflict(_) => {
                let cause = "The request conflicted with a concurrent update and was not applied.";
                return Self::new(Code::SessionBusy, cause, "Try again.");
            }
            StoreError::Undecodable(name) => {
                let cause = format!("Stored data is corrupt or from a newer threadbound: {name} cannot be decoded.");
                return Self::new(Code::BackendUnavailable, cause, "Run `threadbound doctor`, which names the row.");
            }
            StoreError::FileChanged(_) => {
                "If it was moved, move it back; the gateway then continues. Otherwise stop the gateway, and run \
                 `threadbound restore FILE` if the main file is affected."
            }
            StoreError::Full => "Free some space on that disk. A running gateway recovers automatically.",
            StoreError::Locked => {
                "Close the program that has the store open. A running gateway recovers automatically."
            }
            StoreError::Corrupt(_) => {
                "Run `threadbound restore FILE`, or move the store away to start with an empty one."
            }
            StoreError::TooNew(_) => "Upgrade threadbound, or point `acp.controlPlane` at another store.",
            StoreError::Unreachable(_) => {
                "Check the server and `acp.controlPlane.url`. A running gateway reconnects automatically."
            }
            StoreError::Rejected(_) => "Point `acp.controlPlane.url` at a UTF-8 database that its user owns.",
            StoreError::Failed(_) => "Check the disk and the permissions of `acp.controlPlane.storePath`.",
        };
        Self::new(Code::StoreUnavailable, format!("The store cannot be used: {error}."), fix)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    pub(crate) fn to_static(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Int(int) => Value::Int(*int),
            Self::Text(text) => Value::Text(text.to_string().into()),
            Self::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
        }
    }
}

/// Columns are taken in the order in which they were selected.
#[derive(Debug)]
pub struct Row(std::vec::IntoIter<Value<'static>>);

impl Row {
    pub fn new(values: Vec<Value<'static>>) -> Self {
        Self(values.into_iter())
    }

    pub fn take<T: Column>(&mut self) -> Result<T> {
        T::from_value(self.0.next().ok_or_else(|| StoreError::Failed("a query has too few columns".into()))?)
    }

    /// The columns that have not been taken.
    pub fn remaining_columns(&self) -> &[Value<'static>] {
        self.0.as_slice()
    }

    pub(crate) fn decode_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.decode("a JSON column")
    }

    /// The error holds `column_name`, but not serde's message, which can quote a user's text.
    pub(crate) fn decode<T: DeserializeOwned>(&mut self, column_name: &str) -> Result<T> {
        let undecodable = || StoreError::Undecodable(column_name.to_owned());
        let text = self.take::<Option<String>>().map_err(|_| undecodable())?;
        serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(|_| undecodable())
    }

    /// A unit variant, stored as its name.
    pub(crate) fn decode_enum<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_value(self.take::<String>()?.into()).map_err(|error| StoreError::Corrupt(error.to_string()))
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only text keys")
}

pub(crate) fn enum_to_text(value: &impl Serialize) -> String {
    to_json(value).trim_matches('"').to_owned()
}

impl dyn Tx + '_ {
    pub(crate) fn query_all<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        map_row: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query(sql, params)?.iter_mut().map(map_row).collect()
    }

    pub(crate) fn query_one<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        map_row: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.query(sql, params)?.first_mut().map(map_row).transpose()
    }

    /// Like `execute_deferred`, but the statement must affect exactly one row.
    pub(crate) fn execute_one(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        self.defer(sql, params, ExpectedRows::One)
    }

    /// Defers a statement that may affect any number of rows.
    pub(crate) fn execute_deferred(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        self.defer(sql, params, ExpectedRows::Any)
    }
}

/// A type that fits one column.
pub trait Column: Sized {
    fn to_value(&self) -> Value<'_>;
    fn from_value(value: Value<'static>) -> Result<Self>;
}

macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$($crate::sql::Column::to_value(&$value)),*]
    };
}
pub(crate) use params;

fn type_mismatch_error<T>() -> Result<T> {
    Err(StoreError::Corrupt("a column value has an unexpected type".into()))
}

impl<T: Column> Column for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }

    fn from_value(value: Value<'static>) -> Result<Self> {
        if value == Value::Null { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

impl Column for Vec<u8> {
    fn to_value(&self) -> Value<'_> {
        Value::Blob(self.into())
    }

    fn from_value(value: Value<'static>) -> Result<Self> {
        if let Value::Blob(bytes) = value { Ok(bytes.into_owned()) } else { type_mismatch_error() }
    }
}

macro_rules! text_columns {
    ($($kind:ty),*) => {$(
        impl Column for $kind {
            fn to_value(&self) -> Value<'_> {
                Value::Text(self.as_str().into())
            }

            fn from_value(value: Value<'static>) -> Result<Self> {
                match value {
                    Value::Text(text) => Ok(text.into_owned().into()),
                    // SQLite lets another program store a blob in a text column.
                    Value::Blob(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned().into()),
                    Value::Null | Value::Int(_) => type_mismatch_error(),
                }
            }
        }
    )*};
}

text_columns!(
    String,
    AccountId,
    AgentId,
    ApprovalId,
    BackendId,
    ConversationId,
    MessageId,
    NodeId,
    OutboxKey,
    RunId,
    ScheduleId,
    SessionKey
);

macro_rules! int_columns {
    ($($kind:ty: $to:expr, $from:expr;)*) => {$(
        impl Column for $kind {
            fn to_value(&self) -> Value<'_> {
                Value::Int($to(*self))
            }

            fn from_value(value: Value<'static>) -> Result<Self> {
                if let Value::Int(int) = value { Ok($from(int)) } else { type_mismatch_error() }
            }
        }
    )*};
}

int_columns! {
    i64: i64::from, i64::from;
    usize: |count| i64::try_from(count).unwrap_or(i64::MAX), |int| usize::try_from(int).unwrap_or(0);
    bool: i64::from, |int| int != 0;
    Seq: |seq: Seq| seq.0, Seq;
    Position: |position: Position| position.0, Position;
    Timestamp: Timestamp::millis, Timestamp::from_millis;
}
