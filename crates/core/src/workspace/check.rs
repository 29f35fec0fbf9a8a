//! The result of a project's `checkCommand`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text;
use crate::time::Timestamp;

const SHORT_TREE_ID_CHARS: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    pub command: String,
    /// The git tree of the files when the command started, as `git add -A` and `git write-tree` would create it.
    pub tree: String,
    pub passed: bool,
    pub finished_at: Timestamp,
}

impl CheckResult {
    /// Such as `` `npm test` passed on tree `4b825dc642cb` ``.
    pub fn format_summary(&self) -> String {
        let tree = self.tree.get(..SHORT_TREE_ID_CHARS).unwrap_or(&self.tree);
        let outcome = if self.passed { "passed" } else { "failed" };
        format!("{} {outcome} on tree `{tree}`", format_command(&self.command))
    }
}

/// A configured command, on one line.
pub fn format_command(command: &str) -> String {
    text::format_inline_code(&text::truncate(&command.split_whitespace().collect::<Vec<_>>().join(" "), 120))
}
