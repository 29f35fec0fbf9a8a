//! All tests that need a real PostgreSQL server, which `.ci/real postgres` provides.

mod commands;
mod connection;
mod delegation;
#[path = "../../fixtures/mod.rs"]
mod fixtures;
mod history;
mod nodes;
mod offline_nodes;
mod outages;
mod outgoing_files;
mod schema;
mod simulator;
mod tls;

// The store's own suite.
#[path = "../../../../store/tests/store/blobs.rs"]
mod blobs;
#[path = "../../../../store/tests/store/constraints.rs"]
mod constraints;
#[path = "../../../../store/tests/store/erasure.rs"]
mod erasure;
#[path = "../../../../store/tests/store/group_commit.rs"]
mod group_commit;
#[path = "../../../../store/tests/store/migrations.rs"]
mod migrations;
#[path = "../../../../store/tests/store/queries.rs"]
mod queries;
#[path = "../../../../store/tests/store/search.rs"]
mod search;

use threadbound_store::Engine;
use threadbound_testkit::postgres::{Database, Server};

use crate::fixtures::harness::BINARY;

fn new_store() -> (Box<dyn Engine>, Database) {
    let database = Server::shared().create_database();
    (Box::new(database.open()), database)
}

fn new_empty_store() -> (Box<dyn Engine>, Database) {
    let database = Server::shared().create_database();
    (Box::new(database.open_unmigrated()), database)
}
