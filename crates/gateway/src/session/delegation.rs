//! Passes the jobs of reviews and races to the component that can spawn sessions and send them requests.

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::session::{DelegationRequest, JobResult};
use tokio::sync::{mpsc, oneshot};

pub(crate) struct DelegationCall {
    pub(crate) session: SessionKey,
    pub(crate) request: DelegationRequest,
    pub(crate) reply_tx: oneshot::Sender<Result<JobResult, UserError>>,
}

pub(super) async fn call_delegator(
    call_tx: &mpsc::UnboundedSender<DelegationCall>,
    session: &SessionKey,
    request: DelegationRequest,
) -> Result<JobResult, UserError> {
    let (reply_tx, reply_rx) = oneshot::channel();
    let _ = call_tx.send(DelegationCall { session: session.clone(), request, reply_tx });
    let aborted_error = || UserError::new(Code::BackendUnavailable, "The job was aborted.", "Send the command again.");
    reply_rx.await.map_err(|_| aborted_error())?
}
