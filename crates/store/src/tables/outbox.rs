//! The outbox: the desired content and the delivery status of each outgoing message.

pub mod blobs;
pub mod control_messages;

use serde::{Deserialize, Serialize};
use threadbound_core::chat::conversation::{Content, ConversationRef, File, Urgency};
use threadbound_core::delivery::{
    AckedRevision, BlobChunk, Merge, OutboxEntry, OutboxUpdate, ParkedPost, Payload, PendingEntry, Priority, Source,
    StoredFile, TextFallback,
};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{MessageId, OutboxKey, SessionKey};
use threadbound_core::time::Timestamp;
use threadbound_core::view::render;

use crate::sql::{Result, Row, Tx, params, to_json};
use crate::tables::conversations;

const SELECT_PENDING: &str = "SELECT part_key, blob_id, content_json, is_final, is_control, session_key, run_id, seq,
         revision, generation, message_id, queued_at, shown_revision, repeat_at,
         has_parked_post = 1 AND message_id IS NULL, previous_message_id, next_message_id
     FROM acp_outbox WHERE account_id = ?1 AND conversation_id = ?2 AND state = 'pending'";

/// The `content_json` of a row that has a `blob_id`.
#[derive(Serialize, Deserialize)]
struct ContentWithBlob {
    #[serde(flatten)]
    content: Content,
    file: StoredFile,
}

/// Whether an upsert gives a parked preview its final text, unless the platform has rejected a post of that very text.
macro_rules! finalizes_parked_preview {
    () => {
        "old.state = 'parked' AND old.is_final = 0 AND excluded.is_final = 1 AND old.has_parked_post = 0
             AND (old.message_id IS NOT NULL OR old.revision > 1 OR old.content_json <> ?9)"
    };
}

/// A parked or dropped entry keeps its state even if its content changes, except that the final text of a parked preview
/// is sent as by [`parked::retry`](super::parked::retry). An inline file is moved to a blob.
pub(crate) fn upsert_entry(tx: &mut dyn Tx, entry: &OutboxEntry, now: Timestamp) -> Result<()> {
    let OutboxEntry { key, conversation, urgency: send_priority, priority, source, .. } = entry;
    let session = source.as_ref().map(|source| source.session.clone());
    let (run, seq) = (source.as_ref().and_then(|source| source.run.clone()), source.as_ref().map(|source| source.seq));
    let (content_json, blob_id) = store_payload(tx, entry)?;
    tx.execute_one(
        concat!("INSERT INTO acp_outbox AS old (part_id, part_key, account_id, conversation_id, session_key, run_id, seq, is_final,
             queued_at, content_json, blob_id, is_control)
         VALUES ((SELECT coalesce(max(part_id), 0) + 1 FROM acp_outbox), ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
         ON CONFLICT (part_key) DO UPDATE SET
             seq = ?6, is_final = ?7, content_json = ?9, blob_id = ?10, has_inline_file = 0,
             revision = CASE WHEN old.content_json = ?9 THEN old.revision ELSE old.revision + 1 END,
             part_id = CASE WHEN ", finalizes_parked_preview!(), " THEN excluded.part_id ELSE old.part_id END,
             generation = CASE WHEN ", finalizes_parked_preview!(), " THEN old.generation + 1 ELSE old.generation END,
             state = CASE WHEN old.content_json <> ?9 AND old.state = 'delivered' OR ", finalizes_parked_preview!(), "
                 THEN 'pending' ELSE old.state END"),
        params![
            *key,
            conversation.account,
            conversation.conversation_id,
            session,
            run,
            seq,
            *send_priority == Urgency::Final,
            now,
            content_json,
            blob_id,
            *priority == Priority::Control
        ],
    )
}

/// Attaches the entry's file as a blob. Returns the values of `content_json` and `blob_id`.
fn store_payload(tx: &mut dyn Tx, entry: &OutboxEntry) -> Result<(String, Option<String>)> {
    let (content, file) = match (&entry.payload, &entry.file) {
        (Payload::Message(content), Some(file)) => (content, file.clone()),
        (Payload::Message(content @ Content { file: Some(File { name, bytes }), .. }), None) => {
            let (blob_id, session) =
                (entry.key.to_string(), entry.source.as_ref().map(|source| source.session.clone()));
            let chunk = BlobChunk { blob_id, session, offset: 0, bytes: bytes.to_vec() };
            blobs::append(tx, &chunk, None)?;
            (content, StoredFile { name: name.clone(), blob_id: chunk.blob_id, byte_count: bytes.len() })
        }
        (payload, _) => return Ok((to_json(payload), None)),
    };
    blobs::attach(tx, &file.blob_id, &entry.key)?;
    let stored = ContentWithBlob { content: Content { file: None, ..content.clone() }, file };
    Ok((to_json(&stored), Some(stored.file.blob_id)))
}

/// Takes the columns `blob_id` and `content_json`. Content that does not decode is replaced by a notice, so that it
/// does not block its conversation.
pub(crate) fn take_payload(row: &mut Row) -> Result<(Payload, Option<StoredFile>)> {
    let decoded = match row.take::<Option<String>>()? {
        Some(_) => row.decode_json().map(|ContentWithBlob { content, file }| (Payload::Message(content), Some(file))),
        None => row.decode_json().map(|payload| (payload, None)),
    };
    Ok(decoded.unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot decode an outbox row");
        let cause = "A stored message cannot be decoded and was not delivered.";
        let user_error =
            UserError::new(Code::DeliveryFailed, cause, "`threadbound transcript` shows the agent's text.");
        (Payload::Message(Content::text(render::format_error(&user_error))), None)
    }))
}

/// Returns the first `max_count` pending entries of a conversation, in sending order. If those are a backlog of
/// unposted entries, the first unposted control entry behind them is appended.
pub fn list_pending(tx: &mut dyn Tx, conversation: &ConversationRef, max_count: usize) -> Result<Vec<PendingEntry>> {
    let sql = format!("{SELECT_PENDING} ORDER BY is_promoted DESC, part_id LIMIT ?3");
    let mut entries =
        tx.query_all(&sql, params![conversation.account, conversation.conversation_id, max_count], |row| {
            read_pending(row, conversation)
        })?;
    let is_unposted_control = |entry: &PendingEntry| entry.is_unposted() && entry.entry.priority == Priority::Control;
    if entries.len() == max_count
        && entries.iter().any(PendingEntry::is_unposted)
        && !entries.iter().any(is_unposted_control)
    {
        let sql = format!(
            "{SELECT_PENDING} AND is_control = 1 AND message_id IS NULL ORDER BY is_promoted DESC, part_id LIMIT 1"
        );
        entries.extend(tx.query_one(&sql, params![conversation.account, conversation.conversation_id], |row| {
            read_pending(row, conversation)
        })?);
    }
    entries.iter_mut().try_for_each(|entry| control_messages::load_posted_control(tx, entry))?;
    Ok(entries)
}

fn read_pending(row: &mut Row, conversation: &ConversationRef) -> Result<PendingEntry> {
    let (key, (payload, file)) = (row.take()?, take_payload(row)?);
    let send_priority = if row.take()? { Urgency::Final } else { Urgency::Preview };
    let priority = if row.take()? { Priority::Control } else { Priority::Normal };
    let (session, run, seq): (Option<SessionKey>, _, _) = (row.take()?, row.take()?, row.take()?);
    let source = session.zip(seq).map(|(session, seq)| Source { session, run, seq });
    Ok(PendingEntry {
        entry: OutboxEntry {
            key,
            conversation: conversation.clone(),
            payload,
            file,
            urgency: send_priority,
            priority,
            source,
        },
        revision: row.take()?,
        generation: row.take()?,
        message: row.take()?,
        queued_at: row.take()?,
        acked: row
            .take::<Option<_>>()?
            .zip(row.take()?)
            .map(|(revision, repeat_at)| AckedRevision { revision, repeat_at }),
        parked_post: row
            .take::<bool>()?
            .then_some(ParkedPost { previous_message: row.take()?, next_message: row.take()? }),
        posted_control: None,
    })
}

/// Returns the first pending entry whose file is base64 in `content_json`, as in store formats up to 5.
pub fn find_inline_file(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<Option<PendingEntry>> {
    let sql = format!("{SELECT_PENDING} AND has_inline_file = 1 ORDER BY is_promoted DESC, part_id LIMIT 1");
    tx.query_one(&sql, params![conversation.account, conversation.conversation_id], |row| {
        read_pending(row, conversation)
    })
}

/// Stores `entry`, whose file is now a blob, in the row from [`find_inline_file`], unless that row is past `revision`.
pub fn replace_inline_file(tx: &mut dyn Tx, entry: &OutboxEntry, revision: i64) -> Result<()> {
    let (content_json, blob_id) = store_payload(tx, entry)?;
    let sql = "UPDATE acp_outbox SET content_json = ?3, blob_id = ?4, has_inline_file = 0
         WHERE part_key = ?1 AND revision = ?2";
    tx.execute_deferred(sql, params![entry.key, revision, content_json, blob_id])
}

/// Returns the messages that earlier lookups have assigned to parked posts of `conversation`.
pub fn list_found_parked_posts(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<Vec<MessageId>> {
    let sql = "SELECT message_id FROM acp_outbox
         WHERE account_id = ?1 AND conversation_id = ?2 AND has_parked_post = 1 AND message_id IS NOT NULL";
    tx.query_all(sql, params![conversation.account, conversation.conversation_id], Row::take)
}

pub fn list_conversations_with_pending(tx: &mut dyn Tx) -> Result<Vec<ConversationRef>> {
    let sql = "SELECT DISTINCT account_id, conversation_id FROM acp_outbox WHERE state = 'pending'";
    tx.query_all(sql, &[], |row| Ok(ConversationRef { account: row.take()?, conversation_id: row.take()? }))
}

#[derive(Debug, PartialEq)]
pub enum DeliveryStatus {
    Pending,
    Posted(MessageId),
    /// With the platform's reason, if it gave one.
    Undeliverable(Option<String>),
}

pub fn get_delivery_status(tx: &mut dyn Tx, key: &OutboxKey) -> Result<DeliveryStatus> {
    let sql = "SELECT message_id, state = 'pending', reason FROM acp_outbox WHERE part_key = ?1";
    let status = tx.query_one(sql, params![*key], |row| {
        Ok(match (row.take()?, row.take()?) {
            (Some(message), _) => DeliveryStatus::Posted(message),
            (None, true) => DeliveryStatus::Pending,
            (None, false) => DeliveryStatus::Undeliverable(row.take()?),
        })
    })?;
    Ok(status.unwrap_or(DeliveryStatus::Undeliverable(None)))
}

/// Forces another edit of a confirmed message, because an older edit may have been applied since the confirmation.
pub fn mark_unconfirmed(tx: &mut dyn Tx, key: &OutboxKey) -> Result<()> {
    let sql = "UPDATE acp_outbox SET state = 'pending', revision = revision + 1
         WHERE part_key = ?1 AND state IN ('pending', 'delivered')";
    tx.execute_deferred(sql, params![*key])
}

/// The row may be gone, since its session may have been deleted during the request.
pub fn apply_update(tx: &mut dyn Tx, pending: &PendingEntry, record: &OutboxUpdate, now: Timestamp) -> Result<()> {
    let OutboxEntry { key, conversation, .. } = &pending.entry;
    match record {
        OutboxUpdate::Created { message, current: is_current } => {
            tx.execute_deferred("UPDATE acp_outbox SET message_id = ?2 WHERE part_key = ?1", params![*key, *message])?;
            control_messages::record_placement(tx, pending)?;
            if pending.parked_post.as_ref().is_none_or(|parked_post| parked_post.next_message.is_none()) {
                conversations::set_last_sent(tx, conversation, message)?;
            }
            if pending.parked_post.is_none() {
                let sql = "UPDATE acp_outbox SET next_message_id = ?3
                     WHERE account_id = ?1 AND conversation_id = ?2 AND has_parked_post = 1 AND next_message_id IS NULL";
                tx.execute_deferred(sql, params![conversation.account, conversation.conversation_id, *message])?;
            }
            if *is_current { confirm_delivery(tx, pending, Some(message.clone()), now) } else { Ok(()) }
        }
        OutboxUpdate::Acked(AckedRevision { revision, repeat_at }) => tx.execute_deferred(
            "UPDATE acp_outbox SET shown_revision = ?2, repeat_at = ?3 WHERE part_key = ?1",
            params![*key, *revision, *repeat_at],
        ),
        OutboxUpdate::Confirmed => confirm_delivery(tx, pending, pending.message.clone(), now),
        // The entry moves to the tail: the entry at the head may be unconfirmed, and must remain the only unconfirmed
        // one.
        OutboxUpdate::Repost => tx.execute_deferred(
            "UPDATE acp_outbox SET message_id = NULL, shown_revision = NULL, generation = generation + 1, queued_at = ?2,
                 has_parked_post = 0, is_promoted = CASE WHEN message_id IS NULL THEN is_promoted ELSE 0 END,
                 part_id = CASE WHEN message_id IS NULL THEN part_id ELSE (SELECT max(part_id) + 1 FROM acp_outbox) END
             WHERE part_key = ?1",
            params![*key, now],
        ),
        OutboxUpdate::Moved { deletion } => {
            apply_update(tx, pending, &OutboxUpdate::Repost, now)?;
            upsert_entry(tx, deletion, now)
        }
        OutboxUpdate::Promoted => tx.execute_deferred("UPDATE acp_outbox SET is_promoted = 1 WHERE part_key = ?1", params![*key]),
        OutboxUpdate::Postponed => tx.execute_deferred(
            "UPDATE acp_outbox SET is_promoted = 0, part_id = (SELECT max(part_id) + 1 FROM acp_outbox) WHERE part_key = ?1",
            params![*key],
        ),
        OutboxUpdate::Merged => {
            let Some(Merge { entry, dropped_keys }) = Merge::plan(&list_pending(tx, conversation, Merge::WINDOW)?) else { return Ok(()) };
            upsert_entry(tx, &entry, now)?;
            dropped_keys.iter().try_for_each(|key| tx.execute_deferred("DELETE FROM acp_outbox WHERE part_key = ?1", params![*key]))
        }
        OutboxUpdate::FileRejected { reason } => replace_file_with_text(tx, pending, reason, now),
        OutboxUpdate::Parked { reason, notice, is_unconfirmed } => {
            if *is_unconfirmed {
                let previous_message = conversations::get_state(tx, conversation)?.last_sent;
                let sql = "UPDATE acp_outbox SET has_parked_post = 1, previous_message_id = ?2, next_message_id = NULL
                     WHERE part_key = ?1 AND has_parked_post = 0";
                tx.execute_deferred(sql, params![*key, previous_message])?;
            }
            let sql = if pending.entry.is_parked_notice() {
                // By the time that this notice could be resent, its message could be too, and it would be false.
                "UPDATE acp_outbox SET state = 'dropped', reason = ?2 WHERE part_key = ?1"
            } else if pending.entry.urgency == Urgency::Preview && !is_unconfirmed {
                // The final text of a preview may have been written during the request.
                "UPDATE acp_outbox SET state = 'parked', reason = ?2
                 WHERE part_key = ?1 AND (is_final = 0 OR message_id IS NULL AND revision = 1)"
            } else {
                "UPDATE acp_outbox SET state = 'parked', reason = ?2 WHERE part_key = ?1"
            };
            let has_row = tx.execute(sql, params![*key, *reason])? > 0;
            notice.as_ref().filter(|_| has_row).map_or(Ok(()), |notice| upsert_entry(tx, notice, now))
        }
        OutboxUpdate::ConversationGone => {
            let sql = "UPDATE acp_outbox SET state = 'dropped'
                 WHERE account_id = ?1 AND conversation_id = ?2 AND state = 'pending'";
            tx.execute_deferred(sql, params![conversation.account, conversation.conversation_id])
        }
    }
}

/// Has no effect if the row has changed since `pending` was read.
fn replace_file_with_text(tx: &mut dyn Tx, pending: &PendingEntry, reason: &str, now: Timestamp) -> Result<()> {
    let sql = "SELECT 1 FROM acp_outbox WHERE part_key = ?1 AND revision = ?2";
    let is_current = !tx.query(sql, params![pending.entry.key, pending.revision])?.is_empty();
    let Some(file) = pending.entry.file.as_ref().filter(|_| is_current) else { return Ok(()) };
    let bytes = blobs::read_chunk(tx, &file.blob_id, 0)?;
    let Some(fallback) = TextFallback::plan(&pending.entry, &bytes, reason) else { return Ok(()) };
    for entry in &fallback.text_entries {
        upsert_entry(tx, entry, now)?;
        // The text precedes the buttons. The order may change only while no post is unconfirmed, which a rejected post
        // proves and a rejected edit does not.
        if pending.message.is_none() {
            tx.execute_deferred("UPDATE acp_outbox SET is_promoted = 1 WHERE part_key = ?1", params![entry.key])?;
        }
    }
    fallback.remainder.map_or(Ok(()), |entry| upsert_entry(tx, &entry, now))
}

/// The run's checkpoint moves in the transaction that confirms the send.
fn confirm_delivery(tx: &mut dyn Tx, pending: &PendingEntry, message: Option<MessageId>, now: Timestamp) -> Result<()> {
    let sql = "UPDATE acp_outbox SET state = 'delivered' WHERE part_key = ?1 AND revision = ?2";
    tx.execute_deferred(sql, params![pending.entry.key, pending.revision])?;
    let Some(Source { run: Some(run), seq, .. }) = &pending.entry.source else { return Ok(()) };
    let sql = "INSERT INTO acp_delivery_checkpoint AS old (run_id, last_event_seq, last_message_id, updated_at)
         SELECT run_id, ?2, ?3, ?4 FROM acp_runs WHERE run_id = ?1
         ON CONFLICT (run_id) DO UPDATE SET last_event_seq = ?2, last_message_id = ?3, updated_at = ?4
         WHERE old.last_event_seq <= ?2";
    tx.execute_deferred(sql, params![*run, *seq, message, now])
}
