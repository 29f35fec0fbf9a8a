//! The worktrees on a gateway's disk, and which of them may be removed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::SessionKey;
use crate::text::format_count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeState {
    /// Its session is open.
    Open,
    /// It is set up for a future session.
    Warm,
    Closed,
    /// Its session is not in the store.
    Orphaned,
}

impl WorktreeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Warm => "warm",
            Self::Closed => "closed",
            Self::Orphaned => "orphaned",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeContents {
    /// `null` if HEAD is detached.
    pub branch: Option<String>,
    pub size_bytes: u64,
    /// Changed, untracked and ignored files, except those that setup made and dependency directories.
    pub uncommitted_count: usize,
    /// Commits that no remote and no user's branch holds, those of submodules included.
    pub unpushed_count: usize,
    /// Why the counts are unknown, or another reason to keep the directory, such as an unfinished rebase.
    pub keep_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeUsage {
    pub session: SessionKey,
    pub path: String,
    pub state: WorktreeState,
    pub contents: WorktreeContents,
}

impl WorktreeUsage {
    pub fn is_prunable(&self) -> bool {
        matches!(self.state, WorktreeState::Closed | WorktreeState::Orphaned) && self.format_work().is_none()
    }

    /// Returns `None` if the worktree holds no work of its own.
    pub fn format_work(&self) -> Option<String> {
        let WorktreeContents { uncommitted_count, unpushed_count, keep_reason, .. } = &self.contents;
        let counts = [(*uncommitted_count, "uncommitted file"), (*unpushed_count, "unpushed commit")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| format_count(count, noun));
        let parts: Vec<_> = counts.chain(keep_reason.clone()).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

pub fn format_size(bytes: u64) -> String {
    match bytes {
        0..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{} MiB", bytes >> 20),
        _ => format!("{:.1} GiB", (bytes >> 20) as f64 / 1024.0),
    }
}
