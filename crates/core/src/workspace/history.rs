//! Requests to take a worktree's files from an earlier turn.

use super::changes::Worktree;
use crate::id::{RunId, SessionKey};
use crate::time::Timestamp;

/// Reverts what the later turns, undos and rewinds changed.
#[derive(Clone, Debug, PartialEq)]
pub struct RewindRequest {
    /// The last run to keep.
    pub run: RunId,
    /// Identifies the request, so that a repeat completes the same plan.
    pub requested_at: Timestamp,
    /// Used as the earlier HEAD, if the snapshots do not record it.
    pub base_commit: String,
}

/// Gives `worktree` the commit and the files of another session.
#[derive(Clone, Debug, PartialEq)]
pub struct ForkRequest {
    pub source_session: SessionKey,
    pub source_directory: String,
    /// The run after which the files are taken. `None` for the current files.
    pub run: Option<RunId>,
    pub worktree: Worktree,
}
