//! The users whom an admin allowed.

use threadbound_core::access::grant::UserGrant;
use threadbound_core::id::{AccountId, UserId};

use crate::sql::{Result, Tx, params};

pub(crate) fn upsert(tx: &mut dyn Tx, grant: &UserGrant) -> Result<()> {
    tx.execute_deferred(
        "INSERT INTO acp_user_grants (account_id, user_id, name, granted_by, granted_at) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT (account_id, user_id)
         DO UPDATE SET name = excluded.name, granted_by = excluded.granted_by, granted_at = excluded.granted_at",
        params![grant.account, grant.user.to_string(), grant.name, grant.granted_by, grant.granted_at],
    )
}

pub(crate) fn delete(tx: &mut dyn Tx, account: &AccountId, user: &UserId) -> Result<()> {
    let sql = "DELETE FROM acp_user_grants WHERE account_id = ?1 AND user_id = ?2";
    tx.execute_deferred(sql, params![*account, user.to_string()])
}

/// A backup may hold grants that were revoked after it was made, so a restore invalidates all grants.
pub fn list_all(tx: &mut dyn Tx) -> Result<Vec<UserGrant>> {
    let sql = "SELECT account_id, user_id, name, granted_by, granted_at FROM acp_user_grants
        WHERE granted_at > coalesce((SELECT max(restored_at) FROM acp_restores), 0) ORDER BY account_id, user_id";
    tx.query_all(sql, &[], |row| {
        let (account, user) = (row.take()?, row.take::<String>()?.into());
        Ok(UserGrant { account, user, name: row.take()?, granted_by: row.take()?, granted_at: row.take()? })
    })
}
