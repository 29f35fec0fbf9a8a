//! Delivers committed outbox entries. Each conversation has one task, driven by the core's [`DeliveryQueue`]. A queue
//! blocks neither an actor nor another queue.

pub(crate) mod blobs;
pub(crate) mod committer;

mod parked_lookup;
mod shown_approvals;
mod upload;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use derive_new::new;
use futures_util::future::OptionFuture;
use threadbound_channels::{Channel, PostGate};
use threadbound_core::chat::conversation::{Content, ConversationRef, File, SendError};
use threadbound_core::delivery::{
    DeliveryQueue, NextAction, OutboxUpdate, PendingEntry, PlatformRequest, PlatformResponse, Priority,
};
use threadbound_core::id::{AccountId, ApprovalId, MessageId, OutboxKey};
use threadbound_core::request::shown::estimate_shown_at;
use threadbound_core::time::Timestamp;
use threadbound_store::tables::conversations;
use threadbound_store::tables::outbox::blobs::CHUNK_BYTES;
use threadbound_store::tables::outbox::{self, DeliveryStatus, control_messages};
use threadbound_store::{Store, StoreError};
use tokio::sync::{mpsc, watch};

use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::common::notifier::Notifier;
use crate::common::retry::retry_forever;
use crate::common::tasks::{Tasks, lock};
use crate::fleet::{FleetHandle, Notice};
use crate::outbox::blobs::Blobs;
use crate::outbox::parked_lookup::find_parked_post;
use crate::outbox::upload::{SendResult, Upload};
use crate::settings::handle::SettingsHandle;

/// An idle queue is kept this long, since it holds the rate limit state of its previews.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// During an upload, a queue checks this often whether a control entry should be sent first.
const UPLOAD_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// An upload holds a part of the memory budget, so it is cancelled if its queue must wait longer than this.
const MAX_UPLOAD_PAUSE: Duration = Duration::from_secs(5);

#[derive(new)]
pub(crate) struct Outbox {
    store: Store,
    clock: Clock,
    tasks: Tasks,
    settings: SettingsHandle,
    accounts: Accounts,
    metrics: Arc<Metrics>,
    fleet: FleetHandle,
    blobs: Arc<Blobs>,
    /// Receives each conversation that turns out to be deleted.
    deleted_tx: mpsc::UnboundedSender<ConversationRef>,
    /// The accounts that this gateway delivers for.
    #[new(default)]
    local_accounts: Mutex<BTreeSet<AccountId>>,
    #[new(default)]
    queues: Mutex<BTreeMap<ConversationRef, watch::Sender<()>>>,
    /// The entries with an edit in flight. Kept across fleet terms.
    #[new(default)]
    edits_in_flight: Mutex<BTreeSet<OutboxKey>>,
    #[new(default)]
    migration_lock: tokio::sync::Mutex<()>,
    #[new(default)]
    progress: Notifier,
}

impl Outbox {
    /// Starts delivery for `account`, beginning with the entries that an earlier gateway left pending.
    pub(crate) async fn start_account(self: &Arc<Self>, account: &AccountId) -> Result<(), StoreError> {
        let targets = self.store.read(outbox::list_conversations_with_pending).await?;
        lock(&self.local_accounts).insert(account.clone());
        self.collect_garbage();
        targets
            .iter()
            .filter(|conversation| conversation.account == *account)
            .for_each(|conversation| self.ensure_queue_task(conversation, true));
        Ok(())
    }

    /// Call this after all tasks were aborted.
    pub(crate) fn release_accounts(&self) {
        lock(&self.local_accounts).clear();
        lock(&self.queues).clear();
    }

    /// A paused node may send an in-flight edit when it resumes, overwriting an edit by the new lease holder. No queue
    /// task may be running.
    pub(crate) async fn mark_interrupted_edits_unconfirmed(&self) -> Result<(), StoreError> {
        let keys = lock(&self.edits_in_flight).clone();
        if !keys.is_empty() {
            self.store.write(move |tx| keys.iter().try_for_each(|key| outbox::mark_unconfirmed(tx, key))).await?;
        }
        lock(&self.edits_in_flight).clear();
        Ok(())
    }

    /// Returns the channel of `account`, or `None` if this gateway does not deliver for it.
    pub(crate) fn get_local_channel(&self, account: &AccountId) -> Option<&Arc<dyn Channel>> {
        self.accounts.get_channel(account).filter(|_| lock(&self.local_accounts).contains(account))
    }

    pub(crate) fn wake(self: &Arc<Self>, conversation: &ConversationRef) {
        match self.get_local_channel(&conversation.account) {
            Some(_) => self.ensure_queue_task(conversation, false),
            None => self.fleet.broadcast(|| Notice::Outbox(conversation.clone())),
        }
    }

    /// Picks up entries that another node committed, in case its notice was lost.
    pub(crate) async fn wake_all(self: &Arc<Self>) -> Result<(), StoreError> {
        if !lock(&self.local_accounts).is_empty() {
            let targets = self.store.read(outbox::list_conversations_with_pending).await?;
            targets.iter().for_each(|conversation| self.ensure_queue_task(conversation, false));
        }
        Ok(())
    }

    pub(crate) fn show_typing(&self, conversation: ConversationRef) {
        match self.get_local_channel(&conversation.account).cloned() {
            Some(channel) => self.tasks.spawn(async move { channel.show_typing(&conversation.conversation_id).await }),
            None => self.fleet.broadcast(|| Notice::Typing(conversation)),
        }
    }

    /// Returns the entry's message id once it is posted, or the platform's reason if it is undeliverable.
    pub(crate) async fn wait_until_posted(&self, key: &OutboxKey) -> Result<MessageId, Option<String>> {
        let mut progress = self.progress.subscribe();
        loop {
            let read = |key: OutboxKey| self.store.read(move |tx| outbox::get_delivery_status(tx, &key));
            match retry_forever(|| read(key.clone())).await {
                DeliveryStatus::Posted(message) => return Ok(message),
                DeliveryStatus::Undeliverable(reason) => return Err(reason),
                DeliveryStatus::Pending => progress.notified().await,
            }
        }
    }

    async fn list_shown_approvals(
        &self,
        conversation: &ConversationRef,
    ) -> Result<Vec<(ApprovalId, Timestamp)>, StoreError> {
        shown_approvals::list_shown_approvals(&self.store, &self.progress, conversation).await
    }

    /// Returns when no connected account has pending entries.
    pub(crate) async fn wait_until_drained(&self) {
        let mut progress = self.progress.subscribe();
        let is_connected = |conversation: &ConversationRef| self.get_local_channel(&conversation.account).is_some();
        while retry_forever(|| self.store.read(outbox::list_conversations_with_pending)).await.iter().any(is_connected)
        {
            progress.notified().await;
        }
    }

    /// Entries for an account that this gateway does not serve stay pending until a gateway does.
    fn ensure_queue_task(self: &Arc<Self>, conversation: &ConversationRef, is_inherited: bool) {
        let Some(channel) = self.get_local_channel(&conversation.account) else { return };
        let mut queues = lock(&self.queues);
        if queues.get(conversation).is_some_and(|queue| queue.send(()).is_ok()) {
            return;
        }
        let (sender, wake_rx) = watch::channel(());
        queues.insert(conversation.clone(), sender);
        let preview_interval = Duration::from_millis(self.settings.get().acp.stream.coalesce_idle_ms);
        let queue = DeliveryQueue::new(channel.capabilities().dedup, preview_interval, is_inherited);
        let (outbox, conversation, channel) = (self.clone(), conversation.clone(), channel.clone());
        self.tasks.spawn(async move {
            if is_inherited {
                retry_forever(|| Box::pin(outbox.migrate_inline_files(&conversation))).await;
            }
            outbox.run_queue(conversation, channel, queue, wake_rx).await;
        });
    }

    /// Moves base64 files out of a conversation's rows, so that its queue does not read them all for each request.
    async fn migrate_inline_files(&self, conversation: &ConversationRef) -> Result<(), StoreError> {
        let store = &self.store;
        loop {
            // One file at a time in the whole gateway, since each is in memory whole.
            let (_exclusive, conversation) = (self.migration_lock.lock().await, conversation.clone());
            let Some(entry) = store.read(move |tx| outbox::find_inline_file(tx, &conversation)).await? else {
                return Ok(());
            };
            let migrated = self.blobs.store_inline_file(entry.entry).await?;
            store.write(move |tx| outbox::replace_inline_file(tx, &migrated, entry.revision)).await?;
        }
    }

    /// Deletes the blobs that nothing refers to, in the background.
    pub(crate) fn collect_garbage(self: &Arc<Self>) {
        let outbox = self.clone();
        self.tasks.spawn(async move { retry_forever(|| outbox.blobs.delete_unreferenced()).await });
    }

    async fn run_queue(
        self: Arc<Self>,
        conversation: ConversationRef,
        channel: Arc<dyn Channel>,
        mut queue: DeliveryQueue,
        mut wake_rx: watch::Receiver<()>,
    ) {
        let Self { store, clock, .. } = &*self;
        let mut upload: Option<Upload> = None;
        loop {
            wake_rx.mark_unchanged();
            let read = |conversation: ConversationRef| {
                store.read(move |tx| outbox::list_pending(tx, &conversation, DeliveryQueue::WINDOW))
            };
            let pending = retry_forever(|| read(conversation.clone())).await;
            let started_at = clock.now();
            queue.set_uploading(upload.as_ref().is_some_and(|upload| !upload.is_transferred()));
            let next = queue.next_action(&pending, started_at);
            let is_long_wait = matches!(next, NextAction::Wait(deadline) if deadline > started_at + MAX_UPLOAD_PAUSE);
            upload.take_if(|upload| is_long_wait || !pending.contains(&upload.pending));
            match next {
                NextAction::Commit(update, pending_entry) => self.update(pending_entry, update, started_at).await,
                NextAction::Request(request, pending_entry) => {
                    let (started_at, result) = match request {
                        PlatformRequest::Post(content) | PlatformRequest::Edit(_, content)
                            if pending_entry.entry.file.as_ref().is_some_and(|file| file.byte_count > CHUNK_BYTES) =>
                        {
                            match self.poll_upload(&mut upload, &channel, pending_entry, content).await {
                                Some(transferred) => transferred.finish().await,
                                None => continue,
                            }
                        }
                        _ => (started_at, self.send_request(&*channel, &request, pending_entry).await),
                    };
                    // A lookup can succeed while every post fails.
                    if !matches!(result, Ok(PlatformResponse::Found(_))) {
                        self.accounts.record_send_result(&conversation, result.as_ref().err());
                    }
                    if let Ok(PlatformResponse::Posted(_)) = &result {
                        self.metrics.record_delivery_lag(clock.now().since(pending_entry.queued_at));
                    }
                    if let Err(error) = &result {
                        self.metrics.record_send_failure(&conversation.account, error);
                        let (thread, entry) = (&conversation.conversation_id, &pending_entry.entry.key);
                        match error {
                            SendError::RetryAfter(delay) if *delay < IDLE_TIMEOUT => {
                                tracing::debug!(%thread, %entry, %error)
                            }
                            _ => tracing::info!(%thread, %entry, %error, "a send failed"),
                        }
                    }
                    if let Some(update) =
                        queue.handle_response(&request, pending_entry, result, started_at, clock.now())
                    {
                        self.update(pending_entry, update, started_at).await;
                    }
                }
                NextAction::Wait(deadline) => {
                    drop(tokio::time::timeout(deadline.since(started_at), wake_rx.changed()).await)
                }
                NextAction::Idle => {
                    self.accounts.record_send_result(&conversation, None);
                    if tokio::time::timeout(IDLE_TIMEOUT, wake_rx.changed()).await.is_err()
                        && self.remove_idle_queue(&conversation, &wake_rx)
                    {
                        return;
                    }
                }
            }
        }
    }

    /// Starts the request of an entry with a large file, unless `upload` is that request already. Returns it if its file
    /// was transferred before this call. Otherwise waits up to [`UPLOAD_POLL_INTERVAL`] and returns `None`: the queue's
    /// decision is out of date by then.
    async fn poll_upload(
        self: &Arc<Self>,
        upload: &mut Option<Upload>,
        channel: &Arc<dyn Channel>,
        pending: &PendingEntry,
        content: &Content,
    ) -> Option<Upload> {
        upload.take_if(|upload| upload.pending != *pending);
        if let Some(transferred) = upload.take_if(|upload| upload.is_transferred()) {
            return Some(transferred);
        }
        let spawn_upload = || {
            let (outbox, channel, entry, content) = (self.clone(), channel.clone(), pending.clone(), content.clone());
            Upload::spawn(&self.tasks, pending, self.clock.now(), |gate| async move {
                outbox.send_content(&*channel, &entry, &content, Some(gate)).await
            })
        };
        upload.get_or_insert_with(spawn_upload).wait_for_transfer(UPLOAD_POLL_INTERVAL).await;
        None
    }

    fn remove_idle_queue(&self, conversation: &ConversationRef, wake_rx: &watch::Receiver<()>) -> bool {
        let mut queues = lock(&self.queues);
        wake_rx.has_changed().is_ok_and(|changed| !changed) && queues.remove(conversation).is_some()
    }

    async fn send_request(
        &self,
        channel: &dyn Channel,
        request: &PlatformRequest<'_>,
        pending: &PendingEntry,
    ) -> SendResult {
        let (conversation, key) = (&pending.entry.conversation, &pending.delivery_key());
        let conversation_id = &conversation.conversation_id;
        match request {
            PlatformRequest::Post(content) | PlatformRequest::Edit(_, content) => {
                self.send_content(channel, pending, content, None).await
            }
            PlatformRequest::PostPlaceholder(content) => {
                channel.post(conversation_id, key, content).await.map(PlatformResponse::Posted)
            }
            PlatformRequest::Action(action) => {
                channel.apply_action(conversation_id, action).await.map(|()| PlatformResponse::Done)
            }
            PlatformRequest::Find { since } => {
                let read = |conversation: ConversationRef| {
                    self.store.read(move |tx| conversations::get_state(tx, &conversation))
                };
                let last_sent = retry_forever(|| read(conversation.clone())).await.last_sent;
                channel.find_post(conversation_id, key, last_sent.as_ref(), *since).await.map(PlatformResponse::Found)
            }
            PlatformRequest::FindParked(parked_post) => {
                let read = |conversation: ConversationRef| {
                    self.store.read(move |tx| outbox::list_found_parked_posts(tx, &conversation))
                };
                let assigned_messages = retry_forever(|| read(conversation.clone())).await;
                let find_after = |after: Option<MessageId>| async move {
                    channel.find_post(conversation_id, key, after.as_ref(), pending.queued_at).await
                };
                find_parked_post(parked_post, &assigned_messages, find_after).await.map(PlatformResponse::Found)
            }
        }
    }

    /// Posts `content` with the entry's file, or edits the entry's message if it has one.
    async fn send_content(
        &self,
        channel: &dyn Channel,
        pending: &PendingEntry,
        content: &Content,
        mut gate: Option<PostGate>,
    ) -> SendResult {
        let (entry, key) = (&pending.entry, pending.delivery_key());
        let conversation_id = &entry.conversation.conversation_id;
        let loaded = OptionFuture::from(entry.file.clone().map(|file| self.blobs.load(file))).await;
        let file = loaded.as_ref().and_then(|loaded| loaded.file.as_ref());
        // A blob is deleted once its entry is delivered. An edit that is repeated after that leaves the file in place.
        let is_repeated_edit = pending.message.is_some() && pending.revision > 1;
        if loaded.is_some() && file.is_none() && !is_repeated_edit {
            return Err(SendError::Rejected("The file is no longer in the store.".into()));
        }
        let content = attach_file(content, file);
        let Some(message) = &pending.message else {
            let posted = match gate {
                Some(gate) => channel.post_gated(conversation_id, &key, &content, gate).await,
                None => channel.post(conversation_id, &key, &content).await,
            };
            return posted.map(PlatformResponse::Posted);
        };
        // The text of a control entry changes, so its edits must stay in order. Any other edit holds the gate to its end.
        if let Some(gate) = gate.take_if(|_| entry.priority == Priority::Control) {
            gate.wait_until_open().await?;
        }
        lock(&self.edits_in_flight).insert(entry.key.clone());
        let edited = channel.edit(conversation_id, message, &content, entry.urgency).await;
        lock(&self.edits_in_flight).remove(&entry.key);
        edited.map(|min_interval| PlatformResponse::Edited { min_interval })
    }

    /// `started_at` is the start of the request that `record` results from.
    async fn update(self: &Arc<Self>, pending_entry: &PendingEntry, record: OutboxUpdate, started_at: Timestamp) {
        let now = self.clock.now();
        let write = |pending_entry: PendingEntry, update: OutboxUpdate| {
            self.store.write(move |tx| {
                let entry = &pending_entry.entry;
                let is_shown = matches!(
                    update,
                    OutboxUpdate::Created { current: true, .. } | OutboxUpdate::Acked(_) | OutboxUpdate::Confirmed
                );
                if let Some(approval) =
                    entry.get_content().and_then(|content| content.approval.as_ref()).filter(|_| is_shown)
                {
                    control_messages::record_shown_approval(
                        tx,
                        &entry.key,
                        approval,
                        estimate_shown_at(started_at, now),
                    )?;
                }
                outbox::apply_update(tx, &pending_entry, &update, now)
            })
        };
        retry_forever(|| write(pending_entry.clone(), record.clone())).await;
        self.progress.notify();
        if pending_entry.entry.file.is_some() || record == OutboxUpdate::ConversationGone {
            self.collect_garbage();
        }
        match record {
            OutboxUpdate::ConversationGone => drop(self.deleted_tx.send(pending_entry.entry.conversation.clone())),
            OutboxUpdate::Parked { reason, .. } => {
                tracing::warn!(entry = %pending_entry.entry.key, reason, "parked a message")
            }
            _ => {}
        }
    }
}

fn attach_file<'a>(content: &'a Content, file: Option<&File>) -> Cow<'a, Content> {
    file.map_or(Cow::Borrowed(content), |file| Cow::Owned(Content { file: Some(file.clone()), ..content.clone() }))
}
