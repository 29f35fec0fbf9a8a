//! Turns that have ended: their counts over a period, and the files that each changed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::{RunId, SessionKey};
use crate::time::Timestamp;
use crate::workspace::changes::Changes;

/// The turns that ended in one interval. A prompt that was dropped from a queue is not a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TurnCounts {
    /// The start of the interval.
    pub start: Timestamp,
    pub completed: usize,
    pub failed: usize,
    pub cancelled: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndedTurn {
    pub session: SessionKey,
    pub run: RunId,
    /// `completed`, `failed` or `cancelled`.
    pub state: String,
    pub ended_at: Timestamp,
}

/// A turn that changed files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TurnChanges {
    pub run: RunId,
    /// The start of its prompt.
    pub prompt: String,
    pub at: Timestamp,
    pub changes: Changes,
    /// An undo has reverted the changes.
    pub undone: bool,
}
