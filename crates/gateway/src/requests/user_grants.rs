//! Plans changes to the users whom an admin allowed, and keeps the settings and the adapters current with the store.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::access::grant::UserGrant;
use threadbound_core::command::MemberCommand;
use threadbound_core::error::UserError;
use threadbound_core::request::user_grants::plan_users_command;
use threadbound_core::request::{Reply, RequestContext};
use threadbound_store::tables::user_grants;
use threadbound_store::{Store, StoreError};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::plan::Plan;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::notifier::Notifier;
use crate::common::retry::retry_forever;
use crate::fleet::{FleetHandle, Notice};
use crate::settings::handle::SettingsHandle;

/// How long a revocation can go unnoticed, if the node that committed it failed before it notified the others.
const FLEET_REFRESH_INTERVAL: Duration = Duration::from_secs(10);

#[derive(new)]
pub(crate) struct UserGrants {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
    fleet: FleetHandle,
    #[new(default)]
    changed: Notifier,
    /// Keeps an older read from replacing a newer one.
    #[new(default)]
    refresh_lock: Mutex<()>,
}

impl UserGrants {
    pub(crate) async fn list_grants(&self) -> Result<Vec<UserGrant>, StoreError> {
        self.store.read(user_grants::list_all).await
    }

    pub(crate) async fn plan_command(
        &self,
        request: &RequestContext,
        command: MemberCommand,
    ) -> Result<Plan, UserError> {
        let (grants, settings) = (self.list_grants().await?, self.settings.get());
        let (writes, text) =
            plan_users_command(&request.requester, command, &settings.accounts, grants, self.clock.now())?;
        Ok(Plan::Write(writes, Reply::from_text(text)))
    }

    /// Applies the stored grants to this gateway.
    pub(crate) async fn refresh(&self) -> Result<(), StoreError> {
        let _guard = self.refresh_lock.lock().await;
        let (grants, settings) = (self.list_grants().await?, self.settings.get());
        if settings.replace_user_grants(grants) {
            self.reconfigure_adapters();
            self.notify_changed();
        }
        Ok(())
    }

    pub(crate) fn reconfigure_adapters(&self) {
        let settings = self.settings.get();
        for (id, channel) in self.accounts.channels() {
            channel.reconfigure(&settings.account(id));
        }
    }

    /// Call it after a commit that changes the grants, even if its outcome is unknown.
    pub(super) async fn publish_change(&self) {
        self.fleet.broadcast(|| Notice::UserGrants);
        if self.refresh().await.is_err() {
            self.notify_changed();
        }
    }

    pub(crate) fn notify_changed(&self) {
        self.changed.notify();
    }

    /// Refreshes after each notification. It polls only in a fleet, and only while there is a grant to revoke.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut changes = self.changed.subscribe();
        loop {
            if self.fleet.get().is_some() && self.settings.get().has_user_grants() {
                let _ = timeout(FLEET_REFRESH_INTERVAL, changes.notified()).await;
            } else {
                changes.notified().await;
            }
            retry_forever(|| self.refresh()).await;
        }
    }
}
