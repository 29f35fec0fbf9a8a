//! The API's request and response bodies, shared by the server and its clients. `GET /openapi.json` maps them to
//! routes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use threadbound_core::access::grant::UserGrant;
use threadbound_core::chat::conversation::{ConversationRef, Health};
use threadbound_core::command::{ApprovalDecision, Mode};
use threadbound_core::config::Permissions;
use threadbound_core::error::UserError;
use threadbound_core::event::{Approval, EventRecord};
use threadbound_core::fleet::Node;
use threadbound_core::id::{AccountId, AgentId, ApprovalId, RunId, Seq, SessionKey};
use threadbound_core::network::HostGrant;
use threadbound_core::schedule::Schedule;
use threadbound_core::time::Timestamp;
use threadbound_core::view::SessionSummary;
use threadbound_core::workspace::changes::Changes;
use threadbound_core::workspace::usage::WorktreeUsage;
use utoipa::ToSchema;

pub use crate::attachments::uploads::UploadedFile;
pub use crate::settings::tool_server::{SendFile, SpawnThread, TOOLS_CREDENTIAL, TOOLS_SOCKET};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GatewayInfo {
    pub version: String,
    pub pid: u32,
    pub accounts: BTreeMap<AccountId, Health>,
    /// The agents that a new session may use.
    #[serde(default)]
    pub agents: Vec<AgentId>,
    #[serde(default)]
    pub projects: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NewSession {
    pub agent: Option<String>,
    pub mode: Mode,
    pub project: Option<String>,
    pub worktree: Option<bool>,
    /// The branch, tag or commit that the worktree starts from. It implies `worktree`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// The worktree's branch, new or existing. It implies `worktree`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    pub cwd: Option<String>,
    /// The caller's working directory, used if neither `cwd` nor `project` is set. Over TCP, one that is not under a
    /// workspace root is refused.
    pub caller_cwd: Option<String>,
    pub label: Option<String>,
    /// In a fleet, the gateway to run it on.
    pub node: Option<String>,
    // Later fields are omitted when unset, so that the digests of stored idempotency keys still match.
    /// One of the agent's models, by id or name. If it has no such model, the session fails to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How long each turn may take, such as `90s`, `30m` or `2h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// How the agent's permission requests are handled. A rule less strict than the config's requires `admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Permissions>,
    /// The number or the URL of a pull request of the project. The session works on its branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr: Option<String>,
    /// The number or the URL of an issue of the project, whose text is added to the first prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<String>,
    /// The value of the agent's own `mode` setting, such as `plan`. It requires `admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_mode: Option<String>,
    pub prompt: Option<String>,
    /// Attached to `prompt`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<UploadedFile>,
    /// The channel to create the session's thread in, as `ACCOUNT:CHANNEL`, such as `discord:1234`.
    pub to: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Text)]
pub struct TextBody {
    pub text: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WaitBody {
    /// Such as `30m` or `2h`. Defaults to the time until the limit resets, or to one hour if that is unknown.
    pub duration: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoginBody {
    /// Defaults to the default agent.
    pub agent: Option<String>,
    /// The id of one of the agent's login methods.
    pub method: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginCodeBody {
    pub agent: String,
    /// The code that the login page showed.
    pub code: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoginProgress {
    pub agent: AgentId,
    /// The agent is logged in. A failure is an error response.
    #[serde(rename = "done")]
    pub is_done: bool,
    /// For the user to open, until the login is done.
    pub url: Option<String>,
    /// The page may show a code that the agent needs.
    pub accepts_code: bool,
    /// The agent's instructions, with any device code; or the outcome, as Markdown.
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PromptBody {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<UploadedFile>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Cancel)]
pub struct CancelBody {
    /// Defaults to the active run.
    pub run: Option<RunId>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Answer)]
pub struct AnswerBody {
    #[serde(rename = "verdict")]
    pub decision: ApprovalDecision,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SessionPage {
    pub sessions: Vec<SessionSummary>,
    /// The `after` of the next page, if there is one.
    pub next: Option<SessionKey>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct EventPage {
    pub events: Vec<EventRecord>,
    /// The `after` of the next page, if there is one.
    pub next: Option<Seq>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WorktreeList {
    pub worktrees: Vec<WorktreeUsage>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub changes: Option<Changes>,
    pub diff: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReloadResult {
    /// Set if the file also has changes that only a restart applies.
    pub warning: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Healthz {
    /// The store is available, no account has failed permanently, and no task has panicked.
    pub ok: bool,
    pub store: Option<UserError>,
    /// A task has panicked, and the gateway has not exited yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<UserError>,
    pub accounts: BTreeMap<AccountId, Health>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenApproval {
    pub session: SessionKey,
    pub approval: Approval,
    pub asked_at: Timestamp,
    /// When it is denied if nobody has answered.
    pub expires_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ApprovalPage {
    pub approvals: Vec<OpenApproval>,
    /// The `after` of the next page, if there is one.
    pub next: Option<ApprovalId>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ParkedMessage {
    pub id: i64,
    #[serde(rename = "place")]
    pub conversation: ConversationRef,
    /// A link that opens the conversation.
    #[serde(default)]
    pub url: Option<String>,
    pub session: Option<SessionKey>,
    /// Why the platform rejected it.
    pub reason: String,
    pub queued_at: Timestamp,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ParkedPage {
    pub messages: Vec<ParkedMessage>,
    /// The `after` of the next page, if there is one.
    pub next: Option<i64>,
}

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Monitor,
    Read,
    Write,
    Approve,
    Admin,
}

impl Scope {
    pub const ALL: [Self; 5] = [Self::Monitor, Self::Read, Self::Write, Self::Approve, Self::Admin];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Monitor => "monitor",
            Self::Read => "read",
            Self::Write => "write",
            Self::Approve => "approve",
            Self::Admin => "admin",
        }
    }
}

/// The body of `POST /v1/tokens`. Control socket only.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewToken {
    pub name: String,
    pub scopes: Vec<Scope>,
    pub digest: String,
}

/// An entry of `GET /v1/tokens`. Control socket only.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenInfo {
    pub name: String,
    pub scopes: Vec<Scope>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// The body of `POST /v1/console`. Control socket only.
#[derive(Debug, Serialize, Deserialize)]
pub struct NewLink {
    pub digest: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ConsoleInfo {
    pub address: SocketAddr,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Failure)]
pub struct ErrorBody {
    pub error: UserError,
}

/// For a `session`, or for new threads in the channel `to`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleRequest {
    /// Such as `2h`, `17:30`, `2027-03-01 09:00` or a cron line.
    pub when: String,
    pub zone: Option<String>,
    pub prompt: String,
    pub session: Option<String>,
    pub to: Option<String>,
    pub agent: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ScheduleList {
    #[schema(value_type = Vec<Object>)]
    pub schedules: Vec<Schedule>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HostList {
    pub hosts: Vec<HostGrant>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeHostRequest {
    pub host: String,
    /// If omitted, the host is revoked in every project.
    pub project: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UserList {
    pub users: Vec<UserGrant>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserRequest {
    /// `<account>:<user id>`, such as `discord:123456789`.
    pub user: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeList {
    pub nodes: Vec<Node>,
}
