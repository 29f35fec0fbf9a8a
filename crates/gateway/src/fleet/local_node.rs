//! This gateway as a member of its fleet: its term, the cached membership, and calls to other nodes.

use std::sync::{Arc, Mutex};

use threadbound_core::error::UserError;
use threadbound_core::fleet::{Membership, Term};
use threadbound_core::id::NodeId;
use threadbound_store::fleet::nodes;
use threadbound_store::{Store, StoreError};
use tokio::sync::watch;

use super::lease::{DualInstant, Lease};
use super::node_config::NodeConfig;
use super::rpc::{RpcTransport, no_active_term_error, node_offline_error};
use super::wire::{Notice, RpcCall};
use crate::common::clock::Clock;
use crate::common::tasks::lock;

pub(crate) struct Fleet {
    node_config: NodeConfig,
    /// Fenced: its writes are rejected once the term is over.
    store: Store,
    term: watch::Sender<Term>,
    lease: Arc<Lease>,
    /// As of the last heartbeat.
    membership: watch::Sender<Membership>,
    /// `None` between terms.
    transport: Mutex<Option<Arc<RpcTransport>>>,
}

impl Fleet {
    pub(crate) fn new(node_config: NodeConfig, unfenced_store: &Store, clock: Clock) -> Self {
        let term = watch::Sender::new(Term { node: node_config.node.clone(), epoch: 0 });
        let store = unfenced_store.with_fence(term.subscribe(), node_config.commit_counter.clone());
        let lease = Arc::new(Lease::new(clock));
        Self { node_config, store, term, lease, membership: watch::Sender::default(), transport: Mutex::default() }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn local_node(&self) -> &NodeId {
        &self.node_config.node
    }

    pub(crate) fn node_config(&self) -> &NodeConfig {
        &self.node_config
    }

    pub(crate) fn lease(&self) -> &Arc<Lease> {
        &self.lease
    }

    pub(crate) fn membership(&self) -> watch::Ref<'_, Membership> {
        self.membership.borrow()
    }

    pub(crate) fn set_membership(&self, membership: Membership) {
        self.membership.send_replace(membership);
    }

    /// Lets writes through the store's fence. `requested_at` is when the term was requested.
    pub(crate) fn begin_term(&self, term: Term, requested_at: DualInstant) {
        self.lease.record_grant(requested_at);
        self.term.send_replace(term);
    }

    /// Returns the node that holds `role`, unless it is the local node.
    pub(crate) fn find_remote_role_holder(&self, role: &str) -> Option<NodeId> {
        self.membership().find_role_holder(role).map(|node| node.name.clone()).filter(|node| node != self.local_node())
    }

    /// Reloads the membership, but keeps counting the sessions that are still being spawned on a node.
    pub(crate) async fn refresh_node_load(&self) -> Result<(), StoreError> {
        let mut latest = self.store.read(nodes::get_membership).await?;
        self.membership.send_modify(|membership| {
            for node in &mut latest.0 {
                node.live_sessions =
                    membership.get(&node.name).map_or(0, |cached| cached.live_sessions).max(node.live_sessions);
            }
            *membership = latest;
        });
        Ok(())
    }

    /// Adjusts a node's cached session count by `delta` until the next heartbeat.
    pub(crate) fn adjust_session_count(&self, name: &NodeId, delta: isize) {
        self.membership.send_modify(|membership| {
            let matching_nodes = membership.0.iter_mut().filter(|node| node.name == *name);
            matching_nodes.for_each(|node| node.live_sessions = node.live_sessions.saturating_add_signed(delta));
        });
    }

    pub(crate) fn set_transport(&self, transport: Option<Arc<RpcTransport>>) {
        let previous = std::mem::replace(&mut *lock(&self.transport), transport);
        if let Some(previous) = previous {
            previous.close();
        }
    }

    /// Notifies the other nodes of a change in the store. If the notice is lost, they see the change at their next
    /// heartbeat.
    pub(crate) fn broadcast(&self, notice: Notice) {
        if let Some(transport) = &*lock(&self.transport) {
            transport.broadcast(notice);
        }
    }

    /// Fails if either node's term ends first. In that case the call may or may not have been executed.
    pub(crate) async fn call<T: serde::de::DeserializeOwned>(
        &self,
        node: &NodeId,
        call: RpcCall,
    ) -> Result<T, UserError> {
        let transport = lock(&self.transport).clone().ok_or_else(no_active_term_error)?;
        let mut membership_rx = self.membership.subscribe();
        let term = membership_rx.borrow().get_alive(node).ok_or_else(|| node_offline_error(node))?.term();
        let term_ended = async {
            let _ = membership_rx
                .wait_for(|membership| membership.get_alive(node).is_none_or(|info| info.epoch != term.epoch))
                .await;
        };
        tokio::select! {
            biased;
            response = transport.call(&term, call) => response,
            () = term_ended => Err(node_offline_error(node)),
        }
    }
}
