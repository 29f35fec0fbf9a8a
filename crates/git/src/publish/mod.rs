//! Fetches from and pushes to a forge, with the gateway's token and without the repository's config.

mod forge_remote;
mod lfs;
mod push;

use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::forge::GitRemote;
use threadbound_core::id::SessionKey;
use threadbound_core::pull_request::{OperationError, Push, Target};
use threadbound_core::workspace::changes::Worktree;

use self::forge_remote::ForgeRemote;
use crate::Git;
use crate::repository::Repository;
use crate::runner::run_job;

/// A session's worktree, and the repository on the forge that it pushes to.
#[derive(Clone, Debug)]
pub struct BranchLocation {
    pub session: SessionKey,
    pub worktree: Worktree,
    pub target: Target,
    pub remote: GitRemote,
}

impl Git {
    /// Returns `None` if the repository that holds `directory` has no such remote.
    pub async fn read_remote_url(&self, directory: &Path, remote: &str) -> Result<Option<String>, UserError> {
        let (directory, key) = (directory.to_owned(), format!("remote.{remote}.url"));
        run_job(self.state_directory.join("remotes.lock"), self.environment.clone(), move |runner| {
            let url =
                Repository::find(runner, &directory)?.git(&["config", "--default=", "--get", &key]).read_text()?;
            Ok(Some(url).filter(|url| !url.is_empty()))
        })
        .await
    }

    /// Returns the commit and the tree of the worktree's branch.
    pub async fn read_branch_tip(
        &self,
        session: &SessionKey,
        worktree: &Worktree,
    ) -> Result<(String, String), UserError> {
        let worktree = worktree.clone();
        self.run_session_job(session, move |runner| {
            let repository = Repository::find(runner, Path::new(&worktree.repository))?;
            let resolve = |revision: String| repository.git(&["rev-parse", "--verify", &revision]).read_text();
            let commit = resolve(format!("refs/heads/{}^{{commit}}", worktree.branch))?;
            Ok((commit.clone(), resolve(format!("{commit}^{{tree}}"))?))
        })
        .await
    }

    /// Updates the tracking branch of `branch`. Returns its commit, or `None` if the forge has no such branch.
    pub async fn fetch_forge_branch(
        &self,
        location: BranchLocation,
        branch: String,
    ) -> Result<Option<String>, OperationError> {
        self.run_forge_job(location, move |remote| remote.fetch_branch(&branch)).await
    }

    /// Succeeds if the branch already contains the commit.
    pub async fn push_forge_branch(&self, location: BranchLocation, push: Push) -> Result<(), OperationError> {
        self.run_forge_job(location, move |remote| push::push_branch(remote, &push)).await
    }

    /// Leaves the branch if it has moved from `expected_head`.
    pub async fn delete_forge_branch(
        &self,
        location: BranchLocation,
        expected_head: String,
    ) -> Result<(), OperationError> {
        self.run_forge_job(location, move |remote| push::delete_branch(remote, &expected_head)).await
    }

    /// Fetches `base_branch`, and returns whether `commit` conflicts with it. `None` if git cannot tell.
    pub async fn detect_conflict(
        &self,
        location: BranchLocation,
        commit: String,
        base_branch: String,
    ) -> Result<Option<bool>, OperationError> {
        self.run_forge_job(location, move |remote| {
            let Some(base) = remote.fetch_branch(&base_branch)? else { return Ok(None) };
            // Only with `--stdin`, from git 2.39, is a conflict not a failure.
            let output = remote.git(&["merge-tree", "--stdin"]).input(format!("{base} {commit}\n")).read_bytes();
            Ok(output.ok().and_then(|output| Some(*output.first()? == b'0')))
        })
        .await
    }

    async fn run_forge_job<T: Send + 'static>(
        &self,
        location: BranchLocation,
        job: impl FnOnce(&ForgeRemote) -> Result<T, OperationError> + Send + 'static,
    ) -> Result<T, OperationError> {
        let session = location.session.clone();
        self.run_session_job(&session, move |runner| {
            let repository = Repository::find(runner, Path::new(&location.worktree.repository))?;
            let remote = ForgeRemote::open(&repository, &location.target, &location.remote)?;
            Ok(job(&remote))
        })
        .await?
    }
}
