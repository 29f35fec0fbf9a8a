//! Connects one account: implements the [`Inbox`] for its adapter, and stores its checkpoints.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use derive_new::new;
use threadbound_channels::{Channel, Inbound, Inbox, KeyStore, StoreUnavailable};
use threadbound_core::chat::conversation::Health;
use threadbound_core::id::AccountId;
use threadbound_store::tables::conversations;
use threadbound_store::{Store, StoreError};
use tokio::sync::mpsc;

use super::dispatcher::Dispatcher;
use super::session_notifier::SessionNotifier;
use super::suggestions::Suggester;
use super::worker::WorkerHandles;
use crate::common::accounts::Accounts;
use crate::common::retry::retry_forever;
use crate::common::tasks::Tasks;
use crate::settings::handle::SettingsHandle;

const CHECKPOINT_KEY: &str = "checkpoint";
/// A stale checkpoint costs only a longer replay.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(2);

struct AccountInbox {
    account: AccountId,
    store: Store,
    events: mpsc::UnboundedSender<Vec<Inbound>>,
    accounts: Accounts,
    notifier: Arc<SessionNotifier>,
}

#[derive(new)]
pub(crate) struct InboxRunner {
    store: Store,
    tasks: Tasks,
    settings: SettingsHandle,
    accounts: Accounts,
    notifier: Arc<SessionNotifier>,
    suggester: Arc<Suggester>,
    worker_handles: Arc<WorkerHandles>,
}

impl InboxRunner {
    /// Runs until the account fails permanently. Other accounts are unaffected.
    pub(crate) async fn run_account(self: Arc<Self>, account: AccountId, channel: Arc<dyn Channel>) {
        let (events, received) = mpsc::unbounded_channel();
        let inbox = Arc::new(AccountInbox {
            account: account.clone(),
            store: self.store.clone(),
            events,
            accounts: self.accounts.clone(),
            notifier: self.notifier.clone(),
        });
        let dispatcher = Arc::new(Dispatcher::new(
            self.store.clone(),
            self.tasks.clone(),
            self.settings.clone(),
            self.notifier.clone(),
            self.suggester.clone(),
            self.worker_handles.clone(),
            account,
            channel.clone(),
        ));
        let checkpoint = retry_forever(|| inbox.read_state(CHECKPOINT_KEY)).await;
        let store_checkpoints = async {
            let mut checkpoints = dispatcher.subscribe_checkpoints();
            loop {
                let checkpoint = dispatcher.wait_for_safe_checkpoint(&mut checkpoints).await;
                retry_forever(|| inbox.write_state(CHECKPOINT_KEY, checkpoint.clone())).await;
                tokio::time::sleep(CHECKPOINT_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            () = store_checkpoints => {}
            reason = channel.listen(checkpoint, inbox.clone()) => inbox.report_health(Health::Failed(reason)),
            () = dispatcher.run(received) => {}
        }
    }
}

impl AccountInbox {
    async fn read_state(&self, name: &str) -> Result<Option<String>, StoreError> {
        let (account, name) = (self.account.clone(), name.to_owned());
        self.store.read(move |tx| conversations::get_adapter_state(tx, &account, name)).await
    }

    async fn write_state(&self, name: &str, value: String) -> Result<(), StoreError> {
        let (account, name) = (self.account.clone(), name.to_owned());
        self.store.write(move |tx| conversations::set_adapter_state(tx, &account, name, value)).await
    }
}

#[async_trait]
impl Inbox for AccountInbox {
    fn deliver(&self, events: Vec<Inbound>) {
        let _ = self.events.send(events);
    }

    fn report_health(&self, health: Health) {
        let (account, previous) = (&self.account, self.accounts.set_health(&self.account, health.clone()));
        let is_changed = previous.as_ref() != Some(&health);
        match &health {
            Health::Connected if is_changed => tracing::info!(%account, "connected"),
            Health::Degraded(reason) if is_changed => tracing::warn!(%account, "degraded: {reason}"),
            Health::Failed(reason) => tracing::error!(%account, "failed permanently: {reason}"),
            _ => {}
        }
        if (previous == Some(Health::Connected)) != (health == Health::Connected) {
            self.notifier.report_outage(account);
        }
    }

    async fn get_state(&self, name: &str) -> Result<Option<String>, StoreUnavailable> {
        self.read_state(&format!("adapter/{name}")).await.map_err(|error| StoreUnavailable(error.to_string()))
    }

    async fn set_state(&self, name: &str, value: String) -> Result<(), StoreUnavailable> {
        self.write_state(&format!("adapter/{name}"), value).await.map_err(|error| StoreUnavailable(error.to_string()))
    }

    fn get_key_store(self: Arc<Self>) -> Option<Arc<dyn KeyStore>> {
        Some(self)
    }
}

#[async_trait]
impl KeyStore for AccountInbox {
    async fn get_record(&self, name: &str) -> Result<Option<String>, StoreUnavailable> {
        self.read_state(&format!("keys/{name}")).await.map_err(|error| StoreUnavailable(error.to_string()))
    }

    async fn set_records(&self, records: Vec<(String, String)>) -> Result<(), StoreUnavailable> {
        let account = self.account.clone();
        let write = self.store.write(move |tx| {
            for (name, value) in records {
                conversations::set_adapter_state(tx, &account, format!("keys/{name}"), value)?;
            }
            Ok(())
        });
        write.await.map_err(|error| StoreUnavailable(error.to_string()))
    }
}
