//! A session's state.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::cost::CostCounter;
use super::delegation_state::DelegationState;
use super::notice_history::NoticeHistory;
use super::renderer::TurnRenderer;
use super::stored::{
    AdminGrant, BackgroundJob, BudgetCheck, FormProgress, HoldState, InlineApproval, NetworkState, OptionQueue,
    PendingListing, ProjectState, SpendingState,
};
use super::stored_handoff::HandoffState;
use crate::agent::capacity::SlotState;
use crate::agent::profile::{AgentOptions, Profile};
use crate::agent::{AgentCapabilities, StartFailure, StartMode};
use crate::chat::asides::PendingAsides;
use crate::chat::attachment::PromptContent;
use crate::chat::binding::Binding;
use crate::chat::conversation::{Content, Destination};
use crate::command::Mode;
use crate::delivery::{OutboxEntry, Source};
use crate::effects::Write;
use crate::error::UserError;
use crate::event::{Choice, Event, EventRecord};
use crate::format_version::FormatVersion;
use crate::id::{AccountId, AgentId, ApprovalId, BackendId, NodeId, RunId, Seq, SessionKey};
use crate::network::Endpoint;
use crate::pull_request::{Proposal, Publication};
use crate::request::Principal;
use crate::run::{Prompt, Run};
use crate::text::{PrintableStream, RedactorState, SecretAliases};
use crate::time::Timestamp;
use crate::view::SessionState;
use crate::workspace::changes::Snapshot;
use crate::workspace::source::is_default;

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub key: SessionKey,
    pub spec: SessionSpec,
    pub seq: Seq,
    pub binding: Option<Binding>,
    /// In the order in which they will run.
    pub queue: VecDeque<Run>,
    pub last_error: Option<UserError>,
    pub profile: Profile,
    pub agent_options: AgentOptions,
    pub data: SessionData,
}

/// The parameters that are fixed at spawn. Only `agent` and `cwd` can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionSpec {
    pub agent: AgentId,
    pub backend: BackendId,
    pub mode: Mode,
    pub cwd: String,
    pub label: Option<String>,
    pub owner: String,
    /// The account that it was spawned from, whose limit it counts against.
    pub account: Option<AccountId>,
}

/// The session's private state. It is stored in full with every commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionData {
    /// From version 2, the store may keep large values in a table of their own.
    pub(super) version: FormatVersion<2>,
    #[serde(rename = "life")]
    pub(super) lifecycle: Lifecycle,
    pub(super) process: ProcessState,
    #[serde(rename = "recall")]
    pub(super) start_mode: StartMode,
    /// Failed starts and unexpected exits since a turn last finished.
    #[serde(rename = "failures")]
    pub(super) failure_count: u32,
    pub(super) turn: Option<Turn>,
    /// Late output is appended to this turn until the next prompt is sent.
    #[serde(rename = "previous")]
    pub(super) previous_turn: Option<Turn>,
    /// No prompt is sent while the agent may still be producing output.
    #[serde(rename = "hush")]
    pub(super) quiet_period: Option<QuietPeriod>,
    #[serde(rename = "questions")]
    pub(super) pending_approvals: Vec<PendingApproval>,
    /// Sent into the running turn and not yet acknowledged.
    pub(super) steers: VecDeque<Prompt>,
    pub(super) spawned_from: Option<Destination>,
    /// The user who spawned a child session, or a session with code from a fork.
    pub(super) spawned_by: Option<Principal>,
    /// The conversations that must still be notified that a restore aborted their runs.
    #[serde(rename = "untold")]
    pub(super) pending_restore_notices: Vec<Destination>,
    /// The agent's capabilities when it was last ready.
    #[serde(rename = "abilities")]
    pub(super) capabilities: Option<AgentCapabilities>,
    #[serde(rename = "tweaks")]
    pub(super) option_queue: OptionQueue,
    /// The original working directory, once it has been changed.
    pub(super) first_cwd: Option<String>,
    #[serde(rename = "chores")]
    pub(super) jobs: VecDeque<BackgroundJob>,
    /// The snapshot from the start of the running turn.
    #[serde(rename = "before")]
    pub(super) before_snapshot: Option<Snapshot>,
    /// Text that is appended to the next prompt.
    #[serde(rename = "briefing")]
    pub(super) next_prompt_note: Option<String>,
    #[serde(skip_serializing_if = "PendingAsides::is_empty")]
    pub(super) asides: PendingAsides,
    /// A user other than the owner has taken part, so each prompt names its sender.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) names_senders: bool,
    pub(super) listing: Option<PendingListing>,
    #[serde(rename = "adopting")]
    pub(super) resume_session_id: Option<String>,
    /// The bot created the thread, and no user has named it.
    pub(super) may_rename: bool,
    /// `/acp rename` set the title, or the agent got a hand-off, so the agent's titles are ignored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_user_title: bool,
    /// Its new thread begins by showing the first prompt.
    #[serde(rename = "quote_first")]
    pub(super) quote_first_prompt: bool,
    #[serde(rename = "erase")]
    pub(super) is_deleted: bool,
    #[serde(rename = "runs_admitted")]
    pub(super) run_count: u64,
    #[serde(rename = "questions_asked")]
    pub(super) approval_count: u64,
    pub(super) active_at: Timestamp,
    /// No expiry counts from before this, so that an import closes no session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) imported_at: Option<Timestamp>,
    /// The time of the latest transition. An earlier time means that the clock was set back.
    pub(super) decided_at: Timestamp,
    pub(super) cost: CostCounter,
    #[serde(skip_serializing_if = "SpendingState::is_empty")]
    pub(super) spending: SpendingState,
    #[serde(skip)]
    pub(super) budget_check: Option<BudgetCheck>,
    #[serde(skip_serializing_if = "NetworkState::is_unused")]
    pub(super) network: NetworkState,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) project: ProjectState,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) delegation: DelegationState,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) handoff: HandoffState,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) hold: HoldState,
    #[serde(skip_serializing_if = "Publication::is_unused")]
    pub(super) publication: Publication,
    pub(super) secret_aliases: SecretAliases,
    #[serde(skip_serializing_if = "NoticeHistory::is_empty")]
    pub(super) notices: NoticeHistory,
    /// The subagents whose text ends in the start of a secret, by the id of their tool call.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) subagent_redaction: BTreeMap<String, RedactorState>,
    /// A prompt is being typed, and its agent has yet to be started.
    #[serde(skip)]
    pub(super) prewarm_requested: bool,
    /// When the connection to the agent was lost, until its output from that period has been read.
    #[serde(skip)]
    pub(super) disconnected_since: Option<Timestamp>,
    /// A process that an earlier turn started still runs.
    #[serde(skip)]
    pub(super) has_background_process: bool,
    /// When the last such process was found to have exited.
    #[serde(skip)]
    pub(super) background_exit_at: Option<Timestamp>,
    /// When a failed refetch is repeated.
    #[serde(skip)]
    pub(super) refetch_retry_at: Option<Timestamp>,
    /// The offline home node, while a proxy node runs the actor.
    #[serde(skip)]
    pub(super) offline_home: Option<NodeId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Lifecycle {
    /// Its agent has never been ready.
    #[default]
    Creating,
    /// The agent failed to start. The session closes once there is a thread for the error.
    #[serde(rename = "stillborn")]
    InitFailed(UserError),
    #[serde(rename = "well")]
    Active,
    /// Its last run failed.
    #[serde(rename = "ailing")]
    LastRunFailed,
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProcessState {
    #[default]
    #[serde(rename = "asleep")]
    Stopped,
    BackingOff {
        until: Timestamp,
    },
    Starting {
        deadline: Timestamp,
    },
    Ready(AgentCapabilities),
    /// A failed start is reported once the process has exited, when the tail of its stderr is known.
    Stopping {
        deadline: Timestamp,
        failure: Option<StartFailure>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) run: RunId,
    #[serde(rename = "by")]
    pub(super) requester: Principal,
    #[serde(rename = "stage")]
    pub(super) state: TurnState,
    #[serde(rename = "began")]
    pub(super) started_at: Timestamp,
    pub(super) files_sent: usize,
    /// The timeout that the turn exceeded.
    #[serde(rename = "overran")]
    pub(super) exceeded_timeout: Option<Duration>,
    #[serde(rename = "heard_at")]
    pub(super) last_output_at: Timestamp,
    /// `last_output_at` at a disconnect, until the output from that period has been read. An end of the turn that is
    /// read meanwhile may have occurred at any time since.
    #[serde(default)]
    pub(super) unobserved_since: Option<Timestamp>,
    #[serde(rename = "seam")]
    pub(super) chunk_boundary: ChunkBoundary,
    #[serde(rename = "trail")]
    pub(super) text_redaction: RedactorState,
    #[serde(rename = "thought_trail")]
    pub(super) thought_redaction: RedactorState,
    /// Escapes the answer's invisible characters for the thread.
    #[serde(default)]
    pub(super) printable: PrintableStream,
    #[serde(default)]
    pub(super) admin_grant: Option<AdminGrant>,
    /// The name of the user who allowed all of the turn's further requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) allowed_by: Option<String>,
    /// The approvals that the agent withdrew since a user last answered one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) withdrawn_count: usize,
    /// `None` if the requester reads the event stream directly.
    #[serde(rename = "screen")]
    pub(super) renderer: Option<TurnRenderer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TurnState {
    /// Waiting for the agent to be ready and for the quiet period to end.
    Waiting {
        prompt: PromptContent,
    },
    /// The prompt is kept in case the agent exited before receiving it.
    Sent {
        prompt: PromptContent,
    },
    Working,
    Cancelling {
        deadline: Timestamp,
    },
    Ended,
}

/// How the next text chunk joins the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ChunkBoundary {
    Start,
    AfterSpace,
    AfterWord,
    /// A tool call or a new message came after a word; joining on would run two sentences together.
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct QuietPeriod {
    pub(super) since: Timestamp,
    #[serde(rename = "heard_at")]
    pub(super) last_output_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingApproval {
    pub(super) id: ApprovalId,
    pub(super) run: Option<RunId>,
    #[serde(rename = "matter")]
    pub(super) kind: ApprovalKind,
    pub(super) choices: Vec<Choice>,
    /// Who may answer, besides an admin and the session's owner.
    pub(super) requester: String,
    pub(super) expires_at: Timestamp,
    /// Where it is posted, and the text that follows its outcome.
    #[serde(rename = "shown")]
    pub(super) posted: Option<(Destination, String)>,
    /// Set if it is shown in its turn's control message, and not in a message of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) inline: Option<InlineApproval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ApprovalKind {
    AgentRequest(String),
    Form(Box<FormProgress>),
    #[serde(rename = "old_prompt")]
    StalePrompt(Box<Prompt>),
    /// A queued run whose messages could not be fetched again after an outage.
    UnverifiedRun(RunId),
    /// The answer applies to every port of the host.
    Host(Endpoint),
    /// The agent's request to push. It outlives the turn.
    PullRequest {
        proposal: Proposal,
        requester: Principal,
    },
    /// The setup command, in a worktree with code from a fork.
    Setup,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl ApprovalKind {
    /// The agent's id for the request, or `None` if the agent did not make it.
    pub(super) fn agent_request_id(&self) -> Option<&str> {
        match self {
            Self::AgentRequest(request) => Some(request),
            Self::Form(progress) => Some(&progress.form.request),
            Self::StalePrompt(_) | Self::UnverifiedRun(_) | Self::Host(_) | Self::Setup | Self::PullRequest { .. } => {
                None
            }
        }
    }

    /// The agent waits for the answer.
    pub(super) fn blocks_agent(&self) -> bool {
        self.agent_request_id().is_some() || self.is_host()
    }

    pub(super) fn is_host(&self) -> bool {
        matches!(self, Self::Host(_))
    }
}

impl Session {
    pub(super) fn new(key: SessionKey, spec: SessionSpec) -> Self {
        let (seq, binding, queue, last_error, profile, agent_options, data) = Default::default();
        Self { key, spec, seq, binding, queue, last_error, profile, agent_options, data }
    }

    pub fn active_at(&self) -> Timestamp {
        self.data.active_at
    }

    /// The session was deleted, and its rows are removed once it is inactive.
    pub fn is_to_be_erased(&self) -> bool {
        self.data.is_deleted
    }

    pub fn state(&self) -> SessionState {
        match (&self.data.lifecycle, self.data.turn.as_ref().map(|turn| &turn.state)) {
            (Lifecycle::Closed, _) => SessionState::Closed,
            (Lifecycle::Creating | Lifecycle::InitFailed(_), _) => SessionState::Creating,
            (Lifecycle::Active | Lifecycle::LastRunFailed, Some(TurnState::Cancelling { .. })) => {
                SessionState::Cancelling
            }
            (Lifecycle::Active | Lifecycle::LastRunFailed, Some(_)) => SessionState::Running,
            (Lifecycle::LastRunFailed, None) => SessionState::Error,
            (Lifecycle::Active, None) => SessionState::Idle,
        }
    }

    /// Returns `true` if an agent process exists or may exist.
    pub fn has_process(&self) -> bool {
        !matches!(self.data.process, ProcessState::Stopped | ProcessState::BackingOff { .. })
    }

    /// Nothing can happen to the session until a message arrives, so it needs no actor.
    pub fn is_inactive(&self) -> bool {
        let oneshot_to_close = self.is_oneshot_used() && !self.is_closed();
        let has_pending_output = !self.data.pending_approvals.is_empty()
            || !self.data.pending_restore_notices.is_empty()
            || self.has_late_overflow();
        !self.has_process()
            && !self.has_work()
            && self.data.jobs.is_empty()
            && !has_pending_output
            && !oneshot_to_close
            && !self.is_report_due()
            && !self.has_pull_request_work()
    }

    pub fn slot_state(&self) -> Option<SlotState> {
        match self.data.process {
            ProcessState::Stopped | ProcessState::BackingOff { .. } => None,
            ProcessState::Stopping { .. } => Some(SlotState::Evicting),
            _ if self.is_idle() => Some(SlotState::Idle(self.get_idle_since())),
            _ => Some(SlotState::Busy),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.data.lifecycle == Lifecycle::Closed
    }

    pub(super) fn has_runs(&self) -> bool {
        self.data.turn.is_some() || !self.queue.is_empty()
    }

    /// As [`Self::has_runs`], except that a held queue does not count.
    pub(super) fn has_active_runs(&self) -> bool {
        self.has_runs() && self.profile.hold.is_none()
    }

    pub(super) fn has_work(&self) -> bool {
        self.has_runs() || self.has_active_work()
    }

    fn has_active_work(&self) -> bool {
        self.has_active_runs()
            || self.is_offer_pending()
            || self.state() == SessionState::Creating
            || self.is_thread_pending()
            || self.data.listing.is_some()
            || self.is_switching()
    }

    pub(super) fn is_thread_pending(&self) -> bool {
        self.binding.as_ref().is_some_and(|binding| !binding.is_open())
    }

    pub(super) fn has_pending_agent_request(&self) -> bool {
        self.data.pending_approvals.iter().any(|pending| pending.kind.agent_request_id().is_some())
    }

    /// The agent could be stopped without interrupting anything.
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.data.process, ProcessState::Ready(_))
            && !self.has_active_work()
            && !self.has_pending_agent_request()
    }

    /// A oneshot that has had its run.
    pub(super) fn is_oneshot_used(&self) -> bool {
        self.spec.mode == Mode::Oneshot && self.data.run_count > 0
    }

    pub(super) fn thread_destination(&self) -> Option<Destination> {
        self.binding.as_ref().and_then(Binding::destination)
    }

    pub(super) fn record_event(&mut self, run: Option<&RunId>, event: Event, cx: &mut Context) {
        if event != Event::AgentEnded {
            self.data.active_at = cx.now;
        }
        if let Some(Write::Event { event: last, .. }) = cx.effects.writes.last_mut()
            && last.run.as_ref() == run
            && let (Event::Text { text: earlier }, Event::Text { text })
            | (Event::Thought { text: earlier }, Event::Thought { text }) = (&mut last.event, &event)
        {
            earlier.push_str(text);
            return;
        }
        self.seq.0 += 1;
        let stored_event = EventRecord { seq: self.seq, run: run.cloned(), at: cx.now, event };
        cx.write(Write::Event { session: self.key.clone(), event: stored_event });
    }

    pub(super) fn build_source(&self, run: Option<&RunId>) -> Source {
        Source { session: self.key.clone(), run: run.cloned(), seq: self.seq }
    }

    /// Posts a message about the event just recorded. `name` distinguishes several messages about one event.
    pub(super) fn post_text(&self, destination: &Destination, name: &str, text: &str, cx: &mut Context) {
        self.post_content(destination, name, &Content::text(text), cx);
    }

    pub(super) fn post_content(&self, destination: &Destination, name: &str, content: &Content, cx: &mut Context) {
        for (index, piece) in content.split(destination.format).into_iter().enumerate() {
            let key = format!("{}/{}/{name}/{index}", self.key, self.seq.0);
            let entry = OutboxEntry {
                source: Some(self.build_source(None)),
                ..OutboxEntry::new(key, &destination.conversation, piece)
            };
            cx.write(Write::Outbox(entry));
        }
        cx.effects.commit_now = true;
    }
}
