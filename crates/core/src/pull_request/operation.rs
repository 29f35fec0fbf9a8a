//! The operations on git and on the forge that a session requests. Each may be repeated after a crash.

use std::time::Duration;

use super::description::Record;
use super::state::Target;
use super::watch::{Observation, Watch};
use crate::access::principal::Principal;
use crate::access::users;
use crate::chat::conversation::ConversationRef;
use crate::config::Acp;
use crate::error::UserError;
use crate::forge::{ForgeError, ForgeErrorKind, PullRequest};
use crate::text::remove_invisible;

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "only one exists per session")]
pub enum Operation {
    /// Checks the token's access, and fetches the branch. `target` is `None` before the first push.
    Prepare {
        target: Option<Target>,
    },
    /// Commits the worktree's changes in the session's sandbox, where the repository's hooks run.
    Commit {
        command_number: u64,
        subject: String,
        author: Author,
    },
    Push(Push),
    /// Updates the record of the branch's open pull request. If there is none and `title` is set, opens a draft.
    Describe {
        target: Target,
        title: Option<String>,
        summary: String,
        record: Record,
        thread: Option<ConversationRef>,
    },
    MarkReady {
        target: Target,
        number: u64,
    },
    Merge {
        target: Target,
        number: u64,
        expected_head: String,
    },
    /// Logs are read only if `needs_logs`. `known_head` has been fetched.
    Poll {
        target: Target,
        number: u64,
        known_head: String,
        watch: Box<Watch>,
        needs_logs: bool,
    },
    /// Deletes the merged branch on the forge, unless it has moved from `merged_head`.
    DeleteBranch {
        target: Target,
        merged_head: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    pub target: Target,
    pub commit: String,
    /// The branch is updated only if it still has this value.
    pub expected_head: Option<String>,
    /// The last head that someone else pushed. `commit` must contain it.
    pub foreign_head: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OperationResult {
    Prepared {
        target: Target,
        remote_head: Option<String>,
        default_title: String,
    },
    Committed {
        commit: String,
        tree: String,
    },
    /// `None` if the branch has no open pull request.
    Described(Option<Box<PullRequest>>),
    Observed(Box<Observation>),
    /// The pull request does not exist, but its repository does.
    Deleted,
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OperationError {
    /// The same operation may succeed later. A rate limit gives the minimum delay.
    Transient(UserError, Option<Duration>),
    Permanent(UserError),
}

impl From<UserError> for OperationError {
    fn from(error: UserError) -> Self {
        Self::Permanent(error)
    }
}

impl From<ForgeError> for OperationError {
    fn from(error: ForgeError) -> Self {
        match error.kind {
            ForgeErrorKind::RateLimited(delay) => Self::Transient(error.into(), Some(delay)),
            ForgeErrorKind::Unavailable => Self::Transient(error.into(), None),
            _ => Self::Permanent(error.into()),
        }
    }
}

impl From<OperationError> for UserError {
    fn from(error: OperationError) -> Self {
        let (OperationError::Transient(error, _) | OperationError::Permanent(error)) = error;
        error
    }
}

/// A commit's author and committer.
#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub name: String,
    pub email: String,
    /// The operator has no entry in `acp.users`, so git's own identity applies if it has one.
    pub prefers_git_config: bool,
}

impl Author {
    pub(crate) fn from_principal(acp: &Acp, principal: &Principal) -> Self {
        let user = users::find_user(acp, &principal.id()).map(|(_, user)| user);
        let account = principal.id().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        let display_name = remove_invisible(users::get_display_name(acp, principal)).replace(['<', '>', '\n'], " ");
        // Git rejects a name that consists of punctuation.
        let display_name = if display_name.contains(char::is_alphanumeric) { display_name.trim() } else { &account };
        Self {
            name: user.and_then(|user| user.git_name.clone()).unwrap_or_else(|| display_name.to_owned()),
            email: user
                .and_then(|user| user.git_email.clone())
                .unwrap_or_else(|| format!("{account}@threadbound.invalid")),
            prefers_git_config: user.is_none() && principal.identity.is_none(),
        }
    }
}
