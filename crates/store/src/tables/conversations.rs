//! Per-conversation state (binding and inbound cursor), and the key-value state of each account's adapter.

use threadbound_core::chat::binding::{Binding, ThreadState, TimeoutOverride};
use threadbound_core::chat::conversation::{ConversationRef, Format};
use threadbound_core::id::{AccountId, ConversationId, MessageId, Position, SessionKey};
use threadbound_core::route::BindingState;

use crate::sql::{Result, Row, Tx, params, to_json};

pub(crate) const BINDING_COLUMN: &str = "acp_bindings.state_json";
const RECOVERY_COLUMNS: &str = "state_json, b.account_id, channel_id, thread_id, bound_at";
/// Every platform can show messages in this format.
const FALLBACK_FORMAT: Format = Format { uses_bang_prefix: true, ..Format::with_max_len(2000) };

pub(crate) fn set_binding(tx: &mut dyn Tx, session: &SessionKey, binding: Option<&Binding>) -> Result<()> {
    if let Some(old) = recover_binding(tx, session)?.filter(Binding::is_open).and_then(|old| old.conversation_ref()) {
        mark_unbound(tx, &old, false)?;
    }
    tx.execute_deferred("DELETE FROM acp_bindings WHERE session_key = ?1", params![*session])?;
    let Some(binding) = binding else { return Ok(()) };
    let thread = binding.conversation_ref().map(|conversation| conversation.conversation_id);
    let name = thread.as_ref().map_or(session.as_str(), ConversationId::as_str);
    // All bots of a platform share its threads, but each has its own direct conversations.
    let is_private = name == binding.channel.as_str() || binding.is_in_direct_thread;
    let scope = if is_private { binding.account.as_str() } else { binding.account.platform() };
    tx.execute_one(
        "INSERT INTO acp_bindings (binding_key, account_id, channel_id, thread_id, session_key, bound_at, state_json)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        params![
            format!("{scope}:{name}"),
            binding.account,
            binding.channel,
            thread,
            *session,
            binding.bound_at,
            to_json(binding)
        ],
    )
}

pub(crate) fn get_binding(tx: &mut dyn Tx, session: &SessionKey) -> Result<Option<Binding>> {
    let sql = "SELECT state_json FROM acp_bindings WHERE session_key = ?1";
    tx.query_one(sql, params![*session], |row| row.decode(BINDING_COLUMN))
}

/// Like [`get_binding`], but a binding that cannot be decoded is rebuilt from its other columns.
pub(crate) fn recover_binding(tx: &mut dyn Tx, session: &SessionKey) -> Result<Option<Binding>> {
    let sql = format!("SELECT {RECOVERY_COLUMNS} FROM acp_bindings b WHERE session_key = ?1");
    tx.query_one(&sql, params![*session], read_or_rebuild_binding)
}

fn read_or_rebuild_binding(row: &mut Row) -> Result<Binding> {
    row.decode_json().or_else(|_| {
        let (account, channel, thread_id): (_, _, Option<_>) = (row.take()?, row.take()?, row.take()?);
        let thread =
            thread_id.map_or(ThreadState::AwaitingRoot { title: String::new() }, |id| ThreadState::Open { id });
        let (idle, max_age) = (TimeoutOverride::Inherit, TimeoutOverride::Inherit);
        Ok(Binding {
            account,
            channel,
            thread,
            format: FALLBACK_FORMAT,
            bound_at: row.take()?,
            idle,
            max_age,
            is_in_direct_thread: false,
        })
    })
}

/// Records that `conversation` is no longer bound to a session, and removes a stale binding.
pub fn mark_unbound(tx: &mut dyn Tx, conversation: &ConversationRef, notified: bool) -> Result<()> {
    tx.execute_deferred(
        "DELETE FROM acp_bindings WHERE account_id = ?1 AND thread_id = ?2 AND NOT EXISTS
             (SELECT 1 FROM acp_sessions s WHERE s.session_key = acp_bindings.session_key AND s.state <> 'closed')",
        params![conversation.account, conversation.conversation_id],
    )?;
    tx.execute_one(
        "INSERT INTO acp_conversations (account_id, conversation_id, vacancy_told) VALUES (?1, ?2, ?3)
         ON CONFLICT (account_id, conversation_id) DO UPDATE SET vacancy_told = ?3",
        params![conversation.account, conversation.conversation_id, notified],
    )
}

pub fn get_binding_state(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<BindingState> {
    let bound = tx.query_one(
        "SELECT b.session_key, coalesce(s.state <> 'closed', false)
         FROM acp_bindings b LEFT JOIN acp_sessions s ON s.session_key = b.session_key
         WHERE b.account_id = ?1 AND b.thread_id = ?2",
        params![conversation.account, conversation.conversation_id],
        |row| Ok((row.take()?, row.take()?)),
    )?;
    Ok(match bound {
        Some((session, true)) => BindingState::Bound(session),
        Some((session, false)) => BindingState::Stale(session),
        None if is_bound_to_other_account(tx, conversation)? => BindingState::BoundToOtherAccount,
        None => get_state(tx, conversation)?
            .unbound_notified
            .map_or(BindingState::NeverBound, |notified| BindingState::Unbound { notified }),
    })
}

/// Whether `thread` is unbound while a session waits for the id of its new thread in `parent`.
pub fn may_await_binding(tx: &mut dyn Tx, thread: &ConversationRef, parent: &ConversationId) -> Result<bool> {
    let sql = "SELECT 1 FROM acp_bindings WHERE account_id = ?1 AND channel_id = ?3 AND thread_id IS NULL
         AND NOT EXISTS (SELECT 1 FROM acp_bindings WHERE account_id = ?1 AND thread_id = ?2)";
    Ok(!tx.query(sql, params![thread.account, thread.conversation_id, *parent])?.is_empty())
}

fn is_bound_to_other_account(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<bool> {
    let sql = "SELECT 1 FROM acp_bindings WHERE binding_key = ?1 AND thread_id <> channel_id";
    Ok(!tx
        .query(sql, params![format!("{}:{}", conversation.account.platform(), conversation.conversation_id)])?
        .is_empty())
}

/// Returns the conversations that are bound on `account`, each with its parent, most recently used first. Omits threads
/// that have not been created yet.
pub fn list_bound(tx: &mut dyn Tx, account: &AccountId) -> Result<Vec<(ConversationId, ConversationId)>> {
    let sql = format!(
        "SELECT {RECOVERY_COLUMNS} FROM acp_bindings b LEFT JOIN acp_sessions s ON s.session_key = b.session_key
         WHERE b.account_id = ?1 ORDER BY s.active_at DESC"
    );
    let bindings = tx.query_all(&sql, params![*account], read_or_rebuild_binding)?;
    Ok(bindings
        .into_iter()
        .filter_map(|binding| Some((binding.destination()?.conversation.conversation_id, binding.channel)))
        .collect())
}

#[derive(Debug, Default)]
pub struct ConversationState {
    pub cursor: Position,
    pub last_sent: Option<MessageId>,
    unbound_notified: Option<bool>,
}

pub fn get_state(tx: &mut dyn Tx, conversation: &ConversationRef) -> Result<ConversationState> {
    let state = tx.query_one(
        "SELECT inbound_cursor, last_sent_id, vacancy_told FROM acp_conversations
         WHERE account_id = ?1 AND conversation_id = ?2",
        params![conversation.account, conversation.conversation_id],
        |row| Ok(ConversationState { cursor: row.take()?, last_sent: row.take()?, unbound_notified: row.take()? }),
    )?;
    Ok(state.unwrap_or_default())
}

pub(crate) fn advance_cursor(tx: &mut dyn Tx, conversation: &ConversationRef, position: Position) -> Result<()> {
    let sql = "INSERT INTO acp_conversations (account_id, conversation_id, inbound_cursor) VALUES (?1, ?2, ?3)
         ON CONFLICT (account_id, conversation_id) DO UPDATE SET inbound_cursor = ?3
         WHERE acp_conversations.inbound_cursor < ?3";
    tx.execute_deferred(sql, params![conversation.account, conversation.conversation_id, position])
}

pub(crate) fn set_last_sent(tx: &mut dyn Tx, conversation: &ConversationRef, message: &MessageId) -> Result<()> {
    tx.execute_one(
        "INSERT INTO acp_conversations (account_id, conversation_id, last_sent_id) VALUES (?1, ?2, ?3)
         ON CONFLICT (account_id, conversation_id) DO UPDATE SET last_sent_id = ?3",
        params![conversation.account, conversation.conversation_id, *message],
    )
}

pub fn get_adapter_state(tx: &mut dyn Tx, account: &AccountId, name: String) -> Result<Option<String>> {
    tx.query_one(
        "SELECT value FROM acp_account_notes WHERE account_id = ?1 AND name = ?2",
        params![*account, name],
        Row::take,
    )
}

pub fn set_adapter_state(tx: &mut dyn Tx, account: &AccountId, name: String, value: String) -> Result<()> {
    tx.execute_one(
        "INSERT INTO acp_account_notes (account_id, name, value) VALUES (?1, ?2, ?3)
         ON CONFLICT (account_id, name) DO UPDATE SET value = ?3",
        params![*account, name, value],
    )
}
