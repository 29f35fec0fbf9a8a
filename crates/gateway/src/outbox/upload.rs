//! A request with a large file. It runs in a task of its own, so that its conversation's queue can send control
//! messages meanwhile. A post waits behind a [`PostGate`], so at most one post of the conversation is unconfirmed.

use std::time::Duration;

use threadbound_channels::{PostGate, PostGateOpener};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::delivery::{PendingEntry, PlatformResponse};
use threadbound_core::time::Timestamp;
use tokio::sync::oneshot;

use crate::common::tasks::Tasks;

pub(super) type SendResult = Result<PlatformResponse, SendError>;

/// Dropping it cancels the request.
pub(super) struct Upload {
    pub(super) pending: PendingEntry,
    started_at: Timestamp,
    opener: PostGateOpener,
    result: oneshot::Receiver<SendResult>,
}

impl Upload {
    pub(super) fn spawn<Request: Future<Output = SendResult> + Send + 'static>(
        tasks: &Tasks,
        pending: &PendingEntry,
        started_at: Timestamp,
        send: impl FnOnce(PostGate) -> Request,
    ) -> Self {
        let ((gate, opener), (mut sender, result)) = (PostGate::new_closed(), oneshot::channel());
        let request = send(gate);
        tasks.spawn(async move {
            tokio::select! {
                biased;
                () = sender.closed() => {}
                result = request => drop(sender.send(result)),
            }
        });
        Self { pending: pending.clone(), started_at, opener, result }
    }

    pub(super) fn is_transferred(&self) -> bool {
        self.opener.has_arrived()
    }

    pub(super) async fn wait_for_transfer(&mut self, timeout: Duration) {
        let _ = tokio::time::timeout(timeout, self.opener.wait_for_arrival()).await;
    }

    /// Lets the request take effect. Returns its start time and its result.
    pub(super) async fn finish(self) -> (Timestamp, SendResult) {
        self.opener.open();
        let result = self.result.await.unwrap_or_else(|_| Err(SendError::MaybeSent("the upload's task ended".into())));
        (self.started_at, result)
    }
}
