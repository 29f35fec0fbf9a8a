//! Finds each session's actor, and starts it on demand.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use derive_new::new;
use threadbound_core::effects::MetricEvent;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{AccountId, SessionKey};
use threadbound_core::request::{Action, RequestContext};
use threadbound_core::session::{Input, SessionSpec};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use super::agent_slots::AgentSlots;
use super::message::{ActorMessage, CommittedResult, NotCommitted, ReplySender, SpawnMessage, SpawnRequest};
use super::supervisor::Supervisor;
use super::warm_pool::WarmPool;
use crate::common::metrics::Metrics;
use crate::common::tasks::{Tasks, lock};
use crate::settings::handle::SettingsHandle;

const MAILBOX_CAPACITY: usize = 256;

#[derive(new)]
pub(crate) struct ActorRegistry {
    tasks: Tasks,
    settings: SettingsHandle,
    metrics: Arc<Metrics>,
    slots: Arc<AgentSlots>,
    warm_pool: Arc<WarmPool>,
    supervisor: Arc<Supervisor>,
    #[new(default)]
    actors: Arc<Mutex<BTreeMap<SessionKey, mpsc::Sender<ActorMessage>>>>,
}

impl ActorRegistry {
    /// Call this after all tasks were aborted, since an aborted actor does not unregister itself.
    pub(crate) fn clear_actors(&self) {
        lock(&self.actors).clear();
        self.slots.clear();
        self.warm_pool.clear();
    }

    pub(crate) fn start_actor(&self, key: &SessionKey) {
        self.get_or_start_actor(key, None);
    }

    /// Call this after a commit has fenced the session's actor. If the message is lost, its next commit fails instead.
    pub(crate) fn reload_actor(&self, key: &SessionKey) {
        let _ = self.get_or_start_actor(key, None).try_send(ActorMessage::Reload);
    }

    /// Fails before anything is created if no agent slot is available.
    pub(crate) async fn spawn(
        &self,
        mut spawn_request: SpawnRequest,
    ) -> Result<Result<CommittedResult, NotCommitted>, UserError> {
        let warm_agent = self.warm_pool.take(&mut spawn_request.key, &mut spawn_request.params);
        let key = spawn_request.key.clone();
        if lock(&self.actors).contains_key(&key) {
            return Ok(Err(conflict_error()));
        }
        let SessionSpec { account, backend, .. } = &spawn_request.params.spec;
        let slot = self.slots.acquire(&key, account.as_ref(), &self.settings.get());
        slot.inspect_err(|error| self.metrics.record(backend, MetricEvent::Spawn(Err(error.code))))?;
        let (reply_tx, reply_rx) = oneshot::channel();
        self.get_or_start_actor(&key, Some((spawn_request, warm_agent, reply_tx)));
        Ok(reply_rx.await.unwrap_or_else(|_| Err(conflict_error())))
    }

    pub(crate) async fn send_request(
        &self,
        key: &SessionKey,
        request: &RequestContext,
        action: Action,
    ) -> Result<CommittedResult, NotCommitted> {
        self.send_message(key, |reply_tx| ActorMessage::Request(Box::new(request.clone()), action, reply_tx)).await
    }

    pub(crate) async fn send_input(&self, key: &SessionKey, input: Input) -> Result<(), NotCommitted> {
        self.send_message(key, |reply_tx| ActorMessage::Input(input, reply_tx)).await.map(drop)
    }

    /// Starts the session's agent if that evicts no other. Returns whether the session received the input.
    pub(crate) async fn prewarm(&self, key: &SessionKey, account: &AccountId) -> bool {
        self.slots.has_free_slot(key, Some(account), &self.settings.get())
            && self.send_input(key, Input::Typing).await.is_ok()
    }

    async fn send_message(
        &self,
        key: &SessionKey,
        build_message: impl FnOnce(ReplySender) -> ActorMessage,
    ) -> Result<CommittedResult, NotCommitted> {
        let (reply_tx, reply_rx) = oneshot::channel();
        if let Err(TrySendError::Full(message)) = self.get_or_start_actor(key, None).try_send(build_message(reply_tx)) {
            self.metrics.record_mailbox_rejection();
            let cause = format!("Session `{key}` has {MAILBOX_CAPACITY} requests waiting.");
            message.reject(NotCommitted(UserError::new(Code::LimitReached, cause, "Try again in a moment.")));
        }
        reply_rx.await.unwrap_or_else(|_| Err(conflict_error()))
    }

    fn get_or_start_actor(&self, key: &SessionKey, spawn_message: Option<SpawnMessage>) -> mpsc::Sender<ActorMessage> {
        let mut actors = lock(&self.actors);
        if let Some(sender) = actors.get(key) {
            return sender.clone();
        }
        let (sender, mailbox) = mpsc::channel(MAILBOX_CAPACITY);
        actors.insert(key.clone(), sender.clone());
        let (supervisor, key, actors) = (self.supervisor.clone(), key.clone(), self.actors.clone());
        self.tasks.spawn(async move {
            supervisor.supervise(&key, spawn_message, mailbox).await;
            lock(&actors).remove(&key);
        });
        sender
    }
}

fn conflict_error() -> NotCommitted {
    NotCommitted(UserError::new(
        Code::SessionBusy,
        "The request conflicted with a concurrent update of the session.",
        "Try again.",
    ))
}
