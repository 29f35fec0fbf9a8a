//! A commit's checks. A check run and a commit status are both a [`Check`].

/// The latest attempt of a check on one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// Unique in the repository. A rerun has a new id.
    pub id: String,
    pub name: String,
    pub state: CheckState,
    /// The check's own description of its result. It may be empty.
    pub summary: String,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    /// Queued, running, or waiting for a user's action.
    Pending,
    Passed,
    /// Includes a timeout.
    Failed,
    /// Finished without a verdict on the code: skipped, neutral or cancelled.
    Skipped,
}
