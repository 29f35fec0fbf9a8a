//! Delivers what an agent wrote while its node was offline, if the session has moved to another node meanwhile.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::agent::{AgentEvent, StopMode};
use threadbound_core::effects::Effects;
use threadbound_core::id::{NodeId, SessionKey};
use threadbound_runtime::{Registry, RuntimeSession};
use threadbound_store::fleet::{abandoned_handles, assignments};
use threadbound_store::tables::sessions::{self, Snapshot};
use threadbound_store::{Store, StoreError};
use tokio::time::timeout;

use super::committer::SessionCommitter;
use crate::common::clock::Clock;
use crate::fleet::{FleetHandle, Notice};
use crate::settings::handle::SettingsHandle;

/// The keeper has normally exited, so this only bounds the wait for one that is stuck.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(new)]
pub(crate) struct SpoolRecovery {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    backends: Registry,
    fleet: FleetHandle,
    committer: Arc<SessionCommitter>,
}

impl SpoolRecovery {
    /// Call this before orphaned keepers are discarded, which deletes their spools.
    pub(crate) async fn recover_spools(&self, node: &NodeId) -> Result<(), StoreError> {
        let local_node = node.clone();
        for (key, handle) in self.store.read(move |tx| abandoned_handles::list_for_node(tx, &local_node)).await? {
            match self.recover_spool(node, &key, &handle).await {
                Err(StoreError::Undecodable(column)) => {
                    tracing::warn!(session = %key, column, "cannot recover a spool")
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn recover_spool(&self, node: &NodeId, key: &SessionKey, handle: &str) -> Result<(), StoreError> {
        let session_key = key.clone();
        let Some((session, _)) = self.store.read(move |tx| sessions::load(tx, &session_key)).await? else {
            return Ok(());
        };
        let runtime = self.backends.require(&session.spec.backend);
        let mut events = Vec::new();
        if let Ok(mut backend) = runtime.and_then(|runtime| runtime.ensure_session(key, &session.spec, Some(handle))) {
            let _ = timeout(READ_TIMEOUT, read_until_exit(&mut *backend, &mut events)).await;
        }
        self.commit_output(node.clone(), key, events).await
    }

    /// The session's actor runs on another node, so this fences it, and it reloads.
    async fn commit_output(&self, node: NodeId, key: &SessionKey, events: Vec<AgentEvent>) -> Result<(), StoreError> {
        let (runtime_config, now, session_key) = (self.settings.get_runtime_config(), self.clock.now(), key.clone());
        let transaction = self.store.write(move |tx| {
            let mut effects = Effects::default();
            let is_pending = abandoned_handles::delete(tx, &session_key, &node)?;
            if let Some((mut session, handle)) = sessions::load(tx, &session_key)?.filter(|_| is_pending) {
                let mut context = runtime_config.build_context(now, &session.spec.backend, &mut effects);
                session.post_recovered_output(&node, &events, &mut context);
                if !effects.writes.is_empty() {
                    threadbound_store::apply_writes(tx, &effects.writes, now)?;
                    sessions::save(tx, &Snapshot::from_session(&session, handle), now)?;
                    assignments::increment_epoch(tx, &session_key)?;
                }
            }
            Ok(effects.writes)
        });
        let writes = transaction.await?;
        if !writes.is_empty() {
            self.committer.publish(key, &writes);
            self.fleet.broadcast(|| Notice::Reload(key.clone()));
        }
        Ok(())
    }
}

async fn read_until_exit(backend: &mut dyn RuntimeSession, events: &mut Vec<AgentEvent>) {
    backend.close(StopMode::Kill);
    backend.committed();
    while !matches!(events.last(), Some(AgentEvent::Gone(_))) {
        let new_events = backend.stream().await;
        // A commit makes the backend attach again. It would also release the output that has been read.
        if new_events.is_empty() && matches!(events.last(), Some(AgentEvent::Disconnected)) {
            backend.committed();
        }
        events.extend(new_events);
    }
}
