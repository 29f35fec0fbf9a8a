//! The search index.

use std::collections::HashSet;

use threadbound_core::effects::Write;
use threadbound_core::event::{Event, EventRecord};
use threadbound_core::id::{Seq, SessionKey};
use threadbound_core::search::SearchQuery;
use threadbound_core::time::Timestamp;
use threadbound_store::admin::copy::copy_store;
use threadbound_store::tables::erasure::{self, StartResult};
use threadbound_store::tables::search::{self, SearchFilter};
use threadbound_store::tables::sessions::{self, Snapshot};
use threadbound_store::{Engine, Sqlite, StoreError, Tx, apply_writes};

use crate::new_store;
use crate::queries::add_session;

type TestResult = Result<(), StoreError>;

/// Appends each chunk as an event, and indexes the store.
fn append_answer(tx: &mut dyn Tx, key: &SessionKey, chunks: &[&str]) -> TestResult {
    let (mut session, now) = (sessions::load(tx, key)?.unwrap().0, Timestamp::default());
    for chunk in chunks {
        session.seq = Seq(session.seq.0 + 1);
        let event = EventRecord { seq: session.seq, run: None, at: now, event: Event::Text { text: (*chunk).into() } };
        apply_writes(tx, &[Write::Event { session: key.clone(), event }], now)?;
    }
    sessions::save(tx, &Snapshot::from_session(&session, None), now)?;
    while search::index_batch(tx)? {}
    Ok(())
}

fn find_keys(tx: &mut dyn Tx, text: &str, filter: &SearchFilter) -> Vec<String> {
    let filter = SearchFilter { limit: 10, ..filter.clone() };
    let (matches, _) = search::find_sessions(tx, &SearchQuery::parse(text).unwrap(), &filter).unwrap();
    matches.into_iter().map(|found| found.session.to_string()).collect()
}

fn erase_session(tx: &mut dyn Tx, key: &SessionKey) -> TestResult {
    tx.execute_script(&format!(
        "UPDATE acp_sessions SET state = 'closed', dormant = 1, closed_at = 1 WHERE session_key = '{key}'"
    ))?;
    let StartResult::Started(erasure) = erasure::start(tx, key)? else { panic!("{key} cannot be erased") };
    let mut next = Some(erasure);
    while let Some(erasure) = next {
        next = erasure.advance(tx)?;
    }
    Ok(())
}

#[test]
fn search_finds_words_across_batches_in_the_sessions_that_the_filter_allows() -> TestResult {
    let ((mut store, _guard), all) = (new_store(), SearchFilter::default());
    store.begin()?;
    let (older, newer) = (add_session(&mut *store, "a", "first", 1)?, add_session(&mut *store, "b", "second", 2)?);
    append_answer(&mut *store, &newer, &["A deadlock.\0"])?;
    append_answer(&mut *store, &older, &[vec!["padding "; 600], vec!["the dead"]].concat())?;
    append_answer(&mut *store, &older, &["lock is in the pool\n"])?;

    assert_eq!(find_keys(&mut *store, "deadlock", &all), ["b", "a"]);
    assert_eq!(find_keys(&mut *store, "padding pool first", &all), ["a"]);
    assert_eq!(find_keys(&mut *store, "pool second", &all), [""; 0]);
    assert_eq!(find_keys(&mut *store, "'pool\" %* ^(", &all), ["a"]);
    let owned = SearchFilter { owner: Some("owner of a".into()), ..all.clone() };
    assert_eq!(find_keys(&mut *store, "deadlock", &owned), ["a"]);
    assert_eq!(find_keys(&mut *store, "deadlock", &SearchFilter { bound_session: Some(newer), ..owned }), ["b", "a"]);
    store.commit()?;

    let mut copy = Sqlite::in_memory()?;
    copy_store(&mut *store, &mut copy)?;
    assert_eq!(find_keys(&mut copy, "deadlock", &all), ["b", "a"]);
    store.begin()?;
    erase_session(&mut *store, &older)?;
    assert_eq!(find_keys(&mut *store, "deadlock", &all), ["b"]);
    assert_eq!(store.query("SELECT 1 FROM acp_search_documents WHERE document_id >> 32 <> 1", &[])?.len(), 0);
    store.commit()
}

#[test]
fn erasure_removes_the_terms_of_a_session_from_a_sqlite_file() -> TestResult {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut store = Sqlite::open(file.path())?;
    store.begin()?;
    let (kept, erased) = (add_session(&mut store, "a", "first", 1)?, add_session(&mut store, "b", "second", 2)?);
    let words: String = (0..600).map(|number| format!("secret{number} ")).collect();
    append_answer(&mut store, &erased, &[&words])?;
    append_answer(&mut store, &kept, &["shared words "])?;
    let count_stored_terms = |store: &mut Sqlite| {
        assert!(store.commit().and_then(|()| store.checkpoint()).unwrap());
        let content = std::fs::read(file.path()).unwrap();
        let terms = words.split_whitespace().map(|word| SearchQuery::parse(word).unwrap().words.remove(0).term);
        // FTS5 omits the prefix that a term shares with the one before it.
        let suffixes: HashSet<&[u8]> =
            content.split(|byte| !byte.is_ascii_hexdigit()).flat_map(|digits| digits.windows(7)).collect();
        terms.filter(|term| suffixes.contains(&term.as_bytes()[3..])).count()
    };
    assert!(count_stored_terms(&mut store) > 500);

    store.begin()?;
    erase_session(&mut store, &erased)?;

    assert_eq!(count_stored_terms(&mut store), 0);
    assert_eq!(find_keys(&mut store, "shared", &SearchFilter::default()), ["a"]);
    Ok(())
}
