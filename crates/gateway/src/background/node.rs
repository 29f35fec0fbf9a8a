//! A fleet node's main loop: join, work while the lease is valid, abort all tasks, and rejoin.

use std::collections::BTreeSet;
use std::sync::Arc;

use backon::Retryable;
use derive_new::new;
use threadbound_core::chat::conversation::Health;
use threadbound_core::error::{Code, UserError};
use threadbound_core::fleet::Term;
use threadbound_store::admin::restore_detection;
use threadbound_store::fleet::{ControlConnection, NotificationReceiver, nodes};
use threadbound_store::tables::sessions;
use threadbound_store::{Store, StoreError};
use tokio::sync::watch;
use tokio::time::timeout;

use super::heartbeat::Heartbeat;
use super::incoming::IncomingHandler;
use super::outage_cancel::OutageCanceller;
use super::startup::Startup;
use crate::common::accounts::Accounts;
use crate::common::tasks::Tasks;
use crate::fleet::{Fleet, HEARTBEAT_INTERVAL, LEASE_DURATION, Notice, RpcTransport, iterate_rpc_retry_delays};
use crate::outbox::Outbox;
use crate::session::SpoolRecovery;

#[derive(new)]
pub(crate) struct NodeRunner {
    tasks: Tasks,
    accounts: Accounts,
    fleet: Arc<Fleet>,
    outbox: Arc<Outbox>,
    startup: Startup,
    spool_recovery: SpoolRecovery,
    heartbeat: Heartbeat,
    incoming: IncomingHandler,
    outage_canceller: OutageCanceller,
    revocations: watch::Sender<()>,
    /// Joining is the only write that is not fenced by a term.
    unfenced_store: Store,
}

pub(crate) struct ActiveTerm {
    term: Term,
    lease_connection: ControlConnection,
    transport: Arc<RpcTransport>,
    notifications: NotificationReceiver,
}

impl NodeRunner {
    /// Returns once the node can accept requests.
    pub(crate) async fn join(&self) -> Result<ActiveTerm, UserError> {
        let fleet = &self.fleet;
        self.tasks.abort();
        self.startup.prepare_shared_storage().await;
        let (lease_connection, _) = ControlConnection::open(&fleet.node_config().address).await?;
        let (rpc_connection, notifications) = ControlConnection::open(&fleet.node_config().address).await?;
        timeout(LEASE_DURATION, rpc_connection.listen())
            .await
            .map_err(|_| StoreError::Unreachable("the connection timed out".into()))??;
        self.recover_from_restore().await?;
        let node_info = self
            .heartbeat
            .build_node_info(self.unfenced_store.read(nodes::get_membership).await?.get(fleet.local_node()));
        let (local_node, state_directory_id, requested_at) =
            (fleet.local_node().clone(), fleet.node_config().state_directory_id.clone(), fleet.lease().now());
        let transaction = self.unfenced_store.write(move |tx| {
            Ok((
                nodes::join(tx, &local_node, state_directory_id, &node_info, LEASE_DURATION)?,
                nodes::get_membership(tx)?,
            ))
        });
        let (Some(term), membership) = transaction.await? else {
            let cause = format!(
                "Another node of this fleet is named `{}`, and may still have running agents.",
                fleet.local_node()
            );
            return Err(UserError::new(Code::InvalidConfig, cause, "Set `acp.controlPlane.node` to a unique name."));
        };
        fleet.begin_term(term.clone(), requested_at);
        fleet.set_membership(membership);
        let transport = Arc::new(RpcTransport::new(term.clone(), rpc_connection));
        tokio::select! {
            result = self.start_term(transport.clone()) => result?,
            reason = fleet.lease().renew_until_failure(&lease_connection, &term) => return Err(StoreError::Unreachable(reason).into()),
        }
        tracing::info!(node = %term.node, epoch = term.epoch, "joined the fleet");
        Ok(ActiveTerm { term, lease_connection, transport, notifications })
    }

    /// A database that has lost commits is reset like any restored backup, and each node ends its agents once.
    async fn recover_from_restore(&self) -> Result<(), StoreError> {
        let (store, counter) = (&self.unfenced_store, self.fleet.node_config().commit_counter.clone());
        if let Some(summary) = store.write(move |tx| restore_detection::reset_if_restored(tx, &counter)).await? {
            let (runs, messages) = (summary.run_count, summary.message_count);
            tracing::warn!(
                runs,
                messages,
                "the database was restored or has lost commits; its unfinished work is cancelled"
            );
        }
        let node = self.fleet.local_node().clone();
        if store.read(restore_detection::list_stale_nodes).await?.contains(&node) {
            self.startup.recover_agents(&[]).await;
            store.write(move |tx| restore_detection::remove_stale_node(tx, &node)).await?;
        }
        Ok(())
    }

    async fn start_term(&self, transport: Arc<RpcTransport>) -> Result<(), StoreError> {
        let fleet = &self.fleet;
        let local_sessions: BTreeSet<_> = fleet.list_local_sessions().await?.into_iter().collect();
        let mut active_sessions = fleet.store().read(sessions::list_active).await?;
        active_sessions.retain(|session| local_sessions.contains(&session.key));
        self.spool_recovery.recover_spools(fleet.local_node()).await?;
        self.startup.recover_agents(&active_sessions).await;
        self.outbox.mark_interrupted_edits_unconfirmed().await?;

        let lease = fleet.lease().clone();
        self.tasks.resume(move || lease.is_valid());
        fleet.set_transport(Some(transport));
        fleet.broadcast(Notice::Membership);

        self.startup.start_actors_and_tasks(&active_sessions).await
    }

    pub(crate) async fn run(self, mut active_term: ActiveTerm) {
        loop {
            let ActiveTerm { term, lease_connection, transport, notifications } = active_term;
            let reason = tokio::select! {
                biased;
                reason = self.fleet.lease().renew_until_failure(&lease_connection, &term) => reason,
                error = transport.run(notifications, |incoming| self.incoming.handle(&transport, incoming)) => error.to_string(),
                role = self.heartbeat.run() => format!("the node is draining, and releases the role `{role}`"),
            };
            tracing::warn!(node = %term.node, reason, "this node's term ended; its turns keep running while it rejoins");
            self.end_term();
            active_term = tokio::select! {
                active_term = self.rejoin() => active_term,
                never = self.outage_canceller.run() => match never {},
            };
        }
    }

    fn end_term(&self) {
        self.tasks.abort();
        self.fleet.set_transport(None);
        self.outbox.release_accounts();
        for account in self.accounts.channels().keys() {
            self.accounts.set_health(account, Health::Connecting);
        }
        // This node can miss a token revocation notification.
        self.revocations.send_replace(());
    }

    async fn rejoin(&self) -> ActiveTerm {
        let mut has_warned = false;
        let handle_failure = |error: &UserError, _| {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(%error, "waiting to rejoin the fleet");
            }
            self.end_term();
        };
        (|| self.join())
            .retry(iterate_rpc_retry_delays())
            .notify(handle_failure)
            .await
            .expect("the retries are unlimited")
    }
}

/// Releases this node's roles immediately, so that after a restart or upgrade no account waits for the lease to expire.
pub(crate) async fn release_roles(fleet: &Fleet) {
    let (local_node, store) = (fleet.local_node().clone(), fleet.store());
    let _ = timeout(HEARTBEAT_INTERVAL, store.write(move |tx| nodes::release_node(tx, &local_node))).await;
}
