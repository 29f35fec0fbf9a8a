//! Starts a gateway's work from the state in the store. No separate recovery is needed, since each actor and each
//! delivery queue always starts from the store.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::agent::capacity::SlotState;
use threadbound_runtime::Registry;
use threadbound_store::tables::sessions::{self, ActiveSession};
use threadbound_store::{Store, StoreError};

use super::maintenance::Maintenance;
use super::roles::Roles;
use super::shared_data::move_to_shared_storage;
use crate::common::tasks::Tasks;
use crate::session::{ActorRegistry, AgentSlots, WarmPool, sweep_snapshots};
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct Startup {
    store: Store,
    tasks: Tasks,
    settings: SettingsHandle,
    backends: Registry,
    slots: Arc<AgentSlots>,
    warm_pool: Arc<WarmPool>,
    actors: Arc<ActorRegistry>,
    maintenance: Arc<Maintenance>,
}

impl Startup {
    pub(crate) async fn start_standalone(&self, roles: &Roles) -> Result<(), StoreError> {
        let active_sessions = self.store.read(sessions::list_active).await?;
        self.recover_agents(&active_sessions).await;
        // Start each account's outbox before any actor can add entries to it.
        for role in roles.list_names() {
            roles.start_role(&role).await?;
        }
        self.start_actors_and_tasks(&active_sessions).await
    }

    /// Call this before a node joins its fleet, since it may take longer than a lease.
    pub(super) async fn prepare_shared_storage(&self) {
        self.settings.get().check_paths(move_to_shared_storage).await;
    }

    /// Kills the agents that none of `active_sessions` owns, and reserves slots for the others before any request can
    /// start another. No actor may be running.
    pub(super) async fn recover_agents(&self, active_sessions: &[ActiveSession]) {
        for backend in self.backends.iter() {
            let backend_sessions = active_sessions.iter().filter(|session| session.backend == backend.id());
            backend.sweep(&backend_sessions.filter_map(|session| session.handle.clone()).collect::<Vec<_>>()).await;
        }
        self.actors.clear_actors();
        for session in active_sessions.iter().filter(|session| session.has_process) {
            self.slots.set_state(&session.key, session.account.as_ref(), Some(SlotState::Busy));
        }
    }

    pub(super) async fn start_actors_and_tasks(&self, active_sessions: &[ActiveSession]) -> Result<(), StoreError> {
        for session in active_sessions {
            self.actors.start_actor(&session.key);
        }
        if self.settings.get().acp.control_plane.recovery.eager_actors {
            for key in self.store.read(sessions::list_open_keys).await? {
                self.actors.start_actor(&key);
            }
        }
        self.tasks.spawn(self.maintenance.clone().run());
        self.tasks.spawn(sweep_snapshots(self.store.clone(), self.settings.clone()));
        self.tasks.spawn(self.warm_pool.clone().maintain());
        Ok(())
    }
}
