//! The commands that replace a session's agent, or go back in its conversation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HistoryCommand {
    SwitchAgent(String),
    ListTurns,
    Fork(ForkCommand),
    Rewind(RewindCommand),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Fork)]
pub struct ForkCommand {
    /// The number of the last turn that the new session gets. By default, it gets all that have ended.
    pub turn: Option<u64>,
    /// Defaults to the agent of the original session.
    pub agent: Option<String>,
    /// The new session's first prompt.
    pub prompt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schema(as = Rewind)]
pub struct RewindCommand {
    /// The number of the last turn to keep: the part of its run id after the last dot.
    pub turn: u64,
    /// Rewinds only the conversation. This needs no worktree.
    #[serde(default)]
    pub keep_files: bool,
}
