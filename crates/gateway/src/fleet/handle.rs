//! The fleet as the other components use it, so that the same code serves a standalone gateway.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::id::{NodeId, SessionKey};
use threadbound_store::StoreError;

use super::local_node::Fleet;
use super::wire::Notice;

/// Holds `None` in a standalone gateway.
#[derive(Clone, new)]
pub(crate) struct FleetHandle(Option<Arc<Fleet>>);

impl FleetHandle {
    pub(crate) fn get(&self) -> Option<&Fleet> {
        self.0.as_deref()
    }

    pub(crate) fn get_local_node(&self) -> Option<&NodeId> {
        self.get().map(Fleet::local_node)
    }

    pub(crate) fn broadcast(&self, build_notice: impl FnOnce() -> Notice) {
        if let Some(fleet) = self.get() {
            fleet.broadcast(build_notice());
        }
    }

    /// Returns the node that runs the session's actor, or `None` if it is this gateway.
    pub(crate) async fn find_remote_node(&self, session: &SessionKey) -> Result<Option<(&Fleet, NodeId)>, StoreError> {
        let Some(fleet) = self.get() else { return Ok(None) };
        Ok(fleet.find_remote_node(session).await?.map(|node| (fleet, node)))
    }
}
