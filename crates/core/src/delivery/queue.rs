//! Chooses one conversation's next platform request, so that each outbox entry is posted once and ends with its final
//! content.
//!
//! Only the first unposted entry is ever being posted, and its result is committed before the next one starts. So after
//! a crash only that entry is unconfirmed, and nothing but the entry needs to be written before a send.
//!
//! Priorities keep that invariant: a control entry overtakes a backlog only by a committed change of the outbox's
//! order, which the queue requests only while no post is unconfirmed. The same holds for merging a backlog into a file.

use std::collections::BTreeMap;
use std::time::Duration;

use super::entry::{AckedRevision, OutboxEntry, PARKED_SUFFIX, ParkedPost, Payload, PendingEntry, Priority};
use super::merge::find_mergeable;
use super::placeholder::build_placeholder;
use super::placement::{ControlPost, build_deletion, should_move};
use crate::chat::conversation::{Content, ConversationAction, Dedup, SendError, Urgency};
use crate::error::{Code, UserError};
use crate::id::{ApprovalId, MessageId, OutboxKey};
use crate::text;
use crate::time::{Timestamp, backoff};
use crate::view::render;

/// How long a request without a response may still take effect.
const IN_FLIGHT_WINDOW: Duration = Duration::from_secs(10);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);
/// A control entry keeps its position behind a backlog of up to this many messages, as in an ordinary turn.
const MAX_ORDERED_BACKLOG: usize = 3;
/// It keeps its position behind any backlog for this long, in which a platform accepts a burst of messages.
const PROMOTION_DELAY: Duration = Duration::from_secs(1);
/// In a backlog, this many bytes of a file count as one more message.
const FILE_BYTES_PER_MESSAGE: usize = 1 << 20;

#[derive(Debug)]
pub struct DeliveryQueue {
    dedup: Dedup,
    preview_interval: Duration,
    /// An earlier gateway may have had a request in flight.
    inherited: bool,
    is_uploading: bool,
    states: BTreeMap<OutboxKey, EntryState>,
    post_at: Timestamp,
    edit_at: Timestamp,
    preview_at: Timestamp,
    failures: u32,
    control_post: Option<ControlPost>,
    /// The last approval that was postponed. Each is postponed once, so that further text cannot starve it.
    postponed_approval: Option<ApprovalId>,
}

/// In-memory state of an entry. Losing it is safe, since a new queue treats all inherited entries as unconfirmed.
#[derive(Debug, Default)]
struct EntryState {
    acked_revision: Option<i64>,
    edited_at: Timestamp,
    unconfirmed_post: Option<Attempts>,
    /// Until then, an in-flight edit or action may overwrite later ones, so the last one is repeated afterwards.
    repeat_at: Option<Timestamp>,
    /// A repeat of this revision may be in flight until this time, which matters if the text changes.
    late_retry: Option<(i64, Timestamp)>,
    action_at: Timestamp,
}

impl EntryState {
    /// The entry is confirmed only if no earlier request can still overwrite the one that started at `started_at`.
    fn record_revision(&mut self, pending: &PendingEntry, started_at: Timestamp) -> OutboxUpdate {
        self.acked_revision = Some(pending.revision);
        self.repeat_at = self.repeat_at.filter(|&due_at| due_at > started_at);
        self.repeat_at.map_or(OutboxUpdate::Confirmed, |repeat_at| {
            OutboxUpdate::Acked(AckedRevision { revision: pending.revision, repeat_at })
        })
    }
}

struct EntryView<'a, 'queue> {
    pending: &'a PendingEntry,
    content: &'a Content,
    state: &'queue EntryState,
}

type ScheduledRequest<'a> = (Timestamp, PlatformRequest<'a>, &'a PendingEntry);

#[derive(Clone, Copy, Debug)]
struct Attempts {
    first: Timestamp,
    last: Timestamp,
    /// A retry was rejected, so only a lookup can tell whether an earlier attempt took effect.
    is_rejected: bool,
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is only returned, one at a time")]
pub enum NextAction<'a> {
    Request(PlatformRequest<'a>, &'a PendingEntry),
    /// Commit this change to the outbox, which needs no request.
    Commit(OutboxUpdate, &'a PendingEntry),
    Wait(Timestamp),
    Idle,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is only returned, one at a time")]
pub enum PlatformRequest<'a> {
    Post(&'a Content),
    /// Posts a placeholder. A later edit delivers the content.
    PostPlaceholder(Content),
    Find {
        since: Timestamp,
    },
    FindParked(&'a ParkedPost),
    Edit(&'a MessageId, &'a Content),
    Action(&'a ConversationAction),
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlatformResponse {
    Posted(MessageId),
    Found(Option<MessageId>),
    Edited { min_interval: Duration },
    Done,
}

/// The change to an entry that must be committed before the queue continues.
#[derive(Clone, Debug, PartialEq)]
pub enum OutboxUpdate {
    /// The message exists. If `current`, it shows the revision that was sent.
    Created {
        message: MessageId,
        current: bool,
    },
    Acked(AckedRevision),
    Confirmed,
    /// Someone deleted it while it was still changing, or its parked post does not exist.
    Repost,
    /// It is posted again as the last message, and `deletion` removes the current one.
    Moved {
        deletion: Box<OutboxEntry>,
    },
    /// The entry moves ahead of all entries that are not promoted.
    Promoted,
    /// The entry, which is not posted yet, moves behind all others.
    Postponed,
    /// It and the messages that follow it become one file, as [`Merge::plan`](super::Merge::plan) decides.
    Merged,
    /// The platform rejected its file, which is posted as [`TextFallback::plan`](super::TextFallback::plan) decides.
    FileRejected {
        reason: String,
    },
    /// A preview is parked only until its final text is written.
    Parked {
        reason: String,
        notice: Option<Box<OutboxEntry>>,
        /// The lookup of its post was rejected, so the message may exist.
        is_unconfirmed: bool,
    },
    ConversationGone,
}

impl DeliveryQueue {
    /// How many of a conversation's pending entries are loaded at once.
    pub const WINDOW: usize = 32;

    pub fn new(dedup: Dedup, preview_interval: Duration, inherited: bool) -> Self {
        let epoch = Timestamp::default();
        Self {
            dedup,
            preview_interval,
            inherited,
            is_uploading: false,
            states: BTreeMap::new(),
            post_at: epoch,
            edit_at: epoch,
            preview_at: epoch,
            failures: 0,
            control_post: None,
            postponed_approval: None,
        }
    }

    /// While a large file is being uploaded, a control entry overtakes it however short the backlog is. The caller must
    /// keep that file's post from taking effect until [`Self::next_action`] requests it again.
    pub fn set_uploading(&mut self, is_uploading: bool) {
        self.is_uploading = is_uploading;
    }

    /// `pending` is the head of the conversation's outbox, in sending order. If it includes an unposted entry, it may
    /// end with a control entry from further back.
    pub fn next_action<'a>(&mut self, pending: &'a [PendingEntry], now: Timestamp) -> NextAction<'a> {
        let (mut messages, mut actions) = (Vec::new(), Vec::new());
        self.sync_entries(pending, now);
        if self.states.values().all(|state| state.unconfirmed_post.is_none()) {
            if let Some(control) = self.find_entry_to_promote(pending, now) {
                return NextAction::Commit(OutboxUpdate::Promoted, control);
            }
            if let Some([first, ..]) = find_mergeable(pending) {
                return NextAction::Commit(OutboxUpdate::Merged, first);
            }
            if let Some((control, approval)) = self.find_entry_to_postpone(pending) {
                self.postponed_approval = Some(approval.clone());
                return NextAction::Commit(OutboxUpdate::Postponed, control);
            }
        }
        if let Some((control, deletion)) = self.find_entry_to_move(pending, now) {
            self.states.remove(&control.entry.key);
            return NextAction::Commit(OutboxUpdate::Moved { deletion: Box::new(deletion) }, control);
        }
        for pending in pending {
            let state = &self.states[&pending.entry.key];
            match &pending.entry.payload {
                Payload::Message(content) => messages.push(EntryView { pending, content, state }),
                Payload::Action(action) => {
                    let repeat_at = state.repeat_at.filter(|_| state.acked_revision == Some(pending.revision));
                    actions.push((
                        state.action_at.max(repeat_at.unwrap_or_default()),
                        PlatformRequest::Action(action),
                        pending,
                    ));
                }
            }
        }
        let (stale, current): (Vec<_>, Vec<_>) =
            messages.iter().partition(|view| view.state.acked_revision != Some(view.pending.revision));
        let is_required =
            |view: &&&EntryView| view.pending.message.is_none() || view.pending.entry.urgency == Urgency::Final;

        // Posts and final text are strictly ordered; previews, repeats and actions use the remaining time.
        let required = stale
            .iter()
            .find(is_required)
            .map(|view| self.plan_edit(view, self.edit_at).unwrap_or_else(|| self.plan_post(view, now)));
        let preview = stale.iter().filter(|view| !is_required(view)).min_by_key(|view| view.state.edited_at);
        let preview = preview.and_then(|view| self.plan_edit(view, self.preview_at));
        let repeats = current.iter().filter_map(|view| self.plan_edit(view, view.state.repeat_at?));

        match required
            .into_iter()
            .chain(preview)
            .chain(repeats)
            .chain(actions)
            .min_by_key(|(due_at, ..)| now.max(*due_at))
        {
            Some((due_at, request, pending)) if due_at <= now => NextAction::Request(request, pending),
            Some((due_at, ..)) => NextAction::Wait(due_at),
            None => NextAction::Idle,
        }
    }

    /// A control message that must change and is no longer last, with the entry that deletes it.
    fn find_entry_to_move<'a>(
        &self,
        pending: &'a [PendingEntry],
        now: Timestamp,
    ) -> Option<(&'a PendingEntry, OutboxEntry)> {
        let has_backlog = pending.iter().any(PendingEntry::is_unposted);
        let control = pending.iter().find(|entry| {
            self.states[&entry.entry.key].acked_revision != Some(entry.revision)
                && should_move(entry, self.control_post.as_ref(), has_backlog, now)
        })?;
        Some((control, build_deletion(control)?))
    }

    /// A control message that got an approval before its first post, if that would put it above a few other messages.
    fn find_entry_to_postpone<'a>(&self, pending: &'a [PendingEntry]) -> Option<(&'a PendingEntry, &'a ApprovalId)> {
        let mut unposted = pending.iter().filter(|entry| entry.is_unposted());
        let control = unposted.next().filter(|control| control.parked_post.is_none())?;
        let approval = control.entry.get_content().filter(|content| content.placement.is_some())?.approval.as_ref()?;
        let backlog: usize = unposted.map(get_weight).sum();
        ((1..=MAX_ORDERED_BACKLOG).contains(&backlog) && self.postponed_approval.as_ref() != Some(approval))
            .then_some((control, approval))
    }

    /// The first unposted control entry, if it has waited behind a backlog for [`PROMOTION_DELAY`].
    fn find_entry_to_promote<'a>(&self, pending: &'a [PendingEntry], now: Timestamp) -> Option<&'a PendingEntry> {
        let is_control = |entry: &PendingEntry| entry.entry.priority == Priority::Control;
        let index = pending.iter().position(|entry| entry.is_unposted() && is_control(entry))?;
        let (ahead, control) = (&pending[..index], &pending[index]);
        let is_backlog =
            |entry: &&PendingEntry| !is_control(entry) && (entry.is_unposted() || entry.entry.file.is_some());
        let backlog: usize = ahead.iter().filter(is_backlog).map(get_weight).sum();
        // The clock may have been set back.
        let has_waited = now < control.queued_at || now >= control.queued_at + PROMOTION_DELAY;
        let max_backlog = if self.is_uploading { 0 } else { MAX_ORDERED_BACKLOG };
        (backlog > max_backlog && has_waited).then_some(control)
    }

    /// An updated older entry re-enters at the head, and can push an unconfirmed entry out of the loaded window.
    fn sync_entries(&mut self, pending: &[PendingEntry], now: Timestamp) {
        let is_window_full = pending.len() >= Self::WINDOW;
        self.states.retain(|key, state| {
            let is_unconfirmed = state.unconfirmed_post.is_some() || state.repeat_at.is_some();
            (is_window_full && is_unconfirmed) || pending.iter().any(|pending| pending.entry.key == *key)
        });
        let first_unposted = pending.iter().position(PendingEntry::is_unposted);
        for (index, pending) in pending.iter().enumerate() {
            let state = self.states.entry(pending.entry.key.clone()).or_insert_with(|| match pending.acked {
                Some(AckedRevision { revision, repeat_at }) => EntryState {
                    acked_revision: Some(revision),
                    // The clock may have been set back.
                    repeat_at: Some(repeat_at.min(now + IN_FLIGHT_WINDOW)),
                    late_retry: Some((revision, now + IN_FLIGHT_WINDOW)),
                    ..EntryState::default()
                },
                None if self.inherited && !pending.is_unposted() => {
                    EntryState { repeat_at: Some(now + IN_FLIGHT_WINDOW), ..EntryState::default() }
                }
                None if self.inherited && first_unposted == Some(index) => EntryState {
                    unconfirmed_post: Some(Attempts { first: pending.queued_at, last: now, is_rejected: false }),
                    ..EntryState::default()
                },
                None => EntryState::default(),
            });
            if let Some((_, until)) = state.late_retry.take_if(|(revision, _)| *revision != pending.revision) {
                state.repeat_at = state.repeat_at.max(Some(until));
            }
        }
        self.inherited &= is_window_full && first_unposted.is_none();
    }

    fn plan_post<'a>(
        &self,
        &EntryView { pending, content, state }: &EntryView<'a, '_>,
        now: Timestamp,
    ) -> ScheduledRequest<'a> {
        if let Some(parked_post) = &pending.parked_post {
            return (self.post_at, PlatformRequest::FindParked(parked_post), pending);
        }
        let window = match self.dedup {
            Dedup::ByKey { window } => window,
            Dedup::ByLookup => Duration::ZERO,
            Dedup::Unavailable => {
                return (self.post_at, PlatformRequest::PostPlaceholder(build_placeholder(content)), pending);
            }
        };
        match state.unconfirmed_post {
            // If the clock was set back, the deduplication window cannot be trusted.
            Some(Attempts { first, last, is_rejected })
                if is_rejected || now < first || now.max(self.post_at) >= first + window =>
            {
                (self.post_at.max(last + IN_FLIGHT_WINDOW), PlatformRequest::Find { since: first.min(now) }, pending)
            }
            _ => (self.post_at, PlatformRequest::Post(content), pending),
        }
    }

    fn plan_edit<'a>(
        &self,
        &EntryView { pending, content, .. }: &EntryView<'a, '_>,
        due: Timestamp,
    ) -> Option<ScheduledRequest<'a>> {
        Some((due.max(self.edit_at), PlatformRequest::Edit(pending.message.as_ref()?, content), pending))
    }

    /// Handles the `result` of the request that started at `started_at`.
    pub fn handle_response(
        &mut self,
        request: &PlatformRequest,
        pending: &PendingEntry,
        result: Result<PlatformResponse, SendError>,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Option<OutboxUpdate> {
        match result {
            Ok(response) => {
                self.failures = 0;
                self.handle_success(pending, response, started_at, now)
            }
            Err(error) => self.handle_failure(request, pending, error, started_at, now),
        }
    }

    fn handle_success(
        &mut self,
        pending: &PendingEntry,
        response: PlatformResponse,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Option<OutboxUpdate> {
        if matches!(response, PlatformResponse::Posted(_) | PlatformResponse::Found(Some(_))) {
            self.control_post = ControlPost::new(pending, now).or(self.control_post.take());
        }
        let state = self.states.entry(pending.entry.key.clone()).or_default();
        let was_unconfirmed = state.unconfirmed_post.take().is_some();
        match response {
            PlatformResponse::Posted(message) => {
                // A repeated key returns the first attempt's message, with that attempt's text.
                let current = (!was_unconfirmed || pending.revision == 1) && self.dedup != Dedup::Unavailable;
                state.acked_revision = current.then_some(pending.revision);
                if current {
                    self.preview_at = self.preview_at.max(started_at + self.preview_interval);
                }
                Some(OutboxUpdate::Created { message, current })
            }
            PlatformResponse::Done => Some(state.record_revision(pending, started_at)),
            PlatformResponse::Found(Some(message)) => Some(OutboxUpdate::Created { message, current: false }),
            PlatformResponse::Found(None) => pending.parked_post.is_some().then_some(OutboxUpdate::Repost),
            PlatformResponse::Edited { min_interval } => {
                state.edited_at = now;
                self.preview_at = (now + min_interval).max(started_at + self.preview_interval);
                Some(state.record_revision(pending, started_at))
            }
        }
    }

    fn handle_failure(
        &mut self,
        request: &PlatformRequest,
        pending: &PendingEntry,
        error: SendError,
        started_at: Timestamp,
        now: Timestamp,
    ) -> Option<OutboxUpdate> {
        let state = self.states.entry(pending.entry.key.clone()).or_default();
        match (&error, request) {
            (SendError::MaybeSent(_), PlatformRequest::Post(_) | PlatformRequest::PostPlaceholder(_)) => {
                let first = state.unconfirmed_post.map_or(started_at, |attempts| attempts.first);
                state.unconfirmed_post = Some(Attempts { first, last: now, is_rejected: false });
            }
            (SendError::MaybeSent(_), PlatformRequest::Edit(..) | PlatformRequest::Action(_)) => {
                (state.acked_revision, state.repeat_at) = (None, Some(now + IN_FLIGHT_WINDOW));
            }
            _ => {}
        }
        let was_fully_delivered =
            pending.revision == 1 && pending.entry.urgency == Urgency::Final && self.dedup != Dedup::Unavailable;
        let delay = match error {
            SendError::RetryAfter(delay) => delay + Duration::from_millis(1),
            SendError::NotSent(_) | SendError::MaybeSent(_) => {
                self.failures += 1;
                backoff(self.failures, INITIAL_RETRY_DELAY, MAX_RETRY_DELAY)
            }
            SendError::ConversationGone => return Some(OutboxUpdate::ConversationGone),
            // No message text is lost if this request is dropped.
            _ if matches!(request, PlatformRequest::Action(_)) => return Some(OutboxUpdate::Confirmed),
            // The message was fully delivered, and a user then deleted it.
            SendError::MessageGone if was_fully_delivered => return Some(OutboxUpdate::Confirmed),
            SendError::MessageGone => {
                *state = EntryState::default();
                return Some(OutboxUpdate::Repost);
            }
            SendError::Rejected(reason) => {
                if let (Some(attempts), PlatformRequest::Post(_)) = (&mut state.unconfirmed_post, request) {
                    attempts.is_rejected = true;
                    return None;
                }
                state.unconfirmed_post = None;
                if let PlatformRequest::Post(content) | PlatformRequest::Edit(_, content) = request
                    && content.text_fallback.is_some()
                    && pending.entry.file.is_some()
                {
                    return Some(OutboxUpdate::FileRejected { reason });
                }
                // The final text is tried in any case, and has its own notice.
                let is_preview_edit =
                    pending.entry.urgency == Urgency::Preview && matches!(request, PlatformRequest::Edit(..));
                return Some(OutboxUpdate::Parked {
                    is_unconfirmed: matches!(request, PlatformRequest::Find { .. } | PlatformRequest::FindParked(_)),
                    notice: build_parked_notice(&pending.entry, &reason).filter(|_| !is_preview_edit).map(Box::new),
                    reason,
                });
            }
        };
        match request {
            PlatformRequest::Post(_)
            | PlatformRequest::PostPlaceholder(_)
            | PlatformRequest::Find { .. }
            | PlatformRequest::FindParked(_) => self.post_at = now + delay,
            PlatformRequest::Edit(..) => self.edit_at = now + delay,
            PlatformRequest::Action(_) => state.action_at = now + delay,
        }
        None
    }
}

/// How many messages `entry` counts as in a backlog.
fn get_weight(entry: &PendingEntry) -> usize {
    1 + entry.entry.file.as_ref().map_or(0, |file| file.byte_count / FILE_BYTES_PER_MESSAGE)
}

fn build_parked_notice(entry: &OutboxEntry, reason: &str) -> Option<OutboxEntry> {
    let file_name = entry.file.as_ref().map(|file| text::format_inline_code(&text::truncate(&file.name, 100)));
    let fix = match &entry.source {
        Some(source) if file_name.is_some() => format!(
            "It is parked, and can be resent from the console. `threadbound transcript {}` shows the agent's text.",
            source.session
        ),
        Some(source) => format!("`threadbound transcript {}` shows its text.", source.session),
        None => "Fix the cause, and send the command again.".into(),
    };
    let subject = file_name.map_or_else(|| "A message".into(), |name| format!("A message with the file {name}"));
    let error = UserError::new(Code::DeliveryFailed, format!("{subject} could not be delivered. {reason}"), fix);
    let notice = OutboxEntry::new(
        format!("{}{PARKED_SUFFIX}", entry.key),
        &entry.conversation,
        Content::text(render::format_error(&error)),
    );
    (!entry.is_parked_notice()).then_some(notice)
}
