//! Limits the number of running agents. Evicts the least recently used idle agent, and rejects the request if none is
//! idle.

use std::collections::BTreeMap;

use crate::config::Account;
use crate::error::{Code, UserError};
use crate::id::{AccountId, SessionKey};
use crate::time::Timestamp;

/// The state of a session's agent slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotState {
    /// The session has reserved the slot of an agent that is being evicted.
    Waiting,
    Busy,
    Idle(Timestamp),
    Evicting,
}

#[derive(Debug, Default)]
pub struct SlotPool {
    slots: BTreeMap<SessionKey, (Option<AccountId>, SlotState)>,
}

/// At most `max_count` running agents, in total or for `account`.
#[derive(Clone, Copy, Debug)]
pub struct SlotLimit<'a> {
    pub account: Option<&'a Account>,
    pub max_count: usize,
}

#[derive(Debug, PartialEq)]
pub enum AcquireResult {
    Granted,
    /// Retry after the next change. If `evicted`, a session must be notified of its eviction.
    Wait {
        evicted: bool,
    },
}

impl SlotPool {
    /// `limits` are ordered most specific first.
    pub fn acquire(
        &mut self,
        key: &SessionKey,
        account: Option<&AccountId>,
        limits: &[SlotLimit],
    ) -> Result<AcquireResult, UserError> {
        self.slots.remove(key);
        let mut evicted = false;
        for limit in limits {
            while self.list_slots_in_scope(limit).filter(|(_, state)| *state != SlotState::Evicting).count()
                >= limit.max_count
            {
                let victim = self.find_longest_idle(limit).ok_or_else(|| limit.build_error())?;
                self.slots.entry(victim).and_modify(|(_, state)| *state = SlotState::Evicting);
                evicted = true;
            }
        }
        let count_running =
            |limit| self.list_slots_in_scope(limit).filter(|(_, state)| *state != SlotState::Waiting).count();
        let is_free = limits.iter().all(|limit| count_running(limit) < limit.max_count);
        self.slots.insert(key.clone(), (account.cloned(), if is_free { SlotState::Busy } else { SlotState::Waiting }));
        Ok(if is_free { AcquireResult::Granted } else { AcquireResult::Wait { evicted } })
    }

    /// Returns `true` if `key` has no slot and could get one without an eviction.
    pub fn has_free_slot_for(&self, key: &SessionKey, limits: &[SlotLimit]) -> bool {
        !self.slots.contains_key(key)
            && limits.iter().all(|limit| self.list_slots_in_scope(limit).count() < limit.max_count)
    }

    /// Returns `true` if tasks waiting for a free slot, or for all slots to be released, must be notified.
    pub fn update_slot(&mut self, key: &SessionKey, account: Option<&AccountId>, state: Option<SlotState>) -> bool {
        let previous = self.get_slot_state(key);
        match (previous, state) {
            (Some(SlotState::Evicting), Some(SlotState::Idle(_))) => return false,
            (_, Some(state)) => self.slots.insert(key.clone(), (account.cloned(), state)),
            (_, None) => self.slots.remove(key),
        };
        let is_released_or_retained = previous != state && (state.is_none() || previous == Some(SlotState::Evicting));
        is_released_or_retained
            && (self.is_empty() || self.slots.values().any(|(_, state)| *state == SlotState::Waiting))
    }

    pub fn get_slot_state(&self, key: &SessionKey) -> Option<SlotState> {
        self.slots.get(key).map(|(_, state)| *state)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    fn list_slots_in_scope(&self, limit: &SlotLimit) -> impl Iterator<Item = (&SessionKey, SlotState)> {
        let in_scope = self.slots.iter().filter(|(_, (slot_account, _))| {
            limit.account.is_none_or(|account| slot_account.as_ref() == Some(&account.id))
        });
        in_scope.map(|(key, (_, state))| (key, *state))
    }

    fn find_longest_idle(&self, limit: &SlotLimit) -> Option<SessionKey> {
        let idle = self.list_slots_in_scope(limit).filter_map(|(key, state)| match state {
            SlotState::Idle(since) => Some((since, key)),
            _ => None,
        });
        idle.min().map(|(_, key)| key.clone())
    }
}

impl SlotLimit<'_> {
    fn build_error(&self) -> UserError {
        let key = self
            .account
            .map_or_else(|| "acp.maxConcurrentSessions".into(), |account| account.format_key("maxConcurrentSessions"));
        UserError::new(
            Code::LimitReached,
            format!("The limit of {} concurrent agents is reached, and none is idle.", self.max_count),
            format!("Try again when a turn has ended, or raise `{key}`."),
        )
    }
}
