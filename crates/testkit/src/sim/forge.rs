//! A simulated forge with one repository, and the git operations on its one branch. Calls are lost and delayed, and the
//! gateway is killed around them.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use threadbound_gateway::core::config::{self, ForgeKind, Secret};
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::forge::{
    Check, CheckState, Comment, Endpoint, ForgeError, ForgeErrorKind, Issue, MergeMethod, Mergeability, NewPullRequest,
    Permission, PullRequest, PullRequestState, PullRequestUpdate, Repository, RepositoryInfo,
};
use threadbound_gateway::core::id::SessionKey;
use threadbound_gateway::core::pull_request::{OperationError, Push};
use threadbound_gateway::core::workspace::changes::Worktree;
use threadbound_gateway::forge::{Forge, Result};
use threadbound_gateway::{Branches, SessionBranch};

use super::environment::GatewayRun;
use super::keepers::Machine;

pub(super) const FORGE_NAME: &str = "sim";
pub(super) const WRITER: &str = "writer";

/// It outlives each gateway.
pub(super) struct ForgeState {
    /// A pull request's number is its index plus one.
    pub(super) pull_requests: Vec<PullRequest>,
    pub(super) head: String,
    /// Each with its commit.
    pub(super) checks: Vec<(String, Check)>,
    /// Those of every pull request but the first.
    pub(super) comments: Vec<Comment>,
}

impl ForgeState {
    pub(super) fn new() -> Self {
        let mut state = Self { pull_requests: Vec::new(), head: "c0".into(), checks: Vec::new(), comments: Vec::new() };
        state.add_pull_request(String::new());
        state
    }

    fn add_pull_request(&mut self, body: String) -> PullRequest {
        let pull_request = PullRequest {
            number: self.pull_requests.len() as u64 + 1,
            url: "https://forge.test/pull".into(),
            title: "Title".into(),
            body,
            author: WRITER.into(),
            state: PullRequestState::Open,
            is_draft: true,
            head_branch: "feature".into(),
            head_commit: self.head.clone(),
            head_repository: Repository::parse("acme/shop"),
            base_branch: "main".into(),
            base_commit: "base".into(),
            mergeability: Mergeability::Mergeable,
        };
        self.pull_requests.push(pull_request.clone());
        pull_request
    }

    fn find_open_pull_request(&self) -> Option<PullRequest> {
        self.pull_requests.iter().find(|pull_request| pull_request.state == PullRequestState::Open).cloned()
    }

    fn set_head(&mut self, commit: &str) {
        let id = format!("[check {commit}]");
        let check = Check { summary: id.clone(), id, name: "ci".into(), state: CheckState::Pending, url: None };
        self.checks.push((commit.into(), check));
        self.head = commit.into();
        self.pull_requests.iter_mut().for_each(|pull_request| pull_request.head_commit = commit.into());
    }
}

/// One gateway's connection.
pub(super) struct ForgeClient {
    state: Arc<Mutex<ForgeState>>,
    machine: Arc<Machine>,
    gateway: Arc<GatewayRun>,
    endpoint: Endpoint,
}

pub(super) fn build_forge_config() -> config::Forge {
    let (token, api_base) = (Some(Secret::new("simulated-token")), Some("https://forge.test".into()));
    config::Forge { kind: Some(ForgeKind::Gitea), token, api_base, ..config::Forge::default() }
}

impl ForgeClient {
    pub(super) fn new(state: Arc<Mutex<ForgeState>>, machine: Arc<Machine>, gateway: Arc<GatewayRun>) -> Arc<Self> {
        let endpoint = Endpoint::from_config(FORGE_NAME, &build_forge_config()).unwrap();
        Arc::new(Self { state, machine, gateway, endpoint })
    }

    /// The request or its response may be lost.
    async fn call<T>(&self, apply: impl FnOnce(&mut ForgeState) -> T + Send) -> Result<T> {
        let env = &self.gateway.env;
        let build_error = |kind| ForgeError::new(kind, "The simulated forge failed.", "Try again.");
        env.sleep_random(0..=60).await;
        if !self.gateway.pass_crash_point("before a forge call") || (env.should_inject_fault() && env.roll_percent(20))
        {
            return Err(build_error(ForgeErrorKind::RateLimited(Duration::from_secs(1))));
        }
        let result = apply(&mut self.state.lock().unwrap());
        if !self.gateway.pass_crash_point("after a forge call") || (env.should_inject_fault() && env.roll_percent(20)) {
            return Err(build_error(ForgeErrorKind::Unavailable));
        }
        Ok(result)
    }
}

#[async_trait]
impl Forge for ForgeClient {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn get_current_user(&self) -> Result<String> {
        self.call(|_| "bot".into()).await
    }

    async fn get_repository(&self, repository: &Repository) -> Result<RepositoryInfo> {
        self.call(|_| RepositoryInfo {
            repository: repository.clone(),
            is_public: false,
            default_branch: "main".into(),
            permission: Permission::Write,
            merge_method: MergeMethod::Squash,
        })
        .await
    }

    async fn get_permission(&self, _: &Repository, login: &str) -> Result<Permission> {
        self.call(|_| if login == WRITER { Permission::Write } else { Permission::Read }).await
    }

    async fn get_issue(&self, repository: &Repository, number: u64) -> Result<Issue> {
        let PullRequest { url, title, body, author, .. } = self.get_pull_request(repository, number).await?;
        Ok(Issue { number, url, title, body, author, is_open: true, is_pull_request: true })
    }

    async fn get_pull_request(&self, _: &Repository, number: u64) -> Result<PullRequest> {
        self.call(|state| state.pull_requests[number as usize - 1].clone()).await
    }

    async fn find_pull_request(&self, _: &Repository, _: &str) -> Result<Option<PullRequest>> {
        self.call(|state| state.find_open_pull_request()).await
    }

    /// Unlike a real forge, it accepts a duplicate, which the checker then finds.
    async fn create_pull_request(&self, _: &Repository, request: &NewPullRequest) -> Result<PullRequest> {
        self.call(|state| state.add_pull_request(request.body.clone())).await
    }

    async fn update_pull_request(&self, _: &Repository, number: u64, update: &PullRequestUpdate) -> Result<()> {
        self.call(|state| state.pull_requests[number as usize - 1].body = update.body.clone().unwrap()).await
    }

    async fn set_draft(&self, _: &Repository, number: u64, is_draft: bool) -> Result<()> {
        self.call(|state| state.pull_requests[number as usize - 1].is_draft = is_draft).await
    }

    async fn merge_pull_request(&self, _: &Repository, number: u64, expected_head: &str, _: MergeMethod) -> Result<()> {
        self.call(|state| {
            if state.head != expected_head {
                return Err(ForgeError::new(ForgeErrorKind::HeadChanged, "The head has changed.", "Try again."));
            }
            state.pull_requests[number as usize - 1].state = PullRequestState::Merged;
            Ok(())
        })
        .await?
    }

    async fn delete_branch(&self, _: &Repository, _: &str) -> Result<()> {
        self.call(|_| ()).await
    }

    async fn list_checks(&self, _: &Repository, commit: &str) -> Result<Vec<Check>> {
        let list = |state: &mut ForgeState| {
            state.checks.iter().filter(|(checked, _)| checked == commit).map(|(_, check)| check.clone()).collect()
        };
        self.call(list).await
    }

    async fn get_check_log(&self, _: &Repository, _: &str, _: &Check, _: usize) -> Result<Option<String>> {
        self.call(|_| Some("log".into())).await
    }

    async fn list_issue_comments(&self, _: &Repository, number: u64) -> Result<Vec<Comment>> {
        self.call(|state| if number == 1 { Vec::new() } else { state.comments.clone() }).await
    }

    async fn list_review_comments(&self, _: &Repository, _: u64) -> Result<Vec<Comment>> {
        self.call(|_| Vec::new()).await
    }
}

#[async_trait]
impl Branches for ForgeClient {
    fn uses_worktrees(&self) -> bool {
        false
    }

    async fn read_remote_url(&self, _: &Path, _: &str) -> std::result::Result<Option<String>, UserError> {
        Ok(Some("https://forge.test/acme/shop.git".into()))
    }

    /// Each turn counts as one commit.
    async fn read_tip(&self, _: &SessionKey, _: Option<&Worktree>) -> std::result::Result<(String, String), UserError> {
        Ok((format!("c{}", self.machine.agent_log.lock().unwrap().prompts.len() + 1), "tree".into()))
    }

    async fn fetch(&self, _: &SessionBranch<'_>, _: &str) -> std::result::Result<Option<String>, OperationError> {
        Ok(self.call(|state| Some(state.head.clone())).await?)
    }

    async fn push(&self, _: &SessionBranch<'_>, push: &Push) -> std::result::Result<(), OperationError> {
        let apply = |state: &mut ForgeState| match &state.head {
            head if *head == push.commit => {}
            head if Some(head) == push.expected_head.as_ref() => state.set_head(&push.commit),
            head => self.gateway.env.record_violation(format!("{push:?} found the branch at {head}")),
        };
        Ok(self.call(apply).await?)
    }

    async fn delete(&self, _: &SessionBranch<'_>, _: &str) -> std::result::Result<(), OperationError> {
        self.gateway.env.record_violation("a branch that the session did not create was deleted".into());
        Ok(())
    }

    async fn detect_conflict(
        &self,
        _: &SessionBranch<'_>,
        _: &str,
        _: &str,
    ) -> std::result::Result<Option<bool>, OperationError> {
        Ok(self.call(|_| Some(false)).await?)
    }
}
