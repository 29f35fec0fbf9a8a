//! A session's pull request: its state, the rules of its watch, and the texts that pass to and from the forge.

mod command;
mod description;
mod hidden_text;
mod message;
mod operation;
mod prompt;
mod source;
mod state;
mod task;
#[cfg(test)]
mod tests;
mod watch;

pub use self::command::{Proposal, PullRequestAction, PullRequestCommand};
pub use self::description::{History, Record, replace_record};
pub use self::operation::{Author, Operation, OperationError, OperationResult, Push};
pub use self::source::ForgeSource;
pub use self::state::{
    CheckCounts, RequestProgress, Target, TrackedPullRequest, TrackedState, WatchStatus, find_forge_name,
};
pub use self::watch::{MAX_LOG_BYTES, Observation, Watch};
pub(crate) use self::{
    description::escape_summary,
    hidden_text::remove_hidden_text,
    message::format_commit,
    prompt::Fix,
    task::{PendingFix, Publication, Publish, PublishStep, RunningOperation, Task, TaskKind},
};
