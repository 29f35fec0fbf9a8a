//! Bounds a conversation's backlog. Each turn has a message budget of its own, but an outage or a queue of turns can
//! still leave minutes of posting. Consecutive messages of one answer are then merged into a file.

use super::entry::{OutboxEntry, Payload, PendingEntry, Priority};
use crate::chat::conversation::{Content, File, MAX_FILE_BYTES, format_file_label};
use crate::id::OutboxKey;

/// A backlog of more unposted messages than this is merged.
const MAX_BACKLOG: usize = 20;
const MIN_MERGED_MESSAGES: usize = 3;
const FILE_NAME: &str = "messages.md";

#[derive(Debug, PartialEq)]
pub struct Merge {
    /// Replaces the first of the merged entries, and has its key.
    pub entry: OutboxEntry,
    pub dropped_keys: Vec<OutboxKey>,
}

impl Merge {
    /// How many pending entries to load for [`Merge::plan`].
    pub const WINDOW: usize = 2048;

    /// `pending` is the head of a conversation's outbox, in sending order. No post may be unconfirmed.
    pub fn plan(pending: &[PendingEntry]) -> Option<Self> {
        let entries = find_mergeable(pending)?;
        let (mut text, mut merged) = (String::new(), Vec::new());
        for (entry, (_, message)) in entries.iter().filter_map(|entry| Some((entry, parse_answer_message(entry)?))) {
            if text.len() + message.len() >= MAX_FILE_BYTES {
                break;
            }
            // A closing fence has no line break after it.
            text.extend(text.ends_with(['`', '~']).then_some('\n'));
            text += message;
            merged.push(&entry.entry);
        }
        let label = format!("{} contains {} delayed messages.", format_file_label(FILE_NAME), merged.len());
        let content =
            Content { file: Some(File { name: FILE_NAME.into(), bytes: text.into() }), ..Content::text(label) };
        let (first, source) = (*merged.first()?, merged.last()?.source.clone());
        let entry = OutboxEntry { payload: Payload::Message(content), source, ..first.clone() };
        Some(Self { entry, dropped_keys: merged[1..].iter().map(|entry| entry.key.clone()).collect() })
    }
}

/// The first sequence of unposted messages of one answer, without its last message, which may still change.
pub(super) fn find_mergeable(pending: &[PendingEntry]) -> Option<&[PendingEntry]> {
    if pending.iter().filter(|entry| entry.is_unposted()).count() <= MAX_BACKLOG {
        return None;
    }
    let are_consecutive = |first: &PendingEntry, second: &PendingEntry| {
        let get_run = |entry: &PendingEntry| entry.entry.source.as_ref().and_then(|source| source.run.clone());
        let indexes = parse_answer_message(first).zip(parse_answer_message(second));
        indexes.is_some_and(|((index, _), (next_index, _))| next_index == index + 1)
            && get_run(first) == get_run(second)
    };
    let sequence = pending.chunk_by(are_consecutive).find(|sequence| sequence.len() > MIN_MERGED_MESSAGES)?;
    Some(&sequence[..sequence.len() - 1])
}

/// The index and text of an unposted message of an answer. Its key is `<run>/<index>`.
fn parse_answer_message(entry: &PendingEntry) -> Option<(usize, &str)> {
    let OutboxEntry { key, payload: Payload::Message(content), file: None, priority: Priority::Normal, source, .. } =
        &entry.entry
    else {
        return None;
    };
    let run = source.as_ref()?.run.as_ref()?;
    let index = key.as_str().strip_prefix(run.as_str())?.strip_prefix('/')?.parse().ok()?;
    (entry.is_unposted() && entry.parked_post.is_none()).then_some((index, &content.text))
}
