//! The stored forms of a hand-off, and of the agent switch, rewind or fork that causes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cost::CostCounter;
use crate::access::principal::Principal;
use crate::agent::profile::{AgentOptions, Edit};
use crate::agent::strictness::SettingLimit;
use crate::agent::{AgentCapabilities, StartMode};
use crate::chat::conversation::Destination;
use crate::error::UserError;
use crate::event::{LogPosition, Usage};
use crate::id::{AgentId, RunId, Seq};
use crate::sandbox::Enforcement;
use crate::time::Timestamp;
use crate::workspace::changes::Changes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HandoffState {
    /// The agent's context lacks the conversation.
    pub(super) is_needed: bool,
    /// The last prompt that was sent had the hand-off.
    pub(super) is_sent: bool,
    /// The hand-off for the run that waits to be sent. It is built again after a load.
    #[serde(skip)]
    pub(super) text: Option<(RunId, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) native_fork: Option<NativeFork>,
    pub(super) switch: Option<Box<AgentSwitch>>,
    /// The last rewind, or its undo, until the next prompt is sent.
    pub(super) rewind: Option<Box<FinishedRewind>>,
    /// When a snapshot last failed. No rewind can revert the files past it.
    pub(super) snapshot_failure_seq: Option<Seq>,
}

/// The progress of the agent's own `session/fork`, until the new context has been used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum NativeFork {
    /// The next start asks for it.
    Pending,
    /// The agent has copied its session, which may have had a later turn by then.
    Unverified,
    /// The context has the conversation, so the hand-off is only the new directory.
    Verified,
}

/// What the session knows about an agent's context. The backend has the context itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedContext {
    pub(super) start_mode: StartMode,
    pub(super) resume_session_id: Option<String>,
    pub(super) needs_handoff: bool,
    pub(super) next_prompt_note: Option<String>,
    pub(super) cost: CostCounter,
    pub(super) usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct AgentSwitch {
    pub(super) agent: AgentId,
    pub(super) requester: Principal,
    /// Where the result is posted if the session has no thread.
    pub(super) reply_to: Option<Destination>,
    pub(super) revert: SwitchRevert,
    pub(super) phase: SwitchPhase,
    /// `None` while the phase is `Stopping`.
    pub(super) previous: Option<PreviousAgent>,
}

/// When a session goes back to its previous agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SwitchRevert {
    OnStartFailure,
    /// Also if the first turn fails before any tool call, since some agents check their login only then.
    OnFirstTurnFailure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SwitchPhase {
    /// Waiting for the running turn to end, and then for the previous agent to exit.
    Stopping,
    Starting,
    /// The new agent is in use, but has not been seen to work.
    Unconfirmed,
    /// Waiting for the new agent to exit.
    Reverting(UserError),
}

/// All that a switch replaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PreviousAgent {
    pub(super) agent: AgentId,
    pub(super) context: SavedContext,
    pub(super) capabilities: Option<AgentCapabilities>,
    pub(super) sandbox: Option<Enforcement>,
    pub(super) agent_options: AgentOptions,
    pub(super) settings: BTreeMap<String, String>,
    pub(super) original_settings: BTreeMap<String, String>,
    pub(super) setting_limits: BTreeMap<String, SettingLimit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum HistoryJob {
    Rewind(Box<RewindJob>),
    CreateForkBranch,
    CopyForkFiles,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RewindJob {
    /// It has no run if this undoes a rewind, or repeats one that was undone.
    pub(super) position: LogPosition,
    pub(super) keeps_files: bool,
    pub(super) requester: String,
    pub(super) requested_at: Timestamp,
    /// Where the result is posted if the session has no thread.
    pub(super) reply_to: Option<Destination>,
}

/// What `/acp undo` needs to reverse a rewind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FinishedRewind {
    /// The run that the user named.
    pub(super) run: RunId,
    pub(super) is_undone: bool,
    /// The last event before it.
    pub(super) previous_seq: Seq,
    pub(super) changes: Option<Changes>,
    pub(super) previous_edit: Option<Edit>,
    /// `None` once an agent has been started, since the backend then has another context.
    pub(super) previous_context: Option<SavedContext>,
}
