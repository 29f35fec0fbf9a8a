//! The calls of [`Git`] that create, inspect and remove worktrees.

use std::path::{Path, PathBuf};

use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::workspace::changes::{Worktree, WorktreeCleanup};
use threadbound_core::workspace::setup::{CommandOutcome, CreatedWorktree};
use threadbound_core::workspace::usage::WorktreeContents;

use crate::diff::Diff;
use crate::paths::{encode_file_name, remove_recursively};
use crate::remote::fetch::initialize_clone;
use crate::runner::run_job;
use crate::worktree::{self, CreateOptions, PlanOptions, SetupPlan};
use crate::{Git, working_tree};

impl Git {
    /// Makes `directory` a repository whose remote is `url`. The first worktree's fetch downloads it.
    pub async fn initialize_clone(&self, directory: &Path, url: &str) -> Result<(), UserError> {
        let (directory, url) = (directory.to_owned(), url.to_owned());
        let job = move |runner: &_| initialize_clone(runner, &directory, &url);
        run_job(self.state_directory.join("clone.lock"), self.environment.clone(), job).await
    }

    /// Changes nothing. Also returns the directory in the worktree that corresponds to `cwd`.
    pub async fn plan_worktree(
        &self,
        cwd: &Path,
        parent: &Path,
        key: &str,
        options: PlanOptions,
    ) -> Result<(Worktree, String), UserError> {
        let (cwd, parent, key) = (cwd.to_owned(), parent.to_owned(), key.to_owned());
        // The session does not exist yet, and this name cannot collide with a session's directory.
        let directory = self.state_directory.join(format!("plan.{}", encode_file_name(&key)));
        run_job(directory, self.environment.clone(), move |runner| {
            let plan = worktree::plan_worktree(runner, &cwd, &parent, &key, options);
            remove_recursively(&runner.directory).and(plan)
        })
        .await
    }

    /// Leaves a session's complete worktree as it is. A warm one is adopted, or replaced if it is out of date.
    pub async fn create_worktree(
        &self,
        session: &SessionKey,
        worktree: &Worktree,
        options: CreateOptions,
    ) -> Result<CreatedWorktree, UserError> {
        let worktree = worktree.clone();
        self.run_session_job(session, move |runner| worktree::create_worktree(runner, &worktree, &options)).await
    }

    /// What remains to be run for a worktree that needs setup.
    pub async fn plan_setup(&self, session: &SessionKey) -> Result<SetupPlan, UserError> {
        self.run_session_job(session, worktree::plan_setup).await
    }

    /// Call it once the filter script of [`Self::plan_setup`] has succeeded.
    pub async fn finish_filters(&self, session: &SessionKey) -> Result<(), UserError> {
        self.run_session_job(session, worktree::finish_filters).await
    }

    /// From now on, a change to a file counts as work. Does nothing if setup has ended before.
    pub async fn finish_setup(&self, session: &SessionKey, outcome: CommandOutcome) -> Result<(), UserError> {
        self.run_session_job(session, move |runner| worktree::finish_setup(runner, outcome)).await
    }

    /// The directory stays if it holds anything that no commit does, except setup's files and dependency directories.
    /// Every commit that was made in it stays reachable from a branch.
    pub async fn clean_up_worktree(
        &self,
        session: &SessionKey,
        worktree: &Worktree,
    ) -> Result<WorktreeCleanup, UserError> {
        let worktree = worktree.clone();
        self.run_session_job(session, move |runner| worktree::clean_up_worktree(runner, &worktree)).await
    }

    /// Records the worktree's commit and files as an agent's result, for [`Self::discard_result`].
    pub async fn record_result(&self, session: &SessionKey, worktree: &Worktree) -> Result<(), UserError> {
        let worktree = worktree.clone();
        self.run_session_job(session, move |runner| worktree::record_result(runner, &worktree)).await
    }

    /// Lets the next cleanup remove the worktree's files, and returns the last commit that it may drop. Returns `None`
    /// and changes nothing if the worktree differs from its recorded result.
    pub async fn discard_result(&self, session: &SessionKey, worktree: &Worktree) -> Result<Option<String>, UserError> {
        let worktree = worktree.clone();
        self.run_session_job(session, move |runner| worktree::discard_result(runner, &worktree)).await
    }

    /// Repeats the cleanup of the worktree at `root`, unless its session was reopened. `worktree` is `None` if the
    /// session is not in the store. Returns whether the directory was removed.
    pub async fn prune_worktree(
        &self,
        session: &SessionKey,
        root: &Path,
        worktree: Option<Worktree>,
    ) -> Result<bool, UserError> {
        let root = root.to_owned();
        self.run_session_job(session, move |runner| match worktree {
            Some(worktree) => worktree::prune_worktree(runner, &worktree),
            None => {
                let cleanup = worktree::clean_up_worktree(runner, &worktree::describe_orphan(runner, &root)?)?;
                Ok(!cleanup.is_directory_kept)
            }
        })
        .await
    }

    /// The worktrees in `parent`, each with the key of the session that it was created for.
    pub async fn list_worktrees(&self, parent: &Path) -> Vec<(SessionKey, PathBuf)> {
        let parent = std::path::absolute(parent).unwrap_or_else(|_| parent.to_owned());
        tokio::task::spawn_blocking(move || worktree::list_worktree_directories(&parent)).await.unwrap_or_default()
    }

    /// The worktree of `session`, if it was created as a warm one and no session has adopted it.
    pub async fn get_warm_worktree(&self, session: &SessionKey) -> Option<Worktree> {
        let directory = self.get_session_directory(session);
        tokio::task::spawn_blocking(move || worktree::read_warm_worktree(&directory)).await.ok().flatten()
    }

    /// `worktree` is `None` if the session is not in the store.
    pub async fn inspect_worktree(
        &self,
        session: &SessionKey,
        root: &Path,
        worktree: Option<Worktree>,
    ) -> Result<WorktreeContents, UserError> {
        let root = root.to_owned();
        self.run_session_job(session, move |runner| Ok(worktree::inspect_contents(runner, &root, worktree.as_ref())))
            .await
    }

    /// The id of the tree that a commit of all files in the checkout that holds `cwd` would have.
    pub async fn get_working_tree(&self, session: &SessionKey, cwd: &Path) -> Result<String, UserError> {
        let cwd = cwd.to_owned();
        self.run_session_job(session, move |runner| working_tree::compute_working_tree(runner, &cwd)).await
    }

    /// All that the worktree's branch and uncommitted files change in its base. `None` if no file differs.
    pub async fn get_base_diff(&self, session: &SessionKey, worktree: &Worktree) -> Result<Option<Diff>, UserError> {
        let worktree = worktree.clone();
        self.run_session_job(session, move |runner| working_tree::get_base_diff(runner, &worktree)).await
    }
}
