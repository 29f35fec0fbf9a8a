//! Tests of the store in isolation: group commit, schema constraints, queries and file handling.

mod blobs;
mod constraints;
mod erasure;
mod files;
mod group_commit;
mod migrations;
mod queries;
mod search;

use threadbound_store::{Engine, Sqlite};

/// Returns an engine and a guard that must outlive it. `.ci/real postgres` runs the same tests with its own store.
fn new_store() -> (Box<dyn Engine>, impl Sized) {
    (Box::new(Sqlite::in_memory().unwrap()), ())
}

/// Like [`new_store`], but no migration has been applied.
fn new_empty_store() -> (Box<dyn Engine>, impl Sized) {
    let file = tempfile::NamedTempFile::new().unwrap();
    (Box::new(Sqlite::open_unmigrated(file.path())), file)
}
