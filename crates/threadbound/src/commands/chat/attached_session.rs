//! A chat's state in one session: its read position, and what it waits for before it reads another line.

use std::collections::{HashSet, VecDeque};

use threadbound_gateway::core::event::{Approval, Event, EventRecord};
use threadbound_gateway::core::id::{ApprovalId, RunId, Seq, SessionKey};
use threadbound_gateway::core::view::SessionSummary;

use super::line_reader::ReadRequest;
use crate::client::{Client, EventStream};

pub(super) struct AttachedSession {
    pub key: SessionKey,
    pub events: EventStream,
    pub phase: Phase,
    /// Set while a piped chat waits for the result of an undo, which follows this event.
    pub pending_undo_after: Option<Seq>,
    /// The runs that this chat started, controlled or attached to.
    own_runs: HashSet<RunId>,
    /// Events up to this one are shown only if their run was still active.
    attached_at_seq: Seq,
    last_seen_seq: Seq,
    /// No line is read until this event has been shown.
    catch_up_seq: Seq,
    pending_approvals: VecDeque<Approval>,
    shown_approval_id: Option<ApprovalId>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Phase {
    /// The agent is starting, perhaps with a first prompt.
    Starting(Option<RunId>),
    Following(RunId),
    Idle,
    Closed,
}

impl AttachedSession {
    /// Attaches to a session that was just created.
    pub(super) fn from_new_session(client: &Client, key: SessionKey, run: Option<RunId>) -> Self {
        Self {
            events: EventStream::open(client, &key, Seq::default()),
            key,
            own_runs: run.iter().cloned().collect(),
            phase: Phase::Starting(run),
            pending_undo_after: None,
            attached_at_seq: Seq::default(),
            last_seen_seq: Seq::default(),
            catch_up_seq: Seq::default(),
            pending_approvals: VecDeque::new(),
            shown_approval_id: None,
        }
    }

    /// Attaches to a session with history. `active_run` is shown from its start, including pending approvals.
    pub(super) fn from_existing_session(client: &Client, session: &SessionSummary, active_run: Option<RunId>) -> Self {
        let last_seen_seq = if active_run.is_some() { Seq::default() } else { session.last_seq };
        Self {
            key: session.key.clone(),
            events: EventStream::open(client, &session.key, last_seen_seq),
            own_runs: active_run.iter().cloned().collect(),
            phase: active_run.map_or(Phase::Idle, Phase::Following),
            pending_undo_after: None,
            attached_at_seq: session.last_seq,
            last_seen_seq,
            catch_up_seq: session.last_seq,
            pending_approvals: VecDeque::new(),
            shown_approval_id: None,
        }
    }

    pub(super) fn follow_run(&mut self, run: RunId) {
        self.add_own_run(run.clone());
        self.phase = Phase::Following(run);
    }

    pub(super) fn add_own_run(&mut self, run: RunId) {
        self.own_runs.insert(run);
    }

    pub(super) fn owns_run(&self, run: &RunId) -> bool {
        self.own_runs.contains(run)
    }

    pub(super) fn catch_up_to(&mut self, seq: Seq) {
        self.catch_up_seq = seq;
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.last_seen_seq >= self.catch_up_seq
    }

    pub(super) fn is_after_attach(&self, stored_event: &EventRecord) -> bool {
        stored_event.seq > self.attached_at_seq
    }

    pub(super) fn apply_event(&mut self, stored_event: &EventRecord) {
        self.last_seen_seq = stored_event.seq;
        match (&stored_event.event, &self.phase) {
            (Event::AgentReady, Phase::Starting(run)) => self.phase = run.clone().map_or(Phase::Idle, Phase::Following),
            (Event::RunEnded { .. }, Phase::Starting(_)) => self.phase = Phase::Starting(None),
            (Event::RunEnded { .. }, Phase::Following(run)) if stored_event.run.as_ref() == Some(run) => {
                self.phase = Phase::Idle;
            }
            (Event::ApprovalResolved { id, .. }, _) => self.pending_approvals.retain(|pending| pending.id != *id),
            (Event::Closed { .. }, _) => self.phase = Phase::Closed,
            _ => {}
        }
    }

    pub(super) fn queue_approval(&mut self, approval: Approval) {
        self.pending_approvals.push_back(approval);
    }

    /// Returns the oldest pending approval, only the first time that it is due.
    pub(super) fn next_approval_to_show(&mut self) -> Option<&Approval> {
        let approval = self
            .pending_approvals
            .front()
            .filter(|pending| self.is_caught_up() && self.shown_approval_id.as_ref() != Some(&pending.id))?;
        self.shown_approval_id = Some(approval.id.clone());
        Some(approval)
    }

    /// Returns the approval on the screen, if it is still pending.
    pub(super) fn shown_approval(&self) -> Option<&Approval> {
        self.pending_approvals.front().filter(|pending| self.shown_approval_id.as_ref() == Some(&pending.id))
    }

    pub(super) fn next_read_request(&self) -> Option<ReadRequest> {
        match self.phase {
            _ if !self.is_caught_up() || self.pending_undo_after.is_some() => None,
            _ if self.shown_approval().is_some() => Some(ReadRequest::Choice),
            Phase::Idle | Phase::Closed => Some(ReadRequest::Message),
            Phase::Starting(_) | Phase::Following(_) => None,
        }
    }
}
