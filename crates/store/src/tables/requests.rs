//! Idempotency records: the first result of each request, committed atomically with the request's effects.

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::request::{IdempotencyKey, RequestContext};
use threadbound_core::schedule::OCCURRENCE_SCOPE;
use threadbound_core::time::Timestamp;
use threadbound_core::view::RequestResult;

use crate::sql::batch::{delete_batch, find_batch_end};
use crate::sql::{Result, Tx, params, to_json};

pub type StoredResult = std::result::Result<RequestResult, UserError>;

const COLUMNS: (&str, &str) = ("created_at", "result_json");
const ERASED_TEXT: &str = "This request was already processed, and its result was erased with its session.";

pub(crate) fn insert_result(
    tx: &mut dyn Tx,
    key: &IdempotencyKey,
    digest: Option<String>,
    result: &StoredResult,
    now: Timestamp,
) -> Result<()> {
    let session = match result {
        Ok(RequestResult { session: Some(session), .. }) => Some(session.to_string()),
        Ok(request_result) if request_result.text.is_empty() => Some(String::new()),
        _ => None,
    };
    tx.execute_one(
        "INSERT INTO acp_idempotency (scope, idempotency_key, result_json, created_at, session_key, request_digest)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![key.scope, key.key, to_json(result), now, session, digest],
    )
}

pub(crate) fn mark_merged(tx: &mut dyn Tx, key: &IdempotencyKey, now: Timestamp) -> Result<()> {
    if get_result(tx, key)?.is_some() {
        Ok(())
    } else {
        insert_result(tx, key, None, &Ok(RequestResult::default()), now)
    }
}

pub fn get_result(tx: &mut dyn Tx, key: &IdempotencyKey) -> Result<Option<StoredResult>> {
    let sql = "SELECT result_json FROM acp_idempotency WHERE scope = ?1 AND idempotency_key = ?2";
    tx.query_one(sql, params![key.scope, key.key], |row| Ok(decode_result(&row.take::<String>()?)))
}

/// Like [`get_result`], but the result is an error if the key of `request` was used for a request with another digest.
pub fn get_replay(tx: &mut dyn Tx, request: &RequestContext) -> Result<Option<StoredResult>> {
    let sql = "SELECT request_digest, result_json FROM acp_idempotency WHERE scope = ?1 AND idempotency_key = ?2";
    tx.query_one(sql, params![request.key.scope, request.key.key], |row| {
        let (stored_digest, result_json): (Option<String>, String) = (row.take()?, row.take()?);
        Ok(request.check_digest(stored_digest.as_deref()).and_then(|()| decode_result(&result_json)))
    })
}

/// A result that cannot be decoded still proves that its request must not run again.
fn decode_result(result_json: &str) -> StoredResult {
    serde_json::from_str(result_json).unwrap_or_else(|_| {
        let cause = "This request was already processed, but its stored result cannot be decoded.";
        Err(UserError::new(
            Code::BackendUnavailable,
            cause,
            "Check whether it took effect before you repeat it with a new key.",
        ))
    })
}

/// Removes the text from one batch of results, and keeps their keys. The batch holds results of `session`, or with
/// `None` of no known session, created after `after`. Returns the `after` of the next batch, or `None` at the end.
pub(crate) fn erase_results(
    tx: &mut dyn Tx,
    session: Option<&SessionKey>,
    after: i64,
    should_erase: impl Fn(&IdempotencyKey, &str) -> bool,
) -> Result<Option<i64>> {
    let owner = if session.is_some() { "session_key = ?1" } else { "session_key IS NULL AND ?1 = ''" };
    let session = session.map(ToString::to_string).unwrap_or_default();
    let rows = format!("acp_idempotency WHERE {owner} AND created_at > ?2");
    let Some(end) = find_batch_end(tx, COLUMNS, &rows, params![session, after])? else { return Ok(None) };
    let sql = format!("SELECT scope, idempotency_key, result_json FROM {rows} AND created_at <= ?3");
    let results: Vec<(IdempotencyKey, String)> = tx.query_all(&sql, params![session, after, end], |row| {
        Ok((IdempotencyKey { scope: row.take()?, key: row.take()? }, row.take()?))
    })?;
    for (request, result_json) in results.iter().filter(|(request, result_json)| should_erase(request, result_json)) {
        let erased: StoredResult = decode_result(result_json)
            .map(|request_result| RequestResult { text: ERASED_TEXT.into(), ..request_result })
            .map_err(|error| UserError::new(error.code, ERASED_TEXT, "To run it again, use a new idempotency key."));
        tx.execute_deferred(
            "UPDATE acp_idempotency SET result_json = ?3, session_key = '', request_digest = NULL
             WHERE scope = ?1 AND idempotency_key = ?2",
            params![request.scope, request.key, to_json(&erased)],
        )?;
    }
    Ok(Some(end))
}

pub(crate) fn delete_result(tx: &mut dyn Tx, key: &IdempotencyKey) -> Result<()> {
    tx.execute_deferred(
        "DELETE FROM acp_idempotency WHERE scope = ?1 AND idempotency_key = ?2",
        params![key.scope, key.key],
    )
}

/// Deletes one batch of the records created before `cutoff`. Returns the number deleted.
pub fn delete_results_before(tx: &mut dyn Tx, cutoff: Timestamp) -> Result<usize> {
    let rows = "acp_idempotency WHERE created_at < ?1 AND scope <> ?2";
    delete_batch(tx, COLUMNS, rows, params![cutoff, OCCURRENCE_SCOPE.to_owned()])
}
