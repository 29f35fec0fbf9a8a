//! A session's stored progress in publishing its branch.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::operation::Operation;
use super::state::Target;
use super::watch::Watch;
use crate::access::principal::Principal;
use crate::chat::conversation::Destination;
use crate::id::RunId;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Publication {
    pub(crate) target: Option<Target>,
    /// The last head of the branch that the session did not push.
    pub(crate) foreign_head: Option<String>,
    /// The number and the title of the issue that the session was spawned for.
    pub(crate) issue: Option<(u64, String)>,
    /// The text of that issue, or of the pull request, until a prompt has carried it to the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<String>,
    /// They run in order. Each is stored from before it starts until its result is committed.
    pub(crate) tasks: VecDeque<Task>,
    pub(crate) watch: Watch,
    /// The user who opened the pull request or turned on its watch. Automatic fixes run as this user.
    pub(crate) requester: Option<Principal>,
    /// Where a session without a thread reports.
    pub(crate) reply_to: Option<Destination>,
    pub(crate) fix: Option<PendingFix>,
    pub(crate) is_poll_error_reported: bool,
    /// The pull request is merged, so the session closes once it is idle.
    pub(crate) should_close: bool,
    #[serde(skip)]
    pub(crate) running: Option<RunningOperation>,
    /// `None` if a poll is due.
    #[serde(skip)]
    pub(crate) poll_at: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) poll_failure_count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RunningOperation {
    pub(crate) operation: Operation,
    /// Otherwise it belongs to the first task.
    pub(crate) is_periodic_poll: bool,
}

/// An automatic turn, whose changes are pushed when it completes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingFix {
    pub(crate) run: RunId,
    pub(crate) commit_subject: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) kind: TaskKind,
    /// No user's command waits for it.
    pub(crate) is_automatic: bool,
    /// Consecutive transient failures. Only the first is reported.
    pub(crate) failure_count: u32,
    pub(crate) retry_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskKind {
    Publish(Box<Publish>),
    MarkReady,
    /// `expected_head` is the head that the thread showed when the user asked.
    Merge {
        expected_head: String,
    },
    Refresh,
    DeleteBranch {
        merged_head: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Publish {
    pub(crate) step: PublishStep,
    pub(crate) requester: Principal,
    pub(crate) opens_pull_request: bool,
    /// The commit's subject, and the title of a new pull request. It has a value from the commit step on.
    pub(crate) title: Option<String>,
    pub(crate) summary: String,
    /// The runs up to this number were requested first, and so end before the commit.
    pub(crate) last_run_number: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PublishStep {
    Prepare,
    Commit { command_number: u64, remote_head: Option<String> },
    Push { commit: String, tree: String, remote_head: Option<String> },
    Describe { commit: String, tree: String, has_pushed: bool },
}

impl Publication {
    pub(crate) fn is_unused(&self) -> bool {
        self.target.is_none() && self.tasks.is_empty() && self.issue.is_none()
    }

    pub(crate) fn push_task(&mut self, kind: TaskKind, is_automatic: bool) {
        self.tasks.push_back(Task { kind, is_automatic, failure_count: 0, retry_at: None });
    }

    pub(crate) fn list_publishes(&self) -> impl DoubleEndedIterator<Item = &Publish> {
        self.tasks.iter().filter_map(Task::as_publish)
    }

    pub(crate) fn list_times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.tasks.iter_mut().filter_map(|task| task.retry_at.as_mut()).chain(self.poll_at.as_mut())
    }
}

impl Task {
    pub(crate) fn as_publish(&self) -> Option<&Publish> {
        if let TaskKind::Publish(publish) = &self.kind { Some(publish) } else { None }
    }
}

impl Publish {
    pub(crate) fn new(requester: Principal, title: Option<String>) -> Self {
        let (step, summary) = (PublishStep::Prepare, String::new());
        Self { step, requester, opens_pull_request: false, title, summary, last_run_number: 0 }
    }
}
