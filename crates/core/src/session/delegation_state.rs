//! The stored state of reviews and races, and the requests that their jobs make to the gateway.

use serde::{Deserialize, Serialize};

use crate::chat::binding::Binding;
use crate::chat::conversation::Destination;
use crate::command::Spawn;
use crate::delegation::{DelegationMessage, Report, Role, RoleKind};
use crate::event::{LogPosition, Outcome};
use crate::id::{AgentId, RunId, SessionKey, UserId};
use crate::request::{Principal, RequestContext};
use crate::run::Prompt;
use crate::time::Timestamp;
use crate::workspace::changes::{Snapshot, Worktree};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DelegationState {
    /// The number of the last review or race.
    pub(super) last_number: u64,
    pub(super) job_count: u64,
    /// Where their messages go while the session has no thread.
    pub(super) destination: Option<Destination>,
    /// The user who is notified when the review ends.
    pub(super) review_user: Option<UserId>,
    pub(super) race_user: Option<UserId>,
    /// The answer of the last reviewer.
    pub(super) findings: Option<String>,
    /// Every reviewer and contender so far. They are deleted with this session.
    pub(super) children: Vec<SessionKey>,
    /// The session was spawned only to give a race a thread.
    pub(super) is_race_host: bool,
    /// Set in a reviewer or a contender.
    pub(super) assignment: Option<Assignment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// The number of the parent's review or race.
    pub(super) number: u64,
    /// A contender's index in the race.
    pub(super) index: usize,
    /// Names the child in its approvals.
    pub(super) name: String,
    /// Where its approvals are posted.
    pub(super) destination: Option<Destination>,
    pub(super) prompt_sent_at: Option<Timestamp>,
    pub(super) duration_ms: u64,
    pub(super) token_count: u64,
    pub(super) outcome: Option<Outcome>,
    pub(super) has_check: bool,
    pub(super) has_user_prompt: bool,
    pub(super) is_report_queued: bool,
    pub(super) is_discarded: bool,
    /// A reviewer has written nothing since its last request was denied.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_silent_since_denial: bool,
}

/// What a new session does in place of a first prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InitialDelegation {
    HostRace { agents: Vec<String>, prompt: String },
    Assignment(Assignment, Box<Prompt>),
}

impl InitialDelegation {
    pub(super) fn get_race_prompt(&self) -> Option<&str> {
        if let Self::HostRace { prompt, .. } = self { Some(prompt) } else { None }
    }
}

/// `id` makes the idempotency key of the job's request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DelegationJob {
    pub(super) id: u64,
    pub(super) kind: DelegationJobKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum DelegationJobKind {
    Spawn(Box<ChildSpawn>),
    Send { target: SessionKey, message: Box<DelegationMessage> },
    Keep { target: SessionKey, requester: Principal, thread: Option<Box<Binding>> },
    Report,
    DiscardResult,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ChildSpawn {
    pub(super) number: u64,
    pub(super) index: usize,
    pub(super) agent: AgentId,
    pub(super) prompt: Prompt,
    pub(super) kind: RoleKind,
}

/// A job of a review or a race, with all its arguments. Each `request` has the same key when the job is repeated.
#[derive(Clone, Debug, PartialEq)]
pub enum DelegationRequest {
    Spawn(Box<ChildPlan>),
    Send {
        request: RequestContext,
        target: SessionKey,
        message: DelegationMessage,
    },
    /// Moves the thread of `transfer` to `target`, and then sends it `message`.
    Keep {
        transfer: Option<Box<RequestContext>>,
        request: RequestContext,
        target: SessionKey,
        message: DelegationMessage,
    },
    Report(Box<ReportPlan>),
    DiscardResult(Worktree),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DelegationResult {
    Spawned(SessionKey),
    /// The last commit of a worktree whose changes were discarded.
    Discarded(String),
}

/// A child session. The gateway plans `spawn` in `cwd` as it would for a user, and the rest then overrides that plan.
#[derive(Clone, Debug, PartialEq)]
pub struct ChildPlan {
    pub request: RequestContext,
    pub spawn: Spawn,
    pub cwd: String,
    /// The gateway adds the diff to a reviewer's.
    pub prompt: Prompt,
    pub role: Role,
    /// Where a contender takes up its parent's conversation.
    pub(crate) position: LogPosition,
    pub(crate) assignment: Assignment,
}

/// A child's report, and what the gateway needs to complete it.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportPlan {
    pub request: RequestContext,
    pub parent: SessionKey,
    pub report: Report,
    /// Its answer is a reviewer's findings.
    pub run: RunId,
    pub cwd: String,
    /// Its diff is a contender's.
    pub diff_range: Option<(Snapshot, Snapshot)>,
    /// Its current files are recorded as the agent's.
    pub worktree: Option<Worktree>,
}
