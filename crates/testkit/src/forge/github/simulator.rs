//! The simulator's handle, with the controls of [`TestForge`] and those that a real forge does not have.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use threadbound_gateway::core::config::ForgeKind;
use threadbound_gateway::core::forge::{CheckState, Permission, Repository, ReviewVerdict};

use super::api::{self, ApiResponse};
use super::server::{SharedState, build_router};
use super::state::{
    CheckKind, CommentKind, Exchange, Fault, FaultRule, PullRequest, RepositoryState, format_now, format_token,
};
use crate::forge::controls::{BOT, OWNER, READER, Review, TestForge, WRITER};
use crate::test_server::TestServer;

pub struct GitHubSimulator {
    state: SharedState,
    server: TestServer,
    _download_server: TestServer,
    directory: TempDir,
}

impl GitHubSimulator {
    pub fn start() -> Self {
        let state = SharedState::default();
        let [server, download_server] = [(); 2].map(|()| TestServer::start(|_| build_router(state.clone())));
        state.lock().base_url = server.base_url.clone();
        state.lock().download_url = download_server.base_url.clone();
        let directory = tempfile::Builder::new().prefix("github-").tempdir().unwrap();
        Self { state, server, _download_server: download_server, directory }
    }

    /// Applies `fault` to the next `count` requests whose `METHOD PATH` contains `pattern`, such as
    /// `POST /api/v3/repos/owner/shop/pulls` or `git-receive-pack`.
    pub fn inject_fault(&self, pattern: &str, fault: Fault, count: usize) {
        self.state.lock().fault_rules.push(FaultRule { pattern: pattern.to_owned(), fault, remaining_count: count });
    }

    pub fn clear_faults(&self) {
        self.state.lock().fault_rules.clear();
    }

    pub fn list_exchanges(&self) -> Vec<Exchange> {
        self.state.lock().exchanges.clone()
    }

    /// Counts the requests whose `METHOD PATH` contains `pattern`.
    pub fn count_requests(&self, pattern: &str) -> usize {
        let is_match = |exchange: &&Exchange| format!("{} {}", exchange.method, exchange.path).contains(pattern);
        self.state.lock().exchanges.iter().filter(is_match).count()
    }

    /// Returns the path of the bare repository, for inspection or to install a hook.
    pub fn get_git_directory(&self, repository: &Repository) -> PathBuf {
        self.with_repository(repository, |state| state.directory.clone())
    }

    pub fn set_permission(&self, repository: &Repository, login: &str, permission: Permission) {
        self.with_repository(repository, |state| state.permissions.insert(login.to_owned(), permission));
    }

    /// Sets an Actions job, which replaces an earlier one of the same name.
    pub fn set_job(&self, repository: &Repository, commit: &str, name: &str, check_state: CheckState, log: &str) {
        self.with_repository(repository, |state| state.add_check(CheckKind::Job, commit, name, check_state, log));
    }

    /// Sets a check run of an app other than Actions.
    pub fn set_app_check(
        &self,
        repository: &Repository,
        commit: &str,
        name: &str,
        check_state: CheckState,
        text: &str,
    ) {
        self.with_repository(repository, |state| state.add_check(CheckKind::App, commit, name, check_state, text));
    }

    /// Opens a pull request from `head_branch` into `main`, and returns its number. With `is_from_fork`, the branch
    /// moves to a fork that `author` owns, and its commit remains only as `refs/pull/NUMBER/head`.
    pub fn open_pull_request(
        &self,
        repository: &Repository,
        author: &str,
        head_branch: &str,
        is_from_fork: bool,
    ) -> u64 {
        self.with_repository(repository, |state| {
            let pull_request =
                PullRequest { head_branch: head_branch.into(), base_branch: "main".into(), ..PullRequest::default() };
            let number = state.add_issue(author, &format!("Merge {head_branch}"), "", Some(pull_request));
            if is_from_fork {
                state.issues.get_mut(&number).unwrap().pull_request.as_mut().unwrap().fork_owner = Some(author.into());
                state.run_git(&["update-ref", "-d", &format!("refs/heads/{head_branch}")]);
            }
            number
        })
    }

    /// Marks the pull request as ready and merges it, as a user of the web pages would.
    pub fn merge_pull_request(&self, repository: &Repository, number: u64) {
        self.with_repository(repository, |state| {
            state.issues.get_mut(&number).unwrap().pull_request.as_mut().unwrap().is_draft = false;
            let response = api::merge_pull_request(state, number, None);
            assert!(matches!(response, Some(ApiResponse::Json(200, _))), "pull request {number} is not mergeable");
        });
    }

    pub fn delete_pull_request(&self, repository: &Repository, number: u64) {
        self.with_repository(repository, |state| state.issues.remove(&number));
    }

    /// Returns the title and the body of an issue or a pull request.
    pub fn get_description(&self, repository: &Repository, number: u64) -> (String, String) {
        self.with_repository(repository, |state| {
            (state.issues[&number].title.clone(), state.issues[&number].body.clone())
        })
    }

    fn with_repository<T>(&self, repository: &Repository, access: impl FnOnce(&mut RepositoryState) -> T) -> T {
        access(self.state.lock().get_repository(repository))
    }
}

impl TestForge for GitHubSimulator {
    fn kind(&self) -> ForgeKind {
        ForgeKind::GitHub
    }

    fn base_url(&self) -> &str {
        &self.server.base_url
    }

    fn get_token(&self, login: &str) -> String {
        format_token(login)
    }

    fn create_repository(&self, name: &str, is_public: bool) -> Repository {
        let repository = Repository { owner: OWNER.to_owned(), name: name.to_owned() };
        let writers = [OWNER, BOT, WRITER].map(|login| (login.to_owned(), Permission::Write));
        let state = RepositoryState {
            repository: repository.clone(),
            previous_name: None,
            directory: self.directory.path().join(name),
            is_public,
            permissions: writers.into_iter().chain([(READER.to_owned(), Permission::Read)]).collect(),
            issues: Default::default(),
            last_number: 0,
            comments: Vec::new(),
            checks: Vec::new(),
        };
        fs::create_dir(&state.directory).unwrap();
        state.run_git(&["init", "--bare", "--initial-branch", "main"]).expect("git creates a repository");
        self.state.lock().repositories.push(state);
        repository
    }

    fn rename_repository(&self, repository: &Repository, new_name: &str) {
        self.with_repository(repository, |state| {
            state.previous_name = Some(std::mem::replace(&mut state.repository.name, new_name.to_owned()));
        });
    }

    fn set_status(&self, repository: &Repository, commit: &str, name: &str, check_state: CheckState, summary: &str) {
        self.with_repository(repository, |state| {
            state.add_check(CheckKind::Status, commit, name, check_state, summary)
        });
    }

    fn fail_job(&self, repository: &Repository, commit: &str, log: &str) {
        self.set_job(repository, commit, "test", CheckState::Failed, log);
    }

    fn create_issue(&self, repository: &Repository, author: &str, title: &str, body: &str) -> u64 {
        self.with_repository(repository, |state| state.add_issue(author, title, body, None))
    }

    fn add_comment(&self, repository: &Repository, number: u64, author: &str, body: &str) -> u64 {
        self.with_repository(repository, |state| state.add_comment(number, CommentKind::Conversation, author, body))
    }

    fn edit_comment(&self, repository: &Repository, id: u64, body: &str) {
        self.with_repository(repository, |state| {
            let comment = state.comments.iter_mut().find(|comment| comment.id == id).expect("the comment exists");
            (comment.body, comment.updated_at) = (body.to_owned(), format_now());
        });
    }

    fn add_review(&self, repository: &Repository, number: u64, review: Review<'_>) {
        let review_state = match review.verdict {
            Some(ReviewVerdict::Approved) => "APPROVED",
            Some(ReviewVerdict::ChangesRequested) => "CHANGES_REQUESTED",
            Some(ReviewVerdict::Commented) => "COMMENTED",
            Some(ReviewVerdict::Dismissed) => "DISMISSED",
            None => "PENDING",
        };
        self.with_repository(repository, |state| {
            let kind = CommentKind::Review { state: review_state };
            let review_id = state.add_comment(number, kind, review.author, review.body);
            for &(path, line, body) in review.inline_comments {
                let kind = CommentKind::Inline { review_id, path: path.to_owned(), line };
                state.add_comment(number, kind, review.author, body);
            }
        });
    }

    fn close_pull_request(&self, repository: &Repository, number: u64) {
        self.with_repository(repository, |state| state.issues.get_mut(&number).unwrap().is_open = false);
    }

    fn list_pull_requests(&self, repository: &Repository) -> Vec<u64> {
        self.with_repository(repository, |state| {
            state.issues.values().filter(|issue| issue.pull_request.is_some()).map(|issue| issue.number).collect()
        })
    }
}
