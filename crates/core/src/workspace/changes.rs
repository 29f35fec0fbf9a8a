//! Changes to a repository, and a session's worktree.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::source::{WorktreeSource, is_default};
use crate::text;
use crate::time::Timestamp;

/// The most paths, commits or branches that one list in a message names.
pub const NAME_LIMIT: usize = 10;
const NAME_LENGTH_LIMIT: usize = 120;

/// A directory and a branch that belong to one session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    /// The root of the checkout that it was created from.
    pub repository: String,
    /// The worktree's root directory.
    pub path: String,
    pub branch: String,
    /// The commit that the branch started from. It may be empty or out of date until the base has been fetched.
    pub base: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: WorktreeSource,
    /// The head commit of its merged pull request. That commit and its ancestors are not unmerged work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged_commit: Option<String>,
}

/// An opaque id for the state of every file that git does not ignore.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Snapshot(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub before: Snapshot,
    pub after: Snapshot,
    pub files: usize,
    pub added: u64,
    pub removed: u64,
    /// The first few paths, relative to the root of the checkout.
    pub paths: Vec<String>,
}

/// The first [`NAME_LIMIT`] names of a list, and its length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NameList {
    pub names: Vec<String>,
    pub total_count: usize,
}

impl FromIterator<String> for NameList {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        let mut remaining_names = names.into_iter().fuse();
        let names: Vec<_> = remaining_names.by_ref().take(NAME_LIMIT).collect();
        Self { total_count: names.len() + remaining_names.count(), names }
    }
}

impl fmt::Display for NameList {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> =
            self.names.iter().map(|name| text::format_inline_code(&text::truncate(name, NAME_LENGTH_LIMIT))).collect();
        formatter.write_str(&names.join(", "))?;
        match self.total_count - names.len() {
            0 => Ok(()),
            omitted_count => write!(formatter, " and {omitted_count} more"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct UndoRequest {
    pub changes: Changes,
    /// Used as HEAD before the turn, if the snapshot does not record it.
    pub base_commit: String,
    /// For a snapshot of version 0.1.0, which does not record it.
    pub turn_started_at: Option<Timestamp>,
    /// `changes` are those of an undo.
    pub is_redo: bool,
}

/// What an undo changed, and which of the turn's changes it kept.
#[derive(Clone, Debug, PartialEq)]
pub struct UndoReport {
    pub changes: Changes,
    /// Paths with no earlier copy, or that may hold data which the turn did not produce.
    pub kept_paths: NameList,
    /// Each as its short id and subject.
    pub kept_commits: NameList,
    /// Restored files whose other version is still in git's index.
    pub staged_paths: NameList,
    /// Holds every file that the undo replaced or removed.
    pub backup_directory: Option<String>,
}

impl UndoReport {
    /// Returns one line for each category of kept items.
    pub fn format_details(&self) -> Vec<String> {
        let lists = [
            ("Commits were not reverted, so the files now differ from HEAD", &self.kept_commits),
            ("Staged changes remain in git's index", &self.staged_paths),
            ("Not reverted, because they are not in the snapshot or may contain other data", &self.kept_paths),
        ];
        let lines = lists.into_iter().filter(|(_, list)| list.total_count > 0);
        let backup = self
            .backup_directory
            .as_ref()
            .map(|path| format!("The replaced files are in {}.", text::format_inline_code(path)));
        lines.map(|(label, list)| format!("{label}: {list}.")).chain(backup).collect()
    }
}

/// What was kept of a worktree when its session closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorktreeCleanup {
    pub is_directory_kept: bool,
    /// Files that differ from the last commit, or that git does not track.
    pub uncommitted_count: usize,
    /// The session's own branch comes first, if it is kept.
    pub branches: Vec<KeptBranch>,
    pub stashes: NameList,
    pub repositories: Vec<NestedRepository>,
    /// Holds every file that an undo replaced or removed.
    pub backup_directory: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptBranch {
    pub name: String,
    pub unmerged_count: usize,
}

/// A submodule, or a repository inside a worktree, with commits that none of its remotes has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NestedRepository {
    pub path: String,
    pub unpushed_count: usize,
    /// The branches that hold those commits, and the id of each last commit that no branch holds.
    pub tips: NameList,
}

impl Worktree {
    /// The suffix of a close reply. The cleanup summary replaces it once that is known.
    pub fn format_close_note(&self) -> String {
        let (path, branch) = (text::format_inline_code(&self.path), text::format_inline_code(&self.branch));
        format!(" Any work that is not merged stays in {path}, on branch {branch}.")
    }
}

impl WorktreeCleanup {
    pub fn format_summary(&self, worktree: &Worktree) -> String {
        let format_kept = |subject: String, count, noun| match count {
            0 => format!("{subject} is kept."),
            count => format!("{subject} is kept, with {}.", text::format_count(count, noun)),
        };
        let mut sentences = Vec::new();
        let (named_branches, other_branches) = self.branches.split_at(self.branches.len().min(NAME_LIMIT));
        for KeptBranch { name, unmerged_count } in named_branches {
            sentences.push(format_kept(
                format!("Branch {}", text::format_inline_code(name)),
                *unmerged_count,
                "unmerged commit",
            ));
        }
        if !other_branches.is_empty() {
            sentences.push(format!("{} more are kept: see `git branch --no-merged`.", other_branches.len()));
        }
        if self.is_directory_kept {
            let subject = format!("The worktree {}", text::format_inline_code(&worktree.path));
            sentences.push(format_kept(subject, self.uncommitted_count, "uncommitted file"));
        }
        for NestedRepository { path, unpushed_count, tips } in self.repositories.iter().take(NAME_LIMIT) {
            let commits = text::format_count(*unpushed_count, "unpushed commit");
            sentences
                .push(format!("The repository {} is kept, with {commits} on {tips}.", text::format_inline_code(path)));
        }
        if self.stashes.total_count > 0 {
            sentences.push(format!("Stashed changes are kept: {}.", self.stashes));
        }
        if sentences.is_empty() {
            sentences.push("Its worktree held no work, and is removed.".into());
        }
        if let Some(path) = &self.backup_directory {
            sentences.push(format!("The files that undo replaced are kept in {}.", text::format_inline_code(path)));
        }
        sentences.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_worktree() -> Worktree {
        Worktree { path: "/tree".into(), branch: "threadbound/1".into(), ..Worktree::default() }
    }

    #[test]
    fn name_list_counts_the_names_that_it_omits() {
        let list: NameList = (0..NAME_LIMIT + 2).map(|index| index.to_string()).collect();
        assert!(list.to_string().ends_with("`8`, `9` and 2 more"), "{list}");
    }

    #[test]
    fn summary_claims_no_work_only_if_nothing_is_kept() {
        let summary = WorktreeCleanup::default().format_summary(&build_worktree());
        assert_eq!(summary, "Its worktree held no work, and is removed.");

        let cleanup = WorktreeCleanup { stashes: ["stash@{0}".into()].into_iter().collect(), ..Default::default() };
        assert_eq!(cleanup.format_summary(&build_worktree()), "Stashed changes are kept: `stash@{0}`.");
    }
}
