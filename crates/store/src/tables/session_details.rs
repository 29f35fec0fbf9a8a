//! What a list shows of a session in addition to its summary.

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::event::Event;
use threadbound_core::id::{ConversationId, SessionKey};

use crate::sql::{Result, Tx, params};
use crate::tables::sessions;

#[derive(Debug)]
pub struct SessionDetails {
    pub first_prompt: Option<String>,
    /// The thread that it is bound to, or was last bound to.
    pub thread: Option<ConversationRef>,
    /// The channel of `thread`, if it is known.
    pub channel: Option<ConversationId>,
}

/// A value that cannot be decoded is omitted, since the session's summary reports that.
pub fn get_details(tx: &mut dyn Tx, key: &SessionKey) -> Result<SessionDetails> {
    let first_prompt = get_first_prompt(tx, key)?;
    // The unary plus selects the index of `bound` events, and not that of the session's whole history.
    let sql = "SELECT payload_json FROM acp_events WHERE session_key = ?1 AND kind = 'bound' ORDER BY +seq";
    let mut threads = tx.query_all(sql, params![*key], |row| match row.decode_json() {
        Ok(Event::Bound { conversation }) => Ok(Some(conversation)),
        _ => Ok(None),
    })?;
    let channel = sessions::load(tx, key).ok().flatten().and_then(|(session, _)| match &session.binding {
        Some(binding) => Some(binding.channel.clone()),
        None => session.get_spawn_conversation().filter(|_| threads.len() == 1).cloned(),
    });
    Ok(SessionDetails { first_prompt, thread: threads.pop().flatten(), channel })
}

pub(crate) fn get_first_prompt(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<String>> {
    let sql = "SELECT payload_json FROM acp_events WHERE session_key = ?1 AND kind = 'run_queued' ORDER BY seq LIMIT 1";
    let first_prompt = tx.query_one(sql, params![*key], |row| match row.decode_json() {
        Ok(Event::RunQueued { text, .. }) => Ok(Some(text)),
        _ => Ok(None),
    })?;
    Ok(first_prompt.flatten())
}
