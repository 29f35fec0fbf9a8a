//! The store is the single source of truth. Every query is written once, against [`Tx`], and runs inside
//! [`Store::read`] or [`Store::write`]; concurrent writes share one commit.

pub mod admin;
pub mod drivers;
pub mod fleet;
pub mod tables;

mod migrations;
mod sql;
mod store;
mod worker;

pub use drivers::location::Location;
pub use drivers::postgres::Postgres;
pub use drivers::sqlite::Sqlite;
pub use migrations::{list_tables, migrate_to_format};
pub use sql::{Dialect, Engine, ExpectedRows, Row, StoreError, Tx, Value};
pub use store::Store;
pub use tables::apply::{apply_encoded_writes, apply_writes, encode_events};
pub use worker::group_commit::Worker;
