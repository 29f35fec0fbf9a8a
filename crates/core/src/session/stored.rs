//! The stored forms of a session's pending work. The module that performs each kind of work implements its methods.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::delegation_state::DelegationJob;
use super::stored_handoff::HistoryJob;
use crate::access::principal::Principal;
use crate::agent::form::{Answers, Form};
use crate::chat::conversation::{Content, Destination};
use crate::id::{AgentId, RunId, UserId};
use crate::network::{Endpoint, Host, HostRules};
use crate::provider::Hold;
use crate::time::Timestamp;
use crate::usage::ledger::DayRange;

/// An admin's answer to the turn's latest approval. An agent may respond to one by changing its mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AdminGrant {
    Once,
    Always,
}

/// What the ledger needs in addition to the agent's reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SpendingState {
    /// The size of the context in the running turn, unless the agent has reported that turn's tokens.
    pub(super) context_tokens: u64,
    /// What the last turn was charged for lack of a report.
    pub(super) estimated_tokens: u64,
    /// The requester of the last turn, unless that is the session's owner.
    pub(super) last_requester: Option<Principal>,
}

impl SpendingState {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The progress of the budget check for the first queued run.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum BudgetCheck {
    Requested(RunId, DayRange),
    Passed(RunId),
}

/// The running agent's proxy. The fields that are not stored are reported or read again after a load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct NetworkState {
    pub(super) has_proxy: bool,
    /// The answers of this turn.
    pub(super) approved: Vec<Host>,
    pub(super) denied: Vec<Host>,
    /// Users have been told that `auto` does not apply.
    pub(super) is_auto_suspended: bool,
    #[serde(skip)]
    pub(super) waiting: Vec<Endpoint>,
    #[serde(skip)]
    pub(super) grants: Vec<Host>,
    /// `None` if `grants` may be out of date.
    #[serde(skip)]
    pub(super) grants_read_at: Option<Timestamp>,
    #[serde(skip)]
    pub(super) sent_rules: Option<HostRules>,
}

impl NetworkState {
    pub(super) fn is_unused(&self) -> bool {
        !self.has_proxy && !self.is_auto_suspended
    }
}

/// Who is asked, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ApprovalTarget {
    pub(super) run: Option<RunId>,
    #[serde(rename = "to")]
    pub(super) destination: Option<Destination>,
    pub(super) requester: Principal,
}

/// An approval that its turn's control message shows, or will show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct InlineApproval {
    pub(super) content: Content,
    /// The requester may only deny it.
    pub(super) is_for_admins: bool,
    /// It took the place of an earlier approval.
    pub(super) is_replacement: bool,
}

/// A form whose first field is being asked. Answered fields are removed from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FormProgress {
    pub(super) form: Form,
    pub(super) answers: Answers,
    #[serde(rename = "audience")]
    pub(super) target: ApprovalTarget,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BackgroundJob {
    #[serde(rename = "make_worktree")]
    CreateWorktree,
    Command(CommandJob),
    /// Replaces a job that was abandoned while it ran.
    StopCommands,
    Delegation(DelegationJob),
    #[serde(rename = "before")]
    SnapshotBefore {
        cwd: String,
        #[serde(rename = "moment")]
        started_at: Timestamp,
        /// Not stored: once this is committed, the prompt may have reached the agent.
        #[serde(skip)]
        is_uncommitted: bool,
    },
    /// `notified_user` was told that the turn ended, in a message that can be edited to show the changes.
    #[serde(rename = "after")]
    SnapshotAfter {
        cwd: String,
        run: RunId,
        #[serde(rename = "to")]
        destination: Option<Destination>,
        #[serde(rename = "done")]
        notified_user: Option<UserId>,
        #[serde(default)]
        ended_at: Option<Timestamp>,
    },
    Undo {
        #[serde(rename = "by")]
        requester: String,
    },
    History(HistoryJob),
    Release {
        #[serde(rename = "to")]
        destination: Option<Destination>,
    },
    #[serde(rename = "report")]
    ReportToParent {
        run: RunId,
        #[serde(rename = "ending")]
        outcome_text: String,
    },
}

/// A project's `setupCommand` or `checkCommand`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct CommandJob {
    pub(super) kind: CommandKind,
    /// `None` for a setup that only applies the repository's filters.
    pub(super) command: Option<String>,
    pub(super) number: u64,
    pub(super) started_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CommandKind {
    Setup {
        needs_approval: bool,
    },
    /// `tree` is committed before the command starts.
    Check {
        tree: Option<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ProjectState {
    pub(super) command_count: u64,
    pub(super) reopen_count: u64,
    /// The key and the text of each message that waits for the session's thread.
    pub(super) unposted_statuses: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct OptionQueue {
    #[serde(rename = "waiting")]
    pub(super) pending: VecDeque<PendingOption>,
    /// Set while the first pending option awaits the agent's response.
    pub(super) deadline: Option<Timestamp>,
    /// Each setting's value before it was first changed.
    pub(super) originals: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingOption {
    pub(super) key: String,
    pub(super) value: String,
    pub(super) reason: ChangeReason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ChangeReason {
    Chosen {
        #[serde(rename = "instead_of")]
        previous_value: Option<String>,
    },
    #[serde(rename = "again")]
    Reapply,
    Reset,
}

/// A pending request for the list of the agent's sessions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingListing {
    #[serde(rename = "to")]
    pub(super) destination: Option<Destination>,
    /// Set once the agent has been asked.
    pub(super) deadline: Option<Timestamp>,
}

/// The private part of a hold, and what consecutive holds have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HoldState {
    pub(super) interrupted: Option<InterruptedTurn>,
    /// The run that continues `interrupted`, once it is queued.
    pub(super) continuation: Option<RunId>,
    pub(super) offer: OfferState,
    /// The automatic waits since a turn last completed.
    pub(super) retry_count: usize,
    /// The agents that were at a limit, or that a fallback has tried, since a turn last completed.
    pub(super) tried_agents: BTreeSet<AgentId>,
    /// When each agent's limit resets, where that is known.
    pub(super) reset_times: BTreeMap<AgentId, Timestamp>,
    /// The hold that a switch of agent ended, until a turn has completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) suspended: Option<(Hold, Option<InterruptedTurn>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct InterruptedTurn {
    pub(super) requester: Principal,
    pub(super) destination: Option<Destination>,
    /// Its prompt, if the agent has no record of that.
    pub(super) unseen_prompt: Option<String>,
}

/// The message that offers the ways to end a hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OfferState {
    #[default]
    AwaitingAgents,
    Pending,
    /// With the values that it shows.
    Posted {
        destination: Option<Destination>,
        queued_count: usize,
        resumes_at: Option<Timestamp>,
    },
}
