//! Separates the upload of a file from the step that makes its message visible.

use threadbound_core::chat::conversation::SendError;
use tokio::sync::oneshot;

/// Held by a post with a file. The default gate is open.
#[derive(Debug, Default)]
pub struct PostGate(Option<(oneshot::Sender<()>, oneshot::Receiver<()>)>);

/// Held by the caller of that post. Dropping it fails the post before it takes effect.
#[derive(Debug)]
pub struct PostGateOpener {
    /// `None` once the post has reached the gate or ended.
    arrival: Option<oneshot::Receiver<()>>,
    open: oneshot::Sender<()>,
}

impl PostGate {
    pub fn new_closed() -> (Self, PostGateOpener) {
        let ((arrival_sender, arrival), (open, open_receiver)) = (oneshot::channel(), oneshot::channel());
        (Self(Some((arrival_sender, open_receiver))), PostGateOpener { arrival: Some(arrival), open })
    }

    /// Call this once the file's bytes are transferred, and before anything that can create the message.
    pub async fn wait_until_open(self) -> Result<(), SendError> {
        let Some((arrival, open)) = self.0 else { return Ok(()) };
        let _ = arrival.send(());
        open.await.map_err(|_| SendError::NotSent("the post was cancelled after its upload".into()))
    }
}

impl PostGateOpener {
    /// Returns once the post has reached the gate or ended. Cancel-safe.
    pub async fn wait_for_arrival(&mut self) {
        if let Some(arrival) = &mut self.arrival {
            let _ = arrival.await;
            self.arrival = None;
        }
    }

    /// Whether [`Self::wait_for_arrival`] has returned.
    pub fn has_arrived(&self) -> bool {
        self.arrival.is_none()
    }

    pub fn open(self) {
        let _ = self.open.send(());
    }
}
