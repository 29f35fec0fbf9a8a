//! Erases closed sessions, on the node that has their files: attachments and keepers, then rows, then the pages and
//! WAL frames that held those rows, then snapshots.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::error::UserError;
use threadbound_core::id::{NodeId, SessionKey};
use threadbound_runtime::Registry;
use threadbound_store::tables::erasure::{self, StartResult};
use threadbound_store::tables::file_erasures;
use threadbound_store::{Store, StoreError};
use tokio::sync::oneshot;

use crate::attachments::storage::AttachmentStore;
use crate::common::tasks::Tasks;
use crate::common::throttle::throttle;
use crate::fleet::{FleetHandle, RpcCall};
use crate::outbox::blobs::Blobs;
use crate::session::CommitSubscribers;
use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;

/// A longer erasure continues after the request is answered.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(new)]
pub(crate) struct Eraser {
    store: Store,
    tasks: Tasks,
    settings: SettingsHandle,
    backends: Registry,
    fleet: FleetHandle,
    blobs: Arc<Blobs>,
    attachments: AttachmentStore,
    subscribers: Arc<CommitSubscribers>,
}

impl Eraser {
    /// Returns `false` if the erasure is not complete yet. It then continues in the background.
    pub(crate) async fn erase(self: &Arc<Self>, session: SessionKey) -> Result<bool, UserError> {
        match self.fleet.find_remote_node(&session).await? {
            Some((fleet, node)) => fleet.call(&node, RpcCall::Erase(session)).await?,
            None => Ok(self.erase_locally(session).await?),
        }
    }

    pub(crate) async fn erase_locally(self: &Arc<Self>, session: SessionKey) -> Result<bool, StoreError> {
        let (eraser, (sender, first_result)) = (self.clone(), oneshot::channel());
        self.tasks.spawn(async move {
            let mut result = eraser.erase_sessions(std::slice::from_ref(&session)).await;
            let _ = sender.send(result.clone());
            while result != Ok(true) {
                tokio::time::sleep(RETRY_INTERVAL).await;
                result = eraser.erase_sessions(std::slice::from_ref(&session)).await;
            }
        });
        tokio::time::timeout(RESPONSE_TIMEOUT, first_result).await.ok().and_then(Result::ok).unwrap_or(Ok(false))
    }

    /// Skips the sessions of other nodes. Returns `false` if it must be repeated, because a session still has an agent or
    /// another program is reading the store.
    pub(crate) async fn erase_sessions(&self, sessions: &[SessionKey]) -> Result<bool, StoreError> {
        let (store, mut erased, mut is_complete) = (&self.store, Vec::new(), true);
        for session in sessions {
            if self.fleet.find_remote_node(session).await?.is_some() {
                continue;
            }
            match self.erase_files_and_rows(session).await? {
                true => erased.push(session.clone()),
                false => is_complete = false,
            }
        }
        if erased.is_empty() {
            return Ok(is_complete);
        }
        self.blobs.delete_unreferenced().await?;
        if !(store.vacuum().await? && store.truncate_wal().await?) {
            return Ok(false);
        }
        for session in erased {
            if !self.erase_snapshots(&session).await {
                is_complete = false;
                continue;
            }
            let key = session.clone();
            store.write(move |tx| erasure::finish(tx, &key)).await?;
            tracing::info!(%session, "session erased");
        }
        Ok(is_complete)
    }

    /// Returns `false` if the session is not ready for it.
    async fn erase_files_and_rows(&self, session: &SessionKey) -> Result<bool, StoreError> {
        let (store, key) = (&self.store, session.clone());
        let local_node = self.fleet.get_local_node().cloned();
        let start = store.write(move |tx| {
            let result = erasure::start(tx, &key)?;
            if let (StartResult::Started(_), Some(local_node)) = (&result, &local_node) {
                file_erasures::defer_to_home_node(tx, &key, local_node)?;
            }
            Ok((result, erasure::list_attachment_requests(tx, &key)?))
        });
        let (start_result, request_keys) = start.await?;
        let mut next = match start_result {
            StartResult::NotReady => return Ok(false),
            StartResult::Finished => return Ok(true),
            StartResult::Started(erasure) => Some(erasure),
        };
        self.erase_files(session, request_keys).await?;
        while let Some(erasure) = next {
            next = throttle(store.write(move |tx| erasure.advance(tx))).await?;
        }
        self.subscribers.notify(session);
        Ok(true)
    }

    /// Erases the files of the sessions that were erased while this node was offline. Returns `false` if it must be
    /// repeated.
    pub(crate) async fn erase_deferred_files(&self) -> Result<bool, StoreError> {
        let Some(local_node) = self.fleet.get_local_node().cloned() else { return Ok(true) };
        let mut is_complete = true;
        for (session, request_keys) in self.store.read(move |tx| file_erasures::list_for_node(tx, &local_node)).await? {
            self.erase_files(&session, request_keys).await?;
            match self.erase_snapshots(&session).await {
                true => self.store.write(move |tx| file_erasures::finish(tx, &session)).await?,
                false => is_complete = false,
            }
        }
        Ok(is_complete)
    }

    /// Returns the offline node that still has files of the erased `session`.
    pub(crate) async fn find_pending_node(&self, session: SessionKey) -> Result<Option<NodeId>, StoreError> {
        self.store.read(move |tx| file_erasures::find_node(tx, &session)).await
    }

    /// `request_keys` are those of the requests that may have brought attachments.
    async fn erase_files(&self, session: &SessionKey, request_keys: Vec<String>) -> Result<(), StoreError> {
        for backend in self.backends.iter() {
            backend.discard_session(session).await;
        }
        let (files, key) = (self.attachments.clone(), session.clone());
        let remove_files = move |_: &Settings| {
            request_keys.iter().for_each(|request| files.remove(request));
            files.remove_session(&key);
        };
        self.settings.get().check_paths(remove_files).await;
        Ok(())
    }

    /// A failure is only logged, since a directory that cannot be removed must not delay the erasure of other sessions.
    async fn erase_snapshots(&self, session: &SessionKey) -> bool {
        let result = self.settings.get().git.erase_session(session).await;
        result.inspect_err(|error| tracing::warn!(%session, %error, "a session's snapshots cannot be erased")).is_ok()
    }
}
