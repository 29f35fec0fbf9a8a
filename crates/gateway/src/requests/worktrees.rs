//! Lists the worktrees on this node's disk, and removes those that hold no work.

use std::path::Path;

use derive_new::new;
use threadbound_core::error::UserError;
use threadbound_core::text::{format_count, format_inline_code};
use threadbound_core::view::SessionState;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::usage::{WorktreeState, WorktreeUsage, format_size};
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct WorktreeInventory {
    store: Store,
    settings: SettingsHandle,
}

impl WorktreeInventory {
    /// Each with its session's record of it, if there is one.
    pub(crate) async fn list(&self) -> Result<Vec<(WorktreeUsage, Option<Worktree>)>, UserError> {
        let (settings, mut worktrees) = (self.settings.get(), Vec::new());
        for (session, root) in settings.git.list_worktrees(settings.workspace.worktree_directory()).await {
            let key = session.clone();
            let (state, worktree) = match self.store.read(move |tx| sessions::get_summary(tx, &key)).await? {
                Some(summary) => {
                    let is_closed = summary.state == SessionState::Closed && !summary.has_process;
                    let worktree = summary.profile.checkout.and_then(|checkout| checkout.worktree);
                    (if is_closed { WorktreeState::Closed } else { WorktreeState::Open }, worktree)
                }
                None => match settings.git.get_warm_worktree(&session).await {
                    Some(worktree) => (WorktreeState::Warm, Some(worktree)),
                    None => (WorktreeState::Orphaned, None),
                },
            };
            // A user may have copied the directory.
            let worktree = worktree.filter(|worktree| Path::new(&worktree.path).file_name() == root.file_name());
            let contents = settings.git.inspect_worktree(&session, &root, worktree.clone()).await?;
            worktrees.push((WorktreeUsage { session, path: root.display().to_string(), state, contents }, worktree));
        }
        Ok(worktrees)
    }

    /// Returns a report in Markdown.
    pub(crate) async fn prune(&self) -> Result<String, UserError> {
        let (git, mut kept_lines) = (self.settings.get().git.clone(), Vec::new());
        let (mut removed_count, mut removed_bytes) = (0, 0);
        for (usage, worktree) in self.list().await? {
            if matches!(usage.state, WorktreeState::Open | WorktreeState::Warm) {
                continue;
            }
            let result = match usage.format_work() {
                Some(work) => Err(work),
                None => match git.prune_worktree(&usage.session, Path::new(&usage.path), worktree).await {
                    Ok(true) => Ok(()),
                    Ok(false) => Err("it changed or was reopened meanwhile".into()),
                    Err(error) => Err(error.cause),
                },
            };
            match result {
                Ok(()) => {
                    (removed_count, removed_bytes) = (removed_count + 1, removed_bytes + usage.contents.size_bytes)
                }
                Err(reason) => kept_lines.push(format!("\n- Kept {}: {reason}", format_inline_code(&usage.path))),
            }
        }
        let removed = format_count(removed_count, "worktree");
        Ok(format!("Removed {removed}, and freed {}.{}", format_size(removed_bytes), kept_lines.concat()))
    }
}
