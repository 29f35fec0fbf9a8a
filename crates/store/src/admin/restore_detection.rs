//! Detects that a fleet's database has gone back to an earlier state.
//!
//! The restore of a logical dump creates the tables again, which changes their object ids. Replication, `VACUUM FULL` and
//! `pg_upgrade` keep them. A physical backup or a lagging replica instead lacks a node's last [numbered
//! commit](CommitCounter).

use threadbound_core::id::NodeId;
use threadbound_core::time::Timestamp;

use crate::admin::backup::{RestoreSummary, reset_after_restore};
use crate::fleet::{CommitCounter, NOW};
use crate::sql::{Result, Row, Tx, params};

/// These describe one database, so they are no part of the store's format, and are never copied.
const CREATE_TABLES: &str = "CREATE TABLE IF NOT EXISTS threadbound_identity (table_ids TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS threadbound_stale_nodes (node TEXT NOT NULL PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS threadbound_commits (directory_id TEXT NOT NULL PRIMARY KEY, number BIGINT NOT NULL)";
const TABLE_IDS: &str = "'acp_sessions'::regclass::oid::text || ' ' || 'threadbound_identity'::regclass::oid::text";

/// Aborts the unfinished work of a restored database, and marks all its nodes as stale. Returns `None` for any other.
pub fn reset_if_restored(tx: &mut dyn Tx, counter: &CommitCounter) -> Result<Option<RestoreSummary>> {
    tx.execute_script(CREATE_TABLES)?;
    tx.execute_script(&format!(
        "INSERT INTO threadbound_identity SELECT {TABLE_IDS} WHERE NOT EXISTS (SELECT 1 FROM threadbound_identity)"
    ))?;
    let update_ids = format!("UPDATE threadbound_identity SET table_ids = {TABLE_IDS} WHERE table_ids <> {TABLE_IDS}");
    let is_restored = tx.execute(&update_ids, &[])? > 0 || counter.has_lost_commits(tx)?;
    if is_restored {
        // Otherwise each node that lost commits would reset the database again.
        tx.execute_script("DELETE FROM threadbound_commits")?;
    }
    counter.register(tx)?;
    if !is_restored {
        return Ok(None);
    }
    tx.execute_script(
        "INSERT INTO threadbound_stale_nodes SELECT node FROM acp_nodes ON CONFLICT DO NOTHING;
         UPDATE acp_nodes SET present = 0, epoch = epoch + 1; DELETE FROM acp_duties; DELETE FROM acp_node_mail",
    )?;
    let now: Option<Timestamp> = tx.query_one(&format!("SELECT {NOW}"), &[], Row::take)?;
    reset_after_restore(tx, now.unwrap_or_default()).map(Some)
}

/// The nodes that may still run agents from before the restore.
pub fn list_stale_nodes(tx: &mut dyn Tx) -> Result<Vec<NodeId>> {
    tx.query_all("SELECT node FROM threadbound_stale_nodes", &[], Row::take)
}

pub fn remove_stale_node(tx: &mut dyn Tx, node: &NodeId) -> Result<()> {
    tx.execute_deferred("DELETE FROM threadbound_stale_nodes WHERE node = ?1", params![*node])
}
