//! The queries that reopen a closed session.

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::id::SessionKey;

use crate::sql::{Result, Row, Tx, params};

/// The only way out of the state `closed`. It fails once the session's erasure has begun.
pub(crate) fn reopen_session(tx: &mut dyn Tx, key: &SessionKey) -> Result<()> {
    tx.execute_one(
        "UPDATE acp_sessions SET state = 'creating', mode = 'persistent', closed_at = NULL
         WHERE session_key = ?1 AND erase = 0 AND NOT EXISTS (SELECT 1 FROM acp_erasures WHERE session_key = ?1)",
        params![*key],
    )
}

/// The session that last posted in `conversation`, while that message's row is kept.
pub fn find_last_session(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<Option<SessionKey>> {
    let sql = "SELECT session_key FROM acp_outbox
         WHERE account_id = ?1 AND conversation_id = ?2 AND session_key IS NOT NULL ORDER BY part_id DESC LIMIT 1";
    tx.query_one(sql, params![conversation.account, conversation.conversation_id], Row::take)
}

/// An open session that has resumed the agent's conversation of session `key`.
pub fn find_context_holder(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<SessionKey>> {
    let sql = "SELECT session_key FROM acp_sessions WHERE closed_at IS NULL AND session_key <> ?1
         AND resume_id = (SELECT resume_id FROM acp_sessions WHERE session_key = ?1) LIMIT 1";
    tx.query_one(sql, params![*key], Row::take)
}
