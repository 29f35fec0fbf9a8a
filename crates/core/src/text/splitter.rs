//! Turns a streamed Markdown answer into messages that each fit the platform and render on their own. Every decision
//! is made a character at a time, so the messages do not depend on how the text was chunked.

use serde::{Deserialize, Serialize};

use super::buffer::MessageBuffer;
use super::fence::Fence;
use super::format::Format;
use super::table::Table;

/// A smaller limit leaves no room for code between its fences, and is raised to this.
pub const MIN_MESSAGE_UNITS: usize = 100;
/// A header, its rule and one row. A smaller part of a table moves to the next message.
const MIN_TABLE_ROWS: usize = 3;

/// Holds only the open message, and no finalized ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Splitter {
    #[serde(rename = "page")]
    buffer: MessageBuffer,
    /// Belongs just before the buffer's last line. Kept separately because any further row may change its padding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table: Option<Table>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_native_tables: bool,
}

/// Splits a complete text of threadbound's own into messages.
pub fn split(text: &str, format: Format) -> Vec<String> {
    let mut splitter = Splitter::new(format);
    let mut messages = splitter.push(&format.rewrite_command_prefix(text));
    messages.extend(splitter.finalize());
    messages
}

impl Splitter {
    pub fn new(format: Format) -> Self {
        let buffer = MessageBuffer::new(format.max_len.max(MIN_MESSAGE_UNITS));
        Self { buffer, table: None, has_native_tables: format.native.tables }
    }

    /// Returns the messages that `chunk` finalized. They never change again, and the first replaces the last `preview`.
    pub fn push(&mut self, chunk: &str) -> Vec<String> {
        self.push_limited(chunk, usize::MAX).0
    }

    /// Like [`Self::push`], but stops once `max_messages` are finalized, and then also returns the rest of `chunk`.
    pub fn push_limited<'a>(&mut self, chunk: &'a str, max_messages: usize) -> (Vec<String>, Option<&'a str>) {
        let mut finalized = Vec::new();
        for (offset, character) in chunk.match_indices(|_| true) {
            if finalized.len() >= max_messages {
                return (finalized, Some(&chunk[offset..]));
            }
            self.buffer.push(character);
            if character == "\n" && !self.tabulate_line() {
                self.buffer.end_line();
            }
            while self.buffer.size() + self.table.as_ref().map_or(0, Table::size) > self.buffer.max_len {
                self.split_overflow(&mut finalized);
            }
        }
        (finalized, None)
    }

    /// Removes the text that is in no finalized message, as Markdown that the rest of the stream can be appended to.
    pub fn take_unfinalized(&mut self) -> String {
        let empty_buffer = MessageBuffer::new(self.max_len());
        let (mut buffer, table) = (std::mem::replace(&mut self.buffer, empty_buffer), self.table.take());
        let line = buffer.take_line();
        buffer.into_source() + &table.map(|table| table.format_source()).unwrap_or_default() + &line
    }

    pub fn max_len(&self) -> usize {
        self.buffer.max_len
    }

    /// The open message as it would be finalized now. Returns `None` if it would be blank.
    pub fn preview(&self) -> Option<String> {
        self.clone().finalize()
    }

    /// Finalizes the open message, so that later text starts a new one. An open code block continues there.
    pub fn finalize(&mut self) -> Option<String> {
        if self.buffer.is_blank() && self.table.as_ref().is_none_or(|table| table.row_count() == 0) {
            return None;
        }
        // A table's last row may lack its line break. It stays outside the block if it does not fit inside.
        let mut candidate = self.clone();
        candidate.tabulate_line();
        candidate.flush_rows(usize::MAX);
        if candidate.buffer.size() <= candidate.buffer.max_len {
            *self = candidate;
        } else {
            self.flush_rows(usize::MAX);
        }
        self.buffer.finalize_all()
    }

    /// Moves the last line into a table if it belongs in one. Any other line ends the table.
    fn tabulate_line(&mut self) -> bool {
        let (line, max_len) = (self.buffer.last_line(), self.buffer.max_len);
        if line.is_empty() || self.buffer.in_code() {
            return false;
        }
        if let Some(table) = &mut self.table {
            if let Some(row) = table.parse_row(line).filter(|_| Fence::parse_opening(line, max_len).is_none()) {
                table.push(row);
                self.buffer.take_line();
            } else {
                self.flush_rows(usize::MAX);
                self.table = None;
            }
        } else if Table::may_be_rule(line) {
            self.table = Table::start(self.buffer.previous_line(), line, max_len, self.has_native_tables);
            if self.table.is_some() {
                self.buffer.take_two_lines();
            }
        }
        self.table.is_some()
    }

    /// Writes the table's first `count` rows into the buffer.
    fn flush_rows(&mut self, count: usize) {
        let Some(table) = &mut self.table else { return };
        let block = table.take_block(count, self.buffer.max_len.saturating_sub(self.buffer.size()));
        let line = self.buffer.take_line();
        self.buffer.push_lines(&block);
        self.buffer.push(&line);
    }

    fn split_overflow(&mut self, finalized: &mut Vec<String>) {
        let rows = self.table.as_ref().map_or(0, Table::row_count);
        if rows == 0 {
            return finalized.extend(self.buffer.finalize_prefix());
        }
        let line = self.buffer.take_line();
        let moves_whole_table =
            !self.buffer.is_blank() && (self.buffer.size() >= self.buffer.max_len / 2 || rows <= MIN_TABLE_ROWS);
        if !moves_whole_table {
            // With no partial line, it was the newest row that did not fit.
            self.flush_rows(if line.is_empty() && rows > 1 { rows - 1 } else { rows });
        }
        while self.buffer.size() > self.buffer.max_len {
            finalized.extend(self.buffer.finalize_prefix());
        }
        finalized.extend(self.buffer.finalize_all());
        self.buffer.push(&line);
    }
}
