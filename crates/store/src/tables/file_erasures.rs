//! The files of erased sessions that a node must still remove, because it was offline during the erasure.

use threadbound_core::id::{NodeId, SessionKey};

use crate::fleet::assignments;
use crate::sql::{Result, Row, Tx, params, to_json};
use crate::tables::erasure;

/// Records nothing if the session's home is `local_node`. Call it before the session's rows are erased.
pub fn defer_to_home_node(tx: &mut dyn Tx, key: &SessionKey, local_node: &NodeId) -> Result<()> {
    let home = assignments::get(tx, key)?.and_then(|row| row.assignment).map(|assignment| assignment.home);
    let Some(home) = home.filter(|home| home != local_node) else { return Ok(()) };
    let request_keys = erasure::list_attachment_requests(tx, key)?;
    let sql = "INSERT INTO acp_file_erasures (session_key, node, request_keys_json) VALUES (?1, ?2, ?3)
         ON CONFLICT DO NOTHING";
    tx.execute_deferred(sql, params![*key, home, to_json(&request_keys)])
}

/// Returns each session with the keys of the requests that brought it files.
pub fn list_for_node(tx: &mut dyn Tx, node: &NodeId) -> Result<Vec<(SessionKey, Vec<String>)>> {
    let sql = "SELECT session_key, request_keys_json FROM acp_file_erasures WHERE node = ?1";
    tx.query_all(sql, params![*node], |row| Ok((row.take()?, row.decode_json().unwrap_or_default())))
}

pub fn find_node(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<NodeId>> {
    tx.query_one("SELECT node FROM acp_file_erasures WHERE session_key = ?1", params![*key], Row::take)
}

pub fn finish(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    tx.execute_deferred("DELETE FROM acp_file_erasures WHERE session_key = ?1", params![*key])
}
