//! Finds stored JSON that cannot be decoded, and reads what is left of a session that has some.

use threadbound_core::delivery::Payload;
use threadbound_core::event::Event;
use threadbound_core::id::{BackendId, SessionKey};
use threadbound_core::schedule::Schedule;
use threadbound_core::session::Salvage;

use crate::sql::{Result, Row, StoreError, Tx, params};
use crate::tables::{conversations, runs, sessions};

/// The undecodable rows. Each fails without affecting other rows.
#[derive(Debug, Default)]
pub struct Report {
    /// Each with the name of its undecodable column.
    pub sessions: Vec<(SessionKey, String)>,
    pub schedules: Vec<String>,
    /// The keys of unsent messages.
    pub messages: Vec<String>,
    /// As `SESSION#SEQ`.
    pub events: Vec<String>,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty() && self.schedules.is_empty() && self.messages.is_empty() && self.events.is_empty()
    }
}

/// Returns `None` if there is no such session.
pub fn salvage(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<Salvage>> {
    let binding = conversations::recover_binding(tx, key)?;
    let (queue, lost_runs) = runs::recover_unfinished(tx, key)?;
    let sql = "SELECT agent, backend, mode, cwd, label, owner, account_id, last_seq, state = 'closed', erase, dormant,
             active_at, profile_json
         FROM acp_sessions WHERE session_key = ?1";
    tx.query_one(sql, params![*key], |row| {
        Ok(Salvage {
            key: key.clone(),
            spec: sessions::read_spec(row)?,
            seq: row.take()?,
            is_closed: row.take()?,
            is_deleted: row.take()?,
            is_inactive: row.take()?,
            active_at: row.take()?,
            profile: row.decode_json().ok(),
            binding,
            queue,
            lost_runs,
        })
    })
}

/// Records that an undecodable session's agent has ended. No JSON column changes.
pub fn mark_stopped(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    tx.execute_deferred("UPDATE acp_sessions SET awake = 0 WHERE session_key = ?1 AND awake = 1", params![*key])
}

/// Without `is_thorough` it skips events and inactive sessions, and its cost does not grow with the store. Requires a
/// transaction.
pub fn find_all(
    tx: &mut dyn Tx,
    is_thorough: bool,
    is_valid_handle: &dyn Fn(&BackendId, &str) -> bool,
) -> Result<Report> {
    let mut report = Report::default();
    let condition = if is_thorough { "" } else { "WHERE dormant = 0" };
    for key in tx.query_all(&format!("SELECT session_key FROM acp_sessions {condition}"), &[], Row::take)? {
        match sessions::load(tx, &key) {
            Ok(Some((session, Some(handle)))) if !is_valid_handle(&session.spec.backend, &handle) => {
                report.sessions.push((key, sessions::HANDLE_COLUMN.into()));
            }
            Ok(_) => {}
            Err(StoreError::Undecodable(column)) => report.sessions.push((key, column)),
            Err(error) => return Err(error),
        }
    }
    report.schedules = find_rows::<Schedule>(tx, "SELECT schedule_id, state_json FROM acp_schedules")?;
    for state in ["pending", "parked"] {
        let sql = format!("SELECT part_key, content_json FROM acp_outbox WHERE state = '{state}'");
        report.messages.extend(find_rows::<Payload>(tx, &sql)?);
    }
    if is_thorough {
        let sql = "SELECT session_key || '#' || CAST(seq AS TEXT), payload_json FROM acp_events";
        report.events = find_rows::<Event>(tx, sql)?;
    }
    Ok(report)
}

/// `sql` selects an id and a JSON column. Returns the ids of the rows that do not decode as `T`.
fn find_rows<T: serde::de::DeserializeOwned>(tx: &mut dyn Tx, sql: &str) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    tx.for_each_row(sql, &mut |mut row| {
        let id: String = row.take()?;
        ids.extend(row.decode_json::<T>().is_err().then_some(id));
        Ok(())
    })?;
    Ok(ids)
}
