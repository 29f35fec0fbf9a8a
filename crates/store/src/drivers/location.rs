//! The location of a store, for callers that open their own connection to it.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::drivers::postgres::PostgresConfig;
use crate::sql::{Engine, Result, StoreError};
use crate::{Postgres, Sqlite};

#[derive(Clone, Debug)]
pub enum Location {
    File(PathBuf),
    Database(Box<PostgresConfig>),
}

impl Location {
    /// Uses `database` if it is set, and otherwise `file`.
    pub fn new(database: Option<PostgresConfig>, file: &Path) -> Self {
        database.map_or_else(|| Self::File(file.to_owned()), |config| Self::Database(Box::new(config)))
    }

    /// Creates and migrates nothing. Returns `None` if the file does not exist.
    pub fn open_unmigrated(&self) -> Result<Option<Box<dyn Engine>>> {
        Ok(match self {
            Self::File(path) if !path.try_exists().map_err(|error| StoreError::Failed(error.to_string()))? => None,
            Self::File(path) => Some(Box::new(Sqlite::open_unmigrated(path))),
            Self::Database(config) => Some(Box::new(Postgres::open_unmigrated(config)?)),
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Database(config) => config.fmt(formatter),
        }
    }
}
