//! A broadcast notification without a payload.
//!
//! A `watch` channel wakes its receivers in random order, which would make simulations nondeterministic.

use tokio::sync::broadcast;

#[derive(Clone)]
pub(crate) struct Notifier(broadcast::Sender<()>);

pub(crate) struct Subscription(broadcast::Receiver<()>);

impl Default for Notifier {
    fn default() -> Self {
        Self(broadcast::Sender::new(1))
    }
}

impl Notifier {
    pub(crate) fn notify(&self) {
        let _ = self.0.send(());
    }

    pub(crate) fn subscribe(&self) -> Subscription {
        Subscription(self.0.subscribe())
    }
}

impl Subscription {
    /// Returns immediately if there was a notification since the last call.
    pub(crate) async fn notified(&mut self) {
        let _ = self.0.recv().await;
    }
}
