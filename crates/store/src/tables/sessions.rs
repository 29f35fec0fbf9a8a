//! Saves, loads, finds and lists sessions.

use threadbound_core::agent::profile::AgentOptions;
use threadbound_core::chat::binding::Binding;
use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::id::{AccountId, AgentId, BackendId, SessionKey};
use threadbound_core::session::{Salvage, Session, SessionData, SessionSpec};
use threadbound_core::time::Timestamp;
use threadbound_core::view::{SessionState, SessionSummary};

use crate::sql::{Result, Row, StoreError, Tx, enum_to_text, params, to_json};
use crate::tables::session_payloads::{self, SELECT_PAYLOADS};
use crate::tables::{conversations, erasure, runs};

/// Only a session's backend can decode it.
pub const HANDLE_COLUMN: &str = "runtime_handle";

/// A copy of the columns that any transition may change, so that the actor keeps its session while they are written.
pub struct Snapshot {
    key: SessionKey,
    state: SessionState,
    has_process: bool,
    is_inactive: bool,
    seq: threadbound_core::id::Seq,
    last_error: Option<String>,
    agent: AgentId,
    cwd: String,
    active_at: Timestamp,
    expires_at: Option<Timestamp>,
    should_erase: bool,
    profile: String,
    data: String,
    handle: Option<String>,
    /// `None` keeps the stored value.
    resume_id: Option<String>,
}

impl Snapshot {
    pub fn from_session(session: &Session, handle: Option<String>) -> Self {
        // The binding, the queue and the agent options are separate rows, written when they change.
        let Session { key, seq, last_error, profile, data, spec, binding: _, queue: _, agent_options: _ } = session;
        Self {
            key: key.clone(),
            state: session.state(),
            has_process: session.has_process(),
            is_inactive: session.is_inactive(),
            seq: *seq,
            last_error: last_error.as_ref().map(to_json),
            agent: spec.agent.clone(),
            cwd: spec.cwd.clone(),
            active_at: session.active_at(),
            expires_at: session.get_expiry_time(),
            should_erase: session.is_to_be_erased(),
            profile: to_json(profile),
            data: to_json(data),
            handle,
            resume_id: session.get_pending_resume_id().map(str::to_owned),
        }
    }

    /// Records the backend's id of the agent's own session, unless the session is about to resume another one.
    pub fn with_resume_id(self, resume_id: Option<&str>) -> Self {
        Self { resume_id: self.resume_id.or_else(|| resume_id.map(str::to_owned)), ..self }
    }
}

pub fn create(tx: &mut dyn Tx, key: &SessionKey, spec: &SessionSpec, now: Timestamp) -> Result<()> {
    let SessionSpec { agent, backend, mode, cwd, label, owner, account } = spec;
    tx.execute_one(
        "INSERT INTO acp_sessions
             (session_key, backend, agent, mode, cwd, label, owner, account_id, state, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 'creating', ?9, ?9)",
        params![*key, *backend, *agent, enum_to_text(mode), *cwd, *label, *owner, *account, now],
    )
}

pub fn save(tx: &mut dyn Tx, snapshot: &Snapshot, now: Timestamp) -> Result<()> {
    let Snapshot {
        key,
        state,
        has_process,
        is_inactive,
        seq,
        last_error,
        cwd,
        agent,
        active_at,
        expires_at,
        should_erase,
        profile,
        data,
        handle,
        resume_id,
    } = snapshot;
    let data = &session_payloads::save(tx, key, data)?;
    tx.execute_one(
        "UPDATE acp_sessions
         SET state = ?2, awake = ?3, last_seq = ?4, last_error = ?5, memory_json = ?6, runtime_handle = ?7, updated_at = ?8,
             active_at = ?9, expires_at = ?10, erase = ?11, profile_json = ?12, resume_id = coalesce(?13, resume_id)
         WHERE session_key = ?1 AND last_seq <= ?4 AND (state <> 'closed' OR ?2 = 'closed')",
        params![*key, enum_to_text(state), *has_process, *seq, *last_error, *data, *handle, now, *active_at, *expires_at, *should_erase, *profile, *resume_id],
    )?;
    // Indexed columns are updated separately, so that a typical transition rewrites no index page.
    tx.execute_deferred(
        "UPDATE acp_sessions SET dormant = ?2, cwd = ?3, agent = ?4, needs_indexing = 1
         WHERE session_key = ?1 AND (dormant <> ?2 OR cwd <> ?3 OR agent <> ?4 OR needs_indexing = 0)",
        params![*key, *is_inactive, *cwd, *agent],
    )?;
    tx.execute_deferred(
        "UPDATE acp_bindings SET expires_at = ?2 WHERE session_key = ?1 AND expires_at IS DISTINCT FROM ?2",
        params![*key, *expires_at],
    )?;
    if *state == SessionState::Closed {
        let sql = "UPDATE acp_sessions SET closed_at = coalesce(closed_at, ?2) WHERE session_key = ?1";
        tx.execute_deferred(sql, params![*key, now])?;
    }
    if *should_erase { erasure::stop_output(tx, key) } else { Ok(()) }
}

/// A session with its runtime handle. Fails with [`StoreError::Undecodable`] if any part of it cannot be decoded.
pub fn load(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<(Session, Option<String>)>> {
    let (binding, queue) = (conversations::get_binding(tx, key)?, runs::list_queued(tx, key)?);
    let options = get_options(tx, key)?;
    tx.query_one(
        &format!(
            "SELECT agent, backend, mode, cwd, label, owner, account_id, last_seq, last_error, profile_json, memory_json,
                 ({SELECT_PAYLOADS}), runtime_handle
             FROM acp_sessions WHERE session_key = ?1"
        ),
        params![*key],
        |row| {
            let spec = read_spec(row)?;
            let (seq, last_error) = (row.take()?, row.decode("last_error")?);
            let (profile, data) = (row.decode("profile_json")?, decode_data(row)?);
            Ok((
                Session { key: key.clone(), spec, seq, binding, queue, last_error, profile, agent_options: options, data },
                row.take()?,
            ))
        },
    )
}

/// Takes `memory_json`, and then its payloads.
fn decode_data(row: &mut Row) -> Result<SessionData> {
    let (document, payloads) = (row.take::<String>().ok(), row.take::<Option<String>>().ok().flatten());
    let data = document.and_then(|document| session_payloads::decode(&document, payloads.as_deref()));
    data.ok_or_else(|| StoreError::Undecodable("memory_json".into()))
}

pub(crate) fn read_spec(row: &mut Row) -> Result<SessionSpec> {
    Ok(SessionSpec {
        agent: row.take()?,
        backend: row.take()?,
        mode: row.decode_enum()?,
        cwd: row.take()?,
        label: row.take()?,
        owner: row.take()?,
        account: row.take()?,
    })
}

pub fn get_options(tx: &mut dyn Tx, key: &SessionKey) -> Result<AgentOptions> {
    Ok(tx
        .query_one("SELECT offer_json FROM acp_offers WHERE session_key = ?1", params![*key], |row| {
            row.decode("offer_json")
        })?
        .unwrap_or_default())
}

pub(crate) fn set_options(tx: &mut dyn Tx, key: &SessionKey, options: &AgentOptions) -> Result<()> {
    tx.execute_one(
        "INSERT INTO acp_offers (session_key, offer_json) VALUES (?1, ?2)
         ON CONFLICT (session_key) DO UPDATE SET offer_json = ?2",
        params![*key, to_json(options)],
    )
}

pub fn increment_child_count(tx: &mut dyn Tx, parent: &SessionKey) -> Result<()> {
    tx.execute_deferred("UPDATE acp_sessions SET children = children + 1 WHERE session_key = ?1", params![*parent])
}

pub fn get_child_count(tx: &mut dyn Tx, key: &SessionKey) -> Result<usize> {
    Ok(tx.query_one("SELECT children FROM acp_sessions WHERE session_key = ?1", params![*key], Row::take)?.unwrap_or(0))
}

/// Returns an open session other than `except` that uses, or is about to resume, the agent's session `agent_session`.
pub fn find_by_agent_session(tx: &mut dyn Tx, agent_session: &str, except: &SessionKey) -> Result<Option<SessionKey>> {
    let sql =
        "SELECT session_key FROM acp_sessions WHERE closed_at IS NULL AND resume_id = ?1 AND session_key <> ?2 LIMIT 1";
    tx.query_one(sql, params![agent_session.to_owned(), *except], Row::take)
}

/// A session that needs an actor at startup.
pub struct ActiveSession {
    pub key: SessionKey,
    pub account: Option<AccountId>,
    pub backend: BackendId,
    pub has_process: bool,
    pub handle: Option<String>,
}

pub fn list_active(tx: &mut dyn Tx) -> Result<Vec<ActiveSession>> {
    let sql = "SELECT session_key, account_id, backend, awake, runtime_handle FROM acp_sessions WHERE dormant = 0";
    tx.query_all(sql, &[], |row| {
        Ok(ActiveSession {
            key: row.take()?,
            account: row.take()?,
            backend: row.take()?,
            has_process: row.take()?,
            handle: row.take()?,
        })
    })
}

pub fn list_open_keys(tx: &mut dyn Tx) -> Result<Vec<SessionKey>> {
    tx.query_all("SELECT session_key FROM acp_sessions WHERE closed_at IS NULL", &[], Row::take)
}

pub fn find_by_label(tx: &mut dyn Tx, label: &str) -> Result<Option<SessionKey>> {
    let sql = "SELECT session_key FROM acp_sessions WHERE lower(label) = ?1 AND closed_at IS NULL";
    tx.query_one(sql, params![label.to_ascii_lowercase()], Row::take)
}

/// Returns up to 5 sessions that `name` could refer to. A key takes precedence over a label, a label over a prefix, and
/// an open session over closed ones.
pub fn find_matching(tx: &mut dyn Tx, name: &str) -> Result<Vec<SessionKey>> {
    const PREFIX_CONDITION: &str = "session_key >= ?1 AND session_key < ?1 || '~'";
    let conditions = [
        "lower(label) = ?1 AND closed_at IS NULL".to_owned(),
        format!("{PREFIX_CONDITION} AND +closed_at IS NULL LIMIT 5"),
        "label IS NOT NULL AND lower(label) = ?1 ORDER BY +created_at DESC LIMIT 1".to_owned(),
        format!("{PREFIX_CONDITION} LIMIT 5"),
        // A button refers to an imported session by the last 12 characters of its key.
        "length(?1) = 12 AND substr(session_key, length(session_key) - 11) = ?1 AND closed_at IS NULL LIMIT 5"
            .to_owned(),
    ];
    let (exact, lower) = (("session_key = ?1".to_owned(), name), name.to_ascii_lowercase());
    for (condition, name) in [exact].into_iter().chain(conditions.map(|condition| (condition, lower.as_str()))) {
        let sql = format!("SELECT session_key FROM acp_sessions WHERE {condition}");
        let keys = tx.query_all(&sql, params![name.to_owned()], Row::take)?;
        if !keys.is_empty() {
            return Ok(keys);
        }
    }
    Ok(Vec::new())
}

const SELECT_SUMMARY: &str = "
    SELECT s.session_key, label, agent, backend, mode, cwd, home_node, state, awake, owner, b.account_id, b.thread_id,
        (SELECT run_id FROM acp_runs r WHERE r.session_key = s.session_key AND r.state = 'running'),
        (SELECT count(*) FROM acp_runs r WHERE r.session_key = s.session_key AND r.state = 'queued'),
        (SELECT count(*) FROM acp_outbox o WHERE o.session_key = s.session_key AND o.state = 'parked'),
        last_seq, created_at, updated_at, active_at, runtime_handle, last_error, profile_json, memory_json, b.state_json,
        (SELECT offer_json FROM acp_offers o WHERE o.session_key = s.session_key AND s.closed_at IS NULL)
    FROM acp_sessions s LEFT JOIN acp_bindings b ON b.session_key = s.session_key";

pub fn get_summary(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<SessionSummary>> {
    let summary = tx.query_one(&format!("{SELECT_SUMMARY} WHERE s.session_key = ?1"), params![*key], read_summary)?;
    summary.map(|summary| verify_queue(tx, summary)).transpose()
}

#[derive(Clone, Debug, Default)]
pub struct ListFilter {
    pub include_closed: bool,
    pub owner: Option<String>,
    pub after: Option<SessionKey>,
    pub limit: usize,
}

/// Newest first.
pub fn list(tx: &mut dyn Tx, filter: &ListFilter) -> Result<Vec<SessionSummary>> {
    let open_condition = if filter.include_closed { "" } else { "closed_at IS NULL AND" };
    let sql = format!(
        "{SELECT_SUMMARY} WHERE {open_condition} (owner = ?1 OR ?1 IS NULL OR EXISTS (
             SELECT 1 FROM acp_session_co_owners c WHERE c.session_key = s.session_key AND c.principal_id = ?1
         )) AND (created_at, s.session_key) <
             (coalesce((SELECT created_at FROM acp_sessions WHERE session_key = ?2), 9223372036854775807), coalesce(?2, ''))
         ORDER BY created_at DESC, s.session_key DESC LIMIT ?3"
    );
    let summaries = tx.query_all(&sql, params![filter.owner, filter.after, filter.limit], read_summary)?;
    summaries.into_iter().map(|summary| verify_queue(tx, summary)).collect()
}

/// Shows a session as failed because `column` cannot be decoded.
pub fn mark_undecodable(summary: SessionSummary, column: &str) -> SessionSummary {
    let state = if summary.state == SessionState::Closed { SessionState::Closed } else { SessionState::Error };
    SessionSummary { state, last_error: Some(Salvage::build_error(&summary.key, column)), active_run: None, ..summary }
}

fn verify_queue(tx: &mut dyn Tx, summary: SessionSummary) -> Result<SessionSummary> {
    if summary.queued == 0 {
        return Ok(summary);
    }
    match runs::list_queued(tx, &summary.key) {
        Err(StoreError::Undecodable(column)) => Ok(mark_undecodable(summary, &column)),
        result => result.map(|_| summary),
    }
}

fn read_summary(row: &mut Row) -> Result<SessionSummary> {
    let to_conversation_ref = |(account, conversation)| ConversationRef { account, conversation_id: conversation };
    let mut summary = SessionSummary {
        key: row.take()?,
        label: row.take()?,
        agent: row.take()?,
        backend: row.take()?,
        mode: row.decode_enum()?,
        cwd: row.take()?,
        node: row.take()?,
        state: row.decode_enum()?,
        has_process: row.take()?,
        owner: row.take()?,
        thread: row.take::<Option<_>>()?.zip(row.take()?).map(to_conversation_ref),
        active_run: row.take()?,
        queued: row.take()?,
        parked: row.take()?,
        last_seq: row.take()?,
        created_at: row.take()?,
        updated_at: row.take()?,
        active_at: row.take()?,
        handle: row.take()?,
        last_error: None,
        profile: Default::default(),
        thread_url: None,
        acp: None,
    };
    let mut decode_columns = || {
        (summary.last_error, summary.profile) = (row.decode("last_error")?, row.decode("profile_json")?);
        // A listing does not read payloads, which may be megabytes.
        let is_valid = |document: String| {
            session_payloads::has_references(&document)
                || session_payloads::decode::<SessionData>(&document, None).is_some()
        };
        if !row.take().is_ok_and(is_valid) {
            return Err(StoreError::Undecodable("memory_json".into()));
        }
        row.decode::<Option<Binding>>(conversations::BINDING_COLUMN)?;
        row.decode::<Option<AgentOptions>>("offer_json").map(drop)
    };
    match decode_columns() {
        Err(StoreError::Undecodable(column)) => Ok(mark_undecodable(summary, &column)),
        result => result.map(|()| summary),
    }
}
