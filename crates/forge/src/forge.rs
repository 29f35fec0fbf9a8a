//! The interface of a forge.

use async_trait::async_trait;
use threadbound_core::forge::{
    Check, Comment, Endpoint, ForgeError, Issue, MergeMethod, NewPullRequest, Permission, PullRequest,
    PullRequestUpdate, Repository, RepositoryInfo,
};

pub type Result<T> = std::result::Result<T, ForgeError>;

/// An implementation only translates: it does not retry, and decides nothing. A list is complete, or the call fails.
#[async_trait]
pub trait Forge: Send + Sync {
    fn endpoint(&self) -> &Endpoint;

    /// Returns the login of the token's user.
    async fn get_current_user(&self) -> Result<String>;

    async fn get_repository(&self, repository: &Repository) -> Result<RepositoryInfo>;

    /// Only `Write` is exact: a reader may get `None`, as does a `login` that does not exist.
    async fn get_permission(&self, repository: &Repository, login: &str) -> Result<Permission>;

    async fn get_issue(&self, repository: &Repository, number: u64) -> Result<Issue>;

    async fn get_pull_request(&self, repository: &Repository, number: u64) -> Result<PullRequest>;

    /// Returns the open pull request whose head is `head_branch` of `repository` itself.
    async fn find_pull_request(&self, repository: &Repository, head_branch: &str) -> Result<Option<PullRequest>>;

    /// Fails with `AlreadyExists` if an open pull request has the same head and base.
    async fn create_pull_request(&self, repository: &Repository, request: &NewPullRequest) -> Result<PullRequest>;

    async fn update_pull_request(&self, repository: &Repository, number: u64, update: &PullRequestUpdate)
    -> Result<()>;

    /// Idempotent.
    async fn set_draft(&self, repository: &Repository, number: u64, is_draft: bool) -> Result<()>;

    /// Fails with `HeadChanged` unless the head is `expected_head`. Succeeds if that commit is already merged.
    async fn merge_pull_request(
        &self,
        repository: &Repository,
        number: u64,
        expected_head: &str,
        method: MergeMethod,
    ) -> Result<()>;

    /// Succeeds if the branch does not exist.
    async fn delete_branch(&self, repository: &Repository, branch: &str) -> Result<()>;

    async fn list_checks(&self, repository: &Repository, commit: &str) -> Result<Vec<Check>>;

    /// Returns at most the last `max_bytes` of the log of a check of `commit`, or `None` if the forge has none.
    async fn get_check_log(
        &self,
        repository: &Repository,
        commit: &str,
        check: &Check,
        max_bytes: usize,
    ) -> Result<Option<String>>;

    /// Returns the conversation of an issue or a pull request, oldest first.
    async fn list_issue_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>>;

    /// Returns a pull request's submitted reviews and their inline comments.
    async fn list_review_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>>;

    /// Returns a pull request's comments of every kind, oldest first.
    async fn list_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>> {
        let mut comments = self.list_issue_comments(repository, number).await?;
        comments.extend(self.list_review_comments(repository, number).await?);
        comments.sort_by_key(|comment| comment.created_at);
        Ok(comments)
    }
}
