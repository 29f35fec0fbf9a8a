//! The requests and approvals of a session, for a pull request's description.

use threadbound_core::event::EventRecord;
use threadbound_core::id::{Seq, SessionKey};
use threadbound_core::pull_request::History;

use crate::sql::{Result, Tx, params};

const EVENTS_PER_PAGE: usize = 100;

/// Adds the next relevant events after `after` to `history`. Returns the last of them, or `None` if there were none.
pub fn read_page(tx: &mut dyn Tx, session: &SessionKey, after: Seq, history: &mut History) -> Result<Option<Seq>> {
    let sql = "SELECT seq, run_id, created_at, payload_json FROM acp_events
         WHERE session_key = ?1 AND seq > ?2
             AND kind IN ('run_queued', 'run_ended', 'approval_asked', 'approval_settled', 'notice')
         ORDER BY seq LIMIT ?3";
    let records: Vec<(Seq, Option<EventRecord>)> =
        tx.query_all(sql, params![*session, after, EVENTS_PER_PAGE], |row| {
            let (seq, run, at) = (row.take()?, row.take()?, row.take()?);
            Ok((seq, row.decode_json().ok().map(|event| EventRecord { seq, run, at, event })))
        })?;
    let last = records.last().map(|(seq, _)| *seq);
    records.into_iter().filter_map(|(_, record)| record).for_each(|record| history.add_event(record));
    Ok(last)
}
