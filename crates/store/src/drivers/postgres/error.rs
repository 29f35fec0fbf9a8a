//! Maps PostgreSQL errors to [`StoreError`].

use std::error::Error as _;

use tokio_postgres::Error;
use tokio_postgres::error::{Severity, SqlState};

use crate::sql::StoreError;

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let reason = format_reason(&error);
        let Some(db_error) = error.as_db_error() else {
            let is_disconnected = error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>());
            return if is_disconnected { Self::Unreachable(reason) } else { Self::Rejected(reason) };
        };
        match db_error.code() {
            code if code.code().starts_with("23") => Self::Conflict(reason),
            &SqlState::DISK_FULL => Self::Full,
            &SqlState::LOCK_NOT_AVAILABLE => Self::Locked,
            &SqlState::DATA_CORRUPTED | &SqlState::INDEX_CORRUPTED => Self::Corrupt(reason),
            // The server has become a standby, and a new connection may find the primary.
            &SqlState::READ_ONLY_SQL_TRANSACTION => Self::Unreachable(reason),
            _ if db_error.parsed_severity() != Some(Severity::Error) => Self::Unreachable(reason),
            _ => Self::Rejected(reason),
        }
    }
}

/// Omits the server's detail field, which quotes rows.
pub(super) fn format_reason(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(db_error), _) => db_error.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
