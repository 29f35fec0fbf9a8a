//! One conversation's uncommitted jobs, in arrival order. A job stays at the front until it is committed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{MessageId, Position};
use threadbound_core::route;
use threadbound_core::run::piece::Revision;
use threadbound_core::view::render;
use tokio::sync::oneshot;

use super::in_flight::InFlightGuard;
use super::job::{AuthorizedMessage, Job};
use crate::common::notifier::Notifier;
use crate::common::tasks::lock;

/// Messages past this many entries are dropped, and fetched from the conversation's history later, if it has one.
const MAX_ENTRIES: usize = 1000;
/// Control messages have capacity of their own, so that a full queue cannot keep a turn from ending.
const MAX_CONTROL_ENTRIES: usize = 1000;

/// Takes the private reply to an interaction.
pub(super) type ReplySender = oneshot::Sender<Option<String>>;

#[derive(Default)]
pub(super) struct Queue {
    /// The platform cannot deliver a message again, so its adapter bounds the messages in flight instead.
    keeps_overflow: bool,
    state: Mutex<State>,
    pub(super) changes: Notifier,
    /// Serializes the commits of prompts, control messages and revisions. Never held during a download or a backfill.
    pub(super) commit_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    last_id: EntryId,
}

pub(super) type EntryId = u64;

struct Entry {
    id: EntryId,
    job: Job,
    reply: Option<ReplySender>,
    /// The worker has started on it, so it takes no more pieces.
    is_started: bool,
    /// It was revised or superseded after the worker read it.
    is_outdated: bool,
    /// It was handled out of order, and remains only to advance the cursor and the checkpoint.
    is_handled: bool,
    guards: Vec<Arc<InFlightGuard>>,
}

impl Queue {
    pub(super) fn new(keeps_overflow: bool) -> Self {
        Self { keeps_overflow, ..Self::default() }
    }

    pub(super) fn push(&self, job: Job, reply: Option<ReplySender>, guard: InFlightGuard) {
        let mut state = lock(&self.state);
        if let Job::Revised(revision) = &job {
            state.apply_revision(revision);
        }
        match (job, reply) {
            (Job::Message(message), Some(reply)) if state.is_full_for(&message) => {
                let cause =
                    format!("This conversation has over {MAX_ENTRIES} unprocessed messages. The command was not run.");
                let _ = reply.send(Some(render::format_error(&UserError::new(
                    Code::LimitReached,
                    cause,
                    "Try again later.",
                ))));
            }
            (Job::Message(message), None) if !self.keeps_overflow && state.is_full_for(&message) => {
                let since = Position(message.pieces[0].position.0 - 1);
                let covers_message = |entry: &Entry| {
                    !entry.is_started
                        && matches!(entry.job, Job::Backfill { since: from, latest: None } if from <= since)
                };
                if !state.entries.iter().rev().any(covers_message) {
                    state.append(Job::Backfill { since, latest: None }, None, vec![Arc::new(guard)]);
                }
            }
            (job, reply) => state.append(job, reply, vec![Arc::new(guard)]),
        }
        self.changes.notify();
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.state).entries.is_empty()
    }

    pub(super) fn contains(&self, predicate: impl Fn(&Job) -> bool) -> bool {
        lock(&self.state).entries.iter().any(|entry| predicate(&entry.job))
    }

    pub(super) async fn wait_until(&self, condition: impl Fn(&Self) -> bool) {
        let mut changes = self.changes.subscribe();
        while !condition(self) {
            changes.notified().await;
        }
    }

    /// The number of pieces in the front entry, if another piece may follow.
    pub(super) fn count_open_pieces(&self) -> Option<usize> {
        let state = lock(&self.state);
        state.find_open_message().filter(|&index| index == 0)?;
        state.entries[0].job.as_message().map(|message| message.pieces.len())
    }

    /// Returns the front job as it reads now.
    pub(super) fn start_front(&self) -> Option<Job> {
        let mut state = lock(&self.state);
        let front = state.entries.front_mut()?;
        (front.is_started, front.is_outdated) = (true, false);
        Some(front.job.clone())
    }

    pub(super) fn is_front_outdated(&self) -> bool {
        lock(&self.state).entries.front().is_some_and(|front| front.is_outdated)
    }

    /// Removes the front entry and sends it `reply`. The `successors` take over its position and its in-flight guards.
    pub(super) fn finish_front(&self, reply: Option<String>, successors: Vec<Job>) {
        let mut state = lock(&self.state);
        let Some(front) = state.entries.pop_front() else { return };
        if let Some(sender) = front.reply {
            let _ = sender.send(reply);
        }
        if !successors.is_empty() {
            let mut later = std::mem::take(&mut state.entries);
            successors.into_iter().for_each(|job| state.append(job, None, front.guards.clone()));
            // A page of history may predate a revision that arrived while it was fetched.
            for entry in &later {
                if let Job::Revised(revision) = &entry.job {
                    state.apply_revision(revision);
                }
            }
            state.entries.append(&mut later);
        }
        self.changes.notify();
    }

    /// Returns the revisions that no earlier call returned.
    pub(super) fn take_revisions(&self) -> Vec<Revision> {
        let take = |entry: &mut Entry| match &entry.job {
            Job::Revised(revision) if !std::mem::replace(&mut entry.is_handled, true) => Some(revision.clone()),
            _ => None,
        };
        lock(&self.state).entries.iter_mut().filter_map(take).collect()
    }

    /// The ids of the messages behind the front that cancel or close this conversation's session.
    pub(super) fn list_later_cancels(&self) -> Vec<MessageId> {
        let state = lock(&self.state);
        let later = state.entries.iter().skip(1).filter_map(|entry| entry.job.as_message());
        let cancels = later.filter(|message| message.control.is_some() && route::is_cancel_command(&message.pieces[0]));
        cancels.map(|message| message.get_id().clone()).collect()
    }

    /// The unhandled control messages behind the front. None overtakes a control message at the front.
    pub(super) fn list_overtaking_candidates(&self) -> Vec<EntryId> {
        let state = lock(&self.state);
        let is_candidate = |entry: &&Entry| entry.job.is_control() && !entry.is_handled;
        if state.entries.front().filter(is_candidate).is_some() {
            return Vec::new();
        }
        state.entries.iter().filter(is_candidate).map(|entry| entry.id).collect()
    }

    /// The entries up to and including `last`. Empty if `last` has reached the front.
    pub(super) fn list_through(&self, last: EntryId) -> Vec<(EntryId, Job)> {
        let state = lock(&self.state);
        let count = state.find_index(last).filter(|&index| index > 0).map_or(0, |index| index + 1);
        state.entries.iter().take(count).map(|entry| (entry.id, entry.job.clone())).collect()
    }

    /// Stops further attempts to process the entry out of order.
    pub(super) fn mark_handled(&self, id: EntryId) {
        if let Some(entry) = lock(&self.state).entries.iter_mut().find(|entry| entry.id == id) {
            entry.is_handled = true;
        }
    }

    pub(super) fn send_reply(&self, id: EntryId, reply: Option<String>) {
        let mut state = lock(&self.state);
        if let Some(sender) = state.entries.iter_mut().find(|entry| entry.id == id).and_then(|entry| entry.reply.take())
        {
            let _ = sender.send(reply);
        }
    }

    pub(super) fn mark_outdated(&self, ids: &[EntryId]) {
        for entry in lock(&self.state).entries.iter_mut().filter(|entry| ids.contains(&entry.id)) {
            entry.is_outdated = true;
        }
        self.changes.notify();
    }

    pub(super) fn remove(&self, id: EntryId) {
        lock(&self.state).entries.retain(|entry| entry.id != id);
    }
}

impl State {
    fn is_full_for(&self, message: &AuthorizedMessage) -> bool {
        let count_controls = || self.entries.iter().filter(|entry| entry.job.is_control()).count();
        self.entries.len() >= MAX_ENTRIES && (message.control.is_none() || count_controls() >= MAX_CONTROL_ENTRIES)
    }

    fn find_index(&self, id: EntryId) -> Option<usize> {
        self.entries.iter().position(|entry| entry.id == id)
    }

    /// The index of the last message, if another piece may still be added to it.
    fn find_open_message(&self) -> Option<usize> {
        let index = self.entries.iter().rposition(|entry| !matches!(entry.job, Job::Revised(_)))?;
        let (entry, pieces) = (&self.entries[index], &self.entries[index].job.as_message()?.pieces);
        (!entry.is_started && pieces.len() < MAX_ENTRIES && pieces.last()?.may_have_continuation).then_some(index)
    }

    fn append(&mut self, job: Job, reply: Option<ReplySender>, guards: Vec<Arc<InFlightGuard>>) {
        if let (Some(index), Some(AuthorizedMessage { pieces: next, .. })) =
            (self.find_open_message().filter(|_| reply.is_none()), job.as_message())
            && let Entry { job: Job::Message(open), guards: open_guards, .. } = &mut self.entries[index]
        {
            let is_duplicate = open.pieces.iter().any(|piece| piece.id == next[0].id);
            if is_duplicate || open.pieces.last().is_some_and(|last| route::is_next_piece(last, &next[0])) {
                open.pieces.extend((!is_duplicate).then(|| next[0].clone()));
                return open_guards.extend(guards);
            }
        }
        self.last_id += 1;
        let (id, is_started, is_outdated, is_handled) = (self.last_id, false, false, false);
        self.entries.push_back(Entry { id, job, reply, is_started, is_outdated, is_handled, guards });
    }

    fn apply_revision(&mut self, revision: &Revision) {
        for entry in &mut self.entries {
            if let Job::Message(message) = &mut entry.job {
                entry.is_outdated |= message.apply_revision(revision);
            }
        }
    }
}
