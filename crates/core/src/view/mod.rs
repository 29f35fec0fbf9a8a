//! The response types of requests, in chat and over the API.

pub mod activity;
pub mod listing;
pub mod render;
pub mod session_list;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::principal::Principal;
use crate::agent::profile::Profile;
use crate::chat::conversation::ConversationRef;
use crate::command::Mode;
use crate::error::UserError;
use crate::id::{AgentId, BackendId, NodeId, RunId, Seq, SessionKey};
use crate::time::Timestamp;

/// The result of a request. A repeat under the same idempotency key gets this again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Receipt)]
pub struct RequestResult {
    pub session: Option<SessionKey>,
    /// The run that was queued, steered or cancelled.
    pub run: Option<RunId>,
    /// The session's last event before the request: whatever the request causes comes after it.
    pub after: Seq,
    /// Markdown for the requester.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionState {
    Creating,
    Idle,
    Running,
    Cancelling,
    Error,
    Closed,
}

impl SessionState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Creating => "creating",
            Self::Idle => "idle",
            Self::Running => "running",
            Self::Cancelling => "cancelling",
            Self::Error => "error",
            Self::Closed => "closed",
        }
    }
}

/// A session as it is listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Summary)]
pub struct SessionSummary {
    pub key: SessionKey,
    pub label: Option<String>,
    pub agent: AgentId,
    pub backend: BackendId,
    pub mode: Mode,
    pub cwd: String,
    /// In a fleet, the node that has its agent and its files.
    pub node: Option<NodeId>,
    pub state: SessionState,
    /// It has a process. An idle session without one is asleep.
    #[serde(rename = "awake")]
    pub has_process: bool,
    /// `local`, or `<account>:<user id>`.
    pub owner: String,
    pub thread: Option<ConversationRef>,
    /// A link that opens the thread. Filled in by the API.
    pub thread_url: Option<String>,
    pub active_run: Option<RunId>,
    pub queued: usize,
    /// The number of messages that the platform permanently rejected.
    pub parked: usize,
    pub last_error: Option<UserError>,
    pub last_seq: Seq,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// The time of the last user or agent activity.
    pub active_at: Timestamp,
    pub profile: Profile,
    /// Filled in by the API.
    pub acp: Option<AcpView>,
    #[serde(skip)]
    pub handle: Option<String>,
}

impl SessionSummary {
    /// Whether `requester` is its owner, a co-owner or an admin.
    pub fn is_managed_by(&self, requester: &Principal) -> bool {
        requester.is_owner_or_admin(&self.owner) || self.profile.has_co_owner(&requester.id())
    }
}

/// A session's portable form, with which another bridge can continue it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AcpView {
    pub backend: BackendId,
    pub agent: AgentId,
    pub runtime_session_name: String,
    pub mode: Mode,
    pub cwd: String,
    /// `idle`, `running` or `error`.
    pub state: SessionState,
    pub last_activity_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

/// The result of one doctor check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Finding)]
pub struct Diagnostic {
    #[serde(rename = "level")]
    pub severity: Severity,
    /// Such as `store`, `agent claude` or `discord`.
    pub subject: String,
    /// One or more sentences of Markdown.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Level)]
pub enum Severity {
    Ok,
    Warning,
    #[serde(rename = "fault")]
    Error,
}

impl Diagnostic {
    pub fn ok(subject: impl fmt::Display, text: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, subject: subject.to_string(), text: text.into(), fix: None }
    }

    pub fn warning(subject: impl fmt::Display, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, fix: Some(fix.into()), ..Self::ok(subject, text) }
    }

    pub fn error(subject: impl fmt::Display, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, ..Self::warning(subject, text, fix) }
    }
}
