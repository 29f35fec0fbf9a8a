//! The watch rules: which checks, comments and conflicts prompt the agent, each exactly once.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::prompt::{Findings, Fix, has_content};
use super::state::{CheckCounts, Target, TrackedPullRequest, WatchStatus};
use crate::forge::{Check, CheckState, Comment, ForgeError, PullRequest};
use crate::text::Redactor;

pub(crate) const MAX_CONSECUTIVE_FIXES: u32 = 3;
/// For each failed check.
pub const MAX_LOG_BYTES: usize = 12 << 10;
/// These keep a prompt below its size limit. The remainder goes into the next prompt.
const MAX_CHECKS_PER_FIX: usize = 20;
const MAX_COMMENT_BYTES_PER_PROMPT: usize = 200 << 10;

/// The poll cursor. It is committed with the prompt that it causes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// The commit that the session last pushed, or that it started from.
    pub(crate) own_head: Option<String>,
    /// The hash of each comment's body when it was passed on, by the comment's key.
    handled_comments: BTreeMap<String, String>,
    /// The ids of the failed checks of `own_head` that were passed on.
    handled_checks: BTreeSet<String>,
    /// The conflict of `own_head` was passed on.
    is_conflict_handled: bool,
    /// The repository has checks, so an empty list means that they have not started.
    expects_checks: bool,
    /// Automatic fixes since a user last acted, or since the pull request last needed none.
    pub(crate) fix_count: u32,
    /// The keys of the comments whose authors are not trusted. Not stored, since anyone can add to them.
    #[serde(skip)]
    ignored_comments: BTreeSet<String>,
    /// The head and base commits that git last compared, and whether they conflict.
    #[serde(skip)]
    compared_commits: Option<(String, String, bool)>,
}

/// The result of one poll.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub pull_request: PullRequest,
    /// A token may be allowed to read the pull request but not its checks.
    pub checks: Result<Vec<Check>, ForgeError>,
    /// By check id, for those of [`Watch::list_new_failures`].
    pub logs: BTreeMap<String, String>,
    pub comments: Vec<Comment>,
    /// The authors of [`Watch::list_new_comments`] who have write access, except the token's own user.
    pub trusted_authors: BTreeSet<String>,
    /// The authors whose access the token may not read. Their comments stay new.
    pub unverified_authors: BTreeMap<String, ForgeError>,
    /// `None` while it is unknown.
    pub has_conflict: Option<bool>,
}

impl Observation {
    /// For a pull request of which nothing else needs to be read.
    pub fn new(pull_request: PullRequest) -> Self {
        let (logs, comments, trusted_authors, unverified_authors) = Default::default();
        Self {
            pull_request,
            checks: Ok(Vec::new()),
            logs,
            comments,
            trusted_authors,
            unverified_authors,
            has_conflict: None,
        }
    }

    /// Why a part of it is missing.
    pub(crate) fn find_error(&self) -> Option<&ForgeError> {
        self.checks.as_ref().err().or(self.unverified_authors.values().next())
    }
}

impl Watch {
    pub fn is_own_head(&self, commit: &str) -> bool {
        self.own_head.as_deref() == Some(commit)
    }

    pub(crate) fn set_own_head(&mut self, commit: &str) {
        if !self.is_own_head(commit) {
            (self.own_head, self.is_conflict_handled) = (Some(commit.to_owned()), false);
            self.handled_checks.clear();
        }
    }

    /// The failed checks of `head_commit` that the agent has not been given. Empty until every check has finished.
    pub fn list_new_failures<'a>(&self, head_commit: &str, checks: &'a [Check]) -> Vec<&'a Check> {
        if !self.is_own_head(head_commit) || checks.iter().any(|check| check.state == CheckState::Pending) {
            return Vec::new();
        }
        let is_new = |check: &&Check| check.state == CheckState::Failed && !self.handled_checks.contains(&check.id);
        checks.iter().filter(is_new).take(MAX_CHECKS_PER_FIX).collect()
    }

    /// The new and edited comments, whose authors must be looked up.
    pub fn list_new_comments<'a>(&self, comments: &'a [Comment]) -> Vec<&'a Comment> {
        let is_new = |comment: &&Comment| {
            let key = comment.format_key();
            !self.ignored_comments.contains(&key)
                && self.handled_comments.get(&key) != Some(&comment.hash_body())
                && has_content(comment)
        };
        comments.iter().filter(is_new).collect()
    }

    /// Whether `pull_request` has a conflict, if its head and base have been compared.
    pub fn get_known_conflict(&self, pull_request: &PullRequest) -> Option<bool> {
        let (head, base, has_conflict) = self.compared_commits.as_ref()?;
        (*head == pull_request.head_commit && *base == pull_request.base_commit).then_some(*has_conflict)
    }

    /// Whether the stored fields are equal.
    pub(crate) fn has_same_cursor(&self, other: &Self) -> bool {
        let get_stored =
            |watch: &Self| Self { ignored_comments: BTreeSet::new(), compared_commits: None, ..watch.clone() };
        get_stored(self) == get_stored(other)
    }

    /// Counts one more automatic fix, unless the limit is reached.
    pub(crate) fn try_count_fix(&mut self) -> bool {
        let is_allowed = self.fix_count < MAX_CONSECUTIVE_FIXES;
        self.fix_count += u32::from(is_allowed);
        is_allowed
    }

    /// Updates `tracked`, and returns the prompt that `observation` calls for. Whatever is not passed on stays new, so
    /// a later poll finds it again. `can_prompt` is `false` while an earlier fix is unfinished.
    pub(crate) fn observe(
        &mut self,
        tracked: &mut TrackedPullRequest,
        target: &Target,
        observation: &Observation,
        can_prompt: bool,
        redactor: &Redactor,
    ) -> Option<Fix> {
        let Observation { pull_request, checks, logs, comments, trusted_authors, unverified_authors, has_conflict } =
            observation;
        let (head, checks) = (&pull_request.head_commit, checks.as_deref().unwrap_or_default());
        let (trusted, untrusted): (Vec<_>, Vec<_>) =
            self.list_new_comments(comments).into_iter().partition(|comment| trusted_authors.contains(&comment.author));
        let untrusted = untrusted.into_iter().filter(|comment| !unverified_authors.contains_key(&comment.author));
        self.ignored_comments.extend(untrusted.map(Comment::format_key));
        self.expects_checks |= !checks.is_empty();
        if let Some(has_conflict) = *has_conflict {
            self.compared_commits = Some((head.clone(), pull_request.base_commit.clone(), has_conflict));
        }
        *tracked = TrackedPullRequest {
            checks: CheckCounts::from_checks(checks),
            has_conflict: has_conflict.unwrap_or(tracked.has_conflict && tracked.head_commit == *head),
            ignored_comment_count: self.ignored_comments.len(),
            ..TrackedPullRequest::new(pull_request, tracked.watch, redactor)
        };
        if !tracked.is_watched() {
            return None;
        }
        if !self.is_own_head(head) {
            tracked.watch = WatchStatus::ForeignPush;
            return None;
        }
        tracked.watch = WatchStatus::On;
        if !can_prompt {
            return None;
        }
        let with_log = |check: &'_ Check| logs.get(&check.id).map(String::as_str);
        let findings = Findings {
            failed_checks: self
                .list_new_failures(head, checks)
                .into_iter()
                .map(|check| (check, with_log(check)))
                .collect(),
            comments: take_within_limit(trusted),
            conflicting_branch: (*has_conflict == Some(true) && !self.is_conflict_handled)
                .then_some(pull_request.base_branch.as_str()),
        };
        if findings.is_empty() {
            let has_passed = tracked.checks.failed + tracked.checks.pending == 0;
            if has_passed && !tracked.has_conflict && !(checks.is_empty() && self.expects_checks) {
                self.fix_count = 0;
            }
            return None;
        }
        if !self.try_count_fix() {
            tracked.watch = WatchStatus::FixLimit;
            return None;
        }
        self.handled_checks.extend(findings.failed_checks.iter().map(|(check, _)| check.id.clone()));
        self.mark_handled(&findings.comments);
        self.is_conflict_handled |= findings.conflicting_branch.is_some();
        Some(findings.build_fix(pull_request.number, target))
    }

    pub(super) fn mark_handled(&mut self, comments: &[&Comment]) {
        self.handled_comments.extend(comments.iter().map(|comment| (comment.format_key(), comment.hash_body())));
    }
}

/// Returns the first comments that fit in one prompt, and at least one.
pub(super) fn take_within_limit(comments: Vec<&Comment>) -> Vec<&Comment> {
    // An allowance for a comment's heading and diff hunk.
    const OVERHEAD_BYTES: usize = 2 << 10;
    let mut byte_count = 0;
    let fits = |comment: &&Comment| {
        let is_first = byte_count == 0;
        byte_count += comment.body.len() + OVERHEAD_BYTES;
        is_first || byte_count <= MAX_COMMENT_BYTES_PER_PROMPT
    };
    comments.into_iter().take_while(fits).collect()
}
