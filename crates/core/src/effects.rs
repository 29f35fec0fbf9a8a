//! The effects of a state transition: what to commit in one transaction, and what to do once that is durable.

use std::time::Duration;

use crate::access::grant::UserGrant;
use crate::access::principal::IdempotencyKey;
use crate::agent::AgentCommand;
use crate::agent::profile::AgentOptions;
use crate::chat::binding::Binding;
use crate::chat::conversation::ConversationRef;
use crate::delivery::{BlobChunk, OutboxEntry};
use crate::error::{Code, UserError};
use crate::event::{EventRecord, Outcome, RunState};
use crate::id::{AccountId, Position, RunId, ScheduleId, SessionKey, UserId};
use crate::network::{Host, HostGrant};
use crate::route::preemption::Preemption;
use crate::run::Run;
use crate::schedule::Schedule;
use crate::time::Timestamp;
use crate::usage::ledger::LedgerEntry;
use crate::view::RequestResult;

#[derive(Debug, Default)]
pub struct Effects {
    pub writes: Vec<Write>,
    pub commands: Vec<AgentCommand>,
    /// Where to show the typing indicator.
    pub typing: Option<ConversationRef>,
    /// A caller is waiting for these effects. Otherwise they may be batched with the next ones.
    pub commit_now: bool,
    /// The session changed in a way that no write records.
    pub dirty: bool,
    /// When to run the next transition if no input arrives.
    pub wake_at: Option<Timestamp>,
    pub metrics: Vec<MetricEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MetricEvent {
    /// A new session's agent is ready, or never will be.
    Spawn(Result<(), Code>),
    QueueWait(Duration),
    TurnTime(Duration),
    Run(RunState),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Event {
        session: SessionKey,
        event: EventRecord,
    },
    /// Takes a session out of the state `closed`.
    Reopen(SessionKey),
    RunQueued(Run),
    RunEdited(Run),
    RunStarted(RunId),
    RunEnded(RunId, Outcome),
    /// Replaces the session's binding.
    Binding {
        session: SessionKey,
        binding: Option<Binding>,
    },
    AgentOptions {
        session: SessionKey,
        agent_options: AgentOptions,
    },
    /// Replaces a schedule, or deletes it if `None`.
    Schedule(ScheduleId, Option<Box<Schedule>>),
    /// Replaces any grant of that host in that project.
    HostGrant(HostGrant),
    RevokeHost {
        project: String,
        host: Host,
    },
    /// Adds tokens or a cost to the ledger.
    Charge(LedgerEntry),
    UserGrant(UserGrant),
    RevokeUser {
        account: AccountId,
        user: UserId,
    },
    /// Replaces the index of the session's co-owners.
    CoOwners {
        session: SessionKey,
        principal_ids: Vec<String>,
    },
    /// Adds an entry to the outbox, or updates the content of an existing one.
    Outbox(OutboxEntry),
    BlobChunk(BlobChunk),
    /// The blob with this id is deleted unless an outbox row refers to it.
    ReleaseBlob(String),
    RequestResult {
        key: IdempotencyKey,
        digest: Option<String>,
        result: Result<RequestResult, UserError>,
    },
    /// A message that was processed as part of another.
    MarkMerged(IdempotencyKey),
    Preemption {
        conversation: ConversationRef,
        preemption: Preemption,
    },
    Cursor {
        conversation: ConversationRef,
        position: Position,
    },
}

impl Write {
    /// The conversation whose outbox this adds to.
    pub fn outbox_target(&self) -> Option<&ConversationRef> {
        if let Self::Outbox(entry) = self { Some(&entry.conversation) } else { None }
    }
}
