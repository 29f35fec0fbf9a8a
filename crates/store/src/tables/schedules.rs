//! Stores schedules, and finds those that are due.

use threadbound_core::chat::conversation::Destination;
use threadbound_core::id::ScheduleId;
use threadbound_core::request::Principal;
use threadbound_core::schedule::{Schedule, ScheduleTarget};
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Row, Tx, params, to_json};
use crate::tables::requests;

pub(crate) fn replace(tx: &mut dyn Tx, id: &ScheduleId, schedule: Option<&Schedule>) -> Result<()> {
    tx.execute_deferred("DELETE FROM acp_schedules WHERE schedule_id = ?1", params![*id])?;
    let Some(schedule) = schedule else { return Ok(()) };
    let session = match &schedule.target {
        ScheduleTarget::Session(session) => Some(session.clone()),
        ScheduleTarget::NewThread { .. } => None,
    };
    tx.execute_one(
        "INSERT INTO acp_schedules (schedule_id, author, next_at, state_json, session_key) VALUES (?1, ?2, ?3, ?4, ?5)",
        params![*id, schedule.author.id(), schedule.next, to_json(schedule), session],
    )
}

pub fn get(tx: &mut dyn Tx, id: &ScheduleId) -> Result<Option<Schedule>> {
    tx.query_one(
        "SELECT state_json, schedule_id, author FROM acp_schedules WHERE schedule_id = ?1",
        params![id.as_str().to_ascii_lowercase()],
        read_or_substitute,
    )
}

/// A schedule that cannot be decoded is returned as a paused one that says so, which its author can list and delete.
fn read_or_substitute(row: &mut Row) -> Result<Schedule> {
    row.decode_json().or_else(|error| {
        let (id, author): (ScheduleId, String) = (row.take()?, row.take()?);
        let identity = author.split_once(':').map(|(account, user)| (account.into(), user.into()));
        let author = Principal { identity, name: author, admin: false };
        let substitute = serde_json::json!({
            "id": id,
            // An invalid cron expression never matches, so the schedule cannot be resumed.
            "timing": { "zone": "UTC", "cron": "unknown" },
            "prompt": "This schedule cannot be decoded and does not run. Delete it and add it again.",
            "aim": ScheduleTarget::NewThread { agent: None },
            "author": author,
        });
        serde_json::from_value(substitute).map_err(|_| error)
    })
}

/// Returns the schedules of `author`, or all if it is `None`, ordered by their next occurrence.
pub fn list(tx: &mut dyn Tx, author: Option<String>) -> Result<Vec<Schedule>> {
    let sql = "SELECT state_json, schedule_id, author FROM acp_schedules WHERE author = ?1 OR ?1 IS NULL
         ORDER BY next_at NULLS LAST, schedule_id";
    tx.query_all(sql, params![author], read_or_substitute)
}

/// Returns the schedules that are due at `now`, and the next due time of the others.
pub fn list_due(tx: &mut dyn Tx, now: Timestamp) -> Result<(Vec<Schedule>, Option<Timestamp>)> {
    let sql = "SELECT state_json FROM acp_schedules WHERE next_at <= ?1 ORDER BY next_at";
    let due = tx.query_all(sql, params![now], |row| Ok(row.decode_json().ok()))?.into_iter().flatten().collect();
    let next_due_at =
        tx.query_one("SELECT min(next_at) FROM acp_schedules WHERE next_at > ?1", params![now], Row::take)?;
    Ok((due, next_due_at.flatten()))
}

/// The schedules that are due at `now` but cannot be decoded, if the conversation that they report to can be.
pub fn list_undecodable(tx: &mut dyn Tx, now: Timestamp) -> Result<Vec<(ScheduleId, Destination)>> {
    let sql = "SELECT schedule_id, state_json FROM acp_schedules WHERE next_at <= ?1";
    let read_destination = |state_json: String| {
        serde_json::from_str::<Schedule>(&state_json).err()?;
        let mut state: serde_json::Value = serde_json::from_str(&state_json).ok()?;
        serde_json::from_value(state.pointer_mut("/venue/0")?.take()).ok()
    };
    let rows = tx.query_all(sql, params![now], |row| Ok(Some(row.take()?).zip(read_destination(row.take()?))))?;
    Ok(rows.into_iter().flatten().collect())
}

/// Replaces `fired` with `remaining` after an occurrence, unless the schedule was modified concurrently.
pub fn advance(tx: &mut dyn Tx, fired: &Schedule, remaining: Option<&Schedule>) -> Result<()> {
    if let Some(due_at) = &fired.next {
        requests::delete_result(tx, &fired.build_occurrence_key(*due_at))?;
    }
    match get(tx, &fired.id)? {
        Some(current) if current == *fired => replace(tx, &fired.id, remaining),
        // It was paused during its last occurrence, so there is nothing to resume.
        Some(_) if remaining.is_none() => replace(tx, &fired.id, None),
        _ => Ok(()),
    }
}
