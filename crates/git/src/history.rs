//! The calls of [`Git`] that take files from an earlier turn.

use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::workspace::changes::{NameList, UndoReport};
use threadbound_core::workspace::history::{ForkRequest, RewindRequest};

use crate::snapshot::SnapshotStore;
use crate::{Git, rewind};

impl Git {
    /// `None` if no file needs to change. [`Self::undo`] of the report's changes reverses it.
    pub async fn rewind(
        &self,
        session: &SessionKey,
        root: &Path,
        request: RewindRequest,
    ) -> Result<Option<UndoReport>, UserError> {
        let root = root.to_owned();
        self.run_session_job(session, move |runner| rewind::rewind_files(&SnapshotStore::open(runner, &root)?, request))
            .await
    }

    /// Call it before the worktree of `fork` is created. Later changes in the original session do not reach the fork.
    pub async fn create_fork_branch(&self, fork: &SessionKey, request: ForkRequest) -> Result<(), UserError> {
        let (fork, source) = (fork.clone(), request.source_session.clone());
        self.run_session_job(&source, move |runner| {
            SnapshotStore::open(runner, Path::new(&request.source_directory))?.create_fork_branch(&fork, &request)
        })
        .await
    }

    /// Call it before any agent runs in the worktree of `fork`. Returns the paths that could not be copied.
    pub async fn copy_fork_files(&self, fork: &SessionKey, request: ForkRequest) -> Result<NameList, UserError> {
        let (fork, source) = (fork.clone(), request.source_session.clone());
        self.run_session_job(&source, move |runner| {
            SnapshotStore::open(runner, Path::new(&request.source_directory))?.copy_fork_files(&fork, &request)
        })
        .await
    }
}
