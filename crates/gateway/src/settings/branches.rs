//! The git operations behind a pull request. They form a trait so that the crash simulator can run without git.

use std::path::Path;

use async_trait::async_trait;
use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::GitRemote;
use threadbound_core::id::SessionKey;
use threadbound_core::pull_request::{OperationError, Push, Target};
use threadbound_core::workspace::changes::Worktree;
use threadbound_git::{BranchLocation, Git};

/// A session's branch, locally and on the forge.
pub struct SessionBranch<'a> {
    pub session: &'a SessionKey,
    pub worktree: Option<&'a Worktree>,
    pub target: &'a Target,
    pub remote: GitRemote,
}

#[async_trait]
pub trait Branches: Send + Sync {
    /// Whether a session's commits are in a worktree.
    fn uses_worktrees(&self) -> bool;

    async fn read_remote_url(&self, directory: &Path, remote: &str) -> Result<Option<String>, UserError>;

    /// Returns the commit and the tree of the session's local branch.
    async fn read_tip(&self, session: &SessionKey, worktree: Option<&Worktree>) -> Result<(String, String), UserError>;

    /// Returns the commit of the forge's branch `name`, if it exists.
    async fn fetch(&self, branch: &SessionBranch<'_>, name: &str) -> Result<Option<String>, OperationError>;

    async fn push(&self, branch: &SessionBranch<'_>, push: &Push) -> Result<(), OperationError>;

    async fn delete(&self, branch: &SessionBranch<'_>, expected_head: &str) -> Result<(), OperationError>;

    /// Returns `None` if it is unknown.
    async fn detect_conflict(
        &self,
        branch: &SessionBranch<'_>,
        commit: &str,
        base_branch: &str,
    ) -> Result<Option<bool>, OperationError>;
}

#[async_trait]
impl Branches for Git {
    fn uses_worktrees(&self) -> bool {
        true
    }

    async fn read_remote_url(&self, directory: &Path, remote: &str) -> Result<Option<String>, UserError> {
        Git::read_remote_url(self, directory, remote).await
    }

    async fn read_tip(&self, session: &SessionKey, worktree: Option<&Worktree>) -> Result<(String, String), UserError> {
        self.read_branch_tip(session, require_worktree(worktree)?).await
    }

    async fn fetch(&self, branch: &SessionBranch<'_>, name: &str) -> Result<Option<String>, OperationError> {
        self.fetch_forge_branch(branch.to_location()?, name.into()).await
    }

    async fn push(&self, branch: &SessionBranch<'_>, push: &Push) -> Result<(), OperationError> {
        self.push_forge_branch(branch.to_location()?, push.clone()).await
    }

    async fn delete(&self, branch: &SessionBranch<'_>, expected_head: &str) -> Result<(), OperationError> {
        self.delete_forge_branch(branch.to_location()?, expected_head.into()).await
    }

    async fn detect_conflict(
        &self,
        branch: &SessionBranch<'_>,
        commit: &str,
        base_branch: &str,
    ) -> Result<Option<bool>, OperationError> {
        Git::detect_conflict(self, branch.to_location()?, commit.into(), base_branch.into()).await
    }
}

impl SessionBranch<'_> {
    fn to_location(&self) -> Result<BranchLocation, UserError> {
        Ok(BranchLocation {
            session: self.session.clone(),
            worktree: require_worktree(self.worktree)?.clone(),
            target: self.target.clone(),
            remote: self.remote.clone(),
        })
    }
}

pub(crate) fn require_worktree(worktree: Option<&Worktree>) -> Result<&Worktree, UserError> {
    worktree.ok_or_else(|| {
        let cause = "The session has left its worktree, so it has no branch to push.";
        UserError::new(Code::UnsupportedControl, cause, "Spawn a new session with `--pr`.")
    })
}
