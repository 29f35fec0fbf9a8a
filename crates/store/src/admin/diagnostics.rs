//! Diagnostic queries and safe repairs for `doctor`. The checks read the whole store, so they use a separate
//! connection.

use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::id::{AccountId, NodeId, SessionKey};
use threadbound_core::session::SessionSpec;

use crate::admin::invariants::{self, Violation};
use crate::migrations;
use crate::sql::{Dialect, Result, Row, StoreError, Tx, params};
use crate::tables::{conversations, sessions};

const LARGE_STORE_EVENT_COUNT: usize = 100_000;
/// The order lets SQLite merge two indexes.
pub(crate) const DEAD_BINDINGS: &str = "acp_bindings WHERE session_key IN (SELECT session_key FROM (
    SELECT session_key FROM acp_bindings EXCEPT SELECT session_key FROM acp_sessions WHERE closed_at IS NULL ORDER BY 1
) AS dead)";
/// Aggregates the session keys of a group, one per line.
const AGGREGATE_KEYS: &str = "string_agg(session_key, '\n')";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaStatus {
    /// The database has none of threadbound's tables.
    Empty,
    Outdated,
    Current,
}

#[derive(Debug)]
pub struct DiagnosticReport {
    /// `None` if the invariants were not checked.
    pub violations: Option<Vec<Violation>>,
    pub open_sessions: Vec<SessionGroup>,
    /// The sessions that have a thread on each account.
    pub sessions_by_account: Vec<(AccountId, Vec<SessionKey>)>,
    /// The keys of bindings whose session is closed or missing.
    pub dead_bindings: Vec<String>,
    pub parked: Vec<ParkedGroup>,
}

/// Open sessions that have the same agent, working directory, account and home node.
#[derive(Debug)]
pub struct SessionGroup {
    /// The spec of the first session.
    pub spec: SessionSpec,
    pub home_node: Option<NodeId>,
    pub keys: Vec<SessionKey>,
}

/// The messages of one conversation that were rejected for the same reason.
#[derive(Debug)]
pub struct ParkedGroup {
    pub conversation: ConversationRef,
    pub session: Option<SessionKey>,
    pub reason: String,
    pub count: usize,
}

/// Fails if the schema is newer than this program, or if a page, index or foreign key of a SQLite file is corrupt.
pub fn verify_integrity(tx: &mut dyn Tx) -> Result<SchemaStatus> {
    let status = get_schema_status(tx)?;
    let sql = "SELECT * FROM pragma_integrity_check(1) WHERE integrity_check <> 'ok'
        UNION ALL SELECT 'a row of ' || \"table\" || ' violates a foreign key' FROM pragma_foreign_key_check
        WHERE \"table\" <> 'acp_bindings' LIMIT 1";
    if tx.dialect() == Dialect::Sqlite
        && let Some(corruption) = tx.query_one(sql, &[], Row::take::<String>)?
    {
        return Err(StoreError::Corrupt(corruption.lines().last().unwrap_or_default().to_owned()));
    }
    Ok(status)
}

fn get_schema_status(tx: &mut dyn Tx) -> Result<SchemaStatus> {
    let is_up_to_date = migrations::list_pending_migrations(tx)?.is_empty();
    Ok(match (migrations::list_tables(tx)?.is_empty(), is_up_to_date) {
        (true, _) => SchemaStatus::Empty,
        (false, false) => SchemaStatus::Outdated,
        (false, true) => SchemaStatus::Current,
    })
}

/// Returns `true` if the schema is current and there are so many events that [`verify_integrity`] and
/// [`run_full_check`] would be slow.
pub fn is_large(tx: &mut dyn Tx) -> Result<bool> {
    let sql = "SELECT 1 FROM acp_events ORDER BY event_id LIMIT 1 OFFSET ?1";
    Ok(get_schema_status(tx)? == SchemaStatus::Current && !tx.query(sql, params![LARGE_STORE_EVENT_COUNT])?.is_empty())
}

/// Requires the current schema.
pub fn run_full_check(tx: &mut dyn Tx) -> Result<DiagnosticReport> {
    let report = run_quick_check(tx)?;
    // Dead bindings also violate an invariant, but they have their own repair.
    let mut violations = invariants::check(tx)?;
    violations.retain(|violation| !violation.violating_ids.iter().all(|id| report.dead_bindings.contains(id)));
    Ok(DiagnosticReport { violations: Some(violations), ..report })
}

/// Like [`run_full_check`], but does not read the event history.
pub fn run_quick_check(tx: &mut dyn Tx) -> Result<DiagnosticReport> {
    let sql = format!(
        "SELECT agent, backend, mode, cwd, label, owner, account_id, home_node, keys FROM (
             SELECT min(session_key) AS first_key, {AGGREGATE_KEYS} AS keys FROM acp_sessions WHERE closed_at IS NULL
             GROUP BY agent, cwd, account_id, home_node
         ) AS alike JOIN acp_sessions ON session_key = first_key"
    );
    let open_sessions = tx.query_all(&sql, &[], |row| {
        Ok(SessionGroup { spec: sessions::read_spec(row)?, home_node: row.take()?, keys: read_keys(row)? })
    })?;
    let sql = format!("SELECT account_id, {AGGREGATE_KEYS} FROM acp_bindings GROUP BY account_id");
    let sessions_by_account = tx.query_all(&sql, &[], |row| Ok((row.take()?, read_keys(row)?)))?;
    let dead_bindings: Vec<String> =
        tx.query_all(&format!("SELECT binding_key FROM {DEAD_BINDINGS}"), &[], Row::take)?;
    Ok(DiagnosticReport {
        violations: None,
        open_sessions,
        sessions_by_account,
        dead_bindings,
        parked: list_parked_groups(tx)?,
    })
}

fn read_keys(row: &mut Row) -> Result<Vec<SessionKey>> {
    Ok(row.take::<String>()?.lines().map(SessionKey::from).collect())
}

fn list_parked_groups(tx: &mut dyn Tx) -> Result<Vec<ParkedGroup>> {
    let sql = "SELECT account_id, conversation_id, max(session_key), coalesce(reason, ''), count(*) FROM acp_outbox
        WHERE state = 'parked' GROUP BY account_id, conversation_id, reason ORDER BY max(part_id) DESC";
    tx.query_all(sql, &[], |row| {
        let conversation = ConversationRef { account: row.take()?, conversation_id: row.take()? };
        Ok(ParkedGroup { conversation, session: row.take()?, reason: row.take()?, count: row.take()? })
    })
}

/// The next message in such a thread gets a notice that no session is bound. Returns the number of bindings removed.
pub fn remove_dead_bindings(tx: &mut dyn Tx) -> Result<usize> {
    let sql = format!("SELECT account_id, thread_id FROM {DEAD_BINDINGS} AND thread_id IS NOT NULL");
    let conversations =
        tx.query_all(&sql, &[], |row| Ok(ConversationRef { account: row.take()?, conversation_id: row.take()? }))?;
    let removed_count = tx.execute(&format!("DELETE FROM {DEAD_BINDINGS}"), &[])?;
    conversations.iter().try_for_each(|conversation| conversations::mark_unbound(tx, conversation, false))?;
    Ok(removed_count)
}

/// Stops reporting the parked messages, and returns them. They stay unsent, and their text stays in the store.
pub fn dismiss_parked(tx: &mut dyn Tx) -> Result<Vec<ParkedGroup>> {
    let dismissed = list_parked_groups(tx)?;
    tx.execute_deferred("UPDATE acp_outbox SET state = 'dropped' WHERE state = 'parked'", &[])?;
    Ok(dismissed)
}
