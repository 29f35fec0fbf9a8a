//! `/acp turns`, and the errors for a turn number that cannot be used.

use super::turn::PastTurn;
use crate::error::{Code, UserError};
use crate::event::Outcome;
use crate::id::SessionKey;
use crate::text;

pub const MAX_LISTED_TURNS: usize = 15;
const MAX_REQUEST_UNITS: usize = 70;

/// `turns` are those of `session`, newest first.
pub fn format_turn_list(session: &SessionKey, turns: &[PastTurn], has_earlier_turns: bool) -> String {
    if turns.is_empty() {
        return format!("No turn has ended in the current conversation of session `{session}`.");
    }
    let format_line = |turn: &PastTurn| {
        let request = text::escape_markdown(&text::truncate(&turn.request, MAX_REQUEST_UNITS));
        let ending = match turn.outcome {
            Outcome::Completed => "",
            Outcome::Cancelled => " · cancelled",
            Outcome::Failed { .. } => " · failed",
        };
        let changes = turn.output.changes.as_ref();
        let files = changes.map(|changes| format!(" · {}", text::format_count(changes.files, "file")));
        format!("- **{}** {request}{}{ending}\n", turn.run.number(), files.unwrap_or_default())
    };
    let lines: String = turns.iter().rev().map(format_line).collect();
    let heading = if has_earlier_turns { "Latest turns" } else { "Turns" };
    format!(
        "**{heading}** of session `{session}`\n{lines}\n`/acp rewind N` goes back to the end of turn N, and `/acp fork N` \
         continues from there in a new session."
    )
}

/// Why a session cannot be rewound to a turn, or forked from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnProblem {
    Unknown,
    Unfinished,
    NeverStarted,
    Latest,
}

impl TurnProblem {
    pub fn to_error(self, session: &SessionKey, number: u64) -> UserError {
        let cause = match self {
            Self::Unknown => format!("Session `{session}` has no turn {number}."),
            Self::Unfinished => format!("Turn {number} has not ended yet."),
            Self::NeverStarted => format!("Turn {number} was dropped from the queue, and never ran."),
            Self::Latest => format!("Turn {number} is the latest turn, and a rewind keeps the turn that it names."),
        };
        UserError::new(Code::InvalidCommand, cause, "Choose another of the turns that `/acp turns` lists.")
    }
}
