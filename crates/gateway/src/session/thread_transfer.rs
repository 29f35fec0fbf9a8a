//! Moves a thread from one session to another in one transaction. No actor can commit both sessions, so the transaction
//! loads them itself and fences their actors, which then reload.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::effects::Effects;
use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Reply, RequestContext};
use threadbound_store::fleet::assignments;
use threadbound_store::tables::sessions::{self, Snapshot};
use threadbound_store::{Store, StoreError};

use super::committer::SessionCommitter;
use super::registry::ActorRegistry;
use crate::common::clock::Clock;
use crate::fleet::{FleetHandle, Notice};
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct ThreadTransfer {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    fleet: FleetHandle,
    committer: Arc<SessionCommitter>,
    actors: Arc<ActorRegistry>,
}

impl ThreadTransfer {
    /// Commits nothing if the inner result is an error.
    pub(crate) async fn commit(
        &self,
        request: &RequestContext,
        current: &SessionKey,
        target: &SessionKey,
    ) -> Result<Result<Reply, UserError>, StoreError> {
        let (runtime_config, now) = (self.settings.get_runtime_config(), self.clock.now());
        let (request, current_key, target_key) = (request.clone(), current.clone(), target.clone());
        let transaction = self.store.write(move |tx| {
            let (Some((mut current, current_handle)), Some((mut target, target_handle))) =
                (sessions::load(tx, &current_key)?, sessions::load(tx, &target_key)?)
            else {
                return Err(StoreError::Conflict("a session was erased".into()));
            };
            let mut effects = Effects::default();
            let mut context = runtime_config.build_context(now, &target.spec.backend, &mut effects);
            let result = target.take_thread(&mut current, &request, &mut context);
            if result.is_ok() {
                threadbound_store::apply_writes(tx, &effects.writes, now)?;
                for (session, handle) in [(current, current_handle), (target, target_handle)] {
                    sessions::save(tx, &Snapshot::from_session(&session, handle), now)?;
                    assignments::increment_epoch(tx, &session.key)?;
                }
            }
            Ok((result, effects.writes))
        });
        let (result, writes) = transaction.await?;
        if result.is_ok() {
            for key in [current, target] {
                self.committer.publish(key, &writes);
                self.actors.reload_actor(key);
                self.fleet.broadcast(|| Notice::Reload(key.clone()));
            }
        }
        Ok(result)
    }
}
