//! Renders a stream of text as a bounded number of messages.
//!
//! A stream has a budget of messages. Text beyond it overflows into a file, which is posted when the stream is flushed,
//! goes idle or ends. One message previews the latest text meanwhile. The text after the last tool call is a *segment*:
//! the last one is the agent's conclusion, so it is posted as messages after the file if it is short.
//!
//! The budget refills with time, but only between segments. A turn that alternates short paragraphs with real work
//! therefore never overflows, and no turn queues messages faster than a platform accepts them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chat::conversation::{Content, ConversationRef, Format, MAX_FILE_BYTES, Urgency, format_file_label};
use crate::delivery::file::{find_split_offset, number_file_name};
use crate::delivery::{BlobChunk, OutboxEntry, Priority, Source, StoredFile};
use crate::effects::Write;
use crate::session::Context;
use crate::text::{self, Splitter};
use crate::time::Timestamp;

const MESSAGE_BUDGET: usize = 8;
/// One message of the budget is refilled per interval. Telegram, the slowest platform, accepts one every 6 s.
const REFILL_INTERVAL: Duration = Duration::from_secs(10);
/// The minimum budget after `flush_all`, so that the text which follows an approval is readable in the thread.
const MIN_BUDGET_AFTER_FLUSH: usize = 2;
/// An overflow or a last segment of up to this many messages is posted as messages.
const MAX_BUFFERED_MESSAGES: usize = 3;
/// Bounds the session's row, which holds the buffer.
const MAX_BUFFERED_UNITS: usize = 12_000;
/// Notices get a message each until this much of their budget is spent. Later ones share messages.
const MAX_SEPARATE_NOTICES: usize = 5;
/// Text that follows the turn's end by this long is a new message, since an edit notifies nobody. Earlier text is the
/// rest of the answer, which some agents send just after they report completion.
const LATE_TEXT_DELAY: Duration = Duration::from_millis(500);
/// After that, a pause of this long separates two messages.
const LATE_MESSAGE_GAP: Duration = Duration::from_secs(5);
const PREVIEW_HEADING: &str = "📎 The rest will be attached. Latest text:";
const ATTACHED_NOTE: &str = "The rest is attached below.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MessageStream {
    #[serde(rename = "answer")]
    splitter: Splitter,
    /// Also the index of the open message.
    #[serde(rename = "sealed")]
    finalized_count: usize,
    #[serde(default)]
    spent_budget: usize,
    #[serde(default)]
    refilled_at: Timestamp,
    #[serde(default)]
    file_count: usize,
    /// The next text starts a segment.
    #[serde(default)]
    is_segment_ended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    overflow: Option<Overflow>,
    /// Once the turn has ended: text that arrives at or after this time starts a new message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    late_message_at: Option<Timestamp>,
    #[serde(skip)]
    is_dirty: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Overflow {
    /// The latest text, which is not in a file yet.
    buffer: String,
    /// Where in `buffer` the last segment starts, unless part of that segment is in a file.
    segment_offset: Option<usize>,
    /// The size of the file that is being written.
    file_bytes: usize,
    has_file: bool,
    has_preview: bool,
    last_text_at: Timestamp,
}

/// Where a stream's messages go.
pub(super) struct StreamTarget {
    /// Starts every outbox key.
    pub(super) key_prefix: String,
    pub(super) file_name: &'static str,
    pub(super) conversation: ConversationRef,
    pub(super) source: Source,
}

impl StreamTarget {
    pub(super) fn build_entry(&self, name: &str, content: Content) -> OutboxEntry {
        let entry = OutboxEntry::new(format!("{}/{name}", self.key_prefix), &self.conversation, content);
        OutboxEntry { source: Some(self.source.clone()), priority: Priority::Normal, ..entry }
    }
}

impl MessageStream {
    pub(super) fn new(format: Format, now: Timestamp) -> Self {
        Self {
            splitter: Splitter::new(format),
            finalized_count: 0,
            spent_budget: 0,
            refilled_at: now,
            file_count: 0,
            is_segment_ended: false,
            overflow: None,
            late_message_at: None,
            is_dirty: false,
        }
    }

    pub(super) fn finalized_count(&self) -> usize {
        self.finalized_count
    }

    pub(super) fn is_empty(&self) -> bool {
        self.finalized_count == 0 && self.overflow.is_none() && self.splitter.preview().is_none()
    }

    pub(super) fn is_overflowing(&self) -> bool {
        self.overflow.is_some()
    }

    pub(super) fn list_times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let last_text_at = self.overflow.as_mut().map(|overflow| &mut overflow.last_text_at);
        [Some(&mut self.refilled_at), last_text_at, self.late_message_at.as_mut()].into_iter().flatten()
    }

    pub(super) fn end_segment(&mut self) {
        self.is_segment_ended = true;
    }

    pub(super) fn push(&mut self, text: &str, target: &StreamTarget, cx: &mut Context) {
        self.separate_late_text(target, cx);
        if std::mem::take(&mut self.is_segment_ended) {
            self.start_segment(target, cx);
        }
        self.is_dirty = true;
        if self.overflow.is_some() {
            return self.push_overflow(text, target, cx);
        }
        let (messages, rest) = self.splitter.push_limited(text, MESSAGE_BUDGET.saturating_sub(self.spent_budget));
        for message in messages {
            self.write_finalized(message, target, cx);
        }
        if let Some(rest) = rest {
            self.overflow = Some(Overflow { buffer: self.splitter.take_unfinalized(), ..Overflow::default() });
            self.push_overflow(rest, target, cx);
        }
    }

    /// Spends one message of the budget and returns `false`, or else appends `notice` to the stream.
    pub(super) fn coalesce_notice(&mut self, notice: &str, target: &StreamTarget, cx: &mut Context) -> bool {
        self.start_segment(target, cx);
        let is_coalesced = self.spent_budget >= MAX_SEPARATE_NOTICES || self.overflow.is_some();
        if is_coalesced {
            self.push(&format!("{notice}\n"), target, cx);
        } else {
            self.finalize_message(target, cx);
            self.spent_budget += 1;
        }
        is_coalesced
    }

    /// Later text starts a new message. An overflow stays open.
    pub(super) fn finalize_message(&mut self, target: &StreamTarget, cx: &mut Context) {
        if let Some(message) = self.splitter.finalize() {
            self.write_finalized(message, target, cx);
        }
    }

    /// Posts all text so far, so that it precedes the next message in the conversation.
    pub(super) fn flush_all(&mut self, target: &StreamTarget, cx: &mut Context) {
        self.close_overflow(target, cx);
        self.finalize_message(target, cx);
        self.restore_min_budget();
    }

    /// Posts all text so far as final. Only text within [`LATE_TEXT_DELAY`] continues the open message.
    pub(super) fn finish(&mut self, target: &StreamTarget, cx: &mut Context) {
        self.close_overflow(target, cx);
        self.restore_min_budget();
        (self.is_dirty, self.late_message_at) = (true, Some(cx.now + LATE_TEXT_DELAY));
        self.flush(Urgency::Final, target, cx);
    }

    /// Posts the overflow once no text has arrived for `timeout`.
    pub(super) fn close_if_idle(&mut self, timeout: Duration, target: &StreamTarget, cx: &mut Context) {
        let Some(overflow) = &mut self.overflow else { return };
        // The clock may have been set back.
        overflow.last_text_at = overflow.last_text_at.min(cx.now);
        if cx.check_deadline(overflow.last_text_at + timeout) {
            self.close_overflow(target, cx);
            self.restore_min_budget();
        }
    }

    /// Writes the open message if it has changed.
    pub(super) fn flush(&mut self, urgency: Urgency, target: &StreamTarget, cx: &mut Context) {
        if !std::mem::take(&mut self.is_dirty) {
            return;
        }
        let (text, urgency) = match &mut self.overflow {
            Some(overflow) => {
                let preview = render_preview(&overflow.buffer, self.splitter.max_len());
                overflow.has_preview |= preview.is_some();
                (preview, Urgency::Preview)
            }
            None => (self.splitter.preview(), urgency),
        };
        if let Some(text) = text {
            let entry = target.build_entry(&self.finalized_count.to_string(), Content::text(text));
            cx.write(Write::Outbox(OutboxEntry { urgency, ..entry }));
        }
    }

    fn separate_late_text(&mut self, target: &StreamTarget, cx: &mut Context) {
        let Some(late_message_at) = self.late_message_at else { return };
        let mut gap = LATE_TEXT_DELAY;
        if cx.now >= late_message_at {
            self.finalize_message(target, cx);
            // After an empty answer, the first index belongs to the message that says so.
            self.finalized_count = self.finalized_count.max(1);
            (self.is_segment_ended, gap) = (true, LATE_MESSAGE_GAP);
        } else if late_message_at > cx.now + LATE_TEXT_DELAY {
            gap = LATE_MESSAGE_GAP;
        }
        self.late_message_at = Some(cx.now + gap);
    }

    fn write_finalized(&mut self, message: String, target: &StreamTarget, cx: &mut Context) {
        cx.write(Write::Outbox(target.build_entry(&self.finalized_count.to_string(), Content::text(message))));
        self.finalized_count += 1;
        self.spent_budget += 1;
    }

    fn restore_min_budget(&mut self) {
        self.spent_budget = self.spent_budget.min(MESSAGE_BUDGET - MIN_BUDGET_AFTER_FLUSH);
    }

    fn start_segment(&mut self, target: &StreamTarget, cx: &mut Context) {
        self.refilled_at = self.refilled_at.min(cx.now);
        while self.spent_budget > 0 && self.refilled_at + REFILL_INTERVAL <= cx.now {
            self.spent_budget -= 1;
            self.refilled_at = self.refilled_at + REFILL_INTERVAL;
        }
        if self.spent_budget == 0 {
            self.refilled_at = cx.now;
            self.close_overflow(target, cx);
        }
        if let Some(overflow) = &mut self.overflow {
            overflow.segment_offset = Some(overflow.buffer.len());
        }
    }

    fn push_overflow(&mut self, text: &str, target: &StreamTarget, cx: &mut Context) {
        let Some(mut overflow) = self.overflow.take() else { return };
        let max_len = self.splitter.max_len();
        let max_units = max_len.saturating_mul(MAX_BUFFERED_MESSAGES).min(MAX_BUFFERED_UNITS);
        let fits = |text: &str| text.len() <= max_units || text::truncate(text, max_units) == text;
        overflow.buffer.push_str(text);
        overflow.last_text_at = cx.now;
        if !fits(&overflow.buffer) {
            let segment_offset = overflow.segment_offset.filter(|&offset| fits(&overflow.buffer[offset..]));
            // The end of a long segment stays in the buffer for the preview.
            let preview_offset =
                overflow.buffer.ceil_char_boundary(overflow.buffer.len().saturating_sub(max_units / 2));
            self.move_to_file(&mut overflow, segment_offset.unwrap_or(preview_offset), target, cx);
            overflow.segment_offset = segment_offset.map(|_| 0);
        }
        self.overflow = Some(overflow);
    }

    fn close_overflow(&mut self, target: &StreamTarget, cx: &mut Context) {
        let Some(mut overflow) = self.overflow.take() else { return };
        if overflow.has_file {
            let byte_count = overflow.segment_offset.unwrap_or(overflow.buffer.len());
            self.move_to_file(&mut overflow, byte_count, target, cx);
            if overflow.has_preview {
                self.write_finalized(ATTACHED_NOTE.into(), target, cx);
            }
            self.post_file(&mut overflow, target, cx);
        }
        // Without a file, the first of these replaces the preview.
        for message in self.splitter.push(&overflow.buffer) {
            self.write_finalized(message, target, cx);
        }
        (self.is_dirty, cx.effects.commit_now) = (true, true);
    }

    /// Appends the first `byte_count` bytes of the buffer to the file, and posts each file that becomes full.
    fn move_to_file(&mut self, overflow: &mut Overflow, byte_count: usize, target: &StreamTarget, cx: &mut Context) {
        let rest = overflow.buffer.split_off(byte_count);
        let mut bytes = std::mem::replace(&mut overflow.buffer, rest).into_bytes();
        while !bytes.is_empty() {
            let excess = bytes.split_off(find_split_offset(&bytes, MAX_FILE_BYTES - overflow.file_bytes));
            let (blob_id, session) = (self.format_blob_id(target), Some(target.source.session.clone()));
            let offset = overflow.file_bytes;
            (overflow.file_bytes, overflow.has_file) = (offset + bytes.len(), true);
            cx.write(Write::BlobChunk(BlobChunk { blob_id, session, offset, bytes }));
            if !excess.is_empty() {
                self.post_file(overflow, target, cx);
            }
            bytes = excess;
        }
    }

    fn post_file(&mut self, overflow: &mut Overflow, target: &StreamTarget, cx: &mut Context) {
        let name = number_file_name(target.file_name, self.file_count);
        let entry = target.build_entry(&format!("file/{}", self.file_count), Content::text(format_file_label(&name)));
        let (blob_id, byte_count) = (self.format_blob_id(target), std::mem::take(&mut overflow.file_bytes));
        cx.write(Write::Outbox(OutboxEntry { file: Some(StoredFile { name, blob_id, byte_count }), ..entry }));
        self.file_count += 1;
    }

    fn format_blob_id(&self, target: &StreamTarget) -> String {
        format!("{}/file/{}", target.key_prefix, self.file_count)
    }
}

/// A message with the end of `buffer`, or `None` if that is blank.
fn render_preview(buffer: &str, max_len: usize) -> Option<String> {
    let max_bytes = max_len.min(MAX_BUFFERED_UNITS) / 2;
    let tail = &buffer[buffer.ceil_char_boundary(buffer.len().saturating_sub(max_bytes))..];
    let first_line_end = tail.find('\n').filter(|&offset| tail.len() < buffer.len() && offset < tail.len() / 2);
    let mut splitter = Splitter::new(Format::with_max_len(max_len.saturating_sub(text::length(PREVIEW_HEADING) + 1)));
    let finalized = splitter.push(&tail[first_line_end.unwrap_or(0)..]).pop();
    Some(format!("{PREVIEW_HEADING}\n{}", splitter.finalize().or(finalized)?.trim_start_matches('\n')))
}
