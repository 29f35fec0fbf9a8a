//! The messages that a session's actor receives, and their results.

use serde::{Deserialize, Serialize};
use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Action, Reply, RequestContext};
use threadbound_core::session::{Input, SpawnParams};
use threadbound_store::StoreError;
use tokio::sync::oneshot;

use super::warm_pool::WarmAgent;

/// A request from one session's actor to another session.
pub(crate) struct ForwardedRequest {
    pub(crate) target_session: SessionKey,
    pub(crate) request: RequestContext,
    pub(crate) action: Action,
    pub(crate) reply_tx: ReplySender,
}

/// A request's result, committed together with its idempotency key.
pub(crate) type CommittedResult = Result<Reply, UserError>;

/// No part of the request was committed, so it may be retried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NotCommitted(pub(crate) UserError);

impl From<UserError> for NotCommitted {
    fn from(error: UserError) -> Self {
        Self(error)
    }
}

impl From<StoreError> for NotCommitted {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

pub(crate) type ReplySender = oneshot::Sender<Result<CommittedResult, NotCommitted>>;

pub(crate) enum ActorMessage {
    Request(Box<RequestContext>, Action, ReplySender),
    Input(Input, ReplySender),
    /// The session was changed in the store, and the actor is fenced.
    Reload,
}

pub(super) enum ActorExit {
    Idle,
    /// The session must be loaded again from the store.
    Reload,
}

#[derive(Clone)]
pub(crate) struct SpawnRequest {
    pub(crate) key: SessionKey,
    pub(crate) params: SpawnParams,
    pub(crate) request: RequestContext,
}

pub(crate) type SpawnMessage = (SpawnRequest, Option<WarmAgent>, ReplySender);

impl ActorMessage {
    pub(crate) fn reject(self, error: NotCommitted) {
        if let Self::Request(.., reply_tx) | Self::Input(_, reply_tx) = self {
            let _ = reply_tx.send(Err(error));
        }
    }
}
