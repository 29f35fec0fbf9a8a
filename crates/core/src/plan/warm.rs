//! Whether a new session can take over a warm agent, and the directory that this agent runs in.

use crate::id::SessionKey;
use crate::session::SpawnParams;
use crate::workspace::setup::CommandTarget;
use crate::workspace::source::replace_branch_key;

/// A warm worktree's commit is not compared: the session fetches its base, and replaces a worktree that is out of date.
pub fn can_adopt(params: &SpawnParams, warm: &CommandTarget) -> bool {
    let planned_worktree = params.profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref());
    let is_same_directory = match (planned_worktree, &warm.worktree) {
        (None, None) => params.spec.cwd == warm.cwd,
        (Some(planned), Some(prepared)) => {
            (&planned.repository, &planned.source) == (&prepared.repository, &prepared.source)
                && params.spec.cwd.strip_prefix(&planned.path) == warm.cwd.strip_prefix(&prepared.path)
                // A child starts from its parent's commit.
                && params.profile.parent_link.is_none()
        }
        _ => false,
    };
    params.profile.forked_from.is_none() && params.spec.agent == warm.agent && is_same_directory
}

/// Moves the session that was planned under `planned_key` into the directory of `warm`.
pub fn adopt_directory(
    params: &mut SpawnParams,
    planned_key: &SessionKey,
    warm_key: &SessionKey,
    warm: &CommandTarget,
) {
    params.spec.cwd.clone_from(&warm.cwd);
    let planned_worktree = params.profile.checkout.as_mut().and_then(|checkout| checkout.worktree.as_mut());
    if let Some((planned, prepared)) = planned_worktree.zip(warm.worktree.as_ref()) {
        planned.path.clone_from(&prepared.path);
        planned.branch = replace_branch_key(&planned.branch, planned_key.as_str(), warm_key.as_str());
    }
}
