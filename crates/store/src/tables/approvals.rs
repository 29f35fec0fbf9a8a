//! Lists the pending approvals and questions of all sessions.

use threadbound_core::event::{Approval, Event};
use threadbound_core::id::ApprovalId;
use threadbound_core::time::Timestamp;

use crate::sql::{Result, StoreError, Tx, params};
use crate::tables::sessions;

pub struct OpenApprovalRow {
    pub approval: Approval,
    pub asked_at: Timestamp,
    pub expires_at: Timestamp,
}

/// Ordered by id. A session with a pending approval is always active.
pub fn list_open(tx: &mut dyn Tx, after: Option<&ApprovalId>, limit: usize) -> Result<Vec<OpenApprovalRow>> {
    let mut pending = Vec::new();
    for active in sessions::list_active(tx)? {
        let session = match sessions::load(tx, &active.key) {
            Ok(Some((session, _))) => session,
            Ok(None) | Err(StoreError::Undecodable(_)) => continue,
            Err(error) => return Err(error),
        };
        pending.extend(
            session
                .list_pending_approvals()
                .filter(|(id, _)| Some(*id) > after)
                .map(|(id, expires_at)| (id.clone(), expires_at)),
        );
    }
    pending.sort();
    let sql = "SELECT payload_json, created_at FROM acp_events
        WHERE session_key = ?1 AND kind = 'approval_asked' AND approval_id = ?2 ORDER BY seq DESC LIMIT 1";
    let mut approvals = Vec::new();
    for (id, expires_at) in pending.into_iter().take(limit) {
        let event = tx.query_one(sql, params![id.session(), id], |row| Ok((row.decode_json(), row.take()?)))?;
        if let Some((Ok(Event::ApprovalRequested { approval }), asked_at)) = event {
            approvals.push(OpenApprovalRow { approval, asked_at, expires_at });
        }
    }
    Ok(approvals)
}
