//! Time-based maintenance: session expiry and row retention.

use std::collections::BTreeSet;

use threadbound_core::id::SessionKey;
use threadbound_core::time::Timestamp;

use crate::admin::diagnostics::DEAD_BINDINGS;
use crate::sql::batch::delete_batch;
use crate::sql::{Result, Row, Tx, params};

/// Returns the open sessions that expire before `until`, or would under the configured timeouts.
pub fn list_expiring(
    tx: &mut dyn Tx,
    until: Timestamp,
    idle_since: Option<Timestamp>,
    bound_since: Option<Timestamp>,
) -> Result<BTreeSet<SessionKey>> {
    let sql = "SELECT session_key FROM acp_sessions WHERE dormant = 0 AND +closed_at IS NULL AND (expires_at < ?1 OR active_at < ?2)
         UNION ALL SELECT session_key FROM acp_sessions WHERE dormant = 1 AND closed_at IS NULL AND expires_at < ?1
         UNION ALL SELECT session_key FROM acp_sessions WHERE dormant = 1 AND closed_at IS NULL AND active_at < ?2
         UNION ALL SELECT session_key FROM acp_bindings WHERE bound_at < ?3";
    // With `UNION`, SQLite scans every row in key order instead of sorting the few matches.
    Ok(tx.query_all(sql, params![until, idle_since, bound_since], Row::take)?.into_iter().collect())
}

/// Deletes one batch of the messages that were sent or dropped before `cutoff`, and returns their number.
///
/// An entry of an unfinished run may still be edited, so it is kept. Entry ids increase with time, so the scan ends at
/// the first entry that was queued between `cutoff` and `now`.
pub fn delete_sent_before(tx: &mut dyn Tx, cutoff: Timestamp, now: Timestamp) -> Result<usize> {
    let sql = "SELECT part_id FROM acp_outbox WHERE queued_at BETWEEN ?1 AND ?2 ORDER BY part_id LIMIT 1";
    let first_recent = tx.query_one(sql, params![cutoff, now], Row::take)?.unwrap_or(i64::MAX);
    let rows = "acp_outbox WHERE state IN ('delivered', 'dropped') AND queued_at < ?1 AND part_id < ?2
         AND NOT EXISTS (SELECT 1 FROM acp_sessions s WHERE s.session_key = acp_outbox.session_key AND s.dormant = 0)";
    delete_batch(tx, ("part_id", "content_json"), rows, params![cutoff, first_recent])
}

/// Fails if the store cannot be read, or its files have changed. Its cost is independent of the store's size.
pub fn probe(tx: &mut dyn Tx) -> Result<()> {
    tx.verify_files()?;
    tx.query("SELECT state FROM acp_sessions LIMIT 1", &[]).map(drop)
}

/// Values for the metrics gauges.
#[derive(Debug, Default)]
pub struct StoreStats {
    /// The number of open sessions in each state.
    pub sessions: Vec<(String, usize)>,
    pub live_agents: usize,
    pub stale_bindings: usize,
    pub pending_messages: usize,
    pub parked_messages: usize,
}

pub fn get_stats(tx: &mut dyn Tx) -> Result<StoreStats> {
    let count_by_state = "SELECT state, CAST(sum(n) AS BIGINT) FROM (
             SELECT state, count(*) AS n FROM acp_sessions WHERE dormant = 1 AND closed_at IS NULL GROUP BY state
             UNION ALL SELECT state, 1 FROM acp_sessions WHERE dormant = 0 AND +closed_at IS NULL
         ) AS open GROUP BY state";
    let sessions = tx.query_all(count_by_state, &[], |row| Ok((row.take()?, row.take()?)))?;
    let mut count_rows = |rows: &str| {
        tx.query_one(&format!("SELECT count(*) FROM {rows}"), &[], Row::take).map(Option::unwrap_or_default)
    };
    Ok(StoreStats {
        sessions,
        live_agents: count_rows("acp_sessions WHERE dormant = 0 AND awake = 1")?,
        stale_bindings: count_rows(DEAD_BINDINGS)?,
        pending_messages: count_rows("acp_outbox WHERE state = 'pending'")?,
        parked_messages: count_rows("acp_outbox WHERE state = 'parked'")?,
    })
}

/// Returns when the oldest final message that has not been posted was queued.
pub fn get_oldest_unsent_time(tx: &mut dyn Tx) -> Result<Option<Timestamp>> {
    let sql = "SELECT min(queued_at) FROM acp_outbox WHERE state = 'pending' AND message_id IS NULL AND is_final = 1";
    Ok(tx.query_one(sql, &[], Row::take::<Option<Timestamp>>)?.flatten())
}
