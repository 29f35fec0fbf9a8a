//! Notifies a session's subscribers after each of its commits. They read the changes from the store.

use std::collections::BTreeMap;
use std::sync::Mutex;

use threadbound_core::id::SessionKey;
use tokio::sync::watch;

use crate::common::notifier::{Notifier, Subscription};
use crate::common::tasks::lock;

#[derive(Default)]
pub(crate) struct CommitSubscribers {
    senders: Mutex<BTreeMap<SessionKey, watch::Sender<()>>>,
    any_commit: Notifier,
}

impl CommitSubscribers {
    pub(crate) fn subscribe(&self, session: &SessionKey) -> watch::Receiver<()> {
        let mut senders = lock(&self.senders);
        senders.retain(|_, sender| !sender.is_closed());
        senders.entry(session.clone()).or_default().subscribe()
    }

    pub(crate) fn subscribe_to_all(&self) -> Subscription {
        self.any_commit.subscribe()
    }

    pub(crate) fn notify_all(&self) {
        self.any_commit.notify();
        lock(&self.senders).values().for_each(|sender| sender.send_replace(()));
    }

    pub(crate) fn notify(&self, session: &SessionKey) {
        self.any_commit.notify();
        if let Some(sender) = lock(&self.senders).get(session) {
            sender.send_replace(());
        }
    }
}
