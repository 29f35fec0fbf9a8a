//! What the gateway knows about a worktree on this disk. It is kept in the session's private directory.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::setup::{CommandOutcome, CreatedWorktree};

use crate::paths::{read_json, remove_recursively, write_json};
use crate::runner::Runner;

const RECORD_FILE: &str = "worktree.json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// Its files may be incomplete, and nothing has run in it.
    Creating,
    /// Only setup has run in it.
    SettingUp,
    #[default]
    Ready,
    /// Its session was closed, and the directory was kept.
    Released,
    /// Its session was reopened in the directory that was kept.
    Reopened,
}

/// Changes whenever a file under a path is written, added or removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub file_count: u64,
    pub size_bytes: u64,
    /// The latest ctime, in seconds and nanoseconds.
    pub changed_at: (i64, i64),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct WorktreeRecord {
    pub phase: Phase,
    pub created: CreatedWorktree,
    /// No session has adopted it yet.
    pub is_warm: bool,
    pub is_managed_clone: bool,
    /// Everything that its files were made from. A warm worktree is adopted only if this is unchanged.
    pub inputs: String,
    /// The repository's filter drivers that have yet to run in the sandbox.
    pub pending_filters: Vec<String>,
    /// The ignored files that were copied from the project's checkout.
    pub copied_paths: Vec<String>,
    pub setup_outcome: CommandOutcome,
    /// The paths that differed from HEAD when setup ended.
    pub setup_files: BTreeMap<String, Fingerprint>,
}

impl WorktreeRecord {
    /// `None` also for a worktree of version 0.1.0.
    pub(super) fn read(runner: &Runner) -> Option<Self> {
        read_json(&runner.directory.join(RECORD_FILE))
    }

    pub(super) fn save(&self, runner: &Runner) -> Result<(), UserError> {
        write_json(&runner.directory.join(RECORD_FILE), self)
    }

    pub(super) fn remove(runner: &Runner) -> Result<(), UserError> {
        remove_recursively(&runner.directory.join(RECORD_FILE))
    }
}

pub(crate) fn list_copied_paths(runner: &Runner) -> Vec<String> {
    WorktreeRecord::read(runner).map(|record| record.copied_paths).unwrap_or_default()
}

/// Needs no lock, since the record is replaced atomically.
pub(crate) fn read_warm_worktree(session_directory: &Path) -> Option<Worktree> {
    let record: WorktreeRecord = read_json(&session_directory.join(RECORD_FILE))?;
    record.is_warm.then_some(record.created.worktree)
}
