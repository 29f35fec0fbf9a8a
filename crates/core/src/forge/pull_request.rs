//! Pull requests and issues. They share one sequence of numbers in a repository.

use super::repository::Repository;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    /// Without the prefix that marks a draft on Gitea.
    pub title: String,
    pub body: String,
    pub author: String,
    pub state: PullRequestState,
    pub is_draft: bool,
    pub head_branch: String,
    pub head_commit: String,
    /// Differs from the base repository for a fork. `None` if the fork was deleted.
    pub head_repository: Option<Repository>,
    pub base_branch: String,
    /// GitHub does not update it on every push to the base branch.
    pub base_commit: String,
    pub mergeability: Mergeability,
}

impl PullRequest {
    pub fn is_from_fork(&self, base_repository: &Repository) -> bool {
        self.head_repository.as_ref() != Some(base_repository)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullRequestState {
    Open,
    /// Closed without a merge.
    Closed,
    Merged,
}

/// Whether the head merges into the base without conflicts. It says nothing about required checks or reviews.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mergeability {
    Mergeable,
    Conflicting,
    /// Gitea reports one value for a conflict, for every draft, and while it computes. Only git can tell them apart.
    PossiblyConflicting,
    /// The forge has not computed it yet.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewPullRequest {
    pub title: String,
    pub body: String,
    pub head_branch: String,
    pub base_branch: String,
    /// Ignored in a GitHub repository whose plan has no drafts.
    pub is_draft: bool,
}

/// `None` leaves a field unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PullRequestUpdate {
    pub title: Option<String>,
    pub body: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    /// Untrusted Markdown.
    pub body: String,
    pub author: String,
    pub is_open: bool,
    pub is_pull_request: bool,
}
