//! Reads the events from which a conversation is built. Each query covers a bounded range, or stops at its first row.

use threadbound_core::event::{Event, EventRecord, LogPosition};
use threadbound_core::history::{Segment, TurnProblem};
use threadbound_core::id::{RunId, Seq, SessionKey};
use threadbound_core::time::Timestamp;

use super::events::RawEvent;
use crate::sql::{Result, Row, Tx, params};

/// How many sequence numbers [`read_window`] covers.
pub const WINDOW_EVENTS: i64 = 512;
/// How far back a plan or a turn's changes are looked for.
const MAX_SUMMARY_DISTANCE: i64 = 16_384;

const SELECT_EVENTS: &str = "SELECT seq, run_id, created_at, payload_json FROM acp_events";

/// The conversation that ends at `position`, newest segment first.
pub fn list_segments(tx: &mut dyn Tx, position: LogPosition) -> Result<Vec<Segment>> {
    // The condition on `kind` is that of the index `acp_events_jumps`.
    let sql = format!(
        "{SELECT_EVENTS} WHERE session_key = ?1 AND seq <= ?2 AND kind IN ('reset', 'rewound', 'forked')
         ORDER BY seq DESC LIMIT 1"
    );
    let (mut segments, mut next_end) = (Vec::new(), Some(position));
    while let Some(end) = next_end {
        let jump = tx.query_one(&sql, params![end.session, end.seq], RawEvent::from_row)?;
        let (segment, previous_end) = Segment::from_jump(end, jump.map(RawEvent::decode));
        segments.push(segment);
        next_end = previous_end;
    }
    Ok(segments)
}

/// The events of turns among the [`WINDOW_EVENTS`] of `segment` that end at `last`, newest first.
pub fn read_window(tx: &mut dyn Tx, segment: &Segment, last: Seq) -> Result<Vec<RawEvent>> {
    let sql = format!(
        "{SELECT_EVENTS} WHERE session_key = ?1 AND seq > ?2 AND seq <= ?3
             AND kind IN ('run_started', 'run_ended', 'steered', 'text', 'tool', 'changed', 'notice')
         ORDER BY seq DESC"
    );
    let after = segment.after.max(Seq(last.0 - WINDOW_EVENTS));
    tx.query_all(&sql, params![segment.end.session, after, last], RawEvent::from_row)
}

/// The latest plans and changes of `segment`, newest first.
pub fn read_summary_events(tx: &mut dyn Tx, segment: &Segment, max_count: usize) -> Result<Vec<RawEvent>> {
    let sql = format!(
        "{SELECT_EVENTS} WHERE session_key = ?1 AND seq > ?2 AND seq <= ?3 AND kind IN ('plan', 'changed')
         ORDER BY seq DESC LIMIT ?4"
    );
    let (after, last) = (segment.after.max(Seq(segment.end.seq.0 - MAX_SUMMARY_DISTANCE)), segment.get_last_seq());
    tx.query_all(&sql, params![segment.end.session, after, last, max_count], RawEvent::from_row)
}

/// The event with the final text of the prompt of `run`, which started at `started_seq`.
pub fn find_request(tx: &mut dyn Tx, run: &RunId, started_seq: Seq) -> Result<Option<Event>> {
    let sql = format!(
        "{SELECT_EVENTS} WHERE session_key = ?1 AND seq < ?2 AND run_id = ?3 AND kind IN ('run_queued', 'run_edited')
         ORDER BY seq DESC LIMIT 1"
    );
    let request = tx.query_one(&sql, params![run.session(), started_seq, *run], RawEvent::from_row)?;
    Ok(request.map(|request| request.decode().event))
}

/// The request of the first turn of `segments`, which are newest first.
pub fn find_first_request(tx: &mut dyn Tx, segments: &[Segment]) -> Result<Option<Event>> {
    let sql = format!(
        "{SELECT_EVENTS} WHERE session_key = ?1 AND seq > ?2 AND seq <= ?3 AND kind = 'run_started' ORDER BY seq LIMIT 1"
    );
    for Segment { after, end } in segments.iter().rev() {
        let start = tx.query_one(&sql, params![end.session, *after, end.seq], RawEvent::from_row)?;
        if let Some(EventRecord { run: Some(run), seq, .. }) = start.map(RawEvent::decode) {
            return find_request(tx, &run, seq);
        }
    }
    Ok(None)
}

/// The sequence number of the event that started `run`.
pub fn find_turn_start(tx: &mut dyn Tx, run: &RunId) -> Result<Option<Seq>> {
    find_run_event(tx, run, "run_started")
}

/// The position at which `run` ended.
pub fn find_turn_end(tx: &mut dyn Tx, run: &RunId) -> Result<std::result::Result<LogPosition, TurnProblem>> {
    let sql = "SELECT started_at, ended_at FROM acp_runs WHERE run_id = ?1";
    let times: Option<(Option<Timestamp>, Option<Timestamp>)> =
        tx.query_one(sql, params![*run], |row| Ok((row.take()?, row.take()?)))?;
    Ok(match times {
        None => Err(TurnProblem::Unknown),
        Some((_, None)) => Err(TurnProblem::Unfinished),
        Some((None, _)) => Err(TurnProblem::NeverStarted),
        Some(_) => find_run_event(tx, run, "run_ended")?
            .map(|seq| LogPosition { session: run.session(), seq, run: Some(run.clone()) })
            .ok_or(TurnProblem::Unknown),
    })
}

fn find_run_event(tx: &mut dyn Tx, run: &RunId, kind: &str) -> Result<Option<Seq>> {
    let sql =
        "SELECT seq FROM acp_events WHERE session_key = ?1 AND run_id = ?2 AND kind = ?3 ORDER BY seq DESC LIMIT 1";
    tx.query_one(sql, params![run.session(), *run, kind.to_owned()], Row::take)
}

/// Whether the conversation of `session` has changed since the event `seq`.
pub fn has_changed_since(tx: &mut dyn Tx, session: &SessionKey, seq: Seq) -> Result<bool> {
    let sql = "SELECT seq FROM acp_events
         WHERE session_key = ?1 AND seq > ?2 AND kind IN ('run_started', 'reset', 'rewound') ORDER BY seq LIMIT 1";
    let found: Option<Seq> = tx.query_one(sql, params![*session, seq], Row::take)?;
    Ok(found.is_some())
}

/// The id of the agent's own session, if its backend reports one.
pub fn get_agent_session(tx: &mut dyn Tx, session: &SessionKey) -> Result<Option<String>> {
    let sql = "SELECT resume_id FROM acp_sessions WHERE session_key = ?1";
    let id: Option<Option<String>> = tx.query_one(sql, params![*session], Row::take)?;
    Ok(id.flatten())
}
