//! Reads the turns that have ended.

use std::collections::HashMap;
use std::time::Duration;

use threadbound_core::event::{Event, UndoOutcome};
use threadbound_core::id::{RunId, Seq, SessionKey};
use threadbound_core::text::truncate;
use threadbound_core::time::Timestamp;
use threadbound_core::view::activity::{EndedTurn, TurnChanges, TurnCounts};
use threadbound_core::workspace::changes::Changes;

use crate::sql::{Result, Tx, params};

const MAX_PROMPT_UNITS: usize = 120;
/// The end of a run updates its session, so `acp_runs` needs no index by time.
const ENDED_TURNS: &str = "acp_runs WHERE session_key IN (SELECT session_key FROM acp_sessions WHERE updated_at >= ?1)
     AND ended_at >= ?1 AND started_at IS NOT NULL";

/// Returns `interval_count` consecutive intervals, the first of which starts at `since`.
pub fn count_turns(
    tx: &mut dyn Tx,
    since: Timestamp,
    interval: Duration,
    interval_count: u32,
) -> Result<Vec<TurnCounts>> {
    let mut intervals: Vec<_> = (0..interval_count)
        .map(|index| TurnCounts { start: since + interval * index, ..TurnCounts::default() })
        .collect();
    let interval_ms = i64::try_from(interval.as_millis()).unwrap_or(i64::MAX);
    let sql = format!("SELECT (ended_at - ?1) / ?2, state, count(*) FROM {ENDED_TURNS} GROUP BY 1, 2");
    let groups: Vec<(usize, String, usize)> =
        tx.query_all(&sql, params![since, interval_ms], |row| Ok((row.take()?, row.take()?, row.take()?)))?;
    for (index, state, count) in groups {
        let Some(counts) = intervals.get_mut(index) else { continue };
        match state.as_str() {
            "completed" => counts.completed = count,
            "failed" => counts.failed = count,
            _ => counts.cancelled = count,
        }
    }
    Ok(intervals)
}

/// Newest first.
pub fn list_ended_turns(tx: &mut dyn Tx, since: Timestamp, limit: usize) -> Result<Vec<EndedTurn>> {
    let sql = format!("SELECT session_key, run_id, state, ended_at FROM {ENDED_TURNS} ORDER BY ended_at DESC LIMIT ?2");
    tx.query_all(&sql, params![since, limit], |row| {
        Ok(EndedTurn { session: row.take()?, run: row.take()?, state: row.take()?, ended_at: row.take()? })
    })
}

/// Returns what `run` itself changed, even if it was undone.
pub fn find_turn_changes(tx: &mut dyn Tx, run: &RunId) -> Result<Option<Changes>> {
    let sql = "SELECT payload_json FROM acp_events WHERE session_key = ?1 AND kind = 'changed' AND run_id = ?2
         ORDER BY seq LIMIT 1";
    let event = tx.query_one(sql, params![run.session(), *run], |row| row.decode_json::<Event>())?;
    Ok(if let Some(Event::FilesChanged { changes }) = event { Some(changes) } else { None })
}

/// Returns the last `limit` turns that changed files, newest first. An event that cannot be decoded is skipped.
pub fn list_turn_changes(tx: &mut dyn Tx, session: &SessionKey, limit: usize) -> Result<Vec<TurnChanges>> {
    // A prompt may be large, so it is read only for the turns that are returned.
    let sql = "SELECT seq, run_id, created_at, kind IN ('run_queued', 'run_edited'),
             CASE WHEN kind IN ('changed', 'notice') THEN payload_json END
         FROM acp_events WHERE session_key = ?1 AND kind IN ('run_queued', 'run_edited', 'changed', 'notice')
         ORDER BY seq";
    let (mut turns, mut prompt_seqs) = (Vec::<TurnChanges>::new(), HashMap::<RunId, Seq>::new());
    for mut row in tx.query(sql, params![*session])? {
        let (seq, run, at): (Seq, Option<RunId>, Timestamp) = (row.take()?, row.take()?, row.take()?);
        match (row.take::<bool>()?, row.decode_json::<Event>().ok(), run) {
            (true, _, Some(run)) => {
                prompt_seqs.insert(run, seq);
            }
            (_, Some(Event::FilesChanged { changes }), Some(run)) => {
                turns.push(TurnChanges { run, prompt: String::new(), at, changes, undone: false })
            }
            (_, Some(Event::Notice { undo: Some(UndoOutcome::Applied), .. }), _) => {
                if let Some(turn) = turns.last_mut() {
                    turn.undone = !turn.undone;
                }
            }
            _ => {}
        }
    }
    turns.reverse();
    turns.truncate(limit);
    let sql = "SELECT payload_json FROM acp_events WHERE session_key = ?1 AND seq = ?2";
    for turn in &mut turns {
        let Some(seq) = prompt_seqs.get(&turn.run) else { continue };
        let event = tx.query_one(sql, params![*session, *seq], |row| Ok(row.decode_json::<Event>().ok()))?;
        if let Some(Event::RunQueued { text, .. } | Event::RunEdited { text }) = event.flatten() {
            turn.prompt = truncate(text.trim().lines().next().unwrap_or_default(), MAX_PROMPT_UNITS).into_owned();
        }
    }
    Ok(turns)
}
