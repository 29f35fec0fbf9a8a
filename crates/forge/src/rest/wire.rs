//! The JSON objects of both forges, and their conversion to core's types.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use threadbound_core::forge::{self, CheckState, CommentKind, MergeMethod, Permission, PullRequestState};
use threadbound_core::time::Timestamp;

/// An RFC 3339 time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let time: jiff::Timestamp = String::deserialize(input)?.parse().map_err(D::Error::custom)?;
        Ok(Self(Timestamp::from_millis(time.as_millisecond())))
    }
}

#[derive(Deserialize)]
pub(crate) struct User {
    pub login: String,
}

fn into_login(user: Option<User>) -> String {
    user.map(|user| user.login).unwrap_or_default()
}

#[derive(Deserialize)]
pub(crate) struct Repository {
    full_name: String,
    private: bool,
    visibility: Option<String>,
    #[serde(default)]
    default_branch: String,
    #[serde(default)]
    permissions: RepositoryPermissions,
    #[serde(alias = "allow_merge_commits")]
    allow_merge_commit: Option<bool>,
    allow_squash_merge: Option<bool>,
    #[serde(alias = "allow_rebase")]
    allow_rebase_merge: Option<bool>,
    allow_fast_forward_only_merge: Option<bool>,
    default_merge_style: Option<String>,
}

#[derive(Default, Deserialize)]
struct RepositoryPermissions {
    push: bool,
}

impl Repository {
    pub(crate) fn into_info(self, requested: &forge::Repository) -> forge::RepositoryInfo {
        let methods = [
            (MergeMethod::Merge, "merge", self.allow_merge_commit),
            (MergeMethod::Squash, "squash", self.allow_squash_merge),
            (MergeMethod::Rebase, "rebase", self.allow_rebase_merge),
            (MergeMethod::FastForward, "fast-forward-only", self.allow_fast_forward_only_merge),
        ];
        let mut allowed = methods.into_iter().filter(|(.., is_allowed)| *is_allowed == Some(true));
        let default = allowed.clone().find(|(_, style, _)| self.default_merge_style.as_deref() == Some(*style));
        forge::RepositoryInfo {
            repository: forge::Repository::parse(&self.full_name).unwrap_or_else(|| requested.clone()),
            is_public: !self.private || self.visibility.as_deref() == Some("internal"),
            default_branch: self.default_branch,
            permission: if self.permissions.push { Permission::Write } else { Permission::Read },
            merge_method: default.or(allowed.next()).map_or(MergeMethod::Merge, |(method, ..)| method),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct CollaboratorPermission {
    permission: String,
}

impl CollaboratorPermission {
    pub(crate) fn to_permission(&self) -> Permission {
        parse_permission(&self.permission)
    }
}

pub(crate) fn parse_permission(name: &str) -> Permission {
    match name {
        "write" | "admin" | "owner" => Permission::Write,
        "read" => Permission::Read,
        _ => Permission::None,
    }
}

#[derive(Deserialize)]
pub(crate) struct PullRequest {
    number: u64,
    /// GitHub's GraphQL id.
    #[serde(default)]
    pub node_id: String,
    html_url: String,
    pub title: String,
    body: Option<String>,
    user: Option<User>,
    state: String,
    merged_at: Option<String>,
    #[serde(default)]
    pub draft: bool,
    pub head: Branch,
    base: Branch,
    pub mergeable: Option<bool>,
    /// Only Gitea reports it.
    pub merge_base: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    #[serde(default)]
    pub label: String,
    sha: String,
    repo: Option<RepositoryName>,
}

#[derive(Deserialize)]
struct RepositoryName {
    full_name: String,
}

impl PullRequest {
    /// Compares with the base as the forge names it, which is unaffected by a rename of the repository.
    pub(crate) fn has_own_head(&self, branch: &str) -> bool {
        let [head, base] = [&self.head, &self.base].map(|side| side.repo.as_ref().map(|repo| &repo.full_name));
        self.head.name == branch && head == base
    }

    pub(crate) fn into_pull_request(self, mergeability: forge::Mergeability) -> forge::PullRequest {
        forge::PullRequest {
            number: self.number,
            url: self.html_url,
            title: self.title,
            body: self.body.unwrap_or_default(),
            author: into_login(self.user),
            state: match self.merged_at {
                Some(_) => PullRequestState::Merged,
                None if self.state == "open" => PullRequestState::Open,
                None => PullRequestState::Closed,
            },
            is_draft: self.draft,
            head_branch: self.head.name,
            head_commit: self.head.sha,
            head_repository: self.head.repo.and_then(|repo| forge::Repository::parse(&repo.full_name)),
            base_branch: self.base.name,
            base_commit: self.base.sha,
            mergeability,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Issue {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    state: String,
    pull_request: Option<serde::de::IgnoredAny>,
}

impl From<Issue> for forge::Issue {
    fn from(issue: Issue) -> Self {
        Self {
            number: issue.number,
            url: issue.html_url,
            title: issue.title,
            body: issue.body.unwrap_or_default(),
            author: into_login(issue.user),
            is_open: issue.state == "open",
            is_pull_request: issue.pull_request.is_some(),
        }
    }
}

/// A comment of any kind, or a review.
#[derive(Deserialize)]
pub(crate) struct Comment {
    pub id: u64,
    html_url: String,
    user: Option<User>,
    /// Set by Gitea for a migrated comment, whose `user` is the one who ran the migration.
    #[serde(default)]
    original_author: String,
    body: Option<String>,
    #[serde(alias = "submitted_at")]
    created_at: Option<Time>,
    updated_at: Option<Time>,
    #[serde(flatten)]
    pub review: ReviewFields,
    #[serde(flatten)]
    pub location: LocationFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReviewFields {
    pub state: String,
    pub dismissed: bool,
    pub comments_count: u64,
    pub pull_request_review_id: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct LocationFields {
    path: String,
    diff_hunk: String,
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    pub position: Option<u64>,
    pub original_position: Option<u64>,
}

impl Comment {
    pub(crate) fn into_comment(self, kind: CommentKind) -> forge::Comment {
        let created_at = self.created_at.unwrap_or_default();
        forge::Comment {
            id: self.id,
            kind,
            author: into_login(self.user.filter(|_| self.original_author.is_empty())),
            body: self.body.unwrap_or_default(),
            url: self.html_url,
            created_at: created_at.0,
            updated_at: self.updated_at.unwrap_or(created_at).0,
        }
    }

    pub(crate) fn into_inline_comment(mut self, line: Option<u64>) -> forge::Comment {
        let LocationFields { path, diff_hunk, .. } = std::mem::take(&mut self.location);
        self.into_comment(CommentKind::Inline { path, line, diff_hunk })
    }
}

#[derive(Deserialize)]
pub(crate) struct CombinedStatus {
    pub statuses: Option<Vec<CommitStatus>>,
}

#[derive(Deserialize)]
pub(crate) struct CommitStatus {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl CommitStatus {
    pub(crate) fn into_check(self, commit: &str) -> forge::Check {
        forge::Check {
            // Gitea numbers the statuses of each commit from 1.
            id: format!("status:{commit}:{}", self.id),
            name: self.context,
            state: match self.state.as_str() {
                "success" => CheckState::Passed,
                "failure" | "error" => CheckState::Failed,
                "warning" | "skipped" => CheckState::Skipped,
                _ => CheckState::Pending,
            },
            summary: self.description.unwrap_or_default(),
            url: self.target_url.filter(|url| !url.is_empty()),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct WorkflowRuns {
    pub workflow_runs: Vec<WorkflowRun>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WorkflowRun {
    pub id: u64,
    pub name: Option<String>,
    pub html_url: String,
    pub workflow_id: u64,
    pub check_suite_id: Option<u64>,
    pub event: String,
    pub run_attempt: u64,
    pub status: Option<String>,
    pub conclusion: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Jobs {
    pub jobs: Vec<Job>,
}

#[derive(Deserialize)]
pub(crate) struct Job {
    pub id: u64,
    pub name: String,
    pub html_url: Option<String>,
    pub conclusion: Option<String>,
}
