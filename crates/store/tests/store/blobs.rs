//! A blob is read back as written, and is deleted exactly when nothing refers to it.

use threadbound_core::chat::conversation::{Content, ConversationRef, File};
use threadbound_core::delivery::{BlobChunk, OutboxEntry, OutboxUpdate};
use threadbound_core::effects::Write;
use threadbound_core::time::Timestamp;
use threadbound_store::admin::copy::copy_store;
use threadbound_store::tables::outbox::blobs::{self, CHUNK_BYTES};
use threadbound_store::tables::{outbox, parked};
use threadbound_store::{Sqlite, Tx, apply_writes};

use crate::new_store;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn read_blob(tx: &mut dyn Tx, blob_id: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        match blobs::read_chunk(tx, blob_id, bytes.len()).unwrap() {
            chunk if chunk.is_empty() => return bytes,
            chunk => bytes.extend(chunk),
        }
    }
}

/// Returns how many steps that took.
fn delete_garbage(tx: &mut dyn Tx, now: Timestamp) -> usize {
    std::iter::repeat_with(|| blobs::delete_unreferenced_chunk(tx, now).unwrap()).take_while(|&more| more).count()
}

#[test]
fn a_file_is_kept_while_its_entry_is_pending_or_parked_and_then_deleted_in_chunks() {
    let (mut store, _guard) = new_store();
    store.begin().unwrap();
    let (tx, conversation) =
        (&mut *store, ConversationRef { account: "discord".into(), conversation_id: "thread".into() });
    let bytes: Vec<u8> = (0..=u8::MAX).cycle().take(3 * CHUNK_BYTES).collect();
    let file = Some(File { name: "data.bin".into(), bytes: bytes.clone().into() });
    apply_writes(
        tx,
        &[Write::Outbox(OutboxEntry::new("key".into(), &conversation, Content { file, ..Content::text("Here") }))],
        NOW,
    )
    .unwrap();
    let entry = outbox::list_pending(tx, &conversation, 1).unwrap().remove(0);
    let blob_id = entry.entry.file.clone().unwrap().blob_id;
    assert_eq!((entry.entry.inline_file(), delete_garbage(tx, NOW)), (None, 0));

    outbox::apply_update(
        tx,
        &entry,
        &OutboxUpdate::Parked { reason: "Too large.".into(), notice: None, is_unconfirmed: false },
        NOW,
    )
    .unwrap();
    assert_eq!(delete_garbage(tx, NOW), 0);
    assert!(read_blob(tx, &blob_id) == bytes);

    let id = parked::list(tx, 0, 1).unwrap()[0].id;
    assert!(parked::discard(tx, id).unwrap());
    assert_eq!((delete_garbage(tx, NOW), read_blob(tx, &blob_id)), (3, Vec::new()));
}

#[test]
fn a_blob_without_an_entry_is_deleted_when_it_expires_or_its_session_is_deleted() {
    let (mut store, _guard) = new_store();
    store.begin().unwrap();
    let (tx, expires_at) = (&mut *store, NOW + std::time::Duration::from_secs(60));
    for (blob_id, session) in [("expiring", None), ("orphaned", Some("deleted".into()))] {
        let chunk = BlobChunk { blob_id: blob_id.into(), session, offset: 0, bytes: vec![0, 1] };
        blobs::append(tx, &chunk, Some(expires_at)).unwrap();
    }

    delete_garbage(tx, NOW);
    assert_eq!((read_blob(tx, "expiring"), read_blob(tx, "orphaned")), (vec![0, 1], vec![]));
    delete_garbage(tx, expires_at);
    assert!(read_blob(tx, "expiring").is_empty());
}

#[test]
fn a_file_survives_a_copy_to_sqlite_and_back() {
    let ((mut source, _source_guard), (mut destination, _destination_guard)) = (new_store(), new_store());
    let conversation = ConversationRef { account: "discord".into(), conversation_id: "thread".into() };
    let bytes: Vec<u8> = (0..251).cycle().take(2 * CHUNK_BYTES + 1).collect();
    let file = Some(File { name: "data.bin".into(), bytes: bytes.clone().into() });
    let entry = OutboxEntry::new("key".into(), &conversation, Content { file, ..Content::text("Here") });
    apply_writes(&mut *source, &[Write::Outbox(entry)], NOW).unwrap();

    let mut sqlite = Sqlite::in_memory().unwrap();
    copy_store(&mut *source, &mut sqlite).unwrap().unwrap();
    copy_store(&mut sqlite, &mut *destination).unwrap().unwrap();

    let tx = &mut *destination;
    let file = outbox::list_pending(tx, &conversation, 1).unwrap().remove(0).entry.file.unwrap();
    assert_eq!((file.byte_count, delete_garbage(tx, NOW)), (bytes.len(), 0));
    assert!(read_blob(tx, &file.blob_id) == bytes);
}
