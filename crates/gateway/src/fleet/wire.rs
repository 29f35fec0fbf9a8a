//! The messages that nodes exchange.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use threadbound_core::agent::profile::ParentLink;
use threadbound_core::chat::binding::Binding;
use threadbound_core::chat::conversation::{ConversationRef, File};
use threadbound_core::command::{Scope, Spawn};
use threadbound_core::fleet::Term;
use threadbound_core::id::{AccountId, MessageId, NodeId, OutboxKey, RunId, SessionKey};
use threadbound_core::request::{Action, RequestContext};
use threadbound_core::session::{BindTarget, Input, SpawnParams};

/// Raise it when an older node would misread a call, rather than fail to decode it or miss an optional field.
pub(super) const WIRE_VERSION: u32 = 1;

/// `None` if the called node could not decode the call.
pub(super) type RpcResponse = Option<Box<RawValue>>;

/// The body stays undecoded, so that a node can answer a call that it does not understand.
#[derive(Serialize, Deserialize)]
pub(super) enum Envelope {
    Call {
        #[serde(default)]
        version: u32,
        id: u64,
        from: Term,
        call: Box<RawValue>,
    },
    #[serde(rename = "Answer")]
    Response {
        id: u64,
        #[serde(rename = "answer")]
        response: RpcResponse,
    },
}

/// Returns `None` if `version` is newer than this build's, or `call` is unknown to it.
pub(super) fn decode_call(version: u32, call: &RawValue) -> Option<RpcCall> {
    serde_json::from_str(call.get()).ok().filter(|_| version <= WIRE_VERSION)
}

/// An operation that only the called node can perform. Each is idempotent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RpcCall {
    #[serde(rename = "ask")]
    Request(SessionKey, Box<RequestWithFiles>, Action),
    #[serde(rename = "tell")]
    Input(SessionKey, Input),
    Typing(SessionKey, AccountId),
    /// Plans a session, or returns why it cannot run on the called node.
    #[serde(rename = "conceive")]
    PlanSpawn(Box<SpawnPlanRequest>),
    Spawn(SessionKey, Box<RequestWithFiles>, Box<SpawnParams>),
    Diff(SessionKey, Scope, Option<RunId>),
    /// Reads the copy of a file that the session's agent sent.
    SentFile(SessionKey, String),
    Erase(SessionKey),
    /// Advances thread creation by one step.
    #[serde(rename = "open")]
    AdvanceThreadCreation(Box<Binding>, OutboxKey),
    /// Fetches the current text of messages from their platform.
    Refetch(ConversationRef, Vec<MessageId>),
}

/// A request with the contents of its files, since the receiving node cannot read the sender's disk.
#[derive(Serialize, Deserialize)]
pub(crate) struct RequestWithFiles {
    #[serde(rename = "asking")]
    pub(crate) request: RequestContext,
    pub(crate) files: Vec<File>,
}

/// The input for planning a new session.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SpawnPlanRequest {
    #[serde(rename = "asking")]
    pub(crate) request: RequestContext,
    #[serde(rename = "seat")]
    pub(crate) bind_target: BindTarget,
    pub(crate) spawn: Spawn,
    /// The working directory, unless `spawn` names a directory or a project.
    pub(crate) cwd: Option<String>,
    #[serde(rename = "lineage")]
    pub(crate) parent_link: Option<ParentLink>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    #[serde(rename = "mail")]
    EnvelopeQueued(NodeId),
    Outbox(ConversationRef),
    Committed(SessionKey),
    /// The session was changed outside its actor.
    Reload(SessionKey),
    Typing(ConversationRef),
    Schedules,
    #[serde(rename = "roster")]
    Membership,
    TokenRevoked,
    UserGrants,
}
