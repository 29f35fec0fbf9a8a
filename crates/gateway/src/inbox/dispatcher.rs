//! Authorizes the sender of each event, and adds the event to its conversation's queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use derive_new::new;
use futures_util::future::BoxFuture;
use threadbound_channels::{Channel, Gap, Inbound};
use threadbound_core::access::policy;
use threadbound_core::chat::conversation::{ConversationKind, ConversationRef, Message};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{AccountId, ConversationId};
use threadbound_core::request::InputKind;
use threadbound_core::route::{self, BindingState, Route};
use threadbound_core::view::render;
use threadbound_store::Store;
use threadbound_store::tables::conversations;
use tokio::sync::{mpsc, watch};

use super::backfill_scan::BackfillScan;
use super::in_flight::{InFlightGuard, InFlightTracker};
use super::job::Job;
use super::queue::{Queue, ReplySender};
use super::session_notifier::SessionNotifier;
use super::suggestions::Suggester;
use super::worker::{Worker, WorkerHandles};
use crate::common::retry::retry_forever;
use crate::common::tasks::{Tasks, lock};
use crate::settings::handle::SettingsHandle;

/// How long an unbound thread waits for its root message, which may start its session.
const ROOT_TIMEOUT: Duration = Duration::from_secs(300);

/// A checkpoint, and the id of the last job that was registered before it.
type Checkpoint = (String, u64);

#[derive(new)]
pub(super) struct Dispatcher {
    store: Store,
    tasks: Tasks,
    settings: SettingsHandle,
    notifier: Arc<SessionNotifier>,
    suggester: Arc<Suggester>,
    worker_handles: Arc<WorkerHandles>,
    account: AccountId,
    channel: Arc<dyn Channel>,
    /// A conversation has an entry while its worker runs.
    #[new(default)]
    queues: Mutex<BTreeMap<ConversationId, Arc<Queue>>>,
    #[new(default)]
    scans: Mutex<Vec<Arc<BackfillScan>>>,
    #[new(default)]
    in_flight: InFlightTracker,
    #[new(default)]
    checkpoint: watch::Sender<Checkpoint>,
}

impl Dispatcher {
    pub(super) fn subscribe_checkpoints(&self) -> watch::Receiver<Checkpoint> {
        self.checkpoint.subscribe()
    }

    /// Returns the next checkpoint, once all earlier jobs are committed.
    pub(super) async fn wait_for_safe_checkpoint(&self, checkpoints: &mut watch::Receiver<Checkpoint>) -> String {
        let _ = checkpoints.changed().await;
        let (checkpoint, last_job_id) = checkpoints.borrow_and_update().clone();
        self.in_flight.wait_for_jobs_up_to(last_job_id).await;
        checkpoint
    }

    pub(super) async fn run(self: &Arc<Self>, mut received: mpsc::UnboundedReceiver<Vec<Inbound>>) {
        while let Some(events) = received.recv().await {
            for event in events {
                self.dispatch(event).await;
            }
        }
    }

    async fn dispatch(self: &Arc<Self>, event: Inbound) {
        match event {
            Inbound::Message(message) => self.authorize_and_enqueue(message, None),
            Inbound::Interaction { message, reply } => self.authorize_and_enqueue(message, Some(reply)),
            Inbound::Suggest { conversation, sender, field, partial_value: prefix, reply } => {
                let requester = self.settings.get().authorize(&self.account, &sender, &conversation);
                let suggester = self.suggester.clone();
                self.tasks.spawn(async move {
                    let _ = reply.send(suggester.list_suggestions(requester, &field, &prefix).await);
                });
            }
            Inbound::Typing(conversation, sender) => {
                if self.settings.get().authorize(&self.account, &sender, &conversation).is_some() {
                    let conversation_ref =
                        ConversationRef { account: self.account.clone(), conversation_id: conversation.id };
                    self.notifier.report_typing(conversation_ref);
                }
            }
            Inbound::Edited(Message { id, conversation, sender, text, .. }) => {
                if self.settings.get().authorize(&self.account, &sender, &conversation).is_some() {
                    self.enqueue(conversation.id, Job::Revised((id, Some(text))));
                }
            }
            Inbound::MessageDeleted(conversation, message) => self.enqueue(conversation, Job::Revised((message, None))),
            Inbound::Renamed(conversation) => self.enqueue(conversation, Job::Renamed),
            Inbound::Barrier(barrier_tx) => {
                let (this, last_job_id) = (self.clone(), self.in_flight.last_id());
                self.tasks.spawn(async move {
                    this.in_flight.wait_for_jobs_up_to(last_job_id).await;
                    let _ = barrier_tx.send(());
                });
            }
            Inbound::Archived(conversation) => self.enqueue(conversation, Job::Archived),
            Inbound::Deleted(conversation) => self.enqueue(conversation, Job::Deleted),
            Inbound::Gap(gap) => self.handle_gap(gap).await,
            Inbound::Missed { conversation, since } => {
                self.enqueue(conversation, Job::Backfill { since, latest: None })
            }
            Inbound::Undecodable(conversation, message) => {
                let cause = "A message here has not run: the platform sent it in a format that the bot cannot decode.";
                let error = UserError::new(Code::DeliveryFailed, cause, "Send it again as plain text.");
                self.enqueue(conversation, Job::ReportLoss { key: format!("unreadable/{message}"), error });
            }
            Inbound::Checkpoint(checkpoint) => {
                drop(self.checkpoint.send_replace((checkpoint, self.in_flight.last_id())))
            }
        }
    }

    fn authorize_and_enqueue(self: &Arc<Self>, message: Message, reply: Option<ReplySender>) {
        let conversation = message.conversation.id.clone();
        match self.settings.get().authorize(&self.account, &message.sender, &message.conversation) {
            Some(requester) => {
                let input_kind = if reply.is_some() { InputKind::Interaction } else { InputKind::Typed };
                self.flush_scans(&conversation);
                self.push_job(conversation, Job::from_message(message, requester, input_kind), reply);
            }
            None if message.sender.is_bot => {}
            None => {
                if reply.is_some() || route::route(&message, &BindingState::NeverBound) != Ok(Route::Ignore) {
                    let (account, user) = (&self.account, &message.sender.id);
                    tracing::info!(%account, %user, %conversation, "ignored a user who is not on the allowlist");
                }
                if let Some(reply) = reply {
                    let account = self.settings.get().account(&self.account).into_owned();
                    let _ = reply.send(Some(render::format_error(&policy::unauthorized_error(&account))));
                }
            }
        }
    }

    async fn handle_gap(self: &Arc<Self>, Gap { since, latest }: Gap) {
        let read = |account: AccountId| self.store.read(move |tx| conversations::list_bound(tx, &account));
        let bound = retry_forever(|| read(self.account.clone())).await;
        self.notifier.report_outage(&self.account);
        // If the platform lists nothing, the channels that have sessions are the likeliest to hold a missed mention.
        let parents = bound.iter().filter(|(thread, parent)| latest.is_empty() && thread != parent);
        for parent in parents.map(|(_, parent)| parent.clone()).collect::<BTreeSet<_>>() {
            self.enqueue(parent, Job::Backfill { since, latest: None });
        }
        let listed: BTreeSet<_> = latest.iter().map(|(conversation, _)| conversation).collect();
        let (direct_backfills, scans) =
            BackfillScan::plan(bound.into_iter().filter(|(thread, _)| !listed.contains(thread)), since);
        for (conversation, latest) in latest.into_iter().filter(|(_, latest)| *latest > since) {
            self.enqueue(conversation, Job::Backfill { since, latest: Some(latest) });
        }
        direct_backfills
            .into_iter()
            .for_each(|conversation| self.enqueue(conversation, Job::Backfill { since, latest: None }));
        for scan in scans.into_iter().map(Arc::new) {
            lock(&self.scans).push(scan.clone());
            self.tasks.spawn(self.clone().run_scan(scan, self.in_flight.register()));
        }
    }

    /// `guard` is held until the jobs that the scan enqueues are committed, since a checkpoint may be waiting only for
    /// it.
    async fn run_scan(self: Arc<Self>, scan: Arc<BackfillScan>, guard: InFlightGuard) {
        for thread in scan.list_updated_threads(&*self.channel).await {
            self.flush_scans(&thread);
        }
        lock(&self.scans).retain(|other| !Arc::ptr_eq(other, &scan));
        self.in_flight.wait_for_jobs_in_range(guard.id() + 1..=self.in_flight.last_id()).await;
    }

    fn flush_scans(self: &Arc<Self>, conversation: &ConversationId) {
        let missed: Vec<Job> =
            lock(&self.scans).iter().filter_map(|scan| scan.take_backfill_job(conversation)).collect();
        missed.into_iter().for_each(|job| self.push_job(conversation.clone(), job, None));
    }

    fn enqueue(self: &Arc<Self>, conversation: ConversationId, job: Job) {
        self.flush_scans(&conversation);
        self.push_job(conversation, job, None);
    }

    fn push_job(self: &Arc<Self>, conversation: ConversationId, job: Job, reply: Option<ReplySender>) {
        let mut queues = lock(&self.queues);
        let queue = queues.entry(conversation).or_insert_with_key(|conversation| {
            let queue = Arc::new(Queue::new(!self.channel.has_history()));
            self.tasks.spawn(self.clone().run_worker(conversation.clone(), queue.clone()));
            queue
        });
        queue.push(job, reply, self.in_flight.register());
    }

    async fn run_worker(self: Arc<Self>, conversation: ConversationId, queue: Arc<Queue>) {
        let conversation_ref = ConversationRef { account: self.account.clone(), conversation_id: conversation };
        let worker = Worker {
            handles: &self.worker_handles,
            channel: &*self.channel,
            conversation: &conversation_ref,
            queue: &queue,
        };
        loop {
            worker.run(&|message| self.wait_for_root(message)).await;
            let mut queues = lock(&self.queues);
            if queue.is_empty() {
                queues.remove(&conversation_ref.conversation_id);
                return;
            }
        }
    }

    /// If the root of `message`'s thread may be uncommitted, returns a future that completes when it is committed.
    fn wait_for_root(&self, message: &Message) -> Option<BoxFuture<'static, ()>> {
        let ConversationKind::Thread { parent } = message.conversation.kind.clone() else { return None };
        let (thread, channel) = (message.conversation.id.clone(), self.channel.clone());
        let parent_queue = lock(&self.queues).get(&parent).filter(|_| parent != thread)?.clone();
        let may_be_root = move |job: &Job| match job {
            Job::Message(root) => channel.predict_thread_id(&parent, root.get_id()).as_ref() == Some(&thread),
            job => matches!(job, Job::Backfill { .. }),
        };
        parent_queue.contains(&may_be_root).then(|| {
            Box::pin(async move {
                let committed = parent_queue.wait_until(|queue| !queue.contains(&may_be_root));
                let _ = tokio::time::timeout(ROOT_TIMEOUT, committed).await;
            }) as _
        })
    }
}
