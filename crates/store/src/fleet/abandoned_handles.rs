//! The handles of sessions that moved away from an offline node while they had an agent there.

use threadbound_core::id::{NodeId, SessionKey};

use crate::sql::{Result, Tx, params};

/// Call it before the session is assigned to `new_home`. Does nothing if that is its home already, or it has no agent.
pub fn record(tx: &mut dyn Tx, key: &SessionKey, new_home: &NodeId) -> Result<()> {
    let sql = "INSERT INTO acp_abandoned_handles (session_key, node, runtime_handle)
         SELECT session_key, home_node, runtime_handle FROM acp_sessions
         WHERE session_key = ?1 AND home_node <> ?2 AND awake = 1 AND runtime_handle IS NOT NULL
         ON CONFLICT DO NOTHING";
    tx.execute_deferred(sql, params![*key, *new_home])
}

pub fn list_for_node(tx: &mut dyn Tx, node: &NodeId) -> Result<Vec<(SessionKey, String)>> {
    let sql = "SELECT session_key, runtime_handle FROM acp_abandoned_handles WHERE node = ?1";
    tx.query_all(sql, params![*node], |row| Ok((row.take()?, row.take()?)))
}

/// Returns `false` if there was no such row.
pub fn delete(tx: &mut dyn Tx, key: &SessionKey, node: &NodeId) -> Result<bool> {
    Ok(tx.execute("DELETE FROM acp_abandoned_handles WHERE session_key = ?1 AND node = ?2", params![*key, *node])? > 0)
}
