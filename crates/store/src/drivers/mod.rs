//! The SQLite and PostgreSQL engines.

pub(crate) mod location;
pub(crate) mod sqlite;

pub mod postgres;
