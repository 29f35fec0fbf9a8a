//! Conditions specific to a networked store: concurrent writers, network partitions and server restarts.

use std::thread;

use threadbound_store::admin::diagnostics::{self, SchemaStatus};
use threadbound_store::tables::conversations;
use threadbound_store::{Engine, ExpectedRows, Postgres, Store, StoreError, Tx};
use threadbound_testkit::postgres::{PASSWORD, Server, TcpProxy};

use crate::queries::add_session;

fn open_store(url: &str) -> Result<Postgres, StoreError> {
    Postgres::open(&url.parse().unwrap())
}

fn read_counter(tx: &mut dyn Tx) -> Result<usize, StoreError> {
    Ok(conversations::get_adapter_state(tx, &"test".into(), "count".into())?.map_or(0, |count| count.parse().unwrap()))
}

/// A read-modify-write: concurrent writers would lose an increment.
fn increment_counter(tx: &mut dyn Tx) -> Result<(), StoreError> {
    let next = read_counter(tx)? + 1;
    conversations::set_adapter_state(tx, &"test".into(), "count".into(), next.to_string())
}

fn run_transaction(store: &mut dyn Engine, work: fn(&mut dyn Tx) -> Result<(), StoreError>) -> Result<(), StoreError> {
    let committed = store.begin().and_then(|()| work(store)).and_then(|()| store.commit());
    store.reset();
    committed
}

#[test]
fn concurrent_gateways_migrate_once_and_serialize_writes() {
    let database = Server::shared().create_database();
    assert_eq!(diagnostics::verify_integrity(&mut database.open_unmigrated()), Ok(SchemaStatus::Empty));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut store = database.open();
                (0..25).for_each(|_| run_transaction(&mut store, increment_counter).unwrap());
            });
        }
    });
    assert_eq!(read_counter(&mut database.open()), Ok(100));
}

#[test]
fn each_schema_is_a_store_of_its_own() {
    let database = Server::shared().create_database();
    database.open_unmigrated().execute_script("CREATE SCHEMA other").unwrap();
    let (mut one, mut other) =
        (database.open(), open_store(&(database.url() + "?options=-csearch_path%3Dother")).unwrap());
    run_transaction(&mut one, increment_counter).unwrap();
    assert_eq!((read_counter(&mut one), read_counter(&mut other)), (Ok(1), Ok(0)));
}

#[test]
fn newer_format_wrong_encoding_and_wrong_password_are_rejected() {
    let database = Server::shared().create_database();
    database.open().execute_script("UPDATE threadbound_format SET format = 1000").unwrap();
    assert_eq!(open_store(&database.url()).err(), Some(StoreError::TooNew(1000)));

    database.server.execute_as_admin("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let error = open_store(&(database.url() + "?dbname=latin")).err();
    assert!(matches!(&error, Some(StoreError::Rejected(reason)) if reason.contains("LATIN1")), "{error:?}");

    let error = open_store(&database.url().replace(PASSWORD, "hunter2")).err().unwrap().to_string();
    assert!(error.contains("password authentication failed") && !error.contains("hunter2"), "{error}");
}

#[test]
fn commits_are_synced_even_where_the_server_would_not() {
    let database = Server::shared().create_database();
    let mut store = open_store(&(database.url() + "?options=-csynchronous_commit%3Doff")).unwrap();
    assert_eq!(store.query("SHOW synchronous_commit", &[]).unwrap()[0].take(), Ok("on".to_owned()));
}

#[test]
fn stalled_writer_loses_the_write_lock_and_is_rolled_back() {
    let database = Server::shared().create_database();
    let (mut stalled, mut other) = (database.open(), database.open());
    stalled.begin().and_then(|()| increment_counter(&mut stalled)).and_then(|()| stalled.flush()).unwrap();
    run_transaction(&mut other, increment_counter).unwrap();

    assert!(matches!(increment_counter(&mut stalled), Err(StoreError::Unreachable(_))));
    // The rest of its transaction must not be sent over a new connection either.
    stalled.flush().unwrap_err();
    assert!(matches!(increment_counter(&mut stalled).and_then(|()| stalled.commit()), Err(StoreError::Unreachable(_))));
    stalled.reset();
    assert_eq!(read_counter(&mut stalled), Ok(1));
}

#[test]
fn statement_that_affects_no_row_fails_the_commit() {
    let (mut store, _database) = crate::new_store();
    let delete_missing_row =
        |tx: &mut dyn Tx| increment_counter(tx).and_then(|()| tx.defer("DELETE FROM acp_runs", &[], ExpectedRows::One));
    assert!(matches!(run_transaction(&mut *store, delete_missing_row), Err(StoreError::Conflict(_))));
    assert_eq!(read_counter(&mut *store), Ok(0));
}

#[test]
fn network_partition_fails_a_call_and_the_next_one_reconnects() {
    let database = Server::shared().create_database();
    let proxy = TcpProxy::start(database.server.port());
    let mut store = open_store(&database.url_with_port(proxy.port())).unwrap();
    proxy.partition();
    assert!(matches!(run_transaction(&mut store, increment_counter), Err(StoreError::Unreachable(_))));
    proxy.restore();
    run_transaction(&mut store, increment_counter).unwrap();

    // Now only the old connection is dead.
    proxy.partition();
    proxy.restore();
    assert!(matches!(read_counter(&mut store), Err(StoreError::Unreachable(_))));
    assert_eq!(read_counter(&mut store), Ok(1));
}

#[test]
fn long_statement_does_not_time_out() {
    let (mut store, _database) = crate::new_store();
    assert_eq!(store.execute_script("SELECT pg_sleep(6)"), Ok(()));
}

#[test]
fn a_restart_between_calls_fails_none_and_loses_no_commit() {
    let database = Server::start().create_database();
    let mut store = database.open();
    run_transaction(&mut store, increment_counter).unwrap();
    database.server.restart();
    run_transaction(&mut store, increment_counter).unwrap();
    database.server.stop();
    assert!(matches!(run_transaction(&mut store, increment_counter), Err(StoreError::Unreachable(_))));
    database.server.start_process();
    assert_eq!(read_counter(&mut store), Ok(2));
}

#[tokio::test]
async fn a_job_that_only_writes_takes_one_round_trip_and_its_commit_another() {
    let database = Server::shared().create_database();
    let proxy = TcpProxy::start(database.server.port());
    let store = Store::start_on_thread(Box::new(open_store(&database.url_with_port(proxy.port())).unwrap())).unwrap();
    let write = |tx: &mut dyn Tx| {
        (0..20)
            .try_for_each(|name| conversations::set_adapter_state(tx, &"test".into(), name.to_string(), String::new()))
    };
    store.write(|tx| add_session(tx, "a", "a", 0)).await.unwrap();
    store.write(write).await.unwrap();
    let before = proxy.round_trips();
    store.write(write).await.unwrap();
    assert_eq!(proxy.round_trips() - before, 2);
}
