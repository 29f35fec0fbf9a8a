//! The documents and their inverted index: FTS5 on SQLite, and GIN on PostgreSQL.

use threadbound_core::id::{Seq, SessionKey};
use threadbound_core::search::DocumentText;

use crate::sql::{Dialect, Result, Row, Tx, params};
use crate::tables::events;

const SESSION_ID_SHIFT: u32 = 32;

/// Returns the first and the last id that a session's documents may have.
pub(super) fn get_id_range(session_id: i64) -> (i64, i64) {
    (session_id << SESSION_ID_SHIFT, ((session_id + 1) << SESSION_ID_SHIFT) - 1)
}

pub(super) fn get_session_id(document_id: i64) -> i64 {
    document_id >> SESSION_ID_SHIFT
}

pub(super) fn find_last_id(tx: &mut dyn Tx, session_id: i64) -> Result<Option<i64>> {
    let (first_id, last_id) = get_id_range(session_id);
    let sql = "SELECT max(document_id) FROM acp_search_documents WHERE document_id BETWEEN ?1 AND ?2";
    Ok(tx.query_one(sql, params![first_id, last_id], Row::take)?.flatten())
}

pub(super) fn insert(tx: &mut dyn Tx, document_id: i64, (after, last): (Seq, Seq), terms: String) -> Result<()> {
    if tx.dialect() == Dialect::Sqlite {
        tx.execute_deferred("INSERT INTO search_index (rowid, terms) VALUES (?1, ?2)", params![document_id, terms])?;
    }
    let sql = "INSERT INTO acp_search_documents (document_id, after_seq, last_seq, terms) VALUES (?1, ?2, ?3, ?4)";
    tx.execute_deferred(sql, params![document_id, after, last, terms])
}

pub(super) fn delete(tx: &mut dyn Tx, document_id: i64) -> Result<()> {
    // FTS5 reads the terms to remove from the document's row, so that is deleted last.
    if tx.dialect() == Dialect::Sqlite {
        tx.execute_deferred("DELETE FROM search_index WHERE rowid = ?1", params![document_id])?;
    }
    tx.execute_deferred("DELETE FROM acp_search_documents WHERE document_id = ?1", params![document_id])
}

/// Indexes documents that were copied from another store.
pub(crate) fn rebuild_index(tx: &mut dyn Tx) -> Result<()> {
    match tx.dialect() {
        Dialect::Sqlite => tx.execute_script("INSERT INTO search_index (search_index) VALUES ('rebuild')"),
        Dialect::Postgres => Ok(()),
    }
}

/// Call it before [`list_ids_with_term`]. PostgreSQL would scan the table for a common term, and split every row.
pub(super) fn require_index_scans(tx: &mut dyn Tx) -> Result<()> {
    match tx.dialect() {
        Dialect::Sqlite => Ok(()),
        Dialect::Postgres => tx.execute_script("SET LOCAL enable_seqscan = off; SET LOCAL jit = off"),
    }
}

pub(super) fn list_ids_with_term(tx: &mut dyn Tx, term: &str) -> Result<Vec<i64>> {
    let sql = match tx.dialect() {
        Dialect::Sqlite => "SELECT rowid FROM search_index WHERE search_index MATCH ?1",
        Dialect::Postgres => {
            "SELECT document_id FROM acp_search_documents WHERE string_to_array(terms, ' ') @> ARRAY[CAST(?1 AS TEXT)]"
        }
    };
    tx.query_all(sql, params![term.to_owned()], Row::take)
}

/// Adds the events after `after`, up to and including `last`, to `text`.
pub(super) fn read_events(
    tx: &mut dyn Tx,
    key: &SessionKey,
    (after, last): (Seq, Seq),
    text: &mut DocumentText,
) -> Result<()> {
    for event in events::read_range(tx, key, after, last)? {
        text.add_event(&event.decode().event);
    }
    Ok(())
}
