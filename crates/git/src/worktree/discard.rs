//! Marks an agent's changes in a worktree as disposable, unless anything has changed since the agent finished.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::Worktree;

use super::record::{Fingerprint, WorktreeRecord};
use super::uncommitted::{fingerprint_changed_files, fingerprint_uncommitted_files};
use crate::paths::{read_json, write_json};
use crate::repository::{IsolatedRepository, Repository};
use crate::runner::Runner;

const RESULT_FILE: &str = "result.json";

#[derive(PartialEq, Serialize, Deserialize)]
struct WorktreeState {
    head: String,
    files: BTreeMap<String, Fingerprint>,
}

fn read_state(checkout: &Repository, worktree: &Worktree) -> Result<WorktreeState, UserError> {
    let head = checkout.resolve_revision("HEAD")?.unwrap_or_else(|| worktree.base.clone());
    Ok(WorktreeState { files: fingerprint_changed_files(checkout, &head)?, head })
}

/// A repeat keeps the first record, since a user may have changed a file while the gateway was down.
pub(crate) fn record_result(runner: &Runner, worktree: &Worktree) -> Result<(), UserError> {
    let path = runner.directory.join(RESULT_FILE);
    if path.exists() {
        return Ok(());
    }
    write_json(&path, &read_state(&Repository::find(runner, Path::new(&worktree.path))?, worktree)?)
}

/// Returns the last commit that is disposable, or `None` if the worktree has changed since [`record_result`].
pub(crate) fn discard_result(runner: &Runner, worktree: &Worktree) -> Result<Option<String>, UserError> {
    let (root, result_path) = (Path::new(&worktree.path), runner.directory.join(RESULT_FILE));
    let recorded: Option<WorktreeState> = read_json(&result_path);
    if !root.join(".git").exists() {
        let repository = Repository::find(runner, Path::new(&worktree.repository))?;
        let tip = repository.resolve_revision(&format!("refs/heads/{}", worktree.branch))?;
        return Ok(recorded.map(|state| state.head).or(tip));
    }
    let checkout = Repository::find(runner, root)?;
    let state = read_state(&checkout, worktree)?;
    let is_unchanged = recorded.is_none_or(|recorded| recorded == state);
    let Some(record) = WorktreeRecord::read(runner).filter(|_| is_unchanged) else { return Ok(None) };
    // The cleanup counts every staged file as work.
    IsolatedRepository::create(&checkout, &state.head)?.git(&["read-tree", "--reset", &state.head]).run()?;
    WorktreeRecord { setup_files: fingerprint_uncommitted_files(&checkout, &state.head)?, ..record }.save(runner)?;
    Ok(Some(state.head))
}
