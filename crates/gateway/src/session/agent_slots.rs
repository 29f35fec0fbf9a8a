//! Shares the core's [`SlotPool`] among the actors, and notifies them when an eviction is requested or a slot is
//! released.

use std::sync::Mutex;

use threadbound_core::agent::capacity::{AcquireResult, SlotLimit, SlotPool, SlotState};
use threadbound_core::error::UserError;
use threadbound_core::id::{AccountId, SessionKey};

use crate::common::notifier::{Notifier, Subscription};
use crate::common::tasks::lock;
use crate::settings::Settings;

#[derive(Default)]
pub(crate) struct AgentSlots {
    pool: Mutex<SlotPool>,
    changes: Notifier,
}

impl AgentSlots {
    pub(crate) fn acquire(
        &self,
        key: &SessionKey,
        account: Option<&AccountId>,
        settings: &Settings,
    ) -> Result<AcquireResult, UserError> {
        let mut pool = lock(&self.pool);
        let had_slot = pool.get_slot_state(key).is_some_and(|state| state != SlotState::Waiting);
        let result = pool.acquire(key, account, &list_limits(account, settings));
        if result == Ok(AcquireResult::Wait { evicted: true }) || (had_slot && result != Ok(AcquireResult::Granted)) {
            self.changes.notify();
        }
        result
    }

    pub(crate) fn has_free_slot(&self, key: &SessionKey, account: Option<&AccountId>, settings: &Settings) -> bool {
        lock(&self.pool).has_free_slot_for(key, &list_limits(account, settings))
    }

    pub(crate) fn set_state(&self, key: &SessionKey, account: Option<&AccountId>, state: Option<SlotState>) {
        if lock(&self.pool).update_slot(key, account, state) {
            self.changes.notify();
        }
    }

    pub(crate) fn subscribe(&self) -> Subscription {
        self.changes.subscribe()
    }

    pub(crate) fn clear(&self) {
        *lock(&self.pool) = SlotPool::default();
    }

    pub(crate) fn is_evicting(&self, key: &SessionKey) -> bool {
        lock(&self.pool).get_slot_state(key) == Some(SlotState::Evicting)
    }

    pub(crate) async fn wait_until_empty(&self) {
        let mut changes = self.changes.subscribe();
        while !lock(&self.pool).is_empty() {
            changes.notified().await;
        }
    }
}

fn list_limits<'a>(account: Option<&AccountId>, settings: &'a Settings) -> Vec<SlotLimit<'a>> {
    let account_config = account.and_then(|id| settings.accounts.get(id));
    let account_limit = account_config.and_then(|config| {
        Some(SlotLimit { account: account_config, max_count: config.max_concurrent_sessions?.get() })
    });
    account_limit
        .into_iter()
        .chain([SlotLimit { account: None, max_count: settings.acp.max_concurrent_sessions.get() }])
        .collect()
}
