//! Erases a closed session's text from every table, one small transaction at a time. Each step is safe to repeat, and a
//! row in `acp_erasures` lets an interrupted erasure start over.

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::event::Event;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::request::IdempotencyKey;
use threadbound_core::time::Timestamp;

use crate::sql::batch::{MAX_BATCH_ROWS, delete_batch, find_batch_end};
use crate::sql::{Result, Row, Tx, Value, params};
use crate::tables::{requests, search};

const OUTBOX_COLUMNS: (&str, &str) = ("part_id", "content_json");

/// What identifies a session in the rows that lack its `session_key`.
#[derive(Clone, Debug)]
struct SessionIdentity {
    key: SessionKey,
    /// The idempotency scopes of the conversations that it was bound to.
    scopes: Vec<String>,
    created_at: Timestamp,
    closed_at: Timestamp,
}

/// An erasure in progress.
#[derive(Clone, Debug)]
pub struct Erasure {
    identity: SessionIdentity,
    phase: Phase,
}

/// In execution order. Events are deleted after the phases that need the [`SessionIdentity`], which is read from them.
#[derive(Clone, Copy, Debug)]
enum Phase {
    UnattributedMessages {
        after: i64,
    },
    UnattributedResults {
        after: i64,
    },
    Results,
    Messages,
    Events,
    Runs,
    /// It ends in the transaction that deletes the session, so that nothing is indexed afterwards.
    SearchIndex,
}

#[derive(Debug)]
pub enum StartResult {
    /// The session is open, or still has an agent or a background job.
    NotReady,
    /// It has no rows left.
    Finished,
    Started(Erasure),
}

/// The sessions that were deleted or closed before `closed_before`, and those whose erasure was interrupted.
pub fn list_due(tx: &mut dyn Tx, closed_before: Option<Timestamp>) -> Result<Vec<SessionKey>> {
    let sql = "SELECT session_key FROM acp_erasures
         UNION ALL SELECT session_key FROM acp_sessions WHERE erase = 1
         UNION ALL SELECT session_key FROM acp_sessions WHERE dormant = 1 AND erase = 0 AND closed_at < ?1";
    let mut keys = tx.query_all(sql, params![closed_before], Row::take)?;
    keys.sort();
    keys.dedup();
    Ok(keys)
}

pub fn start(tx: &mut dyn Tx, key: &SessionKey) -> Result<StartResult> {
    let sql = "SELECT dormant = 1 AND state = 'closed' FROM acp_sessions WHERE session_key = ?1";
    match tx.query_one(sql, params![*key], Row::take)? {
        None => return Ok(StartResult::Finished),
        Some(false) => return Ok(StartResult::NotReady),
        Some(true) => {}
    }
    tx.execute_deferred("INSERT INTO acp_erasures (session_key) VALUES (?1) ON CONFLICT DO NOTHING", params![*key])?;
    let phase = Phase::UnattributedMessages { after: i64::MIN };
    Ok(StartResult::Started(Erasure { identity: SessionIdentity::read(tx, key)?, phase }))
}

/// Call this once no file contains the session's text.
pub fn finish(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    tx.execute_deferred("DELETE FROM acp_erasures WHERE session_key = ?1", params![*key])
}

pub fn record_attachments(tx: &mut dyn Tx, key: &SessionKey, request: &IdempotencyKey) -> Result<()> {
    let sql = "INSERT INTO acp_attachments (session_key, request_key) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    tx.execute_deferred(sql, params![*key, request.to_string()])
}

/// The keys of the requests that may have brought files to a session.
pub fn list_attachment_requests(tx: &mut dyn Tx, key: &SessionKey) -> Result<Vec<String>> {
    let sql = "SELECT idempotency_key FROM acp_runs WHERE session_key = ?1
         UNION ALL SELECT request_key FROM acp_attachments WHERE session_key = ?1";
    tx.query_all(sql, params![*key], Row::take)
}

/// Deletes a session's unsent messages and its schedules. It is part of every commit of a deleted session.
pub(crate) fn stop_output(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    // The concatenation selects the index of pending rows, and not that of the session's whole history.
    tx.execute_deferred("DELETE FROM acp_outbox WHERE state = 'pending' AND session_key || '' = ?1", params![*key])?;
    let identity = SessionIdentity::read(tx, key)?;
    identity.delete_unattributed_messages(tx, "state = 'pending' AND session_key || '' IS NULL", &[])?;
    tx.execute_deferred("DELETE FROM acp_schedules WHERE session_key = ?1", params![*key])
}

impl Erasure {
    /// Erases one batch. Returns `None` once the session has no rows left.
    pub fn advance(self, tx: &mut dyn Tx) -> Result<Option<Self>> {
        let Self { identity, phase } = self;
        let key = &identity.key;
        let phase = match phase {
            Phase::UnattributedMessages { after } => {
                let rows = "acp_outbox WHERE session_key IS NULL AND part_id > ?1";
                match find_batch_end(tx, OUTBOX_COLUMNS, rows, params![after])? {
                    Some(end) => {
                        let batch = "session_key IS NULL AND part_id > ?1 AND part_id <= ?2";
                        identity.delete_unattributed_messages(tx, batch, params![after, end])?;
                        Phase::UnattributedMessages { after: end }
                    }
                    None => Phase::UnattributedResults { after: i64::MIN },
                }
            }
            Phase::UnattributedResults { after } => {
                let erase = |request: &IdempotencyKey, result: &str| identity.is_in_result(request, result);
                requests::erase_results(tx, None, after, erase)?
                    .map_or(Phase::Results, |after| Phase::UnattributedResults { after })
            }
            Phase::Results if requests::erase_results(tx, Some(key), i64::MIN, |_, _| true)?.is_some() => phase,
            Phase::Results => Phase::Messages,
            Phase::Messages
                if delete_batch(tx, OUTBOX_COLUMNS, "acp_outbox WHERE session_key = ?1", params![*key])? > 0 =>
            {
                phase
            }
            Phase::Messages => Phase::Events,
            Phase::Events
                if delete_batch(tx, ("seq", "payload_json"), "acp_events WHERE session_key = ?1", params![*key])?
                    > 0 =>
            {
                phase
            }
            Phase::Events => Phase::Runs,
            Phase::Runs if delete_runs(tx, key)? => phase,
            Phase::Runs => Phase::SearchIndex,
            Phase::SearchIndex if search::erase_batch(tx, key)? => phase,
            Phase::SearchIndex => return delete_session(tx, key).map(|()| None),
        };
        Ok(Some(Self { identity, phase }))
    }
}

/// Returns `false` if no run was left.
fn delete_runs(tx: &mut dyn Tx, key: &SessionKey) -> Result<bool> {
    let sql = "SELECT run_id FROM acp_runs WHERE session_key = ?1 LIMIT ?2";
    let runs: Vec<RunId> = tx.query_all(sql, params![*key, MAX_BATCH_ROWS], Row::take)?;
    for run in &runs {
        tx.execute_deferred("DELETE FROM acp_delivery_checkpoint WHERE run_id = ?1", params![*run])?;
        tx.execute_deferred("DELETE FROM acp_runs WHERE run_id = ?1", params![*run])?;
    }
    Ok(!runs.is_empty())
}

fn delete_session(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    // An in-flight request may have added a message, a schedule or a result after its phase ran.
    stop_output(tx, key)?;
    requests::erase_results(tx, Some(key), i64::MIN, |_, _| true)?;
    for table in ["acp_abandoned_handles", "acp_attachments", "acp_offers", "acp_bindings", "acp_sessions"] {
        tx.execute_deferred(&format!("DELETE FROM {table} WHERE session_key = ?1"), params![*key])?;
    }
    Ok(())
}

impl SessionIdentity {
    fn read(tx: &mut dyn Tx, key: &SessionKey) -> Result<Self> {
        let sql = "SELECT payload_json FROM acp_events WHERE session_key = ?1 AND kind = 'bound'";
        let to_scope = |ConversationRef { account, conversation_id: conversation }| format!("{account}:{conversation}");
        let read_scope = |row: &mut Row| match row.decode_json() {
            Ok(Event::Bound { conversation }) => Ok(Some(to_scope(conversation))),
            _ => Ok(None),
        };
        let scopes = tx.query_all(sql, params![*key], read_scope)?.into_iter().flatten().collect();
        let sql = "SELECT created_at, coalesce(closed_at, updated_at) FROM acp_sessions WHERE session_key = ?1";
        let (created_at, closed_at) =
            tx.query_one(sql, params![*key], |row| Ok((row.take()?, row.take()?)))?.unwrap_or_default();
        Ok(Self { key: key.clone(), scopes, created_at, closed_at })
    }

    fn is_in_result(&self, request: &IdempotencyKey, result_json: &str) -> bool {
        self.scopes.contains(&request.scope)
            || [&request.scope, result_json].iter().any(|text| text.contains(self.key.as_str()))
    }

    /// Among the rows that match `condition`, deletes the session's thread root message and titles, the replies that
    /// mention it, and the replies in its conversations.
    fn delete_unattributed_messages(&self, tx: &mut dyn Tx, condition: &str, params: &[Value]) -> Result<()> {
        let sql = format!(
            "SELECT part_id, part_key, state = 'pending', queued_at, content_json FROM acp_outbox WHERE {condition}"
        );
        let select_id = |row: &mut Row| {
            let (id, part_key, is_pending): (i64, String, bool) = (row.take()?, row.take()?, row.take()?);
            let queued_at: Timestamp = row.take()?;
            let mentions_session = row.take::<String>()?.contains(self.key.as_str());
            let has_prefix =
                |prefix: &str| part_key.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(['/', '.']));
            let is_reply = part_key.contains("/reply/") || part_key.contains("/refused");
            // The conversation may have another session by now, whose replies must still be sent.
            let is_stale = queued_at >= self.created_at && (!is_pending || queued_at <= self.closed_at);
            let is_in_conversation = is_stale && self.scopes.iter().any(|scope| has_prefix(scope));
            Ok((has_prefix(self.key.as_str()) || (is_reply && (mentions_session || is_in_conversation))).then_some(id))
        };
        for id in tx.query_all(&sql, params, select_id)?.into_iter().flatten() {
            tx.execute_deferred("DELETE FROM acp_outbox WHERE part_id = ?1", params![id])?;
        }
        Ok(())
    }
}
