//! Starts a session's actor, and restarts it after a failure.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use derive_new::new;
use futures_util::FutureExt;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::session::{Salvage, Session};
use threadbound_runtime::Registry;
use threadbound_store::tables::{sessions, undecodable};
use threadbound_store::{Store, StoreError, Tx};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::actor::SessionActor;
use super::agent_slots::AgentSlots;
use super::handles::ActorHandles;
use super::message::{ActorExit, ActorMessage, NotCommitted, SpawnMessage};
use super::quarantine::Quarantine;
use crate::common::metrics::Metrics;
use crate::common::retry::compute_retry_delay;
use crate::fleet::{FleetHandle, SessionLease};

/// An actor that ran this long resets the failure count.
const FAILURE_RESET_UPTIME: std::time::Duration = std::time::Duration::from_secs(10);

enum LoadedSession {
    /// With its runtime handle.
    Session(Box<Session>, Option<String>),
    Undecodable(Box<Salvage>, UserError),
}

#[derive(new)]
pub(crate) struct Supervisor {
    store: Store,
    backends: Registry,
    fleet: FleetHandle,
    metrics: Arc<Metrics>,
    slots: Arc<AgentSlots>,
    actor_handles: ActorHandles,
}

impl Supervisor {
    /// Returns when the session needs no actor. A message that arrives after that is dropped, and its sender retries with a
    /// new actor.
    pub(super) async fn supervise(
        &self,
        key: &SessionKey,
        mut spawn_message: Option<SpawnMessage>,
        mut mailbox: mpsc::Receiver<ActorMessage>,
    ) {
        let (mut failures, mut first_message) = (0, None);
        loop {
            let started_at = Instant::now();
            let result = AssertUnwindSafe(self.run_once(key, spawn_message.take(), &mut first_message, &mut mailbox))
                .catch_unwind()
                .await;
            let error = match result {
                Ok(Ok(ActorExit::Idle)) => return self.slots.set_state(key, None, None),
                Ok(Ok(ActorExit::Reload)) => continue,
                Ok(Err(error)) => error,
                Err(_) => NotCommitted(UserError::new(
                    Code::BackendUnavailable,
                    "The session's actor panicked.",
                    "Try again, and report this bug with the gateway's log.",
                )),
            };
            failures = if started_at.elapsed() > FAILURE_RESET_UPTIME { 1 } else { failures + 1 };
            self.metrics.record_actor_restart(error.0.code);
            tracing::warn!(session = %key, cause = error.0.cause, failures, "restarting an actor from the store");
            first_message
                .take()
                .into_iter()
                .chain(std::iter::from_fn(|| mailbox.try_recv().ok()))
                .for_each(|message| message.reject(error.clone()));
            // The failure may be transient, so the next message ends the backoff early.
            first_message = tokio::time::timeout(compute_retry_delay(failures), mailbox.recv()).await.ok().flatten();
        }
    }

    async fn run_once(
        &self,
        key: &SessionKey,
        spawn_message: Option<SpawnMessage>,
        first_message: &mut Option<ActorMessage>,
        mailbox: &mut mpsc::Receiver<ActorMessage>,
    ) -> Result<ActorExit, NotCommitted> {
        let (fleet, handles) = (self.fleet.get(), &self.actor_handles);
        let (mut actor, session_lease) = match spawn_message {
            Some(spawn_message) => {
                let session_lease = SessionLease::for_new_session(fleet.is_some());
                (SessionActor::spawn_new(handles, spawn_message, &session_lease), session_lease)
            }
            None => match self.load_session(key.clone()).await? {
                Some((LoadedSession::Session(session, handle), session_lease)) => {
                    (SessionActor::restore(handles, *session, handle, &session_lease), session_lease)
                }
                Some((LoadedSession::Undecodable(salvage, error), session_lease)) => {
                    return Quarantine::new(handles, *salvage, error, session_lease).run(first_message, mailbox).await;
                }
                None => return Ok(ActorExit::Idle),
            },
        };
        if let Some(message) = first_message.take() {
            actor.handle_message(message);
        }
        let reassigned = async {
            match fleet {
                Some(fleet) => fleet.wait_until_reassigned(key, &session_lease).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            result = actor.run(mailbox) => result,
            () = reassigned => Ok(ActorExit::Reload),
        }
    }

    /// Returns `None` if the session does not exist or is assigned to another node.
    async fn load_session(&self, key: SessionKey) -> Result<Option<(LoadedSession, SessionLease)>, StoreError> {
        let (backends, local_node) = (self.backends.clone(), self.fleet.get_local_node().cloned());
        let is_in_fleet = local_node.is_some();
        let load = move |tx: &mut dyn Tx| {
            let session_lease = match &local_node {
                Some(local_node) => SessionLease::acquire(tx, &key, local_node)?,
                None => SessionLease::read(tx, &key)?,
            };
            let Some(session_lease) = session_lease else { return Ok(None) };
            Ok(read_session(tx, &key, &backends)?.map(|loaded| (loaded, session_lease)))
        };
        if is_in_fleet { self.store.write(load).await } else { self.store.read(load).await }
    }
}

fn read_session(tx: &mut dyn Tx, key: &SessionKey, registry: &Registry) -> Result<Option<LoadedSession>, StoreError> {
    let column = match sessions::load(tx, key) {
        Ok(Some((session, Some(handle)))) if !registry.can_decode(&session.spec.backend, &handle) => {
            sessions::HANDLE_COLUMN.to_owned()
        }
        Err(StoreError::Undecodable(column)) => column,
        loaded => return Ok(loaded?.map(|(session, handle)| LoadedSession::Session(Box::new(session), handle))),
    };
    let error = Salvage::build_error(key, &column);
    Ok(undecodable::salvage(tx, key)?.map(|salvage| LoadedSession::Undecodable(Box::new(salvage), error)))
}
