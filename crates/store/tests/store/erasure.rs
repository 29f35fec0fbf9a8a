//! Erasing a session in batches.

use threadbound_core::chat::conversation::{Content, ConversationRef};
use threadbound_core::delivery::OutboxEntry;
use threadbound_core::effects::Write;
use threadbound_core::error::{Code, UserError};
use threadbound_core::event::{Event, EventRecord};
use threadbound_core::id::{Seq, SessionKey};
use threadbound_core::request::IdempotencyKey;
use threadbound_core::time::Timestamp;
use threadbound_core::view::RequestResult;
use threadbound_store::admin::invariants;
use threadbound_store::tables::erasure::{self, StartResult};
use threadbound_store::tables::{approvals, requests, sessions, undecodable};
use threadbound_store::{StoreError, Tx, apply_writes};

use crate::new_store;
use crate::queries::add_session;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_002);
const EVENT_COUNT: i64 = 300;

fn build_request(scope: &str) -> IdempotencyKey {
    IdempotencyKey { scope: scope.into(), key: "1".into() }
}

/// Adds a session with a history. Every text holds `{key}-text`.
fn add_session_with_history(tx: &mut dyn Tx, key: &str) -> Result<SessionKey, StoreError> {
    let (session, text) = (add_session(tx, key, key, 1)?, format!("{key}-text"));
    let conversation = ConversationRef { account: "discord".into(), conversation_id: key.into() };
    let mut writes = vec![
        Write::Outbox(OutboxEntry::new(format!("{key}/anchor"), &conversation, Content::text(&text))),
        Write::Outbox(OutboxEntry::new(format!("discord:{key}/1/reply/0"), &conversation, Content::text(&text))),
        Write::RequestResult {
            digest: None,
            key: build_request(&format!("api:prompt:{key}")),
            result: Ok(RequestResult {
                session: Some(session.clone()),
                text: text.clone(),
                ..RequestResult::default()
            }),
        },
        Write::RequestResult {
            digest: None,
            key: build_request(&format!("discord:{key}")),
            result: Err(UserError::new(Code::InvalidCommand, &text, "")),
        },
        Write::Binding { session: session.clone(), binding: None },
    ];
    writes.extend((3..=EVENT_COUNT).map(|seq| {
        let event =
            if seq < EVENT_COUNT { Event::Text { text: text.repeat(600) } } else { Event::Closed { error: None } };
        Write::Event { session: session.clone(), event: EventRecord { seq: Seq(seq), run: None, at: NOW, event } }
    }));
    apply_writes(tx, &writes, NOW)?;
    let closed_at = NOW.millis();
    tx.execute_script(&format!(
        "UPDATE acp_sessions SET state = 'closed', closed_at = {closed_at}, last_seq = {EVENT_COUNT} WHERE session_key = '{key}'"
    ))?;
    Ok(session)
}

fn count_rows_with(tx: &mut dyn Tx, text: &str) -> Result<i64, StoreError> {
    let sql = format!(
        "SELECT count(*) FROM (SELECT payload_json AS content FROM acp_events UNION ALL SELECT content_json FROM acp_outbox
             UNION ALL SELECT result_json FROM acp_idempotency) AS texts WHERE content LIKE '%{text}%'"
    );
    tx.query(&sql, &[])?[0].take()
}

#[test]
fn an_erasure_that_restarts_after_any_step_removes_only_its_own_session() -> Result<(), StoreError> {
    let (mut store, _database) = new_store();
    store.begin()?;
    let tx: &mut dyn Tx = &mut *store;
    let (erased, _) = (add_session_with_history(tx, "erased")?, add_session_with_history(tx, "kept")?);
    let kept_count = count_rows_with(tx, "kept-text")?;

    // Each attempt is interrupted one step later than the previous one.
    for step_count in 1.. {
        let StartResult::Started(started) = erasure::start(tx, &erased)? else { break };
        let mut next = Some(started);
        for _ in 0..step_count {
            let (Some(erasure), count_before) = (next, count_rows_with(tx, "erased-text")?) else { break };
            next = erasure.advance(tx)?;
            assert!(count_before - count_rows_with(tx, "erased-text")? < EVENT_COUNT / 2);
        }
        assert_eq!(invariants::check(tx)?, []);
        assert_eq!(erasure::list_due(tx, None)?, std::slice::from_ref(&erased));
    }
    erasure::finish(tx, &erased)?;

    assert_eq!((count_rows_with(tx, "erased-text")?, count_rows_with(tx, "kept-text")?), (0, kept_count));
    assert_eq!(erasure::list_due(tx, None)?, []);
    assert!(requests::get_result(tx, &build_request("api:prompt:erased"))?.is_some_and(|result| result.is_ok()));
    assert!(requests::get_result(tx, &build_request("discord:erased"))?.is_some_and(|result| result.is_err()));
    store.commit()
}

#[test]
fn queries_over_all_sessions_tolerate_an_undecodable_one() -> Result<(), StoreError> {
    let (mut store, _database) = new_store();
    store.begin()?;
    let tx: &mut dyn Tx = &mut *store;
    let (corrupt, _) = (add_session(tx, "corrupt", "corrupt", 1)?, add_session(tx, "sound", "sound", 2)?);
    tx.execute_script("UPDATE acp_sessions SET memory_json = '[1', dormant = 0 WHERE session_key = 'corrupt'")?;

    let listed = sessions::list(tx, &sessions::ListFilter { limit: 9, ..Default::default() })?;

    assert_eq!(listed.iter().map(|summary| summary.state.as_str()).collect::<Vec<_>>(), ["idle", "error"]);
    assert!(approvals::list_open(tx, None, 9)?.is_empty());
    assert_eq!(undecodable::find_all(tx, true, &|_, _| true)?.sessions, [(corrupt.clone(), "memory_json".into())]);
    assert!(undecodable::salvage(tx, &corrupt)?.is_some_and(|salvage| salvage.binding.is_some()));
    store.commit()
}
