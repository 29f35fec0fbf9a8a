//! The message that shows a pull request's state in the thread.

use super::prompt::format_name;
use super::state::{CheckCounts, Target, TrackedPullRequest, TrackedState, WatchStatus};
use super::watch::MAX_CONSECUTIVE_FIXES;
use crate::text;

const MAX_TITLE_UNITS: usize = 120;
const SHORT_COMMIT_ID_LENGTH: usize = 7;

pub(crate) fn format_commit(commit: &str) -> String {
    text::format_inline_code(commit.get(..SHORT_COMMIT_ID_LENGTH).unwrap_or(commit))
}

impl TrackedPullRequest {
    pub(crate) fn format_heading(&self) -> String {
        let state = match self.state {
            TrackedState::Draft => "a draft",
            TrackedState::Open => "open",
            TrackedState::Merged => "merged",
            TrackedState::Closed => "closed without a merge",
            TrackedState::Deleted => "deleted",
        };
        let title = text::escape_markdown(&text::truncate(&self.title, MAX_TITLE_UNITS));
        format!("🔀 **Pull request #{}** is {state}: {title}\n{}", self.number, self.url)
    }

    pub(crate) fn format_state(&self, target: &Target) -> String {
        let mut lines = vec![self.format_heading()];
        if !self.is_open() {
            return lines.concat();
        }
        let (head, base) = (format_commit(&self.head_commit), format_name(&self.base_branch));
        let conflict = if self.has_conflict { ", with a merge conflict" } else { "" };
        lines.push(format!("**Head** {head} into {base}{conflict}"));
        let CheckCounts { passed, failed, pending } = self.checks;
        let counts = [(failed, "failed"), (pending, "pending"), (passed, "passed")];
        let counts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")).collect();
        lines.extend((!counts.is_empty()).then(|| format!("**Checks** {}", counts.join(", "))));
        lines.extend((self.ignored_comment_count > 0).then(|| {
            let count = text::format_count(self.ignored_comment_count, "comment");
            format!("**Ignored** {count} by users without write access, or by the token's own user")
        }));
        lines.push(format!("**Watch** {}", self.format_watch(target)));
        lines.join("\n")
    }

    /// Completes "The watch is …".
    pub(crate) fn format_watch(&self, target: &Target) -> String {
        match self.watch {
            WatchStatus::Off => "off. `/acp pr watch on` turns it on.".into(),
            WatchStatus::On => "on: failed checks, comments and conflicts go to the agent.".into(),
            WatchStatus::FixLimit => format!(
                "paused after {MAX_CONSECUTIVE_FIXES} consecutive automatic fixes. `/acp pr watch on` resumes it."
            ),
            WatchStatus::ForeignPush => format!(
                "paused, because someone else pushed last. To resume, ask the agent to merge {}, then use `/acp push`.",
                text::format_inline_code(&target.format_tracking_branch(&target.branch))
            ),
        }
    }
}
