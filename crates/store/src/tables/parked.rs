//! Messages that a platform rejected permanently. They are retried only on a user's request.

use threadbound_core::chat::conversation::{Content, ConversationRef};
use threadbound_core::delivery::{OutboxEntry, Payload, RetryReport};
use threadbound_core::id::{OutboxKey, SessionKey};
use threadbound_core::time::Timestamp;

use crate::sql::{Dialect, Result, Row, Tx, params};
use crate::tables::outbox;

#[derive(Debug)]
pub struct ParkedEntry {
    pub id: i64,
    pub conversation: ConversationRef,
    pub session: Option<SessionKey>,
    pub reason: String,
    pub queued_at: Timestamp,
    pub content: Content,
}

/// Oldest first.
pub fn list(tx: &mut dyn Tx, after: i64, limit: usize) -> Result<Vec<ParkedEntry>> {
    let sql = match tx.dialect() {
        Dialect::Sqlite => {
            "SELECT part_id FROM acp_outbox INDEXED BY acp_outbox_parked
             WHERE state = 'parked' AND part_id > ?1 ORDER BY part_id LIMIT ?2"
        }
        Dialect::Postgres => {
            "SELECT part_id FROM acp_outbox WHERE state = 'parked' AND +part_id > ?1 ORDER BY +part_id LIMIT ?2"
        }
    };
    // Rows are read one at a time: in store format 5 or older a row may hold a large file, which is omitted.
    let select_row =
        "SELECT account_id, conversation_id, session_key, coalesce(reason, ''), queued_at, blob_id, content_json
         FROM acp_outbox WHERE part_id = ?1";
    let mut parked = Vec::new();
    for id in tx.query_all(sql, params![after, limit], Row::take::<i64>)? {
        parked.extend(tx.query_one(select_row, params![id], |row| {
            let (conversation, session, reason, queued_at) =
                (read_conversation(row)?, row.take()?, row.take()?, row.take()?);
            let content = match outbox::take_payload(row)? {
                (Payload::Message(content), _) => Content { file: None, ..content },
                (Payload::Action(_), _) => Content::default(),
            };
            Ok(ParkedEntry { id, conversation, session, reason, queued_at, content })
        })?);
    }
    Ok(parked)
}

/// Returns the conversation whose delivery queue must be notified, or `None` if no parked message has this `id`.
///
/// The entry moves to the tail: the entry at the head may be unconfirmed, and must remain the only unconfirmed one. It
/// also gets a new delivery key, since the platform may have cached its rejection of the old one. An entry whose post
/// is unconfirmed keeps its key until that post has been looked up.
pub fn retry(tx: &mut dyn Tx, id: i64, now: Timestamp) -> Result<Option<ConversationRef>> {
    let sql = "SELECT account_id, conversation_id FROM acp_outbox WHERE part_id = ?1 AND state = 'parked'";
    let conversation = tx.query_one(sql, params![id], read_conversation)?;
    tx.execute_deferred(
        "UPDATE acp_outbox SET state = 'pending', reason = NULL,
             generation = CASE WHEN has_parked_post = 1 THEN generation ELSE generation + 1 END,
             queued_at = CASE WHEN has_parked_post = 1 THEN queued_at ELSE ?2 END,
             is_promoted = 0, part_id = (SELECT max(part_id) + 1 FROM acp_outbox)
         WHERE part_id = ?1 AND state = 'parked'",
        params![id, now],
    )?;
    Ok(conversation)
}

/// Retries the parked message with `id`, or all of them. Returns the key and the conversation of each.
pub fn retry_matching(tx: &mut dyn Tx, id: Option<i64>, now: Timestamp) -> Result<Vec<(OutboxKey, ConversationRef)>> {
    let sql = "SELECT part_id, part_key FROM acp_outbox WHERE state = 'parked'";
    let mut entries: Vec<(i64, OutboxKey)> = tx.query_all(sql, &[], |row| Ok((row.take()?, row.take()?)))?;
    entries.retain(|(entry_id, _)| id.is_none_or(|id| id == *entry_id));
    entries.sort();
    let mut retried = Vec::new();
    for (id, key) in entries {
        retried.extend(retry(tx, id, now)?.map(|conversation| (key, conversation)));
    }
    Ok(retried)
}

/// Returns the current state of each retried message.
pub fn get_retry_report(tx: &mut dyn Tx, keys: &[OutboxKey]) -> Result<RetryReport> {
    let mut report = RetryReport::default();
    for key in keys {
        let sql = "SELECT state, reason FROM acp_outbox WHERE part_key = ?1";
        let row: Option<(String, Option<String>)> =
            tx.query_one(sql, params![*key], |row| Ok((row.take()?, row.take()?)))?;
        match row.as_ref().map(|(state, reason)| (state.as_str(), reason)) {
            Some(("pending", _)) => report.queued_count += 1,
            Some(("delivered", _)) => report.delivered_count += 1,
            Some(("parked", reason)) => {
                report.rejected_count += 1;
                report.rejection_reason.clone_from(reason);
            }
            Some(_) => report.dropped_count += 1,
            None => report.merged_count += 1,
        }
    }
    Ok(report)
}

/// A platform may have rejected a control message for the text of one approval, which must not hide the next.
pub(crate) fn retry_control_message(tx: &mut dyn Tx, entry: &OutboxEntry, now: Timestamp) -> Result<()> {
    if entry.get_content().is_none_or(|content| content.placement.is_none() || content.approval.is_none()) {
        return Ok(());
    }
    let sql = "SELECT part_id FROM acp_outbox WHERE part_key = ?1 AND state = 'parked'";
    tx.query_one(sql, params![entry.key], Row::take::<i64>)?.map_or(Ok(()), |id| retry(tx, id, now).map(drop))
}

/// Returns `false` if no parked message has this `id`.
pub fn discard(tx: &mut dyn Tx, id: i64) -> Result<bool> {
    Ok(tx.execute("UPDATE acp_outbox SET state = 'dropped' WHERE part_id = ?1 AND state = 'parked'", params![id])? == 1)
}

fn read_conversation(row: &mut Row) -> Result<ConversationRef> {
    Ok(ConversationRef { account: row.take()?, conversation_id: row.take()? })
}
