//! A session's history. Events are append-only, and all user-visible output is derived from them.

mod position;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::position::LogPosition;
use crate::chat::conversation::ConversationRef;
use crate::error::UserError;
use crate::id::{AgentId, ApprovalId, RunId, Seq};
use crate::time::Timestamp;
use crate::workspace::changes::Changes;

/// An event with its sequence number in the session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Recorded)]
pub struct EventRecord {
    pub seq: Seq,
    pub run: Option<RunId>,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Spawned {
        agent: AgentId,
        cwd: String,
    },
    Bound {
        #[serde(rename = "place")]
        conversation: ConversationRef,
    },
    Unbound,
    /// The agent has started, or resumed with its context.
    AgentReady,
    /// The agent's process tree is gone.
    AgentEnded,
    RunQueued {
        text: String,
        #[serde(rename = "by")]
        requester: String,
    },
    /// The author edited a queued prompt.
    RunEdited {
        text: String,
    },
    RunStarted,
    /// Text that the agent accepted into the running turn.
    Steered {
        text: String,
        #[serde(rename = "by")]
        requester: String,
    },
    Text {
        text: String,
    },
    Thought {
        text: String,
    },
    Tool {
        tool: Tool,
    },
    /// Text of the subagent that the tool call with the id `parent` started. It is not part of the answer.
    SubagentText {
        parent: String,
        text: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_thought: bool,
    },
    Plan {
        steps: Vec<PlanStep>,
    },
    Usage {
        usage: Usage,
    },
    #[serde(rename = "approval_asked")]
    ApprovalRequested {
        approval: Approval,
    },
    /// `choice` indexes the approval's choices; none means that it expired or was withdrawn.
    #[serde(rename = "approval_settled")]
    ApprovalResolved {
        id: ApprovalId,
        choice: Option<usize>,
        #[serde(rename = "by")]
        resolved_by: Option<String>,
        /// A free-text answer, instead of a choice.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[serde(rename = "words")]
        text: Option<String>,
    },
    RunEnded {
        outcome: Outcome,
        /// The run completed, but the model refused, its answer was truncated, or the backend denied it a permission. A
        /// notice has given the reason.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        incomplete: bool,
    },
    /// Someone changed an option.
    #[serde(rename = "tuned")]
    OptionChanged {
        text: String,
        #[serde(rename = "by")]
        requester: String,
    },
    /// The run changed files, or an undo did.
    #[serde(rename = "changed")]
    FilesChanged {
        changes: Changes,
    },
    /// The agent sent a file from its workspace.
    File {
        path: String,
        bytes: usize,
        /// For `GET /v1/sessions/{session}/files/{id}`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
    },
    Notice {
        text: String,
        /// Set if the notice reports the result of an undo.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        undo: Option<UndoOutcome>,
    },
    /// The agent's context was dropped by `/new`.
    Reset,
    /// Another agent has taken over, with the conversation so far.
    AgentSwitched {
        from: AgentId,
        agent: AgentId,
        #[serde(rename = "by")]
        requester: String,
    },
    /// `agent` could not take over, so the session has its previous agent again.
    SwitchFailed {
        agent: AgentId,
        #[serde(rename = "fault")]
        error: UserError,
    },
    /// The conversation continues from `position`. Without a run there, this undoes or repeats the last rewind.
    Rewound {
        position: LogPosition,
        #[serde(rename = "by")]
        requester: String,
    },
    /// The session began with the conversation that another had at `position`.
    Forked {
        position: LogPosition,
    },
    /// The last event, unless the session is reopened. It has an error if the session could not be initialized.
    Closed {
        #[serde(rename = "fault")]
        error: Option<UserError>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UndoOutcome {
    Applied,
    Failed,
}

impl Event {
    pub fn from_notice(text: impl Into<String>) -> Self {
        Self::Notice { text: text.into(), undo: None }
    }
}

/// How the notice begins that records a request which `/acp permissions` answered.
pub const AUTO_ALLOWED_PREFIX: &str = "Allowed by `/acp permissions allow`";
pub const SANDBOX_ALLOWED_PREFIX: &str = "Allowed by `/acp permissions auto`";
/// It begins the notice of every request that a rule allowed.
pub const ALLOWED_PREFIX: &str = "Allowed by ";
pub const AUTO_DENIED_PREFIX: &str = "Denied by `/acp permissions deny`";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Cancelled,
    Failed {
        #[serde(rename = "fault")]
        error: UserError,
    },
}

impl Outcome {
    pub fn state(&self) -> RunState {
        match self {
            Self::Completed => RunState::Completed,
            Self::Cancelled => RunState::Cancelled,
            Self::Failed { .. } => RunState::Failed,
        }
    }
}

/// The current state of a tool call. Each update repeats all fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tool {
    pub id: String,
    pub title: String,
    pub status: Progress,
    #[serde(flatten)]
    pub details: ToolDetails,
}

impl Tool {
    /// For a call whose title is unknown.
    pub const DEFAULT_TITLE: &str = "Tool call";
}

/// What a tool call ran, and its result, as far as the agent reports them. The middle of a long text is omitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ToolDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// For a call without a command: its diff, or its arguments as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// For a subagent's call, the id of the call that started the subagent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlanStep {
    pub text: String,
    pub status: Progress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    InProgress,
    Completed,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

impl Progress {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }

    pub fn get_icon(self) -> &'static str {
        match self {
            Self::Pending => "○",
            Self::InProgress => "▸",
            Self::Completed => "✓",
            Self::Failed => "✗",
        }
    }
}

/// How much of the agent's context window is used, in tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub used: u64,
    pub size: u64,
    /// The total for the session so far, as the agent reports it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    pub amount: f64,
    pub currency: String,
}

/// A request that waits for a user's decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: ApprovalId,
    /// The agent's own label, which is not verified. `subject` is what would really happen.
    pub title: String,
    #[serde(rename = "subject")]
    pub payload: Option<ApprovalPayload>,
    pub choices: Vec<Choice>,
    /// Set for a question that is not a permission request: how to answer it with text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Approval {
    /// Only a user may allow such a request: no blanket rule covers it.
    pub fn is_for_host(&self) -> bool {
        matches!(self.payload, Some(ApprovalPayload::Host(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", content = "text", rename_all = "snake_case")]
#[schema(as = Subject)]
pub enum ApprovalPayload {
    Command(String),
    /// A unified diff.
    Diff(String),
    /// Any other input, as the agent gave it.
    Input(String),
    /// The `HOST:PORT` that the agent's sandbox is asked to connect to.
    Host(String),
}

impl ApprovalPayload {
    pub fn text(&self) -> &str {
        let (Self::Command(text) | Self::Diff(text) | Self::Input(text) | Self::Host(text)) = self;
        text
    }

    /// Returns `true` if `title` is this payload's text, without the `# name: value` lines of any further fields. Some
    /// agents use a command as its own title.
    pub fn repeats_title(&self, title: &str) -> bool {
        let unquoted = title.strip_prefix('`').and_then(|title| title.strip_suffix('`'));
        let mut remainders = [title].into_iter().chain(unquoted).filter_map(|title| self.text().strip_prefix(title));
        remainders.any(|remainder| remainder.is_empty() || remainder.starts_with("\n# "))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Choice {
    /// The agent's id for it.
    pub id: String,
    pub label: String,
    pub kind: ChoiceKind,
}

impl Choice {
    /// A warning about how far the `choices` that suppress later requests apply, unless their labels limit them to the
    /// session.
    pub fn describe_persistence<'a>(mut choices: impl Iterator<Item = &'a Self>) -> Option<&'static str> {
        let may_persist = |choice: &Self| {
            let label = choice.label.to_lowercase();
            matches!(choice.kind, ChoiceKind::AllowAlways | ChoiceKind::RejectAlways)
                && !["this session", "this conversation"].iter().any(|scope| label.contains(scope))
        };
        choices.any(may_persist).then_some(
            "The agent may save an “always” or “don't ask again” answer in its own settings, where it also applies to other sessions and worktrees.",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChoiceKind {
    AllowOnce,
    AllowAlways,
    RejectOnce,
    RejectAlways,
    /// An answer to a question, which allows nothing.
    Answer,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Completed,
    Failed,
    Cancelled,
}
