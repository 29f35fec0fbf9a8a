//! Tracks the posts whose outcome was unknown, since an earlier attempt may create a message after its resend.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use threadbound_core::id::{ConversationId, DeliveryKey};
use threadbound_core::time::Timestamp;

use super::ids::{Address, Ts};

/// Far longer than a server or a proxy holds a request.
const TRACKING_PERIOD: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Resends(BTreeMap<DeliveryKey, Resend>);

struct Resend {
    address: Address,
    /// The time of the lookup, which every late message follows.
    tracked_at: Timestamp,
    /// The message that the gateway was told about, and will edit.
    confirmed: Option<Ts>,
    observed: BTreeSet<Ts>,
}

/// The stored form of a resend that is confirmed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ConfirmedPost {
    pub key: DeliveryKey,
    pub conversation: ConversationId,
    pub tracked_at: Timestamp,
    message: Ts,
}

impl Resends {
    /// Call this before a lookup. Nothing is a duplicate until [`Self::confirm`] is called after it.
    pub(super) fn track(&mut self, key: &DeliveryKey, address: &Address, now: Timestamp) {
        let observed = self.0.remove(key).map(|resend| resend.observed).unwrap_or_default();
        self.0.insert(key.clone(), Resend { address: address.clone(), tracked_at: now, confirmed: None, observed });
    }

    pub(super) fn remove_expired(&mut self, now: Timestamp) {
        self.0.retain(|_, resend| resend.tracked_at + TRACKING_PERIOD > now);
    }

    pub(super) fn is_tracking(&self, address: &Address, now: Timestamp) -> bool {
        self.0.values().any(|resend| resend.address == *address && resend.tracked_at + TRACKING_PERIOD > now)
    }

    /// Returns `false` if `key` is not tracked.
    pub(super) fn confirm(&mut self, key: &DeliveryKey, ts: Ts) -> bool {
        self.0.get_mut(key).map(|resend| resend.confirmed = Some(ts)).is_some()
    }

    pub(super) fn get_confirmed(&self, key: &DeliveryKey) -> Option<Ts> {
        self.0.get(key)?.confirmed
    }

    pub(super) fn list_confirmed(&self) -> Vec<ConfirmedPost> {
        let to_post = |(key, resend): (&DeliveryKey, &Resend)| {
            let (conversation, tracked_at) = (resend.address.id(), resend.tracked_at);
            Some(ConfirmedPost { key: key.clone(), conversation, tracked_at, message: resend.confirmed? })
        };
        self.0.iter().filter_map(to_post).collect()
    }

    /// Adds those of `posts` whose key is not tracked.
    pub(super) fn restore(&mut self, posts: Vec<ConfirmedPost>) {
        for ConfirmedPost { key, conversation, tracked_at, message } in posts {
            let Ok(address) = Address::from_id(&conversation) else { continue };
            let resend = Resend { address, tracked_at, confirmed: Some(message), observed: BTreeSet::new() };
            self.0.entry(key).or_insert(resend);
        }
    }

    pub(super) fn observe(&mut self, key: &DeliveryKey, ts: Ts) {
        if let Some(resend) = self.0.get_mut(key) {
            resend.observed.insert(ts);
        }
    }

    /// Returns the channel and timestamp of each observed message with `key` other than the confirmed one.
    pub(super) fn take_duplicates(&mut self, key: &DeliveryKey) -> Vec<(String, Ts)> {
        let Some(Resend { address, confirmed: Some(confirmed), observed, .. }) = self.0.get_mut(key) else {
            return Vec::new();
        };
        std::mem::take(observed)
            .into_iter()
            .filter(|ts| ts != confirmed)
            .map(|ts| (address.channel.clone(), ts))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_a_duplicate_only_once_another_is_confirmed() {
        let (mut resends, key) = (Resends::default(), DeliveryKey::from("key"));
        resends.track(&key, &Address::new("C1", None), Timestamp::default());
        resends.observe(&key, Ts(1));
        resends.observe(&key, Ts(2));
        assert_eq!(resends.take_duplicates(&key), []);

        resends.confirm(&key, Ts(2));

        assert_eq!(resends.take_duplicates(&key), [("C1".into(), Ts(1))]);
        resends.observe(&key, Ts(2));
        assert_eq!(resends.take_duplicates(&key), []);
    }
}
