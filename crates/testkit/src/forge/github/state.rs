//! The simulator's data. Commits and branches are in bare repositories.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use threadbound_gateway::core::forge::{CheckState, Permission, Repository};

use crate::forge::checkout::build_git_command;

#[derive(Default)]
pub(super) struct State {
    pub base_url: String,
    /// Another origin, which serves the logs of jobs.
    pub download_url: String,
    pub repositories: Vec<RepositoryState>,
    pub fault_rules: Vec<FaultRule>,
    pub exchanges: Vec<Exchange>,
}

/// A request that the simulator received, and its response.
#[derive(Clone, Debug, Serialize)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub request_body: Value,
    pub has_authorization: bool,
    pub status: u16,
    pub response_body: Value,
    /// Whether a [`Fault`] produced the response.
    pub is_injected: bool,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// Rejects the request with this status and message.
    Error(u16, &'static str),
    /// Rejects the request, and asks for a delay of this many seconds.
    RateLimit(u64),
    /// Applies the request, and responds with status 502.
    LostResponse,
    /// Redirects the request to the download host.
    Redirect,
    /// Responds with this status and body.
    Body(u16, String),
}

pub(super) struct FaultRule {
    /// A substring of `METHOD PATH`.
    pub pattern: String,
    pub fault: Fault,
    pub remaining_count: usize,
}

pub(super) struct RepositoryState {
    pub repository: Repository,
    pub previous_name: Option<String>,
    pub directory: PathBuf,
    pub is_public: bool,
    pub permissions: BTreeMap<String, Permission>,
    /// By number. A deleted one is absent.
    pub issues: BTreeMap<u64, Issue>,
    pub last_number: u64,
    /// An element's id is its index plus 1, here and below.
    pub comments: Vec<Comment>,
    pub checks: Vec<Check>,
}

pub(super) struct Issue {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub pull_request: Option<PullRequest>,
}

#[derive(Clone, Default)]
pub(super) struct PullRequest {
    pub head_branch: String,
    pub head_commit: String,
    /// The owner of the fork that has the head branch.
    pub fork_owner: Option<String>,
    pub base_branch: String,
    pub base_commit: String,
    pub is_draft: bool,
    pub is_merged: bool,
    /// Like GitHub, the simulator computes it after a read finds it unknown.
    pub is_mergeable: Option<bool>,
}

pub(super) struct Comment {
    pub id: u64,
    pub number: u64,
    pub kind: CommentKind,
    pub author: String,
    pub body: String,
    pub created_at: String,
    pub updated_at: String,
}

pub(super) enum CommentKind {
    Conversation,
    Review { state: &'static str },
    Inline { review_id: u64, path: String, line: u64 },
}

pub(super) struct Check {
    pub id: u64,
    pub kind: CheckKind,
    pub commit: String,
    pub name: String,
    pub state: CheckState,
    /// The description of a status, or the log of any other check.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CheckKind {
    Status,
    /// The only job of a workflow run.
    Job,
    /// A check run of an app other than Actions.
    App,
}

impl State {
    #[track_caller]
    pub(super) fn get_repository(&mut self, repository: &Repository) -> &mut RepositoryState {
        self.repositories.iter_mut().find(|state| state.repository == *repository).expect("the repository exists")
    }

    pub(super) fn take_fault(&mut self, request: &str) -> Option<Fault> {
        let is_match = |rule: &&mut FaultRule| rule.remaining_count > 0 && request.contains(&rule.pattern);
        let rule = self.fault_rules.iter_mut().find(is_match)?;
        rule.remaining_count -= 1;
        Some(rule.fault.clone())
    }
}

impl RepositoryState {
    pub(super) fn get_permission(&self, login: &str) -> Permission {
        let default = if self.is_public { Permission::Read } else { Permission::None };
        self.permissions.get(login).copied().unwrap_or(default)
    }

    /// Returns the trimmed stdout, or `None` if git fails.
    pub(super) fn run_git(&self, arguments: &[&str]) -> Option<String> {
        let identity = ["-c", "user.name=GitHub", "-c", "user.email=github@example.org"];
        let output = build_git_command(&self.directory).args(identity).args(arguments).output().expect("git starts");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub(super) fn resolve_branch(&self, branch: &str) -> Option<String> {
        self.run_git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")])
    }

    /// Returns the merged tree, or `None` for a conflict.
    pub(super) fn merge_trees(&self, pull_request: &PullRequest) -> Option<String> {
        self.run_git(&["merge-tree", "--write-tree", &pull_request.base_commit, &pull_request.head_commit])
    }

    pub(super) fn add_issue(
        &mut self,
        author: &str,
        title: &str,
        body: &str,
        pull_request: Option<PullRequest>,
    ) -> u64 {
        self.last_number += 1;
        let number = self.last_number;
        let [author, title, body] = [author, title, body].map(str::to_owned);
        self.issues.insert(number, Issue { number, author, title, body, is_open: true, pull_request });
        self.refresh_pull_requests();
        number
    }

    pub(super) fn add_comment(&mut self, number: u64, kind: CommentKind, author: &str, body: &str) -> u64 {
        let (id, author, body) = (self.comments.len() as u64 + 1, author.to_owned(), body.to_owned());
        self.comments.push(Comment {
            id,
            number,
            kind,
            author,
            body,
            created_at: format_now(),
            updated_at: format_now(),
        });
        id
    }

    pub(super) fn add_check(&mut self, kind: CheckKind, commit: &str, name: &str, state: CheckState, text: &str) {
        let [commit, name, text] = [commit, name, text].map(str::to_owned);
        self.checks.push(Check { id: self.checks.len() as u64 + 1, kind, commit, name, state, text });
    }

    /// Returns the newest check of each name.
    pub(super) fn list_checks(&self, commit: &str, kinds: &[CheckKind]) -> Vec<&Check> {
        let checks = self.checks.iter().filter(|check| check.commit == commit && kinds.contains(&check.kind));
        checks.map(|check| (&check.name, check)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// Applies changes of branches to the open pull requests. One whose head branch was deleted is closed.
    pub(super) fn refresh_pull_requests(&mut self) {
        let mut issues = std::mem::take(&mut self.issues);
        for issue in issues.values_mut().filter(|issue| issue.is_open) {
            let Some(pull_request) = &mut issue.pull_request else { continue };
            let head_commit = match pull_request.fork_owner {
                Some(_) => Some(pull_request.head_commit.clone()),
                None => self.resolve_branch(&pull_request.head_branch),
            };
            let (Some(head_commit), Some(base_commit)) = (head_commit, self.resolve_branch(&pull_request.base_branch))
            else {
                issue.is_open = false;
                continue;
            };
            if head_commit != pull_request.head_commit || base_commit != pull_request.base_commit {
                self.run_git(&["update-ref", &format!("refs/pull/{}/head", issue.number), &head_commit]);
                *pull_request = PullRequest { head_commit, base_commit, is_mergeable: None, ..pull_request.clone() };
            }
        }
        self.issues = issues;
    }
}

pub(super) fn format_now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub(super) fn format_token(login: &str) -> String {
    format!("ghp_0123456789abcdef_{login}")
}

pub(super) fn parse_token(token: &str) -> Option<&str> {
    token.strip_prefix(&format_token(""))
}
