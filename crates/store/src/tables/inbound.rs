//! Queries for inbound messages that are processed out of order, after an outage, or after a restore.

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::id::{MessageId, SessionKey};
use threadbound_core::route::preemption::Preemption;
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Row, Tx, params};
use crate::tables::conversations;

fn format_state_key(conversation: &ConversationRef) -> String {
    format!("preemptions/{}", conversation.conversation_id)
}

pub fn list_preemptions(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<Vec<Preemption>> {
    let sql = "SELECT value FROM acp_account_notes WHERE account_id = ?1 AND name = ?2";
    Ok(tx
        .query_one(sql, params![conversation.account, format_state_key(conversation)], Row::decode_json)?
        .unwrap_or_default())
}

/// Replaces the conversation's earlier preemption by the same kind of control message.
pub(crate) fn add_preemption(tx: &mut dyn Tx, conversation: &ConversationRef, preemption: &Preemption) -> Result<()> {
    let mut preemptions = list_preemptions(tx, conversation)?;
    preemptions.retain(|earlier| earlier.control != preemption.control);
    preemptions.push(preemption.clone());
    save_preemptions(tx, conversation, &preemptions)
}

pub fn remove_preemption(tx: &mut dyn Tx, conversation: &ConversationRef, message: &MessageId) -> Result<()> {
    let mut preemptions = list_preemptions(tx, conversation)?;
    preemptions.retain(|preemption| preemption.message != *message);
    save_preemptions(tx, conversation, &preemptions)
}

fn save_preemptions(tx: &mut dyn Tx, conversation: &ConversationRef, preemptions: &[Preemption]) -> Result<()> {
    if preemptions.is_empty() {
        let sql = "DELETE FROM acp_account_notes WHERE account_id = ?1 AND name = ?2";
        return tx.execute_deferred(sql, params![conversation.account, format_state_key(conversation)]);
    }
    conversations::set_adapter_state(
        tx,
        &conversation.account,
        format_state_key(conversation),
        serde_json::json!(preemptions).to_string(),
    )
}

pub fn has_unfinished_runs(tx: &mut dyn Tx, session: &SessionKey) -> Result<bool> {
    let sql = "SELECT 1 FROM acp_runs WHERE session_key = ?1 AND state IN ('queued', 'running') LIMIT 1";
    Ok(!tx.query(sql, params![*session])?.is_empty())
}

pub fn list_sessions_with_queued_runs(tx: &mut dyn Tx) -> Result<Vec<SessionKey>> {
    let sql = "SELECT session_key FROM acp_sessions s WHERE dormant = 0
         AND EXISTS (SELECT 1 FROM acp_runs r WHERE r.session_key = s.session_key AND r.state = 'queued')";
    tx.query_all(sql, &[], Row::take)
}

/// Whether the restore at `restored_at` failed a run of `session`, which posts a notice in its thread.
pub fn has_run_failed_by_restore(tx: &mut dyn Tx, session: &SessionKey, restored_at: Timestamp) -> Result<bool> {
    let sql = "SELECT 1 FROM acp_runs WHERE session_key = ?1 AND state = 'failed' AND ended_at = ?2 LIMIT 1";
    Ok(!tx.query(sql, params![*session, restored_at])?.is_empty())
}
