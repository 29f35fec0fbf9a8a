//! Session state that persists between agent processes, used to detect that acpx silently started a new session.

use serde::{Deserialize, Serialize};
use threadbound_core::agent::AgentEvent;
use threadbound_core::id::AgentId;

use super::errors::CONTEXT_LOST_NOTICE;

/// The agent details that error messages need.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AgentInfo {
    #[serde(rename = "id")]
    pub(super) id: AgentId,
    #[serde(rename = "login")]
    pub(super) login: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ResumeState {
    #[serde(rename = "origin")]
    pub(super) origin: Origin,
    /// The agent's own id for the session.
    #[serde(rename = "session")]
    pub(super) session_id: Option<String>,
    /// While `false`, starting a new session loses no context.
    #[serde(rename = "has_history")]
    pub(super) has_history: bool,
    /// When acpx last sent a prompt to an agent, in acpx's own format.
    #[serde(rename = "last_prompt_at")]
    pub(super) last_prompt_at: Option<String>,
    /// The session options that the other program had set, as keys and values. They are set at each start.
    #[serde(rename = "imported_options", default, skip_serializing_if = "Vec::is_empty")]
    pub(super) imported_options: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Origin {
    #[default]
    #[serde(rename = "ours")]
    Local,
    /// Created by another program. Its agent command has not been looked up yet.
    #[serde(rename = "imported")]
    Imported,
    #[serde(rename = "adopted")]
    Adopted {
        #[serde(rename = "command")]
        command: String,
    },
}

impl ResumeState {
    pub(super) fn imported(session_id: Option<String>) -> Self {
        Self { origin: Origin::Imported, session_id, has_history: true, ..Self::default() }
    }

    /// Records the agent's current session `id`, and reports context loss if it has changed.
    pub(super) fn record_session_id(&mut self, id: Option<&str>, events: &mut Vec<AgentEvent>) {
        if id.is_some_and(|id| self.session_id.replace(id.to_owned()).is_some_and(|previous_id| previous_id != id)) {
            self.report_context_loss(events);
        }
    }

    pub(super) fn report_context_loss(&mut self, events: &mut Vec<AgentEvent>) {
        if std::mem::take(&mut self.has_history) {
            events.push(AgentEvent::Notice(CONTEXT_LOST_NOTICE.into()));
        }
    }
}
