//! A session's conversation, read from its event log: the hand-off for a new agent, and the list of turns.
//!
//! The log is append-only, so a rewind or a fork is an event that points to an earlier position. A conversation is the
//! [`Segment`]s that a reader visits when it goes backwards and follows those pointers.

mod handoff;
mod listing;
mod page;
mod segment;
#[cfg(test)]
mod tests;
mod turn;

pub use handoff::{HANDOFF_BYTES, HandoffParts};
pub use listing::{MAX_LISTED_TURNS, TurnProblem, format_turn_list};
pub use page::{HistoryQuery, TurnPage, format_turn_part};
pub use segment::Segment;
pub use turn::{PastTurn, TurnCollector};
