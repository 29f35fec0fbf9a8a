//! Reads the events from which the log of tool calls is built.

use threadbound_core::id::{RunId, Seq, SessionKey};

use super::events::RawEvent;
use crate::sql::{Result, Row, Tx, params};

/// How many sequence numbers one query covers, so that no session's history occupies the store for long.
pub const WINDOW_EVENTS: i64 = 256;
/// An approval with a larger diff is skipped. Its tool call is still listed.
const MAX_PAYLOAD_BYTES: usize = 256 << 10;

/// The last sequence number of `session`, or 0.
pub fn get_last_seq(tx: &mut dyn Tx, session: &SessionKey) -> Result<Seq> {
    let sql = "SELECT seq FROM acp_events WHERE session_key = ?1 ORDER BY seq DESC LIMIT 1";
    Ok(tx.query_one(sql, params![*session], Row::take)?.unwrap_or_default())
}

pub fn has_run(tx: &mut dyn Tx, run: &RunId) -> Result<bool> {
    let found: Option<RunId> =
        tx.query_one("SELECT run_id FROM acp_runs WHERE run_id = ?1", params![*run], Row::take)?;
    Ok(found.is_some())
}

/// The relevant events among the [`WINDOW_EVENTS`] that end at `last`, newest first.
pub fn read_window(tx: &mut dyn Tx, session: &SessionKey, last: Seq) -> Result<Vec<RawEvent>> {
    tx.query_all(
        "SELECT seq, run_id, created_at, payload_json FROM acp_events
         WHERE session_key = ?1 AND seq > ?2 AND seq <= ?3
             AND kind IN ('run_started', 'run_ended', 'tool', 'subagent_text', 'notice',
                 'approval_asked', 'approval_settled')
             AND octet_length(payload_json) <= CAST(?4 AS BIGINT)
         ORDER BY seq DESC",
        params![*session, Seq(last.0 - WINDOW_EVENTS), last, MAX_PAYLOAD_BYTES],
        RawEvent::from_row,
    )
}
