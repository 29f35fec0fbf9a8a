//! The singleton roles, each run by only one gateway per store: one for each account, and the scheduler.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::fleet::SCHEDULER_ROLE;
use threadbound_store::StoreError;

use super::scheduler::Scheduler;
use crate::common::accounts::Accounts;
use crate::common::tasks::Tasks;
use crate::inbox::InboxRunner;
use crate::outbox::Outbox;
use crate::requests::SearchIndexer;
use crate::requests::UserGrants;

#[derive(new)]
pub(crate) struct Roles {
    tasks: Tasks,
    accounts: Accounts,
    outbox: Arc<Outbox>,
    user_grants: Arc<UserGrants>,
    inbox: Arc<InboxRunner>,
    scheduler: Arc<Scheduler>,
    /// Runs with the scheduler's role.
    indexer: Arc<SearchIndexer>,
}

impl Roles {
    pub(super) fn list_names(&self) -> Vec<String> {
        self.accounts.channels().keys().map(ToString::to_string).chain([SCHEDULER_ROLE.into()]).collect()
    }

    pub(super) async fn start_role(&self, role: &str) -> Result<(), StoreError> {
        self.user_grants.refresh().await?;
        match self.accounts.channels().get_key_value(&role.into()) {
            Some((account, channel)) => {
                self.outbox.start_account(account).await?;
                self.tasks.spawn(self.inbox.clone().run_account(account.clone(), channel.clone()));
            }
            None => {
                self.tasks.spawn(self.scheduler.clone().run());
                self.tasks.spawn(self.indexer.clone().run());
            }
        }
        Ok(())
    }
}
