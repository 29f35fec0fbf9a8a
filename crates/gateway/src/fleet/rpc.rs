//! Transports one term's RPC calls, responses and notices through the database.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use threadbound_core::error::{Code, UserError};
use threadbound_core::fleet::Term;
use threadbound_core::id::NodeId;
use threadbound_store::StoreError;
use threadbound_store::fleet::{ControlConnection, NotificationReceiver};
use tokio::sync::{Notify, oneshot};

use super::lease::HEARTBEAT_INTERVAL;
use super::wire::{Envelope, Notice, RpcCall, RpcResponse, WIRE_VERSION, decode_call};
use crate::common::tasks::lock;

/// These two limits keep a batch under PostgreSQL's `NOTIFY` payload limit. A longer notice is dropped, and its change
/// is seen at the next heartbeat.
const MAX_NOTICES_PER_BATCH: usize = 24;
const MAX_NOTICE_BYTES: usize = 300;

pub(crate) struct RpcTransport {
    term: Term,
    connection: ControlConnection,
    next_call_id: AtomicU64,
    /// `None` once the term is over.
    pending_calls: Mutex<Option<BTreeMap<u64, oneshot::Sender<RpcResponse>>>>,
    pending_notices: Mutex<BTreeSet<Notice>>,
    notice_queued: Notify,
}

pub(crate) enum Incoming {
    Notice(Notice),
    /// With the caller's term and call id, for [`RpcTransport::respond`].
    Call(Box<RpcCall>, (Term, u64)),
}

pub(crate) fn encode(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("a fleet message has only string keys")
}

impl RpcTransport {
    pub(crate) fn new(term: Term, connection: ControlConnection) -> Self {
        let (next_call_id, pending_notices, notice_queued) = Default::default();
        Self {
            term,
            connection,
            next_call_id,
            pending_calls: Mutex::new(Some(BTreeMap::new())),
            pending_notices,
            notice_queued,
        }
    }

    pub(super) fn close(&self) {
        *lock(&self.pending_calls) = None;
    }

    pub(super) fn broadcast(&self, notice: Notice) {
        lock(&self.pending_notices).insert(notice);
        self.notice_queued.notify_one();
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, to: &Term, call: RpcCall) -> Result<T, UserError> {
        let (id, (sender, response_rx)) = (self.next_call_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        if let Some(pending_calls) = lock(&self.pending_calls).as_mut() {
            pending_calls.retain(|_, sender| !sender.is_closed());
            pending_calls.insert(id, sender);
        } else {
            return Err(no_active_term_error());
        }
        let sending = async {
            self.send(to, &Envelope::Call { version: WIRE_VERSION, id, from: self.term.clone(), call: encode(&call) })
                .await?;
            std::future::pending().await
        };
        let response = tokio::select! {
            response = response_rx => response.map_err(|_| no_active_term_error())?,
            result = sending => return result,
        };
        response.and_then(|response| serde_json::from_str(response.get()).ok()).ok_or_else(|| {
            let cause = format!("Node `{}` runs an incompatible version.", to.node);
            UserError::new(
                Code::BackendUnavailable,
                cause,
                "Upgrade every node; `threadbound nodes` shows their versions.",
            )
        })
    }

    pub(crate) async fn respond(&self, (to, id): (Term, u64), answer: Box<RawValue>) {
        // A connection failure ends the term, which the caller detects.
        let _ = self.send(&to, &Envelope::Response { id, response: Some(answer) }).await;
    }

    async fn send(&self, to: &Term, envelope: &Envelope) -> Result<(), StoreError> {
        let notice = encode(&(&self.term.node, [Notice::EnvelopeQueued(to.node.clone())]));
        self.connection.send_envelope(to, encode(envelope).get(), notice.get()).await
    }

    /// Returns when the connection fails.
    pub(crate) async fn run(
        &self,
        notifications: NotificationReceiver,
        handle_incoming: impl Fn(Incoming),
    ) -> StoreError {
        let Err(error) = tokio::select! {
            result = self.publish_notices() => result,
            result = self.receive_notifications(notifications, handle_incoming) => result,
        };
        error
    }

    async fn publish_notices(&self) -> Result<std::convert::Infallible, StoreError> {
        loop {
            self.notice_queued.notified().await;
            let notices = std::mem::take(&mut *lock(&self.pending_notices));
            let notices: Vec<_> =
                notices.iter().map(encode).filter(|json| json.get().len() <= MAX_NOTICE_BYTES).collect();
            for batch in notices.chunks(MAX_NOTICES_PER_BATCH) {
                self.connection.publish_notice(encode(&(&self.term.node, batch)).get()).await?;
            }
        }
    }

    async fn receive_notifications(
        &self,
        mut notifications: NotificationReceiver,
        handle_incoming: impl Fn(Incoming),
    ) -> Result<std::convert::Infallible, StoreError> {
        let mut poll = tokio::time::interval(HEARTBEAT_INTERVAL);
        loop {
            let payload = tokio::select! {
                payload = notifications.recv() => payload.ok_or_else(|| StoreError::Unreachable("the connection was closed".into()))?,
                _ = poll.tick() => {
                    self.receive_envelopes(&handle_incoming).await?;
                    continue;
                }
            };
            let payload = std::iter::once(payload).chain(std::iter::from_fn(|| notifications.try_recv().ok()));
            let batches = payload.filter_map(|payload| serde_json::from_str::<(NodeId, Vec<Notice>)>(&payload).ok());
            let remote_notices = batches.filter(|(from, _)| *from != self.term.node).flat_map(|(_, notices)| notices);
            let mut notices: BTreeSet<Notice> = remote_notices.collect();
            let has_envelopes = notices.remove(&Notice::EnvelopeQueued(self.term.node.clone()));
            notices.into_iter().map(Incoming::Notice).for_each(&handle_incoming);
            if has_envelopes {
                self.receive_envelopes(&handle_incoming).await?;
            }
        }
    }

    async fn receive_envelopes(&self, handle_incoming: impl Fn(Incoming)) -> Result<(), StoreError> {
        for envelope in
            self.connection.take_envelopes(&self.term).await?.iter().filter_map(|body| serde_json::from_str(body).ok())
        {
            match envelope {
                Envelope::Call { version, id, from, call } => match decode_call(version, &call) {
                    Some(call) => handle_incoming(Incoming::Call(Box::new(call), (from, id))),
                    None => self.send(&from, &Envelope::Response { id, response: None }).await?,
                },
                Envelope::Response { id, response } => {
                    let pending_call =
                        lock(&self.pending_calls).as_mut().and_then(|pending_call| pending_call.remove(&id));
                    let _ = pending_call.map(|sender| sender.send(response));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn no_active_term_error() -> UserError {
    StoreError::Unreachable("this node has lost its lease, and is rejoining".into()).into()
}

pub(super) fn node_offline_error(node: &NodeId) -> UserError {
    UserError::new(Code::SessionBusy, format!("Node `{node}` went offline before it responded."), "Try again.")
}
