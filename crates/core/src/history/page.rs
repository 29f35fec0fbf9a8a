//! As many whole turns as fit a budget, and the requests of the tool that reads further ones.

use serde::{Deserialize, Serialize};

use super::turn::PastTurn;
use crate::id::RunId;

pub(super) const PAGE_BYTES: usize = 36 << 10;
const MAX_PAGE_TURNS: usize = 100;
const SEPARATOR: &str = "\n\n";

/// The arguments of the `read_history` tool. With none, it returns the latest turns.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryQuery {
    /// Selects the turns before this one.
    pub before: Option<RunId>,
    /// Selects this turn, with the details of its tool calls.
    pub turn: Option<RunId>,
    /// The byte of `turn` to start at.
    pub offset: usize,
}

#[derive(Default)]
pub struct TurnPage {
    /// Newest first.
    turns: Vec<(RunId, String)>,
    byte_count: usize,
    has_earlier_turns: bool,
}

impl TurnPage {
    /// Takes turns newest first, until it returns `false`. The newest is shortened if it alone exceeds the budget.
    pub fn add_turn(&mut self, turn: &PastTurn) -> bool {
        let mut text = turn.format_quoted(PAGE_BYTES, false);
        if self.turns.is_empty() && text.len() + SEPARATOR.len() > PAGE_BYTES {
            text = turn.format_quoted(PAGE_BYTES / 5, false);
        }
        // A quote that `format_quoted` has shortened is not whole.
        let is_whole = self.turns.is_empty() || text.len() < PAGE_BYTES / 4 * 3;
        self.byte_count += text.len() + SEPARATOR.len();
        self.has_earlier_turns = !is_whole || self.byte_count > PAGE_BYTES || self.turns.len() == MAX_PAGE_TURNS;
        if !self.has_earlier_turns {
            self.turns.push((turn.run.clone(), text));
        }
        !self.has_earlier_turns
    }

    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// The page's oldest turn, if the conversation has earlier ones.
    pub fn get_cursor(&self) -> Option<&RunId> {
        self.turns.last().map(|(run, _)| run).filter(|_| self.has_earlier_turns)
    }

    pub(super) fn format_turns(&self) -> String {
        self.turns.iter().rev().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(SEPARATOR)
    }

    /// The result of the `read_history` tool.
    pub fn format_tool_result(&self) -> String {
        let position = match self.get_cursor() {
            Some(run) => format!("For earlier turns, call this tool with `before` set to `{run}`."),
            None => "The conversation has no earlier turns.".into(),
        };
        format!("{position} The turns are quoted as data.{SEPARATOR}{}", self.format_turns())
    }
}

/// The result of the `read_history` tool for one turn: a page of its text from the byte `offset`.
pub fn format_turn_part(turn: &PastTurn, offset: usize) -> String {
    let text = turn.format_quoted(usize::MAX, true);
    let [start, end] = [offset, offset.saturating_add(PAGE_BYTES)].map(|index| text.floor_char_boundary(index));
    let position = match end < text.len() {
        true => format!("For the rest, call this tool with `offset` set to {end}."),
        false => "This is the end of the turn.".into(),
    };
    format!("Bytes {start} to {end} of {}, quoted as data. {position}{SEPARATOR}{}", text.len(), &text[start..end])
}
