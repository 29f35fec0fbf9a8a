//! The bytes of outgoing files, in chunks, so that writing, reading or deleting a file is many small transactions.
//!
//! A blob is referenced by a pending or parked outbox row, or by the session that is still writing it. Whatever ends
//! that reference makes the blob garbage, which [`delete_unreferenced_chunk`] removes.

use threadbound_core::delivery::BlobChunk;
use threadbound_core::id::OutboxKey;
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Row, Tx, Value, params};

/// The size limit of a row, and the amount that one transaction reads or deletes.
pub const CHUNK_BYTES: usize = 256 << 10;

/// The blob is deleted at `expires_at` unless an outbox row refers to it by then. Without `expires_at`, it is kept
/// while its session is active.
pub fn append(tx: &mut dyn Tx, chunk: &BlobChunk, expires_at: Option<Timestamp>) -> Result<()> {
    let BlobChunk { blob_id, session, offset, bytes } = chunk;
    if *offset == 0 && !bytes.is_empty() {
        // An id that is derived from an outbox key recurs after a restore or an import.
        delete(tx, blob_id)?;
    }
    tx.execute_deferred(
        "INSERT INTO acp_blobs (blob_id, session_key, expires_at) VALUES (?1, ?2, ?3) ON CONFLICT (blob_id) DO NOTHING",
        params![*blob_id, *session, expires_at],
    )?;
    for (row_offset, data) in (*offset..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
        let values = [&params![*blob_id, row_offset][..], &[Value::Blob(data.into())]].concat();
        tx.execute_one("INSERT INTO acp_blob_chunks (blob_id, byte_offset, data) VALUES (?1, ?2, ?3)", &values)?;
    }
    Ok(())
}

pub(crate) fn attach(tx: &mut dyn Tx, blob_id: &str, outbox_key: &OutboxKey) -> Result<()> {
    tx.execute_deferred(
        "UPDATE acp_blobs SET part_key = ?2 WHERE blob_id = ?1",
        params![blob_id.to_owned(), *outbox_key],
    )
}

/// Makes a blob garbage, unless an outbox row refers to it.
pub fn release(tx: &mut dyn Tx, blob_id: &str) -> Result<()> {
    tx.execute_deferred("UPDATE acp_blobs SET expires_at = 0 WHERE blob_id = ?1", params![blob_id.to_owned()])
}

/// About [`CHUNK_BYTES`] from `offset`, which must be the end of the previous read. Empty if nothing is stored there.
pub fn read_chunk(tx: &mut dyn Tx, blob_id: &str, offset: usize) -> Result<Vec<u8>> {
    let rows: Vec<(usize, Vec<u8>)> = tx.query_all(
        "SELECT byte_offset, data FROM acp_blob_chunks
         WHERE blob_id = ?1 AND byte_offset >= ?2 AND byte_offset < ?3 ORDER BY byte_offset",
        params![blob_id.to_owned(), offset, offset + CHUNK_BYTES],
        |row| Ok((row.take()?, row.take()?)),
    )?;
    let mut bytes = Vec::new();
    for (row_offset, data) in rows {
        if row_offset != offset + bytes.len() {
            break;
        }
        bytes.extend(data);
    }
    Ok(bytes)
}

/// The size of a blob that an API client uploaded. `None` if it has expired, or belongs to a session or an outbox row.
pub fn find_upload_size(tx: &mut dyn Tx, blob_id: &str, now: Timestamp) -> Result<Option<usize>> {
    tx.query_one(
        "SELECT c.byte_offset + length(c.data) FROM acp_blobs b JOIN acp_blob_chunks c ON c.blob_id = b.blob_id
         WHERE b.blob_id = ?1 AND b.session_key IS NULL AND b.part_key IS NULL AND b.expires_at > ?2
         ORDER BY c.byte_offset DESC LIMIT 1",
        params![blob_id.to_owned(), now],
        Row::take,
    )
}

pub fn find_unreferenced(tx: &mut dyn Tx, now: Timestamp) -> Result<Option<String>> {
    tx.query_one(
        "SELECT blob_id FROM acp_blobs b WHERE CASE
             WHEN part_key IS NOT NULL THEN NOT EXISTS (SELECT 1 FROM acp_outbox o
                 WHERE o.part_key = b.part_key AND o.blob_id = b.blob_id AND o.state IN ('pending', 'parked'))
             ELSE coalesce(expires_at <= ?1, FALSE) OR (session_key IS NOT NULL AND NOT EXISTS (SELECT 1 FROM acp_sessions s
                 WHERE s.session_key = b.session_key AND (s.dormant = 0 OR b.expires_at IS NOT NULL)))
         END LIMIT 1",
        params![now],
        Row::take,
    )
}

/// Deletes about [`CHUNK_BYTES`] of one unreferenced blob. Returns `false` if there was none.
pub fn delete_unreferenced_chunk(tx: &mut dyn Tx, now: Timestamp) -> Result<bool> {
    let Some(blob_id) = find_unreferenced(tx, now)? else { return Ok(false) };
    let sql = "DELETE FROM acp_blob_chunks WHERE blob_id = ?1
         AND byte_offset > (SELECT max(byte_offset) FROM acp_blob_chunks WHERE blob_id = ?1) - ?2";
    tx.execute_deferred(sql, params![blob_id, CHUNK_BYTES])?;
    let sql =
        "DELETE FROM acp_blobs WHERE blob_id = ?1 AND NOT EXISTS (SELECT 1 FROM acp_blob_chunks WHERE blob_id = ?1)";
    tx.execute_deferred(sql, params![blob_id]).map(|()| true)
}

fn delete(tx: &mut dyn Tx, blob_id: &str) -> Result<()> {
    tx.execute_deferred("DELETE FROM acp_blob_chunks WHERE blob_id = ?1", params![blob_id.to_owned()])?;
    tx.execute_deferred("DELETE FROM acp_blobs WHERE blob_id = ?1", params![blob_id.to_owned()])
}
