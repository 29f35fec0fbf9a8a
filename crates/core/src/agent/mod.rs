//! The protocol-independent commands and events that a session and its backend exchange.

pub mod capacity;
pub mod form;
pub mod profile;
pub mod strictness;

mod setting_keys;

use serde::{Deserialize, Serialize};

use crate::agent::form::{Answers, Form};
use crate::agent::profile::{SelectOption, Setting, SlashCommand};
use crate::chat::attachment::PromptContent;
use crate::error::UserError;
use crate::event::{ApprovalPayload, Choice, PlanStep, Tool, Usage};
use crate::id::RunId;
use crate::network::{Endpoint, HostRules};
use crate::provider::ProviderFailure;

/// A command from a session to its agent. It is applied only after the effects that contain it are committed.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentCommand {
    Start(StartMode),
    Submit {
        run: RunId,
        mode: SubmitMode,
        content: PromptContent,
    },
    Cancel {
        run: RunId,
    },
    /// If `choice` is `None`, the request is cancelled.
    Answer {
        request: String,
        choice: Option<String>,
    },
    /// If `answers` is `None`, the form is declined.
    RespondToForm {
        request: String,
        answers: Option<Answers>,
    },
    Configure {
        key: String,
        value: String,
    },
    ListSessions,
    /// Sent only after [`AgentEvent::WaitingHosts`]. It takes effect before any prompt of the same commit.
    SetHostRules(HostRules),
    /// The next start resumes the agent-side session with this id.
    SetResumeId(String),
    /// The next start copies the agent-side session with this id, or else creates an empty one.
    SetForkId(String),
    /// Sent only while no agent runs. It sets the agent's context aside, before another agent is started.
    SaveContext,
    /// Sent only while no agent runs. The next start resumes the context that was set aside.
    RestoreContext,
    /// The session is permanently closed.
    DeleteState,
    Close(StopMode),
}

/// Whether a starting agent gets its earlier context back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartMode {
    #[default]
    Resume,
    Fresh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubmitMode {
    Prompt,
    Steer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopMode {
    #[serde(rename = "politely")]
    Graceful,
    #[serde(rename = "at_once")]
    Kill,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AgentEvent {
    /// The connection to the agent is temporarily lost. `CaughtUp` or `Gone` follows.
    Disconnected,
    /// All output from the disconnected period has been reported, and the agent is still running.
    CaughtUp,
    /// If `replayed`, the agent may still be replaying its history.
    Ready {
        capabilities: AgentCapabilities,
        replayed: bool,
    },
    /// The agent has copied the session that `SetForkId` named. It precedes `Ready`.
    ContextForked,
    StartFailed(StartFailure),
    Output(Output),
    Approval(ApprovalRequest),
    Questions(Form),
    Settings(Vec<Setting>),
    /// The agent has this value for a setting now.
    SettingChanged {
        key: String,
        value: String,
    },
    Commands(Vec<SlashCommand>),
    Title(String),
    /// The result of the last `Configure`. An error holds the agent's message.
    Configured(Result<(), String>),
    /// The agent's earlier sessions, newest first, by id and title.
    SessionsListed(Result<Vec<SelectOption>, String>),
    /// The agent no longer needs an answer to this request.
    Withdrawn {
        request: String,
    },
    /// Whether the oldest unanswered steer reached the running turn.
    Steered {
        accepted: bool,
    },
    /// Whether a process that an earlier turn started still runs. The session does not store this, so a backend repeats
    /// it before `CaughtUp`.
    BackgroundProcesses {
        running: bool,
    },
    /// The agent can reach the network only through its proxy, where connections to these hosts wait for new rules. A
    /// backend reports it before `Ready` and before `CaughtUp`, even if it is empty.
    WaitingHosts(Vec<Endpoint>),
    /// A message for users that comes from the backend, not from the agent.
    Notice(String),
    /// The number of tokens that one turn used. It precedes `Done`.
    TokensUsed(u64),
    Done(Result<StopReason, UserError>),
    /// A user ended the agent while the store could not record it. `Gone` follows.
    Stopped,
    Gone(AgentExit),
}

/// An agent's streamed output. It does not affect the session's control flow.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Text(String),
    Thought(String),
    /// The next text belongs to a new message of the agent's.
    MessageBoundary,
    Tool {
        tool: Tool,
        first: bool,
    },
    /// `parent` is the id of the tool call that started the subagent.
    SubagentText {
        parent: String,
        text: String,
        is_thought: bool,
    },
    /// Plain text for users that is not part of the answer. It may arrive outside a turn.
    Notice {
        severity: NoticeSeverity,
        text: String,
    },
    /// An image, audio or other binary content in the answer.
    File {
        name: String,
        bytes: Vec<u8>,
    },
    Plan(Vec<PlanStep>),
    Usage(Usage),
    /// Replayed history, or a line too long to read.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeSeverity {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentCapabilities {
    pub steer: bool,
    pub resume: bool,
    /// The backend accepts options and forwards permission requests.
    pub configure: bool,
    pub list: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartFailure {
    #[serde(rename = "fault")]
    pub error: UserError,
    /// The failure is transient: an identical retry may succeed.
    #[serde(rename = "passing")]
    pub is_retryable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApprovalRequest {
    /// The backend's id for the request.
    pub request: String,
    pub title: String,
    pub payload: Option<ApprovalPayload>,
    pub choices: Vec<Choice>,
    /// Set if the request does nothing but run this command.
    pub shell_command: Option<ShellCommand>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ShellCommand {
    pub line: String,
    /// `None` for the agent's working directory.
    pub cwd: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    Finished,
    Cancelled,
    /// The answer is incomplete, for the reason that this sentence gives.
    Truncated(String),
    /// The agent finished, but the backend had denied it a permission without asking anyone, and has said so in a notice.
    Denied,
    /// The turn failed at the model provider, and the agent itself still works.
    ProviderFailed(ProviderFailure),
}

/// The agent's whole process tree has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentExit {
    /// Completes "The agent …".
    pub description: String,
    pub stderr: String,
    /// The cause was outside the agent, such as a reboot.
    pub is_external_cause: bool,
    /// The last prompt definitely never reached the agent, so it may be resent.
    pub prompt_unsent: bool,
}
