//! Opening, migrating, copying and checking a store's file.

use std::fs;

use tempfile::NamedTempFile;
use threadbound_core::delivery::BlobChunk;
use threadbound_store::admin::backup;
use threadbound_store::admin::diagnostics::{self, SchemaStatus};
use threadbound_store::tables::outbox::blobs::{self, CHUNK_BYTES};
use threadbound_store::{Engine, Location, Sqlite, Store, StoreError, Tx};

use crate::group_commit::{create_store, enqueue_insert, enqueue_write, read_numbers, take_result};

const INSERT_ROW: &str = "INSERT INTO acp_account_notes VALUES ('discord', hex(randomblob(8)), '')";

fn query_scalar(store: &mut Sqlite, sql: &str) -> String {
    store.query(&format!("SELECT cast(({sql}) AS TEXT)"), &[]).unwrap()[0].take().unwrap()
}

#[test]
fn an_empty_file_becomes_a_store_that_syncs_every_commit_and_opens_again() {
    let file = NamedTempFile::new().unwrap();
    assert_eq!(diagnostics::verify_integrity(&mut Sqlite::open_unmigrated(file.path())), Ok(SchemaStatus::Empty));
    assert!(fs::read(&file).unwrap().is_empty());
    Sqlite::open(file.path()).unwrap().execute_script(INSERT_ROW).unwrap();
    let mut store = Sqlite::open(file.path()).unwrap();
    assert_eq!(diagnostics::verify_integrity(&mut store), Ok(SchemaStatus::Current));
    let queries = ["* FROM pragma_journal_mode", "* FROM pragma_synchronous", "count(*) FROM acp_account_notes"];
    assert_eq!(queries.map(|query| query_scalar(&mut store, &format!("SELECT {query}"))), ["wal", "2", "1"]);
}

#[test]
fn a_newer_store_is_rejected_before_anything_is_written() {
    let file = NamedTempFile::new().unwrap();
    Sqlite::open_unmigrated(file.path()).execute_script("CREATE TABLE future (x); PRAGMA user_version = 1000").unwrap();
    let before = fs::read(&file).unwrap();
    assert_eq!(Sqlite::open(file.path()).err(), Some(StoreError::TooNew(1000)));
    assert!(fs::read(&file).unwrap() == before);
}

#[test]
fn a_failed_migration_is_rolled_back() {
    let file = NamedTempFile::new().unwrap();
    Sqlite::open_unmigrated(file.path()).execute_script("CREATE TABLE acp_outbox (x)").unwrap();
    assert!(Sqlite::open(file.path()).is_err());
    assert_eq!(
        query_scalar(&mut Sqlite::open_unmigrated(file.path()), "SELECT group_concat(name) FROM sqlite_schema"),
        "acp_outbox"
    );
}

#[test]
fn a_copy_made_during_a_write_holds_only_what_was_committed() {
    let [file, copy] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    let mut writer = Sqlite::open(file.path()).unwrap();
    writer
        .execute_script(INSERT_ROW)
        .and_then(|()| writer.begin())
        .and_then(|()| writer.execute_script(INSERT_ROW))
        .unwrap();
    backup::create_backup(&Location::File(file.path().into()), copy.path()).unwrap();
    writer.commit().unwrap();
    let mut copy = Sqlite::open_unmigrated(copy.path());
    assert_eq!(diagnostics::verify_integrity(&mut copy), Ok(SchemaStatus::Current));
    assert_eq!(query_scalar(&mut copy, "SELECT count(*) FROM acp_account_notes"), "1");
}

#[test]
fn a_foreign_key_violation_is_reported_as_corruption() {
    let mut store = Sqlite::in_memory().unwrap();
    store
        .execute_script("PRAGMA foreign_keys = OFF; INSERT INTO acp_delivery_checkpoint VALUES ('a.1', 1, NULL, 0)")
        .unwrap();
    assert!(
        matches!(diagnostics::verify_integrity(&mut store), Err(StoreError::Corrupt(message)) if message.contains("checkpoint"))
    );
}

#[test]
fn a_full_database_keeps_exactly_the_confirmed_writes() {
    let (store, mut worker, _) = create_store();
    let too_big = "PRAGMA max_page_count = 1; INSERT INTO numbers VALUES (2, hex(zeroblob(1000000)))";
    let writes = [enqueue_insert(&store, 1), enqueue_write(&store, too_big), enqueue_insert(&store, 3)];
    worker.run_batch();
    let outcomes = writes.map(take_result);
    assert_eq!(outcomes[1], Err(StoreError::Full));
    let confirmed = (1..).zip(outcomes).filter_map(|(number, outcome)| outcome.ok().map(|()| number));
    assert_eq!(read_numbers(&store, &mut worker), Vec::from_iter(confirmed));
}

/// `secure_delete` must also clear the copies of a row that rebalancing a B-tree leaves in its former pages.
#[test]
fn deleting_interleaved_rows_leaves_none_of_their_bytes() {
    let file = NamedTempFile::new().unwrap();
    let mut store = Sqlite::open(file.path()).unwrap();
    store
        .execute_script(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 3000)
             INSERT INTO acp_account_notes SELECT iif(n % 3, 'deleted', 'kept'), n, '' FROM numbers;
             CREATE TABLE texts AS SELECT account_id, replace(hex(zeroblob(name * 37 % 90)), '00', account_id || '-text') AS content
                 FROM acp_account_notes ORDER BY name;
             DELETE FROM texts WHERE account_id = 'deleted'",
        )
        .unwrap();
    assert_eq!(store.checkpoint(), Ok(true));
    let contents = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
    assert!(contents.contains("kept-text") && !contents.contains("deleted-text"));
}

#[tokio::test]
async fn a_bulk_writer_that_waits_for_checkpoints_does_not_grow_the_wal() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("store.sqlite");
    fs::File::create(&path).unwrap();
    let store = Store::start_with_checkpointer(Sqlite::open(&path).unwrap()).unwrap();

    for index in 0..96 {
        let chunk = BlobChunk { blob_id: index.to_string(), session: None, offset: 0, bytes: vec![1; CHUNK_BYTES] };
        store.wait_for_checkpoint().await;
        store.write(move |tx| blobs::append(tx, &chunk, None)).await.unwrap();

        let wal_bytes = fs::metadata(path.with_extension("sqlite-wal")).unwrap().len();
        assert!(wal_bytes < 5 << 20, "the WAL has {wal_bytes} bytes after chunk {index}");
    }
}
