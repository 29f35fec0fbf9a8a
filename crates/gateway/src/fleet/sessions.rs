//! Finds the node that runs a session, and reassigns the session when the core's placement rules require it.

use threadbound_core::fleet::{Assignment, Membership};
use threadbound_core::id::{NodeId, SessionKey};
use threadbound_core::session::Input;
use threadbound_store::fleet::assignments::{self, AssignmentRow};
use threadbound_store::fleet::{abandoned_handles, nodes};
use threadbound_store::{StoreError, Tx};

use super::lease::HEARTBEAT_INTERVAL;
use super::local_node::Fleet;

/// The right to run a session's actor on this node, until the session is reassigned.
#[derive(Clone)]
pub(crate) struct SessionLease {
    pub(crate) epoch: i64,
    /// Set if this node is only a proxy: the home node, and whether its agent is known to have exited.
    pub(crate) offline_home: Option<(NodeId, bool)>,
}

impl SessionLease {
    /// The lease of a session that is spawned here. In a fleet, its assignment increments the epoch.
    pub(crate) fn for_new_session(is_in_fleet: bool) -> Self {
        Self { epoch: is_in_fleet.into(), offline_home: None }
    }

    /// For a standalone gateway, which runs every session. Returns `None` if the session does not exist.
    pub(crate) fn read(tx: &mut dyn Tx, key: &SessionKey) -> Result<Option<Self>, StoreError> {
        Ok(assignments::get(tx, key)?.map(|row| Self { epoch: row.epoch, offline_home: None }))
    }

    /// Increments the epoch, so that no earlier actor can commit after this transaction's reads. Returns `None` if the
    /// session is not assigned to `local_node`.
    pub(crate) fn acquire(tx: &mut dyn Tx, key: &SessionKey, local_node: &NodeId) -> Result<Option<Self>, StoreError> {
        let row = assignments::get(tx, key)?.and_then(|row| Some((row.assignment?, row.epoch)));
        let Some((assignment, epoch)) = row.filter(|(assignment, _)| assignment.node == *local_node) else {
            return Ok(None);
        };
        assignments::assign(tx, key, &assignment)?;
        let offline_home = (assignment.home != *local_node).then_some(assignment.home);
        let offline_home = offline_home
            .map(|home| nodes::get_membership(tx).map(|membership| (home.clone(), has_no_agents(&membership, &home))));
        Ok(Some(Self { epoch: epoch + 1, offline_home: offline_home.transpose()? }))
    }

    pub(crate) fn build_initial_input(&self) -> Input {
        self.offline_home.clone().map_or(Input::Loaded, |(home, agent_ended)| Input::HomeOffline { home, agent_ended })
    }
}

fn has_no_agents(membership: &Membership, node: &NodeId) -> bool {
    membership.get(node).is_none_or(|node| node.has_no_agents())
}

impl Fleet {
    /// Returns the node that runs the session's actor, or `None` if it is the local node.
    pub(crate) async fn find_remote_node(&self, key: &SessionKey) -> Result<Option<NodeId>, StoreError> {
        let key = key.clone();
        let Some(row) = self.store().read(move |tx| assignments::get(tx, &key)).await? else { return Ok(None) };
        Ok(self.reconcile_assignment(row).await?.filter(|node| node != self.local_node()))
    }

    /// Returns the active sessions of this node, including those that this call reassigns to it.
    pub(crate) async fn list_local_sessions(&self) -> Result<Vec<SessionKey>, StoreError> {
        let (local_node, mut local_sessions) = (self.local_node().clone(), Vec::new());
        for row in self.store().read(move |tx| assignments::list_active_for_node(tx, &local_node)).await? {
            let key = row.key.clone();
            if self.reconcile_assignment(row).await?.as_ref() == Some(self.local_node()) {
                local_sessions.push(key);
            }
        }
        Ok(local_sessions)
    }

    async fn reconcile_assignment(&self, row: AssignmentRow) -> Result<Option<NodeId>, StoreError> {
        let (local_node, has_shared_storage) = (self.local_node().clone(), self.node_config().shared_storage);
        let compute_assignment = move |membership: &Membership, row: &AssignmentRow| {
            membership.compute_assignment(&local_node, row.assignment.as_ref(), row.has_process, has_shared_storage)
        };
        if Some(compute_assignment(&self.membership(), &row)) == row.assignment {
            return Ok(row.assignment.map(|assignment| assignment.node));
        }
        // The cached membership may be one heartbeat old, so recompute inside a write transaction.
        let transaction = self.store().write(move |tx| {
            let (membership, current_row) = (nodes::get_membership(tx)?, assignments::get(tx, &row.key)?);
            let assignment: Option<Assignment> = current_row.as_ref().map(|current_row| compute_assignment(&membership, current_row));
            if let Some(assignment) = assignment.as_ref().filter(|_| current_row.is_some_and(|current_row| current_row.assignment != assignment)) {
                abandoned_handles::record(tx, &row.key, &assignment.home)?;
                assignments::assign(tx, &row.key, assignment)?;
                tracing::info!(session = %row.key, home = %assignment.home, node = %assignment.node, "session assigned");
            }
            Ok((membership, assignment))
        });
        let (membership, assignment) = transaction.await?;
        self.set_membership(membership);
        Ok(assignment.map(|assignment| assignment.node))
    }

    /// Resolves when an actor on a proxy node must reload: the session was reassigned, or its agent has exited.
    pub(crate) async fn wait_until_reassigned(&self, key: &SessionKey, session_lease: &SessionLease) {
        let Some((home, agent_ended)) = &session_lease.offline_home else { return std::future::pending().await };
        loop {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let key = key.clone();
            let row = self.store().read(move |tx| assignments::get(tx, &key)).await;
            let is_reassigned = row.is_ok_and(|row| row.is_none_or(|row| row.epoch != session_lease.epoch));
            if is_reassigned || has_no_agents(&self.membership(), home) != *agent_ended {
                return;
            }
        }
    }
}
