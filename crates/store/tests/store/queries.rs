//! Tests of query results. The crash simulator covers the queries that a turn runs.

use std::collections::BTreeMap;

use serde_json::json;
use threadbound_core::chat::binding::{Binding, ThreadState, TimeoutOverride};
use threadbound_core::chat::conversation::{Content, ConversationRef, Format, Urgency};
use threadbound_core::config::Acp;
use threadbound_core::delivery::{AckedRevision, OutboxEntry, OutboxUpdate, ParkedPost, Source};
use threadbound_core::effects::{Effects, Write};
use threadbound_core::event::{Event, EventRecord, Outcome};
use threadbound_core::id::{Position, Seq, SessionKey};
use threadbound_core::request::{IdempotencyKey, Principal};
use threadbound_core::route::BindingState;
use threadbound_core::run::{Prompt, Run};
use threadbound_core::schedule::{Schedule, ScheduleTarget};
use threadbound_core::session::{Context, Session, SessionSpec};
use threadbound_core::text::Redactor;
use threadbound_core::time::Timestamp;
use threadbound_core::view::{RequestResult, SessionState};
use threadbound_store::admin::{backup, diagnostics, maintenance};
use threadbound_store::tables::erasure::{self, StartResult};
use threadbound_store::tables::outbox::DeliveryStatus;
use threadbound_store::tables::sessions::ListFilter;
use threadbound_store::tables::tokens::{Token, TokenKind};
use threadbound_store::tables::{conversations, events, import, outbox, parked, requests, schedules, sessions, tokens};
use threadbound_store::{StoreError, Tx, apply_writes};

use crate::new_store;

type TestResult = Result<(), StoreError>;

/// Runs `test` in one transaction, as the gateway does.
fn run_in_transaction(test: impl FnOnce(&mut dyn Tx) -> TestResult) {
    let (mut store, _guard) = new_store();
    store.begin().and_then(|()| test(&mut *store)).and_then(|()| store.commit()).unwrap();
}

/// The result exceeds 32 bits.
fn build_timestamp(time: i64) -> Timestamp {
    Timestamp::from_millis(1_800_000_000_000 + time)
}

fn build_conversation(thread: &str) -> ConversationRef {
    ConversationRef { account: "discord".into(), conversation_id: thread.into() }
}

/// Adds a session that is bound to the thread whose id is `key`.
pub(crate) fn add_session(tx: &mut dyn Tx, key: &str, label: &str, time: i64) -> Result<SessionKey, StoreError> {
    let spec = SessionSpec {
        agent: "demo".into(),
        backend: "native".into(),
        mode: serde_json::from_value(json!("persistent")).unwrap(),
        cwd: "/".into(),
        label: Some(label.into()),
        owner: format!("owner of {key}"),
        account: Some("discord".into()),
    };
    let binding = Binding {
        account: "discord".into(),
        channel: "general".into(),
        thread: ThreadState::Open { id: key.into() },
        format: Format::with_max_len(2000),
        bound_at: build_timestamp(time),
        idle: TimeoutOverride::Inherit,
        max_age: TimeoutOverride::Inherit,
        is_in_direct_thread: false,
    };
    let (mut effects, config, redactor) = (Effects::default(), &Acp::default(), &Redactor::new([]));
    let mut cx = Context {
        now: build_timestamp(time),
        config,
        accounts: &Default::default(),
        redactor,
        is_stopping: false,
        effects: &mut effects,
    };
    let session = Session::from_import(key.into(), spec, Some(binding), SessionState::Idle, None, &mut cx);
    import::insert_session(
        tx,
        &session,
        json!({ "id": format!("agent's {key}") }).to_string(),
        &effects.writes,
        build_timestamp(time),
    )?;
    Ok(key.into())
}

fn close_session(tx: &mut dyn Tx, key: &str, time: i64) -> TestResult {
    let time = build_timestamp(time).millis();
    tx.execute_script(&format!(
        "UPDATE acp_sessions SET state = 'closed', closed_at = {time} WHERE session_key = '{key}'"
    ))
}

fn build_run(id: &str) -> Run {
    let prompt = Prompt {
        pieces: Vec::new(),
        text: "hello".into(),
        attachments: Default::default(),
        requester: Principal::operator(),
        reply_to: None,
        message: None,
        idempotency_key: format!("request for {id}"),
    };
    Run {
        id: id.into(),
        number: 1,
        prompt,
        is_priority: false,
        not_before: None,
        queued_at: build_timestamp(0),
        has_queued_reaction: false,
        needs_refetch: false,
    }
}

fn enqueue_message(tx: &mut dyn Tx, key: &str) -> TestResult {
    let source = Some(Source { session: "a".into(), run: Some("a.1".into()), seq: Seq(1) });
    apply_writes(
        tx,
        &[Write::Outbox(OutboxEntry {
            source,
            ..OutboxEntry::new(key.into(), &build_conversation("a"), Content::text(key))
        })],
        build_timestamp(0),
    )
}

fn update_first_entry(tx: &mut dyn Tx, update: OutboxUpdate) -> TestResult {
    let first = outbox::list_pending(tx, &build_conversation("a"), 1)?.remove(0);
    outbox::apply_update(tx, &first, &update, build_timestamp(1))
}

fn list_pending_keys(tx: &mut dyn Tx) -> Result<Vec<String>, StoreError> {
    Ok(outbox::list_pending(tx, &build_conversation("a"), 10)?
        .iter()
        .map(|pending| pending.entry.key.to_string())
        .collect())
}

fn join_keys(keys: impl IntoIterator<Item = SessionKey>) -> String {
    keys.into_iter().map(|key| key.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_session_is_found_by_key_label_prefix_or_suffix() {
    run_in_transaction(|tx| {
        add_session(tx, "ab1", "Émile", 1)?;
        add_session(tx, "ab2", "Old", 2)?;
        add_session(tx, "agent:codex:0123456789ab", "émile", 3)?;
        close_session(tx, "ab2", 4)?;
        let tail = "agent:codex:0123456789ab";
        for (name, expected) in
            [("ab2", "ab2"), ("ÉMILE", "ab1"), ("AB", "ab1"), ("old", "ab2"), ("0123456789ab", tail), ("%", "")]
        {
            assert_eq!(join_keys(sessions::find_matching(tx, name)?), expected, "{name}");
        }
        assert_eq!(join_keys(sessions::find_by_label(tx, "éMILE")?), tail);
        let (session, handle) = sessions::load(tx, &"ab1".into())?.unwrap();
        for resume_id in [Some("agent's ab1"), None] {
            let snapshot = sessions::Snapshot::from_session(&session, handle.clone()).with_resume_id(resume_id);
            sessions::save(tx, &snapshot, build_timestamp(5))?;
        }
        assert_eq!(sessions::find_by_agent_session(tx, "id", &"ab2".into())?, None);
        assert_eq!(join_keys(sessions::find_by_agent_session(tx, "agent's ab1", &"ab2".into())?), "ab1");
        assert_eq!(sessions::find_by_agent_session(tx, "agent's ab1", &"ab1".into())?, None);
        Ok(())
    });
}

#[test]
fn sessions_are_listed_newest_first_and_then_by_the_bytes_of_their_keys() {
    run_in_transaction(|tx| {
        for (key, time) in [("a", 1), ("B", 1), ("c", 1), ("d", 2)] {
            add_session(tx, key, key, time)?;
        }
        close_session(tx, "c", 3)?;
        let mut list = |filter| {
            sessions::list(tx, &filter).map(|summaries| join_keys(summaries.into_iter().map(|summary| summary.key)))
        };
        let default_filter = || ListFilter { limit: usize::MAX, ..ListFilter::default() };
        assert_eq!(list(default_filter())?, "d a B");
        assert_eq!(
            list(ListFilter { include_closed: true, after: Some("d".into()), limit: 2, ..default_filter() })?,
            "c a"
        );
        assert_eq!(list(ListFilter { owner: Some("owner of a".into()), ..default_filter() })?, "a");
        Ok(())
    });
}

#[test]
fn a_session_keeps_its_queue_its_children_and_the_end_of_its_answer() {
    run_in_transaction(|tx| {
        let key = add_session(tx, "a", "a", 0)?;
        let build_text_write = |(seq, text): (i64, &str)| {
            let event = Event::Text { text: text.into() };
            let stored_event = EventRecord { seq: Seq(seq), run: Some("a.1".into()), at: build_timestamp(1), event };
            Write::Event { session: key.clone(), event: stored_event }
        };
        let edited = Run { has_queued_reaction: true, ..build_run("a.2") };
        apply_writes(
            tx,
            &[Write::RunQueued(build_run("a.1")), Write::RunQueued(build_run("a.2")), Write::RunEdited(edited.clone())],
            build_timestamp(1),
        )?;
        apply_writes(
            tx,
            &[
                Write::RunStarted("a.1".into()),
                Write::AgentOptions { session: key.clone(), agent_options: Default::default() },
            ],
            build_timestamp(1),
        )?;
        apply_writes(tx, &[(3, "one "), (4, "two "), (5, "three")].map(build_text_write), build_timestamp(1))?;
        sessions::increment_child_count(tx, &key)?;

        assert_eq!(sessions::load(tx, &key)?.unwrap().0.queue, [edited]);
        let summary = sessions::get_summary(tx, &key)?.unwrap();
        assert_eq!(
            (summary.active_run, summary.queued, summary.thread),
            (Some("a.1".into()), 1, Some(build_conversation("a")))
        );
        assert_eq!(sessions::get_child_count(tx, &key)?, 1);
        assert_eq!(
            events::read_answer_tail(tx, &"a.1".into(), 40)?,
            "[the start of this answer is omitted]\ntwo three"
        );
        assert_eq!(events::list_after(tx, &key, Seq(3), 1)?[0].event, Event::Text { text: "two ".into() });
        Ok(())
    });
}

#[test]
fn a_parked_post_keeps_its_key_and_the_posts_around_it() {
    run_in_transaction(|tx| {
        add_session(tx, "a", "a", 0)?;
        ["first", "parked", "second", "third"].iter().try_for_each(|key| enqueue_message(tx, key))?;
        let conversation = build_conversation("a");
        let create = |message: &str| OutboxUpdate::Created { message: message.into(), current: true };
        let park = || OutboxUpdate::Parked { reason: "no".into(), notice: None, is_unconfirmed: true };
        update_first_entry(tx, create("m1"))?;
        let key = outbox::list_pending(tx, &conversation, 1)?[0].delivery_key();
        [park(), create("m3"), create("m4")].into_iter().try_for_each(|update| update_first_entry(tx, update))?;

        // The first lookup is rejected, and the second finds the post.
        for update in [park(), create("m2")] {
            let id = parked::list(tx, 0, 1)?[0].id;
            parked::retry(tx, id, build_timestamp(9))?;
            let retried = outbox::list_pending(tx, &conversation, 1)?.remove(0);
            let expected = ParkedPost { previous_message: Some("m1".into()), next_message: Some("m3".into()) };
            assert_eq!((&retried.delivery_key(), retried.parked_post), (&key, Some(expected)));
            update_first_entry(tx, update)?;
        }

        assert_eq!(conversations::get_state(tx, &conversation)?.last_sent, Some("m4".into()));
        assert_eq!(outbox::list_found_parked_posts(tx, &conversation)?, ["m2".into()]);
        Ok(())
    });
}

#[test]
fn the_final_text_of_a_rejected_preview_is_sent() {
    run_in_transaction(|tx| {
        let write = |tx: &mut dyn Tx, key: &str, text: &str, urgency| {
            let entry = OutboxEntry::new(key.into(), &build_conversation("a"), Content::text(text));
            apply_writes(tx, &[Write::Outbox(OutboxEntry { urgency, ..entry })], build_timestamp(0))
        };
        let park = || OutboxUpdate::Parked { reason: "no".into(), notice: None, is_unconfirmed: false };
        for key in ["edited", "changed", "unchanged", "concurrent"] {
            write(tx, key, "preview", Urgency::Preview)?;
        }
        update_first_entry(tx, OutboxUpdate::Created { message: "m1".into(), current: false })?;
        (0..3).try_for_each(|_| update_first_entry(tx, park()))?;
        let in_flight = outbox::list_pending(tx, &build_conversation("a"), 1)?.remove(0);
        write(tx, "changed", "longer preview", Urgency::Preview)?;
        assert_eq!(list_pending_keys(tx)?, ["concurrent"]);

        for (key, text) in
            [("edited", "preview"), ("changed", "final"), ("unchanged", "preview"), ("concurrent", "final")]
        {
            write(tx, key, text, Urgency::Final)?;
        }
        outbox::apply_update(tx, &in_flight, &park(), build_timestamp(1))?;

        assert_eq!(list_pending_keys(tx)?, ["concurrent", "edited", "changed"]);
        Ok(())
    });
}

#[test]
fn a_resent_message_moves_to_the_tail_of_the_queue() {
    run_in_transaction(|tx| {
        add_session(tx, "a", "a", 0)?;
        ["deleted", "refused", "plain"].iter().try_for_each(|key| enqueue_message(tx, key))?;
        update_first_entry(tx, OutboxUpdate::Created { message: "m1".into(), current: false })?;
        assert_eq!(outbox::get_delivery_status(tx, &"deleted".into())?, DeliveryStatus::Posted("m1".into()));
        update_first_entry(tx, OutboxUpdate::Repost)?;
        update_first_entry(tx, OutboxUpdate::Parked { reason: "no".into(), notice: None, is_unconfirmed: false })?;
        assert_eq!(
            outbox::get_delivery_status(tx, &"refused".into())?,
            DeliveryStatus::Undeliverable(Some("no".into()))
        );
        let listed = parked::list(tx, 0, 10)?.remove(0);
        assert_eq!((listed.content, parked::list(tx, listed.id, 10)?.len()), (Content::text("refused"), 0));
        assert_eq!(parked::retry(tx, listed.id, build_timestamp(2))?, Some(build_conversation("a")));
        assert!(!parked::discard(tx, listed.id)?);
        enqueue_message(tx, "later")?;

        assert_eq!(list_pending_keys(tx)?, ["plain", "deleted", "refused", "later"]);
        assert_eq!(
            (outbox::get_delivery_status(tx, &"later".into())?, outbox::list_conversations_with_pending(tx)?),
            (DeliveryStatus::Pending, vec![build_conversation("a")])
        );
        update_first_entry(tx, OutboxUpdate::ConversationGone)?;
        assert_eq!(maintenance::delete_sent_before(tx, build_timestamp(3), build_timestamp(4))?, 4);
        Ok(())
    });
}

#[test]
fn the_acked_revision_is_kept_until_a_repost() {
    run_in_transaction(|tx| {
        let acked = AckedRevision { revision: 1, repeat_at: build_timestamp(9) };
        add_session(tx, "a", "a", 0)?;
        enqueue_message(tx, "answer")?;
        update_first_entry(tx, OutboxUpdate::Acked(acked))?;
        assert_eq!(outbox::list_pending(tx, &build_conversation("a"), 1)?[0].acked, Some(acked));
        update_first_entry(tx, OutboxUpdate::Repost)?;
        assert_eq!(outbox::list_pending(tx, &build_conversation("a"), 1)?[0].acked, None);
        Ok(())
    });
}

#[test]
fn a_message_with_a_future_timestamp_does_not_block_retention() {
    run_in_transaction(|tx| {
        for (key, time) in [("future", 1000), ("old", 1), ("recent", 5)] {
            apply_writes(
                tx,
                &[Write::Outbox(OutboxEntry::new(key.into(), &build_conversation("a"), Content::text(key)))],
                build_timestamp(time),
            )?;
        }
        update_first_entry(tx, OutboxUpdate::ConversationGone)?;
        assert_eq!(maintenance::delete_sent_before(tx, build_timestamp(3), build_timestamp(9))?, 1);
        Ok(())
    });
}

#[test]
fn diagnostics_group_sessions_by_directory_even_with_a_long_path() {
    run_in_transaction(|tx| {
        for key in ["a", "b", "c"] {
            add_session(tx, key, key, 0)?;
        }
        // Built from hashes, so that it cannot be compressed.
        let long_path: String =
            (0..300).map(|time| format!("/{}", SessionKey::derive("", build_timestamp(time)))).collect();
        tx.execute_script(&format!("UPDATE acp_sessions SET cwd = '{long_path}' WHERE session_key = 'b'"))?;

        let sorted = |mut keys: Vec<SessionKey>| {
            keys.sort();
            join_keys(keys)
        };
        let report = diagnostics::run_quick_check(tx)?;
        let open: BTreeMap<_, _> =
            report.open_sessions.into_iter().map(|group| (group.spec.cwd, sorted(group.keys))).collect();
        assert_eq!(open, [("/".into(), "a c".into()), (long_path, "b".into())].into());
        let bound: Vec<_> =
            report.sessions_by_account.into_iter().map(|(account, keys)| (account, sorted(keys))).collect();
        assert_eq!(bound, [("discord".into(), "a b c".into())]);
        Ok(())
    });
}

#[test]
fn diagnostics_find_and_repair_a_dead_binding_and_a_parked_message() {
    run_in_transaction(|tx| {
        add_session(tx, "a", "a", 0)?;
        add_session(tx, "b", "b", 0)?;
        enqueue_message(tx, "refused")?;
        update_first_entry(tx, OutboxUpdate::Parked { reason: "no".into(), notice: None, is_unconfirmed: false })?;
        assert_eq!(diagnostics::run_full_check(tx)?.violations, Some(Vec::new()));
        assert!(!diagnostics::is_large(tx)?);
        close_session(tx, "b", 1)?;

        let (report, stats) = (diagnostics::run_full_check(tx)?, maintenance::get_stats(tx)?);
        assert_eq!(join_keys(report.open_sessions.into_iter().flat_map(|group| group.keys)), "a");
        assert_eq!((report.dead_bindings, report.parked[0].count), (vec!["discord:b".into()], 1));
        assert_eq!(report.violations.unwrap()[0].violating_ids, ["b"]);
        assert_eq!((stats.sessions, stats.stale_bindings, stats.parked_messages), (vec![("idle".into(), 1)], 1, 1));
        assert_eq!(conversations::get_binding_state(tx, &build_conversation("b"))?, BindingState::Stale("b".into()));
        assert_eq!((diagnostics::remove_dead_bindings(tx)?, diagnostics::dismiss_parked(tx)?.len()), (1, 1));
        assert_eq!(
            conversations::get_binding_state(tx, &build_conversation("b"))?,
            BindingState::Unbound { notified: false }
        );
        assert_eq!(conversations::list_bound(tx, &"discord".into())?.len(), 1);
        Ok(())
    });
}

#[test]
fn sessions_expire_and_are_erased_after_their_cutoffs() {
    run_in_transaction(|tx| {
        let old = add_session(tx, "a", "a", 1)?;
        add_session(tx, "b", "b", 5)?;
        apply_writes(
            tx,
            &[Write::RunQueued(build_run("a.1")), Write::RunEnded("a.1".into(), Outcome::Cancelled)],
            build_timestamp(1),
        )?;
        enqueue_message(tx, "last words")?;
        assert_eq!(join_keys(maintenance::list_expiring(tx, build_timestamp(9), None, None)?), "");
        assert_eq!(join_keys(maintenance::list_expiring(tx, build_timestamp(9), None, Some(build_timestamp(3)))?), "a");
        assert_eq!(
            join_keys(maintenance::list_expiring(
                tx,
                build_timestamp(9),
                Some(build_timestamp(6)),
                Some(build_timestamp(3))
            )?),
            "a b"
        );
        assert!(matches!(erasure::start(tx, &old)?, StartResult::NotReady));
        close_session(tx, "a", 6)?;

        assert_eq!(
            [None, Some(build_timestamp(7))].map(|time| join_keys(erasure::list_due(tx, time).unwrap())),
            ["", "a"]
        );
        erasure::record_attachments(tx, &old, &IdempotencyKey { scope: "steer".into(), key: "1".into() })?;
        let mut request_keys = erasure::list_attachment_requests(tx, &old)?;
        request_keys.sort();
        assert_eq!(request_keys, ["request for a.1", "steer/1"]);
        let StartResult::Started(mut erasure) = erasure::start(tx, &old)? else { panic!("the session is closed") };
        while let Some(next) = erasure.advance(tx)? {
            erasure = next;
        }
        assert!(sessions::load(tx, &old)?.is_none());
        assert_eq!(list_pending_keys(tx)?, [""; 0]);
        Ok(())
    });
}

#[test]
fn schedules_become_due_in_order_and_advance() {
    run_in_transaction(|tx| {
        let build_schedule = |id: &str, next: Option<i64>| Schedule {
            id: id.into(),
            timing: serde_json::from_value(json!({ "zone": "UTC", "cron": "0 9 * * *" })).unwrap(),
            prompt: "report".into(),
            target: ScheduleTarget::NewThread { agent: None },
            author: Principal::operator(),
            destination: None,
            next: next.map(build_timestamp),
            rejection: None,
        };
        let [paused, late, early] =
            [build_schedule("a", None), build_schedule("b", Some(9)), build_schedule("c", Some(1))];
        apply_writes(
            tx,
            &[&paused, &late, &early]
                .map(|schedule| Write::Schedule(schedule.id.clone(), Some(schedule.clone().into()))),
            build_timestamp(0),
        )?;
        assert_eq!(schedules::list_due(tx, build_timestamp(5))?, (vec![early.clone()], Some(build_timestamp(9))));
        assert_eq!(schedules::list(tx, None)?, [early.clone(), late.clone(), paused.clone()]);
        schedules::advance(tx, &early, None)?;
        assert_eq!(schedules::get(tx, &"B".into())?.as_ref(), Some(&late));
        assert_eq!(schedules::list(tx, Some("local".into()))?, [late, paused]);
        assert_eq!(schedules::list(tx, Some("someone".into()))?, []);
        Ok(())
    });
}

#[test]
fn a_link_is_single_use_and_a_restore_invalidates_all_tokens() {
    run_in_transaction(|tx| {
        let build_token = |kind, name: &str| Token {
            kind,
            name: name.into(),
            scopes: vec![7],
            created_at: build_timestamp(1),
            expires_at: Some(build_timestamp(9)),
        };
        assert!(tokens::add(tx, "1".into(), &build_token(TokenKind::Token, "ci"))?);
        assert!(!tokens::add(tx, "2".into(), &build_token(TokenKind::Token, "ci"))?);
        assert!(tokens::add(tx, "3".into(), &build_token(TokenKind::Link, "console"))?);
        assert!(tokens::add(tx, "4".into(), &build_token(TokenKind::Token, "gone"))?);
        assert_eq!([(); 2].map(|()| tokens::consume_link(tx, "3".into(), build_timestamp(2))), [Ok(true), Ok(false)]);
        assert_eq!(tokens::revoke(tx, "gone".into())?, 1);
        assert_eq!(tokens::find::<u8>(tx, "1".into(), build_timestamp(2))?.unwrap().scopes, [7]);
        assert_eq!([2, 9].map(|time| tokens::list::<u8>(tx, build_timestamp(time)).unwrap().len()), [1, 0]);

        add_session(tx, "a", "a", 0)?;
        enqueue_message(tx, "unsent")?;
        assert_eq!(backup::reset_after_restore(tx, build_timestamp(3))?.message_count, 1);
        assert_eq!(
            (backup::get_restored_at(tx)?, tokens::list::<u8>(tx, build_timestamp(4))?.len()),
            (Some(build_timestamp(3)), 0)
        );
        Ok(())
    });
}

#[test]
fn a_request_result_is_kept_until_its_cutoff_and_a_cursor_never_decreases() {
    run_in_transaction(|tx| {
        let key = IdempotencyKey { scope: "api".into(), key: "once".into() };
        let build_cursor_write =
            |position| Write::Cursor { conversation: build_conversation("a"), position: Position(position) };
        apply_writes(
            tx,
            &[
                Write::MarkMerged(key.clone()),
                Write::MarkMerged(key.clone()),
                build_cursor_write(i64::MAX),
                build_cursor_write(1),
            ],
            build_timestamp(1),
        )?;
        assert_eq!(conversations::get_state(tx, &build_conversation("a"))?.cursor, Position(i64::MAX));
        assert_eq!(requests::get_result(tx, &key)?, Some(Ok(RequestResult::default())));
        assert_eq!([1, 2].map(|time| requests::delete_results_before(tx, build_timestamp(time))), [Ok(0), Ok(1)]);
        Ok(())
    });
}

#[test]
fn text_with_control_characters_round_trips() {
    run_in_transaction(|tx| {
        let texts = ["\0", "\x01", "\x01\x01", "\x01\x02", "\x01\0\x01\x02\0", "?1 $1 '\\ 🧵", ""];
        for text in texts {
            conversations::set_adapter_state(tx, &"discord".into(), text.into(), text.into())?;
        }
        for text in texts {
            assert_eq!(conversations::get_adapter_state(tx, &"discord".into(), text.into())?.as_deref(), Some(text));
        }
        Ok(())
    });
}
