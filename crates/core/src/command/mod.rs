//! One grammar for typed text, native slash commands, buttons, the CLI and the API.

mod catalog;
mod compose;
mod help;
mod history;
mod login;
mod members;
mod menu;
mod parse;
mod spec;
mod stop_phrase;
mod suggestion;
mod tokenizer;
mod verdict;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::catalog::{CATALOG, validate_label};
pub use self::compose::{compose_command, format_allow_turn_command, format_choose_command, format_stop_command};
pub use self::help::format_help;
pub use self::history::{ForkCommand, HistoryCommand, RewindCommand};
pub use self::login::LoginCommand;
pub use self::members::{MemberCommand, UserArgument};
pub use self::menu::MenuGroup;
pub(crate) use self::parse::parse_prompt_without_agent;
pub use self::parse::{parse, parse_mention, parse_with_agents};
pub use self::spec::{ArgSpec, CommandSpec};
pub use self::stop_phrase::is_stop_phrase;
pub use self::suggestion::{is_destructive, resembles_agent_name};
pub use self::verdict::parse_typed_decision;
use crate::agent::profile::Permissions;
use crate::agent::strictness::TimeoutKind;
use crate::delegation::DelegationCommand;
use crate::id::{ApprovalId, RunId, ScheduleId};
use crate::provider::HoldCommand;
use crate::pull_request::PullRequestCommand;
use crate::schedule::Change;
use crate::workspace::source::{StartPoint, is_default};

/// A session's key, a unique prefix of the key, or its label. `None` selects the thread's session.
pub type SessionSelector = Option<String>;

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "only one exists per message")]
pub enum Command {
    Spawn(Spawn),
    Steer {
        session: SessionSelector,
        text: String,
    },
    /// With a run, only that run is cancelled, so that an old Stop button cannot hit a later turn.
    Cancel {
        session: SessionSelector,
        run: Option<RunId>,
    },
    Close {
        session: SessionSelector,
    },
    /// Without an id, the session's oldest open approval.
    Answer {
        approval: Option<ApprovalId>,
        decision: ApprovalDecision,
    },
    Sessions,
    Search(String),
    Rename {
        session: SessionSelector,
        title: String,
    },
    /// The period and the groupings, as typed.
    Usage(String),
    Status {
        session: SessionSelector,
    },
    Help,
    /// The help for one command.
    CommandHelp(String),
    /// A session, or an agent to spawn.
    Focus {
        target: SessionSelector,
    },
    Unfocus,
    New,
    Queue(Option<QueueRemoval>),
    Hold {
        session: SessionSelector,
        command: HoldCommand,
    },
    SetOption(OptionChange),
    Check,
    /// Without a session, the one that was last closed in this thread.
    Reopen {
        session: SessionSelector,
    },
    Diff {
        session: SessionSelector,
        scope: Scope,
        /// Only the files at or under this path.
        path: Option<String>,
        run: Option<RunId>,
    },
    Undo {
        run: Option<RunId>,
    },
    Log(LogQuery),
    History {
        session: SessionSelector,
        command: HistoryCommand,
    },
    PullRequest {
        session: SessionSelector,
        command: PullRequestCommand,
    },
    /// A review or a race. A button gives its `number`.
    Delegate {
        session: SessionSelector,
        number: Option<u64>,
        /// For a race in a conversation without a session.
        project: Option<String>,
        command: DelegationCommand,
    },
    AgentCommands,
    /// One of the agent's own sessions; without one, a list of them.
    Resume(Option<String>),
    Schedule(ScheduleCommand),
    Hosts(HostsCommand),
    /// The co-owners of the thread's session.
    Owners(MemberCommand),
    /// The users whom an admin allowed.
    Users(MemberCommand),
    Doctor,
    Login(LoginCommand),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogQuery {
    pub session: SessionSelector,
    pub scope: LogScope,
    /// The 1-based number of one call to show in full, in the last turn of `scope`.
    pub call: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogScope {
    /// The latest turn that has a tool call.
    LatestTurn,
    Turn(u64),
    AllTurns,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostsCommand {
    List,
    /// Without a project, the host is revoked in every project.
    Revoke {
        host: String,
        project: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScheduleCommand {
    List,
    Add(NewSchedule),
    Change(ScheduleId, Change),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewSchedule {
    pub when: String,
    pub zone: Option<String>,
    /// If `None`, the schedule targets this thread's session, if there is one.
    pub new_thread: Option<bool>,
    pub agent: Option<String>,
    pub prompt: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueRemoval {
    /// A 1-based position. It may be omitted if only one prompt is queued.
    One(Option<usize>),
    All,
}

/// A change of a session option. If the value is omitted, a menu is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OptionChange {
    Setting {
        key: Option<String>,
        value: Option<String>,
    },
    Permissions(Option<Permissions>),
    Cwd(String),
    /// A duration of `None` disables the timeout.
    #[serde(rename = "Clock")]
    Timeout(TimeoutKind, Option<Duration>),
    Reset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Turn,
    Session,
    /// The worktree's commits and files, against its base. Without a worktree, the same as `Session`.
    Base,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spawn {
    pub agent: Option<String>,
    pub mode: Mode,
    pub thread: ThreadMode,
    pub project: Option<String>,
    /// If `None`, the project's setting applies.
    pub worktree: Option<bool>,
    /// The revision that the worktree starts from. If `None`, the project's `baseBranch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// If `None`, the worktree's branch is named from the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub start: StartPoint,
    pub cwd: Option<String>,
    pub label: Option<String>,
    /// If `None`, the least loaded eligible node.
    pub node: Option<String>,
    // Later fields are omitted when unset, since a node of an older version rejects unknown ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The turn timeout as typed: a duration, or `off`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// If `None`, the config's default applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Permissions>,
    /// A pull request's number or URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr: Option<String>,
    /// An issue's number or URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<String>,
    pub prompt: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Lasts until it is closed.
    #[default]
    Persistent,
    /// Closes after its first run.
    Oneshot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadMode {
    /// This thread if in one, else a new one.
    #[default]
    Auto,
    Here,
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Verdict)]
pub enum ApprovalDecision {
    /// The agent's "allow once". Never widened to "always".
    Allow,
    /// "Allow once", for this request and all later ones of its turn.
    AllowTurn,
    Deny,
    /// The reason is sent to the agent, as a steer is.
    DenyWithReason(String),
    /// One of the agent's choices, counted from 1.
    Choose(usize),
    /// A free-text answer, for a question that accepts one.
    #[serde(rename = "say")]
    Text(String),
}

impl ApprovalDecision {
    /// A blank `reason` is no reason.
    pub fn deny_with_reason(reason: &str) -> Self {
        if reason.trim().is_empty() { Self::Deny } else { Self::DenyWithReason(reason.trim().into()) }
    }
}
