//! Chooses the store's engine, and opens it.

use std::path::Path;

use threadbound_core::config::{self, ControlPlane};
use threadbound_core::error::{Code, UserError};
use threadbound_store::drivers::postgres::PostgresConfig;
use threadbound_store::{Engine, Location, Postgres, Sqlite, Store};

use super::files::{create_private_directory, open_private_file, store_open_error};

/// Creates the store if it is missing, with owner-only permissions, and migrates it. Safe while a gateway uses it.
fn open_store(store_path: &Path) -> Result<Sqlite, UserError> {
    let created =
        store_path.parent().map_or(Ok(()), create_private_directory).and_then(|()| open_private_file(store_path));
    created.map_err(|error| store_open_error(store_path, &error))?;
    Sqlite::open(store_path).map_err(|error| {
        let error = UserError::from(error);
        UserError { cause: format!("{} The store is `{}`.", error.cause, store_path.display()), ..error }
    })
}

/// Returns `None` if the store is SQLite.
pub fn get_database_config(config: &ControlPlane) -> Result<Option<PostgresConfig>, UserError> {
    match (config.store, &config.url) {
        (config::Engine::Sqlite, _) => Ok(None),
        (config::Engine::Postgres, Some(url)) => url.expose().parse().map(Some),
        (config::Engine::Postgres, None) => Err(UserError::new(
            Code::InvalidConfig,
            "The store is in PostgreSQL, but the database's URL is missing or empty.",
            "Set one of `THREADBOUND_DATABASE_URL`, `acp.controlPlane.urlFile` and `acp.controlPlane.url`.",
        )),
    }
}

/// Opens PostgreSQL if `database` is set, or else the SQLite file at `store_path`.
pub fn open_engine(database: Option<&PostgresConfig>, store_path: &Path) -> Result<Box<dyn Engine>, UserError> {
    Ok(match database {
        Some(address) => Box::new(Postgres::open(address)?),
        None => Box::new(open_store(store_path)?),
    })
}

/// Opens the store for a gateway, which must hold its lock, and starts its threads.
pub(crate) fn start_store(database: Option<&PostgresConfig>, store_path: &Path) -> Result<Store, UserError> {
    let store = match database {
        Some(address) => Store::start_on_thread(Box::new(Postgres::open(address)?))
            .map_err(|error| store_open_error(store_path, &error))?,
        None => Store::start_with_checkpointer(open_store(store_path)?)?,
    };
    Ok(store.with_location(Location::new(database.cloned(), store_path)))
}

/// Leaves a SQLite store complete in its main file. Nothing may write to the store afterwards.
pub(crate) async fn flush_store(store: &Store) {
    match store.truncate_wal().await {
        Ok(true) => {}
        Ok(false) => tracing::warn!("another program has a transaction open, so the newest commits stay in the WAL"),
        Err(error) => tracing::warn!(%error, "the final checkpoint failed"),
    }
}
