//! The buffer of the open message. It tracks its size incrementally, finds the best split offset, and renders each side
//! of a split with balanced code fences.

use serde::{Deserialize, Serialize};

use super::fence::{Fence, advance_fence};
use super::measure::{grapheme_start, length, prefix};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct MessageBuffer {
    pub(super) max_len: usize,
    /// The block that an earlier message left open.
    inherited: Option<Fence>,
    text: String,
    units: usize,
    /// Where the last line starts. That line has not been applied to `fence` yet.
    line_start: usize,
    fence: Option<Fence>,
    /// An upper bound on what `with_plain_fences` inserts into the code, so that a converted message still fits.
    #[serde(default, skip_serializing_if = "is_zero")]
    escape_units: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The number of backticks in `text[start..]` that follow two others.
fn count_escapes(text: &str, start: usize) -> usize {
    text.as_bytes()[start.saturating_sub(2)..].windows(3).filter(|window| *window == b"```").count()
}

/// The quality of a line's start as a split point, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BreakPoint {
    /// Would lose indentation to a platform's trimming, or separate a table from its header.
    Poor,
    Line,
    Paragraph,
}

impl MessageBuffer {
    pub(super) fn new(max_len: usize) -> Self {
        Self { max_len, inherited: None, text: String::new(), units: 0, line_start: 0, fence: None, escape_units: 0 }
    }

    /// Adds to the last line.
    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.units += length(text);
        if self.in_code() {
            self.escape_units += count_escapes(&self.text, self.text.len() - text.len());
        }
    }

    pub(super) fn end_line(&mut self) {
        let line = &self.text[self.line_start..];
        if advance_fence(&mut self.fence, line, self.max_len) && self.fence.is_none() {
            self.escape_units = self.escape_units.saturating_sub(count_escapes(line, 0));
        }
        self.line_start = self.text.len();
    }

    pub(super) fn push_lines(&mut self, text: &str) {
        for line in text.split_inclusive('\n') {
            self.push(line);
            if line.ends_with('\n') {
                self.end_line();
            }
        }
    }

    pub(super) fn last_line(&self) -> &str {
        &self.text[self.line_start..]
    }

    pub(super) fn previous_line(&self) -> &str {
        self.text[..self.line_start].split_inclusive('\n').next_back().unwrap_or_default()
    }

    pub(super) fn take_line(&mut self) -> String {
        let line = self.text.split_off(self.line_start);
        self.units -= length(&line);
        line
    }

    /// Takes the last line and the one before it, which must be no fence.
    pub(super) fn take_two_lines(&mut self) {
        self.line_start -= self.previous_line().len();
        self.take_line();
    }

    /// The text as it was pushed, after the opening fence of an inherited block.
    pub(super) fn into_source(self) -> String {
        self.inherited.as_ref().map(Fence::format_reopening).unwrap_or_default() + &self.text
    }

    pub(super) fn in_code(&self) -> bool {
        self.fence.is_some()
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// An upper bound on the length of the rendered message.
    pub(super) fn size(&self) -> usize {
        let line = self.last_line();
        let (closing, fence_escapes) = self.fence.as_ref().map_or((0, 0), |fence| match fence.closing_len() {
            closing_len if line.len() < closing_len && line.is_ascii() && fence.may_close(line) => {
                (closing_len - 1 - line.len(), count_escapes(line, 0))
            }
            closing_len => (closing_len, 0),
        });
        self.reopening_len() + self.units + closing + self.escape_units.saturating_sub(fence_escapes)
    }

    fn reopening_len(&self) -> usize {
        self.inherited.as_ref().map_or(0, Fence::reopening_len)
    }

    pub(super) fn finalize_all(&mut self) -> Option<String> {
        self.finalize_at(self.text.len())
    }

    /// Finalizes as much text as fits, up to the best split offset.
    pub(super) fn finalize_prefix(&mut self) -> Option<String> {
        self.finalize_at(self.find_split_offset())
    }

    fn finalize_at(&mut self, offset: usize) -> Option<String> {
        let (message, fence) = self.render(&self.text[..offset]);
        let mut next = Self { inherited: fence.clone(), fence, ..Self::new(self.max_len) };
        next.push_lines(&self.text[offset..]);
        *self = next;
        Some(message).filter(|message| !message.trim().is_empty())
    }

    /// Returns `text` with its code blocks closed and its empty ones removed, and the block that it leaves open.
    fn render(&self, text: &str) -> (String, Option<Fence>) {
        let mut fence = self.inherited.clone();
        let mut message = fence.as_ref().map(Fence::format_reopening).unwrap_or_default();
        // Where the open block's fence and code start in `message`.
        let mut block = (0, message.len());
        let mut reopened = fence.is_some();
        for line in text.split_inclusive('\n') {
            let is_fence = advance_fence(&mut fence, line, self.max_len);
            match &fence {
                Some(_) if is_fence => {
                    block = (message.len(), message.len() + line.len());
                    reopened = false;
                    message.push_str(line);
                }
                Some(open) if !line.ends_with('\n') && open.may_close(line) => {}
                None if is_fence && message[block.1..].trim().is_empty() => message.truncate(block.0),
                None if is_fence && reopened => message.push_str(line.trim_start()),
                _ => message.push_str(line),
            }
        }
        match &fence {
            Some(_) if message[block.1..].trim().is_empty() => message.truncate(block.0),
            Some(open) => {
                let closing = open.format_closing();
                message.extend((!message.ends_with('\n')).then_some('\n'));
                message.push_str(if reopened { closing.trim_start() } else { &closing });
            }
            None => {}
        }
        (message, fence)
    }

    /// Never far from the limit, so that messages are full and each character is read a bounded number of times.
    fn find_split_offset(&self) -> usize {
        let (break_points, closing_len) = self.list_break_points();
        let available_units = self.max_len - self.reopening_len() - closing_len;
        // At most one unit is inserted per two backticks, so two thirds of the room always suffice.
        let end = prefix(&self.text, available_units - self.escape_units.min(available_units.div_ceil(3))).len();
        let break_point = break_points
            .into_iter()
            .filter(|&(_, offset)| offset > end / 4 && offset <= end)
            .map(|(break_point, offset)| {
                (if offset < end / 2 { break_point.min(BreakPoint::Line) } else { break_point }, offset)
            })
            .max();
        break_point
            .map(|(_, offset)| offset)
            .or_else(|| (end / 2 + 1..=end).rev().find(|&offset| self.is_word_start(offset)))
            .or_else(|| Some(grapheme_start(&self.text, end)).filter(|&offset| offset > 0))
            .unwrap_or(end)
    }

    /// The start of every non-blank line, and the maximum length of a closing fence.
    fn list_break_points(&self) -> (Vec<(BreakPoint, usize)>, usize) {
        let mut fence = self.inherited.clone();
        let (mut break_points, mut closing_len, mut offset, mut before) = (Vec::new(), 0, 0, "");
        for line in self.text.split_inclusive('\n') {
            if !line.trim().is_empty() {
                let break_point = match fence {
                    Some(_) => BreakPoint::Line,
                    None if line.starts_with(char::is_whitespace) || before.contains('|') => BreakPoint::Poor,
                    None if before.trim().is_empty() => BreakPoint::Paragraph,
                    None => BreakPoint::Line,
                };
                break_points.push((break_point, offset));
            }
            closing_len = closing_len.max(fence.as_ref().map_or(0, Fence::closing_len));
            advance_fence(&mut fence, line, self.max_len);
            (offset, before) = (offset + line.len(), line);
        }
        (break_points, closing_len.max(self.fence.as_ref().map_or(0, Fence::closing_len)))
    }

    /// Not before a backtick or a tilde, which at the start of a message could become a fence.
    fn is_word_start(&self, offset: usize) -> bool {
        self.text.split_at_checked(offset).is_some_and(|(before, after)| {
            before.ends_with([' ', '\t'])
                && after.starts_with(|c: char| !c.is_whitespace() && c != '`' && c != '~')
                && grapheme_start(&self.text, offset) == offset
        })
    }
}
