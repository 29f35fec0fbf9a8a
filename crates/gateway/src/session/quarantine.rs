//! Replaces the actor of a session whose stored state cannot be decoded. It stops the agent, rejects every request with
//! the decoding error, and allows the session to be closed or deleted.

use std::time::Duration;

use derive_new::new;
use threadbound_core::effects::{Effects, Write};
use threadbound_core::error::UserError;
use threadbound_core::request::Reply;
use threadbound_core::session::{Context, Salvage, Session};
use threadbound_store::tables::sessions::{self, Snapshot};
use threadbound_store::tables::undecodable;
use threadbound_store::{StoreError, Tx};
use tokio::sync::mpsc;

use super::committer::SessionChanges;
use super::handles::ActorHandles;
use super::message::{ActorExit, ActorMessage, NotCommitted};
use crate::fleet::SessionLease;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(new)]
pub(super) struct Quarantine<'a> {
    handles: &'a ActorHandles,
    salvage: Salvage,
    error: UserError,
    session_lease: SessionLease,
}

impl Quarantine<'_> {
    /// Once the session is closed, it can be decoded again, and is reloaded so that a normal actor cleans up after it.
    pub(super) async fn run(
        self,
        first_message: &mut Option<ActorMessage>,
        mailbox: &mut mpsc::Receiver<ActorMessage>,
    ) -> Result<ActorExit, NotCommitted> {
        tracing::warn!(session = %self.salvage.key, cause = self.error.cause, "session quarantined");
        self.stop_agent().await?;
        if self.salvage.is_closed {
            self.replace_state(|_, _| ()).await?;
            return Ok(ActorExit::Reload);
        }
        loop {
            let message = match first_message.take() {
                Some(message) => Some(message),
                None => tokio::time::timeout(IDLE_TIMEOUT, mailbox.recv()).await.ok().flatten(),
            };
            match message {
                None => return Ok(ActorExit::Idle),
                Some(ActorMessage::Reload) => return Ok(ActorExit::Reload),
                Some(ActorMessage::Input(_, reply_tx)) => drop(reply_tx.send(Ok(Ok(Reply::silent())))),
                Some(ActorMessage::Request(request, action, reply_tx)) => {
                    let authorized = self.salvage.authorize(&request, &action, &self.error);
                    let result = match authorized.clone() {
                        Ok(()) => self.replace_state(|session, cx| session.handle_request(&request, action, cx)).await,
                        Err(error) => {
                            let rejection = Err(error);
                            self.commit(request.build_result_writes(&rejection), |_| Ok(())).await.map(|()| rejection)
                        }
                    };
                    let _ = reply_tx.send(result.clone());
                    if result.is_err() || authorized.is_ok() {
                        return result.map(|_| ActorExit::Reload);
                    }
                }
            }
        }
    }

    /// The agent must stop, since no user could approve, cancel or read what it does.
    async fn stop_agent(&self) -> Result<(), NotCommitted> {
        let key = self.salvage.key.clone();
        if let Some(backend) = self.handles.backends.get(&self.salvage.spec.backend) {
            backend.discard_session(&key).await;
        }
        self.handles.slots.set_state(&key, None, None);
        self.handles.live_agents.remove(&key);
        let notice = Vec::from_iter(self.salvage.build_notice(&self.error).map(Write::Outbox));
        let is_home_node = self.session_lease.offline_home.is_none();
        self.commit(notice, move |tx| if is_home_node { undecodable::mark_stopped(tx, &key) } else { Ok(()) }).await
    }

    /// Overwrites the stored state with a rebuilt session, after `decide` has changed it.
    async fn replace_state<T>(&self, decide: impl FnOnce(&mut Session, &mut Context) -> T) -> Result<T, NotCommitted> {
        let (runtime_config, now) = (self.handles.settings.get_runtime_config(), self.handles.clock.now());
        let mut effects = Effects::default();
        let mut context = runtime_config.build_context(now, &self.salvage.spec.backend, &mut effects);
        let mut session = self.salvage.clone().into_session(self.error.clone(), &mut context);
        let result = decide(&mut session, &mut context);
        let snapshot = Snapshot::from_session(&session, None);
        self.commit(effects.writes, move |tx| sessions::save(tx, &snapshot, now)).await?;
        Ok(result)
    }

    async fn commit(
        &self,
        writes: Vec<Write>,
        finish: impl FnOnce(&mut dyn Tx) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), NotCommitted> {
        let (key, epoch, now) = (self.salvage.key.clone(), self.session_lease.epoch, self.handles.clock.now());
        let writes =
            self.handles.committer.commit(SessionChanges { key, epoch, creation: None, writes, now }, finish).await?;
        self.handles.committer.publish(&self.salvage.key, &writes);
        Ok(())
    }
}
