//! What the platform shows of a turn's control message: its position in the conversation, and its approval.

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::delivery::{PendingEntry, PostedControl};
use threadbound_core::id::{ApprovalId, OutboxKey};
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Tx, params};
use crate::tables::conversations;

/// At least the number of approvals that a session can have pending.
const MAX_SHOWN_APPROVALS: usize = 64;

fn get_placement(pending: &PendingEntry) -> Option<u32> {
    pending.entry.get_content()?.placement
}

/// Sets `pending.posted_control`, if it is a posted control message.
pub(super) fn load_posted_control(tx: &mut dyn Tx, pending: &mut PendingEntry) -> Result<()> {
    if pending.message.is_none() || get_placement(pending).is_none() {
        return Ok(());
    }
    let is_last = conversations::get_state(tx, &pending.entry.conversation)?.last_sent == pending.message;
    let sql = "SELECT posted_placement, shown_approval_id FROM acp_outbox WHERE part_key = ?1";
    pending.posted_control = tx.query_one(sql, params![pending.entry.key], |row| {
        let placement = u32::try_from(row.take::<i64>()?).unwrap_or_default();
        Ok(PostedControl { placement, is_last, approval: row.take()? })
    })?;
    Ok(())
}

/// Call it when the message of `pending` has been created.
pub(super) fn record_placement(tx: &mut dyn Tx, pending: &PendingEntry) -> Result<()> {
    let Some(placement) = get_placement(pending) else { return Ok(()) };
    let sql = "UPDATE acp_outbox SET posted_placement = ?2 WHERE part_key = ?1";
    tx.execute_deferred(sql, params![pending.entry.key, i64::from(placement)])
}

/// Keeps the time of the first call for an approval.
pub fn record_shown_approval(
    tx: &mut dyn Tx,
    key: &OutboxKey,
    approval: &ApprovalId,
    shown_at: Timestamp,
) -> Result<()> {
    let sql = "UPDATE acp_outbox SET shown_approval_id = ?2, shown_at = ?3
         WHERE part_key = ?1 AND (shown_approval_id IS NULL OR shown_approval_id <> ?2)";
    tx.execute_deferred(sql, params![*key, *approval, shown_at])
}

/// Returns the approval that each recent message showed last, with the time at which it appeared. It may be resolved.
pub fn list_shown_approvals(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<Vec<(ApprovalId, Timestamp)>> {
    let sql = "SELECT shown_approval_id, shown_at FROM acp_outbox
         WHERE account_id = ?1 AND conversation_id = ?2 AND shown_approval_id IS NOT NULL ORDER BY shown_at DESC LIMIT ?3";
    let parameters = params![conversation.account, conversation.conversation_id, MAX_SHOWN_APPROVALS];
    tx.query_all(sql, parameters, |row| Ok((row.take()?, row.take()?)))
}
