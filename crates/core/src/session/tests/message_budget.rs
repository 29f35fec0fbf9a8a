//! The message budget of a turn over time.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixture::{SessionFixture, create_owner, create_permission};
use crate::agent::{AgentEvent, Output};
use crate::delivery::{OutboxEntry, Payload};
use crate::effects::Write;
use crate::event::{Progress, Tool};
use crate::request::Action;

/// A turn whose agent writes the numbered words `w0`, `w1`, and so on.
struct Turn {
    fixture: SessionFixture,
    word_count: usize,
}

impl Turn {
    fn start() -> Self {
        let mut fixture = SessionFixture::new();
        fixture.start_turn();
        Self { fixture, word_count: 0 }
    }

    fn write_words(&mut self, count: usize) {
        let text = (self.word_count..self.word_count + count).map(|index| format!("w{index} ")).collect();
        self.word_count += count;
        self.fixture.send_event(AgentEvent::Output(Output::Text(text)));
    }

    fn call_tool(&mut self) {
        let tool = Tool { id: "1".into(), title: "Read".into(), status: Progress::Completed, ..Tool::default() };
        self.fixture.send_event(AgentEvent::Output(Output::Tool { tool, first: true }));
    }

    /// The last version of each outbox entry, in sending order.
    fn list_entries(&self) -> Vec<&OutboxEntry> {
        let mut entries: Vec<&OutboxEntry> = Vec::new();
        for write in &self.fixture.writes {
            if let Write::Outbox(entry) = write {
                match entries.iter_mut().find(|earlier| earlier.key == entry.key) {
                    Some(earlier) => *earlier = entry,
                    None => entries.push(entry),
                }
            }
        }
        entries
    }

    fn count_entries(&self, key_pattern: &str) -> usize {
        self.list_entries().iter().filter(|entry| entry.key.as_str().contains(key_pattern)).count()
    }

    fn count_files(&self) -> usize {
        self.list_entries().iter().filter(|entry| entry.file.is_some()).count()
    }

    /// The thread's messages and files, from top to bottom.
    fn read_thread(&self) -> String {
        let mut blobs: BTreeMap<&str, Vec<u8>> = BTreeMap::new();
        for write in &self.fixture.writes {
            if let Write::BlobChunk(chunk) = write {
                let blob = blobs.entry(&chunk.blob_id).or_default();
                assert_eq!(blob.len(), chunk.offset);
                blob.extend(&chunk.bytes);
            }
        }
        let read_entry = |entry: &&OutboxEntry| match (&entry.file, &entry.payload) {
            (Some(file), _) => {
                assert_eq!(blobs[file.blob_id.as_str()].len(), file.byte_count);
                String::from_utf8(blobs[file.blob_id.as_str()].clone()).unwrap()
            }
            (None, Payload::Message(content)) => content.text.clone(),
            (None, Payload::Action(_)) => String::new(),
        };
        self.list_entries().iter().map(read_entry).collect::<Vec<_>>().join(" ")
    }

    fn has_every_word_once_in_order(&self) -> bool {
        let text = self.read_thread();
        text.split_whitespace().filter_map(|word| word.strip_prefix('w')?.parse::<usize>().ok()).eq(0..self.word_count)
    }
}

#[test]
fn a_turn_that_alternates_paragraphs_with_real_work_never_overflows() {
    let mut turn = Turn::start();

    for _ in 0..300 {
        turn.write_words(60);
        turn.call_tool();
        turn.fixture.advance_time(Duration::from_secs(3));
    }
    turn.fixture.finish_turn();

    assert!(turn.list_entries().len() > 40);
    assert_eq!(turn.count_files(), 0);
    assert!(turn.has_every_word_once_in_order());
}

#[test]
fn an_answer_that_streams_slowly_still_has_one_budget() {
    let mut turn = Turn::start();

    for _ in 0..200 {
        turn.write_words(100);
        turn.fixture.advance_time(Duration::from_secs(5));
    }
    turn.fixture.finish_turn();

    // The status, the budget, the preview, the file and the last line.
    assert_eq!(turn.count_entries("session.1/"), 12);
    assert_eq!(turn.count_files(), 1);
    assert!(turn.has_every_word_once_in_order());
}

#[test]
fn an_overflow_is_posted_when_the_agent_stops_writing() {
    let mut turn = Turn::start();
    turn.write_words(10_000);

    turn.fixture.advance_time(Duration::from_secs(30));

    assert_eq!(turn.count_files(), 1);
    assert!(turn.has_every_word_once_in_order());
}

#[test]
fn a_late_overflow_keeps_the_session_active_until_it_is_posted() {
    let mut turn = Turn::start();
    turn.fixture.finish_turn();
    turn.write_words(10_000);
    turn.fixture.send_request(&create_owner(), Action::Sleep).unwrap();
    assert!(!turn.fixture.session.is_inactive());

    turn.fixture.advance_time(turn.fixture.wake_at.unwrap().since(turn.fixture.now));

    assert!(turn.fixture.session.is_inactive() && turn.has_every_word_once_in_order());
}

#[test]
fn a_flood_of_notices_is_bounded_and_complete() {
    let mut turn = Turn::start();

    for index in 0..3000 {
        turn.fixture.send_event(AgentEvent::Notice(format!("w{index}")));
    }
    turn.fixture.finish_turn();

    turn.word_count = 3000;
    // The budget, the preview, the file and the last notice.
    assert_eq!(turn.count_entries("/notice/"), 11);
    assert!(turn.has_every_word_once_in_order());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_turn_shows_every_word_once_and_in_order(steps in prop::collection::vec((0..10, 1..3000_usize), 1..25)) {
        let mut turn = Turn::start();
        for (kind, amount) in steps {
            match kind {
                0 | 1 => turn.call_tool(),
                2 => turn.fixture.advance_time(Duration::from_millis(amount as u64 * 20)),
                3 => turn.fixture.send_event(AgentEvent::Approval(create_permission("make"))),
                4 if amount < 1000 => turn.fixture.finish_turn(),
                4..=6 => turn.write_words(amount / 50 + 1),
                _ => turn.write_words(amount),
            }
        }
        turn.fixture.send_request(&create_owner(), Action::Close).unwrap();

        prop_assert!(turn.has_every_word_once_in_order());
    }
}
