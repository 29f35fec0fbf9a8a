//! What a parent session and its reviewer or contender send each other.

use serde::{Deserialize, Serialize};

use super::state::ContenderResult;
use crate::error::UserError;
use crate::id::SessionKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelegationMessage {
    /// To the parent.
    Report(Report),
    /// To the parent, for those who read its events and not a thread.
    Notice(String),
    /// To the child.
    Dismiss(Dismissal),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The number of the review or the race.
    pub number: u64,
    pub child: SessionKey,
    pub content: ReportContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportContent {
    Findings(String),
    ReviewFailed(UserError),
    Result { index: usize, result: ContenderResult },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dismissal {
    /// Cancel the turn or the check, and report.
    Stop,
    /// Become an ordinary session.
    Keep,
    /// Close, and keep a worktree that has changes.
    Close,
    /// Close, and remove the agent's changes.
    Discard,
    Delete,
}
