//! An index of the co-owners in sessions' profiles, by which lists of sessions are filtered.

use threadbound_core::id::SessionKey;

use crate::sql::{Result, Tx, params};

pub(crate) fn replace(tx: &mut dyn Tx, session: &SessionKey, principal_ids: &[String]) -> Result<()> {
    tx.execute_deferred("DELETE FROM acp_session_co_owners WHERE session_key = ?1", params![*session])?;
    let sql = "INSERT INTO acp_session_co_owners (session_key, principal_id) VALUES (?1, ?2)";
    principal_ids.iter().try_for_each(|id| tx.execute_deferred(sql, params![*session, *id]))
}
