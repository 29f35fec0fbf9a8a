//! Where a session pushes, and what it last learned about its pull request.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Acp;
use crate::error::{Code, UserError};
use crate::forge::{Check, CheckState, PullRequest, PullRequestState, Repository};
use crate::text::Redactor;

/// The only branch that the gateway pushes for a session. It is fixed by the first push, or by `--pr`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// A key of `acp.forges`.
    pub forge: String,
    pub repository: Repository,
    /// The git remote whose tracking branches mirror `repository`.
    pub remote: String,
    /// Its name on the forge.
    pub branch: String,
    pub base_branch: String,
    /// The session created the branch on the forge, and so deletes it after the merge.
    pub owns_branch: bool,
    /// `branch` is in another repository, to which the gateway never pushes.
    pub is_fork: bool,
}

impl Target {
    /// The name by which the worktree refers to the fetched `branch`.
    pub fn format_tracking_branch(&self, branch: &str) -> String {
        format!("{}/{branch}", self.remote)
    }
}

/// Returns the key in `acp.forges` of `project`'s forge.
pub fn find_forge_name<'a>(acp: &'a Acp, project: Option<&str>) -> Result<&'a str, UserError> {
    let Some((name, project)) = project.and_then(|name| acp.projects.get_key_value(name)) else {
        let fix = "Spawn with `--project`, and a project that has `forge` set.";
        return Err(UserError::new(Code::InvalidCommand, "Pull requests and issues require a project.", fix));
    };
    project.forge.as_deref().ok_or_else(|| {
        let fix = format!("The operator can set `acp.projects.{name}.forge` to an entry of `acp.forges`.");
        UserError::new(Code::InvalidConfig, format!("The project `{name}` has no forge."), fix)
    })
}

/// A session's pull request, as it was last read from the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrackedPullRequest {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub state: TrackedState,
    pub head_commit: String,
    pub base_branch: String,
    /// Those of `headCommit`.
    pub checks: CheckCounts,
    pub has_conflict: bool,
    pub watch: WatchStatus,
    /// Comments by users without write access, or by the token's own user.
    pub ignored_comment_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrackedState {
    Draft,
    Open,
    Merged,
    Closed,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WatchStatus {
    Off,
    On,
    /// Paused at the limit on consecutive automatic fixes.
    FixLimit,
    /// Paused, because someone else pushed last.
    ForeignPush,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CheckCounts {
    pub passed: usize,
    pub failed: usize,
    pub pending: usize,
}

/// The progress of the pull request commands that users last sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RequestProgress {
    Pending,
    /// The forge is unavailable, and the request will be repeated.
    Retrying(UserError),
    /// The outcome, as Markdown.
    Succeeded(String),
    Failed(UserError),
}

impl TrackedState {
    fn from_pull_request(pull_request: &PullRequest) -> Self {
        match pull_request.state {
            PullRequestState::Open if pull_request.is_draft => Self::Draft,
            PullRequestState::Open => Self::Open,
            PullRequestState::Closed => Self::Closed,
            PullRequestState::Merged => Self::Merged,
        }
    }
}

impl TrackedPullRequest {
    pub(crate) fn new(pull_request: &PullRequest, watch: WatchStatus, redactor: &Redactor) -> Self {
        Self {
            number: pull_request.number,
            url: pull_request.url.clone(),
            title: redactor.redact(&pull_request.title).into_owned(),
            state: TrackedState::from_pull_request(pull_request),
            head_commit: pull_request.head_commit.clone(),
            base_branch: pull_request.base_branch.clone(),
            checks: CheckCounts::default(),
            has_conflict: false,
            watch,
            ignored_comment_count: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, TrackedState::Draft | TrackedState::Open)
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.is_open() && self.watch != WatchStatus::Off
    }
}

impl CheckCounts {
    pub(super) fn from_checks(checks: &[Check]) -> Self {
        let count_checks = |state| checks.iter().filter(|check| check.state == state).count();
        Self {
            passed: count_checks(CheckState::Passed),
            failed: count_checks(CheckState::Failed),
            pending: count_checks(CheckState::Pending),
        }
    }
}
