//! Invariants that must hold after every commit, as queries for the rows that violate them. The schema itself enforces
//! one active run per session, one binding per thread, one result per idempotency key and one event per `seq`.

use crate::sql::{Result, Row, Tx};

/// Each invariant's description, with a query for the ids of the rows that violate it.
const INVARIANTS: &[(&str, &str)] = &[
    (
        "a binding belongs to an open session",
        "SELECT binding_key FROM acp_bindings b LEFT JOIN acp_sessions s ON s.session_key = b.session_key
         WHERE s.state IS NULL OR s.state = 'closed'",
    ),
    (
        "a session is closed if and only if its last event is `closed`",
        "SELECT s.session_key FROM acp_sessions s
         LEFT JOIN acp_events e ON e.session_key = s.session_key AND e.seq = s.last_seq
         WHERE (e.kind IS NULL OR (s.state = 'closed') <> (e.kind = 'closed'))
             AND s.session_key NOT IN (SELECT session_key FROM acp_erasures)",
    ),
    (
        "a session is running or cancelling if and only if it has a running run",
        "SELECT session_key FROM acp_sessions s WHERE state <> 'creating' AND (state IN ('running', 'cancelling')) <>
             EXISTS (SELECT 1 FROM acp_runs r WHERE r.session_key = s.session_key AND r.state = 'running')",
    ),
    (
        "a queued run belongs to an open, active session",
        "SELECT run_id FROM acp_runs r JOIN acp_sessions s ON s.session_key = r.session_key
         WHERE r.state = 'queued' AND (s.state = 'closed' OR s.dormant = 1)",
    ),
    (
        "a session's events are numbered without gaps",
        "SELECT session_key FROM acp_sessions s WHERE (last_seq, last_seq) <>
             (SELECT count(*), coalesce(max(seq), 0) FROM acp_events e WHERE e.session_key = s.session_key)
             AND s.session_key NOT IN (SELECT session_key FROM acp_erasures)",
    ),
    (
        "an outbox entry refers only to committed events",
        "SELECT part_key FROM acp_outbox o JOIN acp_sessions s ON s.session_key = o.session_key WHERE o.seq > s.last_seq",
    ),
    (
        "a delivery checkpoint is not past the last committed event",
        "SELECT c.run_id FROM acp_delivery_checkpoint c JOIN acp_runs r ON r.run_id = c.run_id
         JOIN acp_sessions s ON s.session_key = r.session_key WHERE c.last_event_seq > s.last_seq",
    ),
    (
        "a request creates at most one run",
        "SELECT idempotency_key FROM acp_runs WHERE requester_message_id IS NOT NULL
         GROUP BY idempotency_key HAVING count(*) > 1",
    ),
    (
        "a run has at most one `run_started` event, and one `run_ended` event if and only if it has ended",
        "SELECT r.run_id FROM acp_runs r LEFT JOIN (
             SELECT run_id, count(*) FILTER (WHERE kind = 'run_started') AS starts,
                 count(*) FILTER (WHERE kind = 'run_ended') AS endings
             FROM acp_events WHERE kind IN ('run_started', 'run_ended') GROUP BY run_id
         ) e ON e.run_id = r.run_id
         WHERE (e.starts > 1 OR coalesce(e.endings, 0) <> CASE WHEN r.ended_at IS NULL THEN 0 ELSE 1 END)
             AND r.session_key NOT IN (SELECT session_key FROM acp_erasures)",
    ),
    (
        "all of a run's outbox entries are in one conversation",
        "SELECT run_id FROM acp_outbox WHERE run_id IS NOT NULL
         GROUP BY run_id HAVING count(DISTINCT account_id || ':' || conversation_id) > 1",
    ),
    (
        "a platform message belongs to one outbox entry",
        "SELECT min(part_key) FROM acp_outbox WHERE message_id IS NOT NULL
         GROUP BY account_id, conversation_id, message_id HAVING count(*) > 1",
    ),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    pub invariant: &'static str,
    /// At most the first 10.
    pub violating_ids: Vec<String>,
}

pub fn check(tx: &mut dyn Tx) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    for (invariant, sql) in INVARIANTS {
        let violating_ids = tx.query_all(&format!("{sql} LIMIT 10"), &[], Row::take)?;
        violations.extend((!violating_ids.is_empty()).then_some(Violation { invariant, violating_ids }));
    }
    Ok(violations)
}
