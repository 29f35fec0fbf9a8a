//! A user's request, and the writes that store its result and post its reply.

pub mod focus;
pub mod host_grants;
pub mod shown;
pub mod stop;
pub mod user_grants;

use serde::{Deserialize, Serialize};

use self::shown::ShownApproval;
pub use crate::access::principal::{IdempotencyKey, Principal};
use crate::chat::attachment::PromptAttachments;
use crate::chat::conversation::{Content, Conversation, ConversationKind, Destination, Message, Sender};
use crate::command::{ApprovalDecision, MemberCommand, OptionChange, QueueRemoval};
use crate::delegation::{DelegationCommand, DelegationMessage};
use crate::delivery::{OutboxEntry, StoredFile};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::LogPosition;
use crate::id::{AgentId, ApprovalId, MessageId, Position, RunId};
use crate::provider::HoldCommand;
use crate::pull_request::{Proposal, PullRequestCommand};
use crate::route::preemption::Preemption;
use crate::run::Prompt;
use crate::run::piece::Piece;
use crate::time::Timestamp;
use crate::view::{RequestResult, render};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestContext {
    pub key: IdempotencyKey,
    #[serde(rename = "by")]
    pub requester: Principal,
    /// `None` for an API request.
    pub origin: Option<Origin>,
    /// A digest of an API request's parameters. It is stored with the result, to detect a reuse of `key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The files of an API request. Those of a chat message are in `origin`.
    #[serde(default, skip_serializing_if = "PromptAttachments::is_empty")]
    pub uploads: PromptAttachments,
}

/// The chat message or interaction that carried a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    #[serde(rename = "to")]
    pub destination: Destination,
    pub conversation: Conversation,
    pub message: MessageId,
    pub position: Position,
    pub sent_at: Timestamp,
    #[serde(rename = "via")]
    pub input_kind: InputKind,
    #[serde(rename = "enclosures")]
    pub attachments: PromptAttachments,
    /// Notices about the attachments, posted regardless of the request's result.
    #[serde(rename = "remarks")]
    pub notices: Vec<String>,
    /// The later messages of an album or a split paste, which were merged into this one.
    #[serde(rename = "joined")]
    pub merged_message_ids: Vec<MessageId>,
    /// An uncommitted cancel or close follows it.
    #[serde(rename = "overtaken")]
    pub has_pending_cancel: bool,
    /// The messages that its prompt was built from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pieces: Vec<Piece>,
    /// Stored if the request succeeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preemption: Option<Preemption>,
    /// The approvals that were visible when it was written. `None` unless it may answer one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_approvals: Option<Vec<ShownApproval>>,
}

impl Origin {
    /// Creates an origin without attachments.
    pub fn new(destination: Destination, message: &Message, input_kind: InputKind) -> Self {
        Self {
            destination,
            conversation: message.conversation.clone(),
            message: message.id.clone(),
            position: message.position,
            sent_at: message.sent_at,
            input_kind,
            attachments: PromptAttachments::default(),
            notices: Vec::new(),
            merged_message_ids: Vec::new(),
            has_pending_cancel: false,
            pieces: Vec::new(),
            preemption: None,
            shown_approvals: None,
        }
    }

    /// For a request that acts in a conversation but has no source message. It advances no cursor.
    pub fn synthetic(destination: Destination, conversation: Conversation, now: Timestamp) -> Self {
        let sender = Sender { id: "".into(), name: String::new(), roles: Vec::new(), is_bot: true };
        let message = Message::from_text("".into(), conversation, Position::default(), now, sender, String::new());
        Self::new(destination, &message, InputKind::Interaction)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputKind {
    /// Everyone in the conversation sees it, and the reply.
    Typed,
    /// A slash command or a button, answered privately by the adapter.
    Interaction,
}

/// A request to an existing session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Prompt(String),
    Steer(String),
    /// A message in its thread that is addressed to another user.
    Aside(String),
    Owners(MemberCommand),
    Cancel(Option<RunId>),
    Close,
    Answer {
        approval: Option<ApprovalId>,
        #[serde(rename = "verdict")]
        decision: ApprovalDecision,
    },
    /// Bind the conversation that the request came from.
    Focus,
    Unfocus,
    New,
    Sleep,
    /// Close, and then erase.
    Delete,
    Queue(Option<QueueRemoval>),
    Hold(HoldCommand),
    /// A directory in it has been checked against the workspace roots.
    #[serde(rename = "Tune")]
    SetOption(OptionChange),
    Undo(Option<RunId>),
    /// The agent's name has been resolved on the session's node.
    SwitchAgent(AgentId),
    /// `position` is the end of one of the session's runs.
    Rewind {
        position: LogPosition,
        keeps_files: bool,
    },
    /// Runs the project's `checkCommand`.
    Check,
    /// Opens a closed session again, in the conversation that the request came from.
    Reopen,
    AgentCommands,
    Rename(String),
    Resume(Option<String>),
    PullRequest(PullRequestCommand),
    /// A review or a race. The gateway has resolved its agents.
    Delegate {
        command: DelegationCommand,
        number: Option<u64>,
    },
    /// From its reviewer or contender, or from the session that it is one of.
    DelegationMessage(Box<DelegationMessage>),
    /// From its own agent. It needs a user's approval.
    ProposePullRequest(Proposal),
    /// From its own agent.
    SendFile {
        path: String,
        file: StoredFile,
        caption: String,
    },
    /// From a session that its agent started.
    #[serde(rename = "Report")]
    ChildReport(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    #[serde(rename = "receipt")]
    pub result: RequestResult,
    /// The result is already visible in the requester's conversation.
    #[serde(rename = "evident")]
    pub suppress_reply: bool,
    /// Posted in the requester's conversation instead of the text, since it has buttons or a file.
    #[serde(rename = "shown")]
    pub content: Option<Box<Content>>,
}

impl Reply {
    pub fn from_text(text: impl Into<String>) -> Self {
        Self { result: RequestResult { text: text.into(), ..RequestResult::default() }, ..Self::default() }
    }

    pub fn from_content(content: Content) -> Self {
        Self { suppress_reply: true, content: Some(Box::new(content.clone())), ..Self::from_text(content.text) }
    }

    pub fn silent() -> Self {
        Self { suppress_reply: true, ..Self::default() }
    }
}

/// Returns the reply text for the requester, or `None` if the reply is suppressed.
pub fn format_reply(result: &Result<Reply, UserError>) -> Option<String> {
    match result {
        Ok(reply) => (!reply.suppress_reply).then(|| reply.result.text.clone()),
        Err(error) => Some(render::format_error(error)),
    }
}

impl RequestContext {
    pub fn new(key: IdempotencyKey, requester: Principal, origin: Option<Origin>) -> Self {
        Self { key, requester, origin, digest: None, uploads: PromptAttachments::default() }
    }

    pub fn attachments(&self) -> &PromptAttachments {
        self.origin.as_ref().filter(|_| self.uploads.is_empty()).map_or(&self.uploads, |origin| &origin.attachments)
    }

    pub fn attachments_mut(&mut self) -> &mut PromptAttachments {
        match &mut self.origin {
            Some(origin) if self.uploads.is_empty() => &mut origin.attachments,
            _ => &mut self.uploads,
        }
    }

    /// `stored_digest` is that of the first request with this key. It is `None` if it is unknown or was erased.
    pub fn check_digest(&self, stored_digest: Option<&str>) -> Result<(), UserError> {
        if stored_digest.is_none() || stored_digest == self.digest.as_deref() {
            return Ok(());
        }
        let cause =
            "The idempotency key was already used for a request with different parameters. This one did not run.";
        Err(UserError::new(Code::InvalidCommand, cause, "Use a new key for each distinct request."))
    }

    /// Returns the request's origin, if a session can be bound to that conversation.
    pub fn require_bindable_origin(&self) -> Result<&Origin, UserError> {
        self.origin.as_ref().filter(|origin| origin.conversation.kind != ConversationKind::Channel).ok_or_else(|| {
            let fix = "Send the command in a thread or a direct message, or use `/acp spawn` to create a thread.";
            UserError::new(Code::InvalidCommand, "A session cannot be bound to a channel.", fix)
        })
    }

    pub(crate) fn build_prompt(&self, text: String) -> Prompt {
        let origin = self.origin.as_ref();
        Prompt {
            text,
            attachments: self.attachments().clone(),
            requester: self.requester.clone(),
            reply_to: origin.map(|origin| origin.destination.clone()),
            message: origin.map(|origin| origin.message.clone()).filter(|id| !id.as_str().is_empty()),
            idempotency_key: self.key.to_string(),
            pieces: origin.map(|origin| origin.pieces.clone()).unwrap_or_default(),
        }
    }

    /// The writes that are committed in one transaction with the request's effects: its idempotency record, cursor and
    /// reply.
    pub fn build_result_writes(&self, result: &Result<Reply, UserError>) -> Vec<Write> {
        let stored_result = result.clone().map(|reply| reply.result);
        let mut writes =
            vec![Write::RequestResult { key: self.key.clone(), digest: self.digest.clone(), result: stored_result }];
        let Some(origin) = &self.origin else { return writes };
        writes.push(Write::Cursor { conversation: origin.destination.conversation.clone(), position: origin.position });
        if let (Some(preemption), Ok(_)) = (origin.preemption.clone(), result) {
            writes.push(Write::Preemption { conversation: origin.destination.conversation.clone(), preemption });
        }
        let build_key =
            |message: &MessageId| IdempotencyKey { scope: self.key.scope.clone(), key: message.to_string() };
        writes.extend(origin.merged_message_ids.iter().map(build_key).map(Write::MarkMerged));
        let text_reply = format_reply(result).filter(|_| origin.input_kind == InputKind::Typed);
        let text_reply = Content::text(origin.notices.iter().cloned().chain(text_reply).collect::<Vec<_>>().join("\n"));
        let content = result.as_ref().ok().and_then(|reply| reply.content.as_deref());
        let pieces =
            [&text_reply].into_iter().chain(content).flat_map(|content| content.split(origin.destination.format));
        let build_write = |(index, piece)| {
            Write::Outbox(OutboxEntry::new(
                format!("{}/reply/{index}", self.key),
                &origin.destination.conversation,
                piece,
            ))
        };
        writes.extend(pieces.enumerate().map(build_write));
        writes
    }
}
