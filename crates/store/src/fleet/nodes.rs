//! Node terms and roles. A term ends only through a write that increments its epoch, so nothing is taken over from a
//! node that could still commit.

use std::time::Duration;

use threadbound_core::fleet::{Membership, Node, NodeInfo, Term};
use threadbound_core::id::NodeId;

use super::NOW;
use crate::sql::{Result, Row, Tx, params, to_json};

/// Begins a new term, and reclaims the node's sessions from their proxy nodes. Returns `None` if another gateway uses
/// the name `node` and may still have running agents.
pub fn join(
    tx: &mut dyn Tx,
    node: &NodeId,
    directory_id: String,
    info: &NodeInfo,
    lease: Duration,
) -> Result<Option<Term>> {
    let select_same_directory = "SELECT 1 FROM acp_nodes WHERE node = ?1 AND folder_id = ?2";
    let is_same_directory = !tx.query(select_same_directory, params![*node, directory_id])?.is_empty();
    if !is_same_directory
        && get_membership(tx)?
            .get(node)
            .is_some_and(|existing| existing.lease_expired_ms <= existing.info.agents_end_after_ms)
    {
        return Ok(None);
    }
    let sql = format!(
        "INSERT INTO acp_nodes AS old (node, folder_id, epoch, present, lease_until, card_json)
         VALUES (?1, ?2, 1, 1, {NOW} + ?3, ?4)
         ON CONFLICT (node) DO UPDATE SET
             folder_id = ?2, epoch = old.epoch + 1, present = 1, lease_until = excluded.lease_until, card_json = ?4
         RETURNING epoch"
    );
    let epoch = tx.query_one(&sql, params![*node, directory_id, to_millis(lease), to_json(info)], Row::take)?;
    release_node(tx, node)?;
    tx.execute_deferred(
        "UPDATE acp_sessions SET home_node = ?1, node = ?1, epoch = epoch + 1
         WHERE home_node IS NULL OR (home_node = ?1 AND node <> ?1)",
        params![*node],
    )?;
    Ok(epoch.map(|epoch| Term { node: node.clone(), epoch }))
}

pub(super) fn to_millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Fails the transaction if `term` has ended.
pub(crate) fn fence(tx: &mut dyn Tx, term: &Term) -> Result<()> {
    tx.execute_one("SELECT 1 FROM acp_nodes WHERE node = ?1 AND epoch = ?2", params![term.node, term.epoch])
}

/// Ends the terms whose leases have expired.
pub fn end_expired_terms(tx: &mut dyn Tx) -> Result<()> {
    let sql = format!(
        "UPDATE acp_nodes SET present = 0, epoch = epoch + 1 WHERE present = 1 AND lease_until < {NOW} RETURNING node"
    );
    tx.query_all(&sql, &[], Row::take)?.iter().try_for_each(|node| release_node(tx, node))
}

/// Releases the roles of `node`, and deletes its unread envelopes.
pub fn release_node(tx: &mut dyn Tx, node: &NodeId) -> Result<()> {
    tx.execute_deferred("DELETE FROM acp_duties WHERE node = ?1", params![*node])?;
    tx.execute_deferred("DELETE FROM acp_node_mail WHERE node = ?1", params![*node])
}

/// Does nothing if another node holds `role`.
pub fn acquire_role(tx: &mut dyn Tx, node: &NodeId, role: String) -> Result<()> {
    let sql = "INSERT INTO acp_duties (duty, node) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    tx.execute_deferred(sql, params![role, *node])
}

pub fn set_info(tx: &mut dyn Tx, node: &NodeId, info: &NodeInfo) -> Result<()> {
    tx.execute_one("UPDATE acp_nodes SET card_json = ?2 WHERE node = ?1", params![*node, to_json(info)])
}

pub fn set_draining(tx: &mut dyn Tx, node: &NodeId, draining: bool) -> Result<()> {
    tx.execute_one("UPDATE acp_nodes SET draining = ?2 WHERE node = ?1", params![*node, draining])
}

/// Reassigns the sessions of `node` to `successor`, and removes `node` from the membership.
pub fn remove_node(tx: &mut dyn Tx, node: &NodeId, successor: &NodeId) -> Result<usize> {
    tx.execute_one("DELETE FROM acp_nodes WHERE node = ?1 AND present = 0", params![*node])?;
    let sql = "UPDATE acp_sessions SET home_node = ?2, node = ?2, epoch = epoch + 1 WHERE home_node = ?1";
    tx.execute(sql, params![*node, *successor])
}

pub fn get_membership(tx: &mut dyn Tx) -> Result<Membership> {
    let sql = format!(
        "WITH loads AS MATERIALIZED (SELECT home_node, count(*) AS live FROM acp_sessions WHERE dormant = 0 GROUP BY home_node)
         SELECT node, epoch, present, greatest({NOW} - lease_until, 0), draining, coalesce(live, 0),
             (SELECT coalesce(json_agg(duty ORDER BY duty)::text, '[]') FROM acp_duties d WHERE d.node = n.node), card_json
         FROM acp_nodes n LEFT JOIN loads ON home_node = node ORDER BY node"
    );
    let read_node = |row: &mut Row| {
        Ok(Node {
            name: row.take()?,
            epoch: row.take()?,
            is_alive: row.take()?,
            lease_expired_ms: row.take::<i64>()?.unsigned_abs(),
            draining: row.take()?,
            live_sessions: row.take()?,
            roles: row.decode_json()?,
            info: row.decode_json()?,
        })
    };
    tx.query_all(&sql, &[], read_node).map(Membership)
}
