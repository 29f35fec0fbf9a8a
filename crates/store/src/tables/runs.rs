//! Run rows. Each statement requires the state that it expects, which enforces the run's state machine: `queued` to
//! `running`, and either of those to `completed`, `failed` or `cancelled`.

use std::collections::VecDeque;

use threadbound_core::event::Outcome;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::run::Run;
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Tx, enum_to_text, params, to_json};

pub(crate) fn enqueue(tx: &mut dyn Tx, run: &Run, now: Timestamp) -> Result<()> {
    tx.execute_one(
        "INSERT INTO acp_runs (run_id, session_key, state, requester_message_id, idempotency_key, created_at, queued_json)
         VALUES (?1, ?2, 'queued', ?3, ?4, ?5, ?6)",
        params![run.id, run.id.session(), run.prompt.message, run.prompt.idempotency_key, now, to_json(run)],
    )
}

pub(crate) fn update_queued(tx: &mut dyn Tx, run: &Run) -> Result<()> {
    tx.execute_one(
        "UPDATE acp_runs SET queued_json = ?2 WHERE run_id = ?1 AND state = 'queued'",
        params![run.id, to_json(run)],
    )
}

pub(crate) fn mark_started(tx: &mut dyn Tx, run: &RunId, now: Timestamp) -> Result<()> {
    tx.execute_one(
        "UPDATE acp_runs SET state = 'running', started_at = ?2, queued_json = NULL
         WHERE run_id = ?1 AND state = 'queued'",
        params![*run, now],
    )
}

pub(crate) fn mark_ended(tx: &mut dyn Tx, run: &RunId, outcome: &Outcome, now: Timestamp) -> Result<()> {
    let error = if let Outcome::Failed { error } = outcome { Some(error) } else { None };
    let (code, cause) = error.map(|error| (error.code.to_string(), error.cause.clone())).unzip();
    tx.execute_one(
        "UPDATE acp_runs SET state = ?2, ended_at = ?3, error_code = ?4, error_message = ?5, queued_json = NULL
         WHERE run_id = ?1 AND state IN ('queued', 'running')",
        params![*run, enum_to_text(&outcome.state()), now, code, cause],
    )
}

pub(crate) fn list_queued(tx: &mut dyn Tx, session: &SessionKey) -> Result<VecDeque<Run>> {
    let sql = "SELECT queued_json FROM acp_runs WHERE session_key = ?1 AND state = 'queued'";
    let mut runs: Vec<Run> = tx.query_all(sql, params![*session], |row| row.decode("queued_json"))?;
    runs.sort_by_key(|run| (!run.is_priority, run.number));
    Ok(runs.into())
}

/// Returns the queued runs that can be decoded, and the ids of the other unfinished runs.
pub(crate) fn recover_unfinished(tx: &mut dyn Tx, session: &SessionKey) -> Result<(VecDeque<Run>, Vec<RunId>)> {
    let sql = "SELECT run_id, queued_json FROM acp_runs WHERE session_key = ?1 AND state IN ('queued', 'running')
         ORDER BY created_at, run_id";
    let (mut queue, mut lost_runs) = (VecDeque::new(), Vec::new());
    for (id, run) in tx.query_all(sql, params![*session], |row| Ok((row.take()?, row.decode_json())))? {
        match run {
            Ok(run) => queue.push_back(run),
            Err(_) => lost_runs.push(id),
        }
    }
    Ok((queue, lost_runs))
}
