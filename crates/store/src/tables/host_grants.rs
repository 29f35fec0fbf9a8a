//! The hosts that an admin allowed for a project.

use threadbound_core::network::{Host, HostGrant};

use crate::sql::{Result, Row, Tx, params};

/// A backup may hold grants that were revoked after it was made, so a restore invalidates all grants.
const SELECT: &str = "SELECT project, host, granted_by, granted_at FROM acp_host_grants
    WHERE granted_at > coalesce((SELECT max(restored_at) FROM acp_restores), 0)";

pub(crate) fn upsert(tx: &mut dyn Tx, grant: &HostGrant) -> Result<()> {
    tx.execute_deferred(
        "INSERT INTO acp_host_grants (project, host, granted_by, granted_at) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (project, host) DO UPDATE SET granted_by = excluded.granted_by, granted_at = excluded.granted_at",
        params![grant.project, grant.host.to_string(), grant.granted_by, grant.granted_at],
    )
}

pub(crate) fn delete(tx: &mut dyn Tx, project: &str, host: &Host) -> Result<()> {
    let sql = "DELETE FROM acp_host_grants WHERE project = ?1 AND host = ?2";
    tx.execute_deferred(sql, params![project.to_owned(), host.to_string()])
}

pub fn list_all(tx: &mut dyn Tx) -> Result<Vec<HostGrant>> {
    let grants = tx.query_all(&format!("{SELECT} ORDER BY project, host"), &[], read_grant)?;
    Ok(grants.into_iter().flatten().collect())
}

pub fn list_hosts(tx: &mut dyn Tx, project: String) -> Result<Vec<Host>> {
    let grants = tx.query_all(&format!("{SELECT} AND project = ?1 ORDER BY host"), params![project], read_grant)?;
    Ok(grants.into_iter().flatten().map(|grant| grant.host).collect())
}

/// A row whose host is malformed grants nothing.
fn read_grant(row: &mut Row) -> Result<Option<HostGrant>> {
    let (project, host, granted_by, granted_at) = (row.take()?, row.take::<String>()?, row.take()?, row.take()?);
    Ok(host.parse().ok().map(|host| HostGrant { project, host, granted_by, granted_at }))
}
