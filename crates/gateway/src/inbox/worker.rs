//! Commits one conversation's jobs, each once and in order. A message that cannot be stored is retried until it can.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use futures_util::future::BoxFuture;
use threadbound_channels::Channel;
use threadbound_core::chat::conversation::{Content, ConversationRef, Destination, Message, SendError};
use threadbound_core::delivery::OutboxEntry;
use threadbound_core::effects::Write;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{ConversationId, MessageId};
use threadbound_core::request::shown::estimate_written_at;
use threadbound_core::request::{self, InputKind, Origin, Reply, RequestContext};
use threadbound_core::route::preemption::PendingInput;
use threadbound_core::route::unbinding::{Unbinding, decide_unbinding};
use threadbound_core::route::{self, BindingState, Route};
use threadbound_core::session::Input;
use threadbound_core::view::render;
use threadbound_store::tables::{conversations, inbound};
use threadbound_store::{Store, StoreError, Tx};
use tokio::time::{Instant, sleep, timeout};

use super::backfill::fetch_missed_messages;
use super::job::{AuthorizedMessage, Job};
use super::queue::Queue;
use super::session_notifier::SessionNotifier;
use super::stored_state::{StoredState, build_request_key};
use crate::attachments::fetch::AttachmentFetcher;
use crate::attachments::storage::AttachmentStore;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::common::retry::{compute_retry_delay, retry_forever};
use crate::outbox::committer::Committer;
use crate::requests::{Plan, RequestExecutor, RequestPlanner, ResultCommitter, is_stop_explained};
use crate::session::{CommittedResult, NotCommitted};
use crate::settings::handle::SettingsHandle;

/// A request that conflicts with concurrent updates this many times is refused.
const MAX_CONFLICTS: u32 = 4;
/// How long an album or a split paste waits for its next piece.
const NEXT_PIECE_TIMEOUT: Duration = Duration::from_millis(1200);
/// How long a message in an unbound thread waits for the binding of a thread that is being created.
const NEW_THREAD_TIMEOUT: Duration = Duration::from_secs(60);
const NEW_THREAD_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The handles that every conversation's worker uses.
#[derive(new)]
pub(crate) struct WorkerHandles {
    pub(super) store: Store,
    pub(super) clock: Clock,
    pub(super) settings: SettingsHandle,
    pub(super) metrics: Arc<Metrics>,
    pub(super) attachments: AttachmentStore,
    pub(super) committer: Arc<Committer>,
    pub(super) notifier: Arc<SessionNotifier>,
    pub(super) planner: Arc<RequestPlanner>,
    pub(super) executor: Arc<RequestExecutor>,
    pub(super) results: Arc<ResultCommitter>,
}

pub(super) struct Worker<'a> {
    pub(super) handles: &'a WorkerHandles,
    pub(super) channel: &'a dyn Channel,
    pub(super) conversation: &'a ConversationRef,
    pub(super) queue: &'a Queue,
}

/// Returns a future to await if the root of a message's thread may be uncommitted.
type RootWaiter<'a> = dyn Fn(&Message) -> Option<BoxFuture<'static, ()>> + Sync + 'a;

/// `None` if the message was revised or superseded before it could be committed.
type Attempt = Result<Option<CommittedResult>, NotCommitted>;

impl Worker<'_> {
    /// Returns when the queue is empty.
    pub(super) async fn run(&self, wait_for_root: &RootWaiter<'_>) {
        tokio::select! {
            biased;
            () = self.process_in_order(wait_for_root) => {}
            never = self.process_out_of_order() => match never {},
        }
    }

    async fn process_in_order(&self, wait_for_root: &RootWaiter<'_>) {
        let (WorkerHandles { store, settings, notifier, .. }, conversation) = (self.handles, self.conversation);
        while !self.queue.is_empty() {
            self.wait_for_pieces().await;
            let Some(job) = self.start_front().await else { return };
            let (mut reply, mut successors) = (None, Vec::new());
            match job {
                Job::Message(message) => {
                    // Without its session, a reply in the thread would be ignored as a conversation between users.
                    if let Some(root_committed) = wait_for_root(&message.pieces[0])
                        && retry_forever(|| self.read_state(Vec::new())).await.binding_state == BindingState::NeverBound
                    {
                        root_committed.await;
                    }
                    reply = request::format_reply(&self.process_message(message).await);
                }
                Job::Backfill { since, latest } => {
                    successors =
                        fetch_missed_messages(store, settings, self.channel, conversation, since, latest).await;
                }
                // `start_front` has forwarded it.
                Job::Revised(_) => {}
                Job::ReportLoss { key, error } => self.report_loss(&key, &error).await,
                Job::Renamed => notifier.notify_bound_session(conversation, Input::Renamed(conversation.clone())).await,
                Job::Archived => {
                    let on_archive = settings.get().account(&conversation.account).on_archive;
                    notifier
                        .notify_bound_session(conversation, Input::Archived(conversation.clone(), on_archive))
                        .await;
                }
                Job::Deleted => notifier.notify_bound_session(conversation, Input::Deleted(conversation.clone())).await,
            }
            self.queue.finish_front(reply, successors);
        }
    }

    async fn wait_for_pieces(&self) {
        while let Some(count) = self.queue.count_open_pieces() {
            let next_piece = self.queue.wait_until(|queue| queue.count_open_pieces() != Some(count));
            if timeout(NEXT_PIECE_TIMEOUT, next_piece).await.is_err() {
                return;
            }
        }
    }

    async fn start_front(&self) -> Option<Job> {
        let _guard = self.queue.commit_lock.lock().await;
        self.forward_revisions().await;
        self.queue.start_front()
    }

    /// Revisions go first, since any job or the end of a turn may start the prompt that they change. The caller holds
    /// the commit lock.
    pub(super) async fn forward_revisions(&self) {
        while let revisions = self.queue.take_revisions()
            && !revisions.is_empty()
        {
            for (message, text) in revisions {
                self.handles
                    .notifier
                    .notify_bound_session(
                        self.conversation,
                        Input::MessageEdited(self.conversation.clone(), message, text),
                    )
                    .await;
            }
        }
    }

    /// Posts only where an allowed user has written, not in every channel that the bot can see.
    async fn report_loss(&self, key: &str, error: &UserError) {
        let is_in_use = |state: StoredState| match state.binding_state {
            BindingState::Bound(_) => true,
            BindingState::BoundToOtherAccount => false,
            _ => state.cursor.0 > 0,
        };
        if is_in_use(retry_forever(|| self.read_state(Vec::new())).await) {
            retry_forever(|| self.post_notice(key, error)).await;
        }
    }

    /// Repeating it with the same `key` posts nothing.
    async fn post_notice(&self, key: &str, error: &UserError) -> Result<(), StoreError> {
        let key = format!("{}:{}/{key}", self.conversation.account, self.conversation.conversation_id);
        let content = Content::text(render::format_error(error));
        self.handles.committer.post_notice(OutboxEntry::new(key, self.conversation, content)).await
    }

    pub(super) async fn read_state(&self, messages: Vec<MessageId>) -> Result<StoredState, StoreError> {
        let WorkerHandles { store, clock, settings, .. } = self.handles;
        let key_ttl = settings.get().acp.idempotency.ttl_hours.0;
        StoredState::read(store, self.conversation, messages, key_ttl, clock.now()).await
    }

    pub(super) fn build_request_context(&self, authorized: &AuthorizedMessage, message: &Message) -> RequestContext {
        let to = Destination { conversation: self.conversation.clone(), format: self.channel.capabilities().format };
        let merged_message_ids = authorized.pieces[1..].iter().map(|piece| piece.id.clone()).collect();
        let origin = Origin { merged_message_ids, ..Origin::new(to, message, authorized.input_kind) };
        RequestContext::new(
            build_request_key(self.conversation, &message.id),
            authorized.requester.clone(),
            Some(origin),
        )
    }

    /// Sets `shown_approvals` in the request's origin, if `route` may answer an approval.
    pub(super) async fn attach_shown_approvals(
        &self,
        request: &mut RequestContext,
        route: &Route,
    ) -> Result<(), StoreError> {
        let Some(origin) = request.origin.as_mut().filter(|_| route.may_answer_approval()) else { return Ok(()) };
        let now = self.handles.clock.now();
        // An interaction is delivered at once or not at all, so its time needs no comparison of clocks.
        let written_at =
            if origin.input_kind == InputKind::Typed { estimate_written_at(origin.sent_at, now) } else { now };
        origin.shown_approvals =
            Some(self.handles.committer.list_visible_approvals(self.conversation, written_at).await?);
        Ok(())
    }

    async fn process_message(&self, mut message: AuthorizedMessage) -> CommittedResult {
        let (mut failures, mut conflicts, mut has_warned) = (0, 0, false);
        loop {
            let attempt = self.try_message(message.clone(), conflicts >= MAX_CONFLICTS).await;
            if attempt.is_err() {
                failures += 1;
            }
            match &attempt {
                Ok(Some(committed_result)) => return committed_result.clone(),
                Err(NotCommitted(error)) if error.code != Code::StoreUnavailable => conflicts += 1,
                Err(NotCommitted(error)) if message.input_kind == InputKind::Interaction => return Err(error.clone()),
                Err(NotCommitted(error)) if !has_warned => {
                    has_warned = self.warn_not_committed(&message.pieces[0], error).await
                }
                Ok(None) | Err(_) => {}
            }
            if attempt.is_err() {
                sleep(compute_retry_delay(failures)).await;
            }
            if let Some(Job::Message(current)) = self.queue.start_front() {
                message = current;
            }
        }
    }

    /// Where the platform assigns a thread's id, the thread exists before its binding. A message in it must neither be
    /// ignored nor start a second session. Returns `false` if no such binding can be pending.
    async fn wait_for_new_threads(&self, message: &Message) -> Result<bool, StoreError> {
        let has_assigned_id = |parent: &&ConversationId| {
            **parent != message.conversation.id && self.channel.predict_thread_id(parent, &message.id).is_none()
        };
        let Some(parent) = message.conversation.kind.get_parent().filter(has_assigned_id) else { return Ok(false) };
        let started_at = Instant::now();
        while started_at.elapsed() < NEW_THREAD_TIMEOUT {
            let (conversation, parent) = (self.conversation.clone(), parent.clone());
            if !self.handles.store.read(move |tx| conversations::may_await_binding(tx, &conversation, &parent)).await? {
                break;
            }
            sleep(NEW_THREAD_POLL_INTERVAL).await;
        }
        Ok(true)
    }

    async fn try_message(&self, mut authorized: AuthorizedMessage, has_too_many_conflicts: bool) -> Attempt {
        let message_ids: Vec<_> = authorized.pieces.iter().map(|piece| piece.id.clone()).collect();
        let mut state = self.read_state(message_ids.clone()).await?;
        if state.binding_state == BindingState::NeverBound && self.wait_for_new_threads(&authorized.pieces[0]).await? {
            state = self.read_state(message_ids).await?;
        }
        let (new_pieces, skipped): (Vec<_>, Vec<_>) =
            authorized.pieces.into_iter().partition(|piece| state.is_new(piece));
        let Some(message) = route::merge_pieces(&new_pieces) else {
            self.skip_messages(&skipped, &state).await?;
            return Ok(Some(Ok(Reply::silent())));
        };
        authorized.pieces = new_pieces;
        let (request, conversation) = (self.build_request_context(&authorized, &message), self.conversation.clone());
        if let Some(error) = state.supersede(&message) {
            return self.handles.executor.execute(&request, Err(error)).await.map(Some);
        }
        if let BindingState::Stale(_) = state.binding_state {
            self.handles.metrics.record_stale_binding_hit();
        }
        let route = if has_too_many_conflicts {
            let cause =
                format!("The request conflicted with concurrent updates {MAX_CONFLICTS} times and was not applied.");
            Err(UserError::new(Code::SessionBusy, cause, "Send it again."))
        } else {
            route::route(&message, &state.binding_state)
        };
        match (decide_unbinding(&state.binding_state, route.is_err()), &route) {
            (Unbinding::MarkNotified, Err(error)) => {
                let mark_notified = move |tx: &mut dyn Tx| conversations::mark_unbound(tx, &conversation, true);
                return self.handles.results.commit_result(&request, Err(error.clone()), mark_notified).await.map(Some);
            }
            (Unbinding::RemoveStale, _) => {
                self.handles.store.write(move |tx| conversations::mark_unbound(tx, &conversation, false)).await?
            }
            _ => {}
        }
        self.execute_route(request, &authorized, &message, &state.binding_state, route).await
    }

    /// For messages that were committed before, or that predate a restore. One that was committed out of order advances
    /// the cursor only here, where all earlier messages are committed too.
    async fn skip_messages(&self, messages: &[Message], state: &StoredState) -> Result<(), StoreError> {
        self.handles.metrics.record_replay();
        for message in messages {
            if let Some((key, error)) = state.build_restore_notice(message) {
                self.post_notice(&key, &error).await?;
            }
            let has_preemption = state.preemptions.iter().any(|preemption| preemption.message == message.id);
            if has_preemption || message.position > state.cursor {
                let (conversation, id, now) = (self.conversation.clone(), message.id.clone(), self.handles.clock.now());
                let cursor = Write::Cursor { conversation: conversation.clone(), position: message.position };
                let write = self.handles.store.write(move |tx| {
                    inbound::remove_preemption(tx, &conversation, &id)?;
                    threadbound_store::apply_writes(tx, &[cursor], now)
                });
                write.await?;
            }
        }
        Ok(())
    }

    async fn execute_route(
        &self,
        mut request: RequestContext,
        authorized: &AuthorizedMessage,
        message: &Message,
        binding_state: &BindingState,
        mut route: Result<Route, UserError>,
    ) -> Attempt {
        if let Ok(route) = &mut route {
            self.handles.planner.resolve_agent_word(route, &message.text);
            self.attach_shown_approvals(&mut request, route).await?;
        }
        if let Some(text) = route.as_mut().ok().and_then(Route::prompt_text_mut)
            && let Some(origin) = &mut request.origin
        {
            let settings = &self.handles.settings.get();
            let fetcher = AttachmentFetcher::new(
                settings,
                &self.handles.attachments,
                self.channel,
                request.key.to_string(),
                origin,
            );
            let has_content = tokio::select! {
                biased;
                () = self.queue.wait_until(Queue::is_front_outdated) => return Ok(None),
                has_content = fetcher.fetch_all(message, &authorized.pieces, binding_state.session().is_none(), text) => has_content,
            };
            match has_content {
                Ok(true) => {}
                Ok(false) => route = Ok(Route::Ignore),
                Err(error) => route = Err(error),
            }
        }
        let mut plan =
            async { self.handles.planner.plan_request(&request, binding_state.session(), route?).await }.await;

        // Any other request may wait for another session or node, and must not block control messages meanwhile.
        let is_prompt =
            matches!(PendingInput::classify(message, &authorized.requester, binding_state), PendingInput::Prompt(_));
        let _guard = if is_prompt { Some(self.queue.commit_lock.lock().await) } else { None };
        if is_prompt && self.queue.is_front_outdated() {
            return Ok(None);
        }
        if self.has_later_cancel().await? {
            let spawn_request_context =
                if let Ok(Plan::Spawn(_, spawn_request)) = &mut plan { Some(&mut spawn_request.request) } else { None };
            for origin in
                spawn_request_context.into_iter().chain([&mut request]).filter_map(|request| request.origin.as_mut())
            {
                origin.has_pending_cancel = true;
            }
        }
        self.handles.executor.execute(&request, plan).await.map(Some)
    }

    /// Whether an uncommitted cancel or close follows, in which case a new run must not start before it.
    async fn has_later_cancel(&self) -> Result<bool, StoreError> {
        let cancels = self.queue.list_later_cancels();
        Ok(!cancels.is_empty() && self.read_state(cancels.clone()).await?.committed.len() < cancels.len())
    }

    /// The outbox is in the store, so this posts directly. Returns `false` if the post must be retried.
    async fn warn_not_committed(&self, message: &Message, error: &UserError) -> bool {
        let conversation = self.conversation.clone();
        let binding_state =
            self.handles.store.read(move |tx| conversations::get_binding_state(tx, &conversation)).await;
        if binding_state.is_ok_and(|binding_state| route::route(message, &binding_state) == Ok(Route::Ignore)) {
            return true;
        }
        let status =
            if is_stop_explained(error) { "The request is queued" } else { "The message has not run, and is queued" };
        let cause = format!("{status} until it can be stored. {}", error.cause);
        let text = render::format_error(&UserError { cause, ..error.clone() });
        let sent = self.channel.reply(&self.conversation.conversation_id, &message.id, &text).await;
        !matches!(sent, Err(SendError::RetryAfter(_) | SendError::NotSent(_)))
    }
}
