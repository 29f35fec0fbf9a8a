//! Session-to-node assignments.

use threadbound_core::fleet::Assignment;
use threadbound_core::id::{NodeId, SessionKey};

use crate::sql::{Result, Row, Tx, params};

#[derive(Clone, Debug)]
pub struct AssignmentRow {
    pub key: SessionKey,
    /// `None` for a session that was imported or copied from another store.
    pub assignment: Option<Assignment>,
    pub has_process: bool,
    pub epoch: i64,
}

const SELECT: &str = "SELECT session_key, home_node, node, awake, epoch FROM acp_sessions";

pub fn get(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<AssignmentRow>> {
    tx.query_one(&format!("{SELECT} WHERE session_key = ?1"), params![*key], read_row)
}

/// Returns the active sessions that are assigned to `node`, or whose home node is offline.
pub fn list_active_for_node(tx: &mut dyn Tx, node: &NodeId) -> Result<Vec<AssignmentRow>> {
    let sql = format!(
        "{SELECT} WHERE dormant = 0 AND (node = ?1
             OR NOT EXISTS (SELECT 1 FROM acp_nodes n WHERE n.node = acp_sessions.home_node AND n.present = 1))"
    );
    tx.query_all(&sql, params![*node], read_row)
}

/// Fences every earlier actor of the session, including one on this node.
pub fn assign(tx: &mut dyn Tx, key: &SessionKey, assignment: &Assignment) -> Result<()> {
    let sql = "UPDATE acp_sessions SET home_node = ?2, node = ?3, epoch = epoch + 1 WHERE session_key = ?1";
    tx.execute_one(sql, params![*key, assignment.home, assignment.node])
}

/// Fences the session's current actor, after a change that it did not make.
pub fn increment_epoch(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    tx.execute_one("UPDATE acp_sessions SET epoch = epoch + 1 WHERE session_key = ?1", params![*key])
}

/// Fails the transaction if the session has been reassigned since `epoch`.
pub fn fence(tx: &mut dyn Tx, key: &SessionKey, epoch: i64) -> Result<()> {
    tx.execute_one("SELECT 1 FROM acp_sessions WHERE session_key = ?1 AND epoch = ?2", params![*key, epoch])
}

fn read_row(row: &mut Row) -> Result<AssignmentRow> {
    let (key, home, node): (_, Option<NodeId>, _) = (row.take()?, row.take()?, row.take()?);
    Ok(AssignmentRow {
        key,
        assignment: home.zip(node).map(|(home, node)| Assignment { home, node }),
        has_process: row.take()?,
        epoch: row.take()?,
    })
}
