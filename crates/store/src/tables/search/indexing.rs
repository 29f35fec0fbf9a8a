//! Adds sessions to the index and removes them, in transactions of a few milliseconds.

use std::collections::BTreeSet;

use threadbound_core::agent::profile::Profile;
use threadbound_core::id::{Seq, SessionKey};
use threadbound_core::search::DocumentText;

use super::documents;
use crate::sql::{Result, Row, Tx, params};
use crate::tables::events;

const MAX_BATCH_BYTES: usize = 256 << 10;
/// What a session without new events counts toward [`MAX_BATCH_BYTES`].
const MIN_SESSION_BYTES: usize = 8 << 10;
/// A search reads one range of events for each excerpt.
const MAX_RANGE_BYTES: usize = 64 << 10;
const MAX_RANGE_EVENTS: usize = 256;
/// An erasure deletes one document per transaction, and rewrites an index page for each of its terms.
const MAX_DOCUMENT_TERMS: usize = 256;
/// Only a session's first documents, which have its common words, are searched for duplicate terms.
const MAX_DEDUPLICATED_DOCUMENTS: usize = 128;

pub fn has_pending_sessions(tx: &mut dyn Tx) -> Result<bool> {
    Ok(find_pending_session(tx)?.is_some())
}

/// Indexes one batch of events. Returns `true` if more are pending.
pub fn index_batch(tx: &mut dyn Tx) -> Result<bool> {
    let mut byte_count = 0;
    while let Some(key) = find_pending_session(tx)? {
        if byte_count >= MAX_BATCH_BYTES {
            return Ok(true);
        }
        byte_count += index_next_range(tx, &key)?.max(MIN_SESSION_BYTES);
    }
    Ok(false)
}

/// Deletes one of a session's documents. Returns `false` once the index has nothing of the session.
pub(crate) fn erase_batch(tx: &mut dyn Tx, key: &SessionKey) -> Result<bool> {
    let sql = "SELECT session_id FROM acp_search_sessions WHERE session_key = ?1";
    let Some(session_id) = tx.query_one(sql, params![*key], Row::take)? else { return Ok(false) };
    match documents::find_last_id(tx, session_id)? {
        Some(document_id) => documents::delete(tx, document_id).map(|()| true),
        None => tx.execute("DELETE FROM acp_search_sessions WHERE session_key = ?1", params![*key]).map(|_| false),
    }
}

/// Returns the newest, so that current work is found while an old history is being indexed.
fn find_pending_session(tx: &mut dyn Tx) -> Result<Option<SessionKey>> {
    let sql = "SELECT session_key FROM acp_sessions WHERE needs_indexing = 1 ORDER BY created_at DESC LIMIT 1";
    tx.query_one(sql, &[], Row::take)
}

/// Returns the number of bytes that it read.
fn index_next_range(tx: &mut dyn Tx, key: &SessionKey) -> Result<usize> {
    tx.execute_deferred(
        "INSERT INTO acp_search_sessions (session_id, session_key, indexed_seq, partial_word, active_at)
         VALUES ((SELECT coalesce(max(session_id), 0) + 1 FROM acp_search_sessions), ?1, 0, '', 0)
         ON CONFLICT (session_key) DO NOTHING",
        params![*key],
    )?;
    let sql = "SELECT session_id, indexed_seq, partial_word FROM acp_search_sessions WHERE session_key = ?1";
    let (session_id, after, partial_word): (i64, Seq, String) =
        tx.query_one(sql, params![*key], |row| Ok((row.take()?, row.take()?, row.take()?)))?.unwrap_or_default();
    let range = events::measure_range(tx, key, after, MAX_RANGE_EVENTS, MAX_RANGE_BYTES)?;
    let last = range.as_ref().map_or(after, |range| range.last);
    let mut text = DocumentText::new(partial_word);
    documents::read_events(tx, key, (after, last), &mut text)?;
    if range.as_ref().is_none_or(|range| !range.is_truncated) {
        read_names(tx, key, &mut text)?;
        tx.execute_deferred("UPDATE acp_sessions SET needs_indexing = 0 WHERE session_key = ?1", params![*key])?;
    }
    add_new_terms(tx, session_id, (after, last), text.collect_terms())?;
    tx.execute_deferred(
        "UPDATE acp_search_sessions SET indexed_seq = ?2, partial_word = ?3,
             active_at = (SELECT active_at FROM acp_sessions WHERE session_key = ?1)
         WHERE session_key = ?1",
        params![*key, last, text.get_partial_word().to_owned()],
    )?;
    Ok(range.map_or(0, |range| range.byte_count))
}

/// Adds the session's label, title, project and branch to `text`. A profile that cannot be decoded adds nothing.
fn read_names(tx: &mut dyn Tx, key: &SessionKey, text: &mut DocumentText) -> Result<()> {
    let sql = "SELECT label, profile_json FROM acp_sessions WHERE session_key = ?1";
    let (label, profile): (Option<String>, Profile) = tx
        .query_one(sql, params![*key], |row| Ok((row.take()?, row.decode_json().unwrap_or_default())))?
        .unwrap_or_default();
    let branch = profile.checkout.and_then(|checkout| checkout.worktree).map(|worktree| worktree.branch);
    [label, profile.title, profile.project, branch].iter().flatten().for_each(|name| text.add_line(name));
    Ok(())
}

fn add_new_terms(tx: &mut dyn Tx, session_id: i64, range: (Seq, Seq), mut terms: BTreeSet<String>) -> Result<()> {
    let (first_id, last_id) = documents::get_id_range(session_id);
    let sql =
        "SELECT terms FROM acp_search_documents WHERE document_id BETWEEN ?1 AND ?2 ORDER BY document_id LIMIT ?3";
    let existing: Vec<String> = tx.query_all(sql, params![first_id, last_id, MAX_DEDUPLICATED_DOCUMENTS], Row::take)?;
    for term in existing.iter().flat_map(|document| document.split(' ')) {
        terms.remove(term);
    }
    let next_id = documents::find_last_id(tx, session_id)?.map_or(first_id, |id| id + 1);
    for (chunk, document_id) in Vec::from_iter(terms).chunks(MAX_DOCUMENT_TERMS).zip(next_id..) {
        documents::insert(tx, document_id, range, chunk.join(" "))?;
    }
    Ok(())
}
