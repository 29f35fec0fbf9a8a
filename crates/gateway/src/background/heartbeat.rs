//! A node's periodic work: it updates the membership, starts its roles, and catches up on lost notices.

use std::collections::BTreeSet;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::chat::conversation::Health;
use threadbound_core::fleet::{Membership, Node, NodeInfo};
use threadbound_runtime::Registry;
use threadbound_store::StoreError;
use threadbound_store::fleet::nodes;
use tokio::time::{Instant, timeout};

use super::roles::Roles;
use crate::common::accounts::Accounts;
use crate::common::notifier::Notifier;
use crate::fleet::{Fleet, HEARTBEAT_INTERVAL, LEASE_DURATION, Notice};
use crate::outbox::Outbox;
use crate::session::{ActorRegistry, CommitSubscribers};
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct Heartbeat {
    settings: SettingsHandle,
    backends: Registry,
    accounts: Accounts,
    fleet: Arc<Fleet>,
    outbox: Arc<Outbox>,
    actors: Arc<ActorRegistry>,
    subscribers: Arc<CommitSubscribers>,
    roles: Roles,
    membership_changed: Notifier,
}

impl Heartbeat {
    /// Returns a role that this node must hand over to another.
    pub(super) async fn run(&self) -> String {
        let (started_at, mut changes, mut running_roles) =
            (Instant::now(), self.membership_changed.subscribe(), BTreeSet::new());
        loop {
            // After a database outage every lease has expired, so give the other nodes one lease duration to renew.
            match self.run_once(started_at.elapsed() >= LEASE_DURATION, &mut running_roles).await {
                Ok(Some(role)) => return role,
                Ok(None) => {}
                Err(error) => tracing::debug!(%error, "a heartbeat failed"),
            }
            let _ = timeout(HEARTBEAT_INTERVAL, changes.notified()).await;
        }
    }

    async fn run_once(
        &self,
        may_expire_terms: bool,
        running_roles: &mut BTreeSet<String>,
    ) -> Result<Option<String>, StoreError> {
        let fleet = &self.fleet;
        let membership = self.update_membership(may_expire_terms).await?;
        fleet.set_membership(membership.clone());
        let Some(local_node) = membership.get_alive(fleet.local_node()) else { return Ok(None) };
        for role in &local_node.roles {
            if !membership.should_hold_role(local_node, role) {
                return Ok(Some(role.clone()));
            } else if !running_roles.contains(role) {
                tracing::info!(node = %local_node.name, role, "starting a role");
                self.roles.start_role(role).await?;
                running_roles.insert(role.clone());
            }
        }
        for account in self.accounts.channels().keys().filter(|account| !running_roles.contains(account.as_str())) {
            let account_node = membership.find_role_holder(account.as_str());
            self.accounts.set_health(
                account,
                account_node.map_or(Health::Connecting, |node| Health::Standby(node.name.to_string())),
            );
        }
        for session in fleet.list_local_sessions().await? {
            self.actors.start_actor(&session);
        }
        self.subscribers.notify_all();
        self.outbox.wake_all().await.map(|()| None)
    }

    /// Ends expired terms and takes unassigned roles. If there are none and the node info is unchanged, it writes
    /// nothing.
    async fn update_membership(&self, may_expire_terms: bool) -> Result<Membership, StoreError> {
        let (fleet, store) = (&self.fleet, self.fleet.store());
        let membership = store.read(nodes::get_membership).await?;
        let Some(local_node) = membership.get_alive(fleet.local_node()).cloned() else { return Ok(membership) };
        let (node_info, has_expired_terms) = (
            self.build_node_info(Some(&local_node)),
            may_expire_terms && membership.0.iter().any(Node::is_lease_expired),
        );
        if !has_expired_terms
            && node_info == local_node.info
            && membership.list_unassigned_roles(&local_node).is_empty()
        {
            return Ok(membership);
        }
        let transaction = store.write(move |tx| {
            if has_expired_terms {
                nodes::end_expired_terms(tx)?;
            }
            nodes::set_info(tx, &local_node.name, &node_info)?;
            nodes::get_membership(tx)?
                .list_unassigned_roles(&local_node)
                .into_iter()
                .try_for_each(|role| nodes::acquire_role(tx, &local_node.name, role))?;
            nodes::get_membership(tx)
        });
        transaction.await.inspect(|_| fleet.broadcast(Notice::Membership))
    }

    /// A keeper uses the grace period that it was started with, so the value in `previous` applies while that node has
    /// live sessions.
    pub(super) fn build_node_info(&self, previous: Option<&Node>) -> NodeInfo {
        let settings = self.settings.get();
        let stop_timeouts = self.backends.iter().map(|backend| settings.acp_for(&backend.id()).runtime.stop_timeout());
        let stop_ms = stop_timeouts.max().unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX);
        // Add 10% to allow for the interval since the keeper's last heartbeat.
        let grace_ms = settings.acp.runtime.detach_grace_seconds.get().saturating_mul(1100);
        let previous_ms =
            previous.filter(|node| node.live_sessions > 0).map_or(0, |node| node.info.agents_end_after_ms);
        NodeInfo {
            version: env!("CARGO_PKG_VERSION").into(),
            capacity: settings.acp.max_concurrent_sessions.get(),
            eligible_roles: self.roles.list_names(),
            agents_end_after_ms: grace_ms.saturating_add(stop_ms.saturating_mul(2)).max(previous_ms),
            configured_agents: settings.acp.agents.keys().map(ToString::to_string).collect(),
        }
    }
}
