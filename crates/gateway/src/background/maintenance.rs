//! Periodic maintenance: starts the actors of sessions that are about to expire, and deletes data past its retention
//! period.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::chat::conversation::Content;
use threadbound_core::delivery::OutboxEntry;
use threadbound_store::admin::maintenance;
use threadbound_store::tables::{erasure, requests, schedules};
use threadbound_store::{Store, StoreError};

use crate::attachments::storage::AttachmentStore;
use crate::common::clock::Clock;
use crate::common::retry::retry_forever;
use crate::common::throttle::throttle;
use crate::outbox::blobs::Blobs;
use crate::outbox::committer::Committer;
use crate::requests::Eraser;
use crate::session::{ActorRegistry, MAINTENANCE_INTERVAL};
use crate::settings::handle::SettingsHandle;

/// A delivered message's row is kept this long, in case its text is still updated.
const SENT_RETENTION_PERIOD: Duration = Duration::from_secs(7 * 86_400);
const MIN_PERIOD: Duration = Duration::from_millis(500);
/// The period while an erasure is incomplete.
const RETRY_PERIOD: Duration = Duration::from_secs(3);

#[derive(new)]
pub(crate) struct Maintenance {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    blobs: Arc<Blobs>,
    committer: Arc<Committer>,
    attachments: AttachmentStore,
    actors: Arc<ActorRegistry>,
    eraser: Arc<Eraser>,
}

impl Maintenance {
    /// Runs at startup, after each reload, and periodically.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut reloads = self.settings.subscribe();
        loop {
            let max_period = if retry_forever(|| self.run_once()).await { MAINTENANCE_INTERVAL } else { RETRY_PERIOD };
            let acp = &self.settings.get().acp;
            let retention_periods = acp.control_plane.retention_days.0.into_iter().chain(acp.idempotency.ttl_hours.0);
            let period =
                retention_periods.map(|retention| retention / 2).fold(max_period, Duration::min).max(MIN_PERIOD);
            let _ = tokio::time::timeout(period, reloads.notified()).await;
        }
    }

    /// Returns `false` if an erasure is incomplete.
    async fn run_once(&self) -> Result<bool, StoreError> {
        let (settings, now) = (self.settings.get(), self.clock.now());
        let (acp, accounts, next_run_at) = (&settings.acp, settings.accounts.values(), now + MAINTENANCE_INTERVAL);
        let idle_since = accounts
            .clone()
            .filter_map(|value| value.idle)
            .chain(acp.runtime.ttl_minutes.0)
            .min()
            .map(|value| next_run_at - value);
        let bound_since = accounts.filter_map(|account| account.max_age).min().map(|age| next_run_at - age);
        let expiring =
            self.store.read(move |tx| maintenance::list_expiring(tx, next_run_at, idle_since, bound_since)).await?;
        expiring.iter().for_each(|session| self.actors.start_actor(session));

        let store = &self.store;
        self.report_undecodable_schedules().await?;
        let are_files_erased = self.eraser.erase_deferred_files().await?;
        let closed_before = acp.control_plane.retention_days.0.map(|retention| now - retention);
        let is_complete =
            self.eraser.erase_sessions(&store.read(move |tx| erasure::list_due(tx, closed_before)).await?).await?;
        if let Some(keys_before) = acp.idempotency.ttl_hours.0.map(|ttl| now - ttl) {
            while throttle(store.write(move |tx| requests::delete_results_before(tx, keys_before))).await? > 0 {}
        }
        while throttle(store.write(move |tx| maintenance::delete_sent_before(tx, now - SENT_RETENTION_PERIOD, now)))
            .await?
            > 0
        {}
        self.blobs.delete_unreferenced().await?;
        let attachments = self.attachments.clone();
        settings.check_paths(move |_| attachments.remove_expired()).await;
        store.vacuum().await?;
        Ok(is_complete && are_files_erased)
    }

    /// The notice's key makes a repeat post nothing.
    async fn report_undecodable_schedules(&self) -> Result<(), StoreError> {
        let (store, now) = (&self.store, self.clock.now());
        for (id, destination) in store.read(move |tx| schedules::list_undecodable(tx, now)).await? {
            let text = format!(
                "⚠️ Schedule `{id}` cannot be decoded and did not run. Remove it with `/acp schedule delete {id}`."
            );
            let content = Content::text(destination.format.rewrite_command_prefix(&text));
            let entry = OutboxEntry::new(format!("schedule/{id}/undecodable"), &destination.conversation, content);
            self.committer.post_notice(entry).await?;
        }
        Ok(())
    }
}
