//! Worktrees, snapshots, diffs and undo, through the `git` program.
//!
//! Every call may be repeated after a kill at any point. None runs a program that a repository's config names, since
//! agents write to repositories. The calls for one session run one at a time, and none blocks the async thread.

mod diff;
mod history;
mod jobs;
mod paths;
mod publish;
mod remote;
mod repository;
mod rewind;
mod runner;
mod snapshot;
mod undo;
mod working_tree;
mod worktree;
mod worktrees;

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use threadbound_core::error::UserError;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::time::Timestamp;
use threadbound_core::workspace::changes::{Changes, Snapshot, UndoReport, UndoRequest};

pub use self::diff::{DIFF_LIMIT, Diff};
use self::paths::{decode_file_name, encode_file_name, has_matching_descendant, list_directory};
pub use self::publish::BranchLocation;
pub use self::remote::connection::RemoteCredentials;
pub use self::repository::is_in_repository;
use self::runner::{Environment, NETWORK_VARIABLES, Runner, run_job};
pub use self::snapshot::FILE_LIMIT;
use self::snapshot::turn::StartListing;
use self::snapshot::{SnapshotStore, legacy};
pub use self::worktree::{CreateOptions, PlanOptions, SetupPlan};

/// The only variables of the gateway's environment that every git command receives.
const INHERITED_VARIABLES: [&str; 7] =
    ["PATH", "HOME", "XDG_CONFIG_HOME", "TMPDIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];
/// The maximum time for which a stalled file system can delay a prompt.
const LISTING_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct Git {
    state_directory: PathBuf,
    environment: Environment,
}

impl Git {
    /// `state_directory` holds one private directory per session, and is created when it is first needed.
    pub fn new(state_directory: PathBuf, environment: &BTreeMap<String, String>) -> Self {
        let get_variable = |name: &&str| Some(((*name).to_owned(), environment.get(*name)?.clone()));
        Self {
            state_directory: std::path::absolute(&state_directory).unwrap_or(state_directory),
            environment: INHERITED_VARIABLES.iter().chain(&NETWORK_VARIABLES).filter_map(get_variable).collect(),
        }
    }

    /// Starts to read the metadata of a bounded number of paths under `root`, without git and without the session's
    /// lock. If the prompt is sent only after the future resolves, [`Self::snapshot_turn_start`] can attribute even
    /// those edits to these paths that the agent makes before that snapshot is taken.
    pub fn list_turn_start(
        &self,
        session: &SessionKey,
        root: &Path,
        time: Timestamp,
    ) -> impl Future<Output = ()> + use<> {
        let (directory, root) = (self.get_session_directory(session), root.to_owned());
        let deadline = Instant::now() + LISTING_TIMEOUT;
        let task = tokio::task::spawn_blocking(move || {
            let listing = StartListing::read_checkout(&root);
            // After the deadline, the agent may have been running while the listing was read.
            if Instant::now() < deadline
                && let Err(error) = listing.save(&directory, time)
            {
                tracing::warn!(%error, "cannot save the file listing for a turn's start");
            }
        });
        async move { drop(tokio::time::timeout_at(deadline.into(), task).await) }
    }

    /// The checkout that holds `cwd`, as it was at `time`. `previous` is the session's latest snapshot, and all others
    /// but `retained` are removed. Returns `None` if `cwd` is in no checkout that is eligible for snapshots.
    pub async fn snapshot_turn_start(
        &self,
        session: &SessionKey,
        cwd: &Path,
        time: Timestamp,
        previous: Option<Snapshot>,
        retained: Vec<Snapshot>,
    ) -> Result<Option<Snapshot>, UserError> {
        let (git, cwd) = (self.clone(), cwd.to_owned());
        self.run_session_job(session, move |runner| {
            let take_snapshot = || jobs::snapshot_turn_start(runner, &cwd, time, previous, retained);
            git.is_eligible(&cwd).then(take_snapshot).transpose()
        })
        .await
    }

    /// The checkout after `run`, which ended at `time`, and what differs from `before`.
    pub async fn snapshot_turn_end(
        &self,
        session: &SessionKey,
        cwd: &Path,
        run: &RunId,
        before: &Snapshot,
        time: Option<Timestamp>,
    ) -> Result<(Snapshot, Option<Changes>), UserError> {
        let (cwd, run, before) = (cwd.to_owned(), run.clone(), before.clone());
        self.run_session_job(session, move |runner| jobs::snapshot_turn_end(runner, &cwd, &run, &before, time)).await
    }

    /// `None` if no file differs.
    pub async fn get_diff(
        &self,
        session: &SessionKey,
        cwd: &Path,
        before: &Snapshot,
        after: &Snapshot,
    ) -> Result<Option<Diff>, UserError> {
        let (cwd, before, after) = (cwd.to_owned(), before.clone(), after.clone());
        self.run_session_job(session, move |runner| diff::get_diff(runner, &cwd, &before, &after)).await
    }

    /// The diff of an earlier turn, whose snapshots are gone. `None` if it is no longer stored.
    pub async fn get_turn_diff(&self, session: &SessionKey, changes: Changes) -> Result<Option<Diff>, UserError> {
        self.run_session_job(session, move |runner| Ok(diff::read_saved_diff(runner, &changes.before, &changes.after)))
            .await
    }

    /// Undoing the report's changes is a redo. Until the next turn starts, the same request counts as a repeat.
    pub async fn undo(&self, session: &SessionKey, root: &Path, request: UndoRequest) -> Result<UndoReport, UserError> {
        let root = root.to_owned();
        self.run_session_job(session, move |runner| undo::undo_changes(&SnapshotStore::open(runner, &root)?, &request))
            .await
    }

    /// Removes a closed session's snapshots, and keeps only the diff of each of `ranges`.
    pub async fn archive_snapshots(
        &self,
        session: &SessionKey,
        cwd: &Path,
        ranges: Vec<(Snapshot, Snapshot)>,
    ) -> Result<(), UserError> {
        let cwd = cwd.to_owned();
        self.run_session_job(session, move |runner| jobs::archive_snapshots(runner, &cwd, ranges)).await
    }

    /// Removes a session's snapshots and diffs. A kept worktree and its undo backups stay.
    pub async fn erase_session(&self, session: &SessionKey) -> Result<(), UserError> {
        let directory = self.get_session_directory(session);
        if !tokio::task::spawn_blocking(move || directory.exists()).await.unwrap_or(true) {
            return Ok(());
        }
        self.run_session_job(session, jobs::erase_session).await
    }

    /// The sessions that have a directory here, each with whether it still needs [`Self::migrate_session`].
    pub async fn list_sessions(&self) -> Vec<(SessionKey, bool)> {
        let state_directory = self.state_directory.clone();
        let parse_entry = |entry: std::fs::DirEntry| {
            let session = decode_file_name(entry.file_name().to_str()?)?;
            Some((session.as_str().into(), legacy::needs_migration(&entry.path())))
        };
        let list = move || list_directory(&state_directory).filter_map(parse_entry).collect();
        tokio::task::spawn_blocking(list).await.unwrap_or_default()
    }

    /// Whether any path in the session's directory was modified within `period`.
    pub async fn is_session_modified_within(&self, session: &SessionKey, period: Duration) -> bool {
        let directory = self.get_session_directory(session);
        let is_recent = move |_: &Path, metadata: &Metadata| {
            metadata.modified().ok().and_then(|time| time.elapsed().ok()).is_none_or(|age| age < period)
        };
        tokio::task::spawn_blocking(move || has_matching_descendant(&directory, is_recent)).await.unwrap_or(true)
    }

    /// Moves the snapshots of version 0.1.0 out of the user's repository. Every call that needs them does so too.
    pub async fn migrate_session(&self, session: &SessionKey) -> Result<(), UserError> {
        self.run_session_job(session, legacy::migrate_session).await
    }

    /// A checkout that holds the home directory is not eligible: every private file there could appear in a diff.
    fn is_eligible(&self, cwd: &Path) -> bool {
        let home = self.environment.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        repository::find_root(cwd).is_some_and(|root| !home.is_some_and(|home| home.starts_with(root)))
    }

    async fn run_session_job<T: Send + 'static>(
        &self,
        session: &SessionKey,
        job: impl FnOnce(&Runner) -> Result<T, UserError> + Send + 'static,
    ) -> Result<T, UserError> {
        run_job(self.get_session_directory(session), self.environment.clone(), job).await
    }

    fn get_session_directory(&self, session: &SessionKey) -> PathBuf {
        self.state_directory.join(encode_file_name(session.as_str()))
    }
}
