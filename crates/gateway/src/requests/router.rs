//! Sends a request to its session's actor, on whichever node runs it. A standalone gateway runs every session.

use std::sync::Arc;

use derive_new::new;
use serde::de::DeserializeOwned;
use threadbound_core::error::UserError;
use threadbound_core::id::{AccountId, NodeId, SessionKey};
use threadbound_core::request::{Action, RequestContext};
use threadbound_core::session::Input;
use threadbound_store::Store;
use threadbound_store::fleet::assignments;
use threadbound_store::tables::erasure;

use super::resolver::ActionResolver;
use super::results::ResultCommitter;
use crate::attachments::deferred::store_files;
use crate::attachments::storage::AttachmentStore;
use crate::fleet::{Fleet, FleetHandle, RequestWithFiles, RpcCall};
use crate::session::{ActorRegistry, CommittedResult, NotCommitted, SpawnRequest};

#[derive(new)]
pub(crate) struct SessionRouter {
    store: Store,
    fleet: FleetHandle,
    attachments: AttachmentStore,
    actors: Arc<ActorRegistry>,
    resolver: Arc<ActionResolver>,
    results: Arc<ResultCommitter>,
}

impl SessionRouter {
    pub(crate) async fn send_request(
        &self,
        session: &SessionKey,
        request: &RequestContext,
        action: Action,
    ) -> Result<CommittedResult, NotCommitted> {
        match self.fleet.find_remote_node(session).await? {
            Some((fleet, node)) => {
                self.call_with_files(fleet, &node, request, |payload| {
                    RpcCall::Request(session.clone(), payload, action)
                })
                .await
            }
            None => self.send_request_locally(session, request, action).await,
        }
    }

    pub(super) async fn send_request_locally(
        &self,
        session: &SessionKey,
        request: &RequestContext,
        action: Action,
    ) -> Result<CommittedResult, NotCommitted> {
        self.record_attachments(session, request).await?;
        match self.resolver.resolve_action(request, session, action).await {
            Ok(action) => self.actors.send_request(session, request, action).await,
            Err(error) => self.results.reject(request, error).await,
        }
    }

    pub(crate) async fn send_input(&self, session: &SessionKey, input: Input) -> Result<(), NotCommitted> {
        match self.fleet.find_remote_node(session).await? {
            Some((fleet, node)) => fleet.call(&node, RpcCall::Input(session.clone(), input)).await?,
            None => self.actors.send_input(session, input).await,
        }
    }

    /// Starts the agent because a user is typing in the session's thread. This is speculative, so it evicts no other
    /// agent and is not retried.
    pub(crate) async fn prewarm_session(&self, session: SessionKey, account: AccountId) {
        match self.fleet.find_remote_node(&session).await {
            Ok(Some((fleet, node))) => drop(fleet.call::<bool>(&node, RpcCall::Typing(session, account)).await),
            Ok(None) => drop(self.actors.prewarm(&session, &account).await),
            Err(_) => {}
        }
    }

    pub(super) async fn spawn(
        &self,
        node: Option<NodeId>,
        spawn_request: SpawnRequest,
    ) -> Result<CommittedResult, NotCommitted> {
        let Some((fleet, node)) = self.fleet.get().zip(node) else {
            let request = spawn_request.request.clone();
            return match self.actors.spawn(spawn_request).await {
                Ok(outcome) => outcome,
                Err(capacity_error) => self.results.reject(&request, capacity_error).await,
            };
        };
        let SpawnRequest { key, params, request } = spawn_request;
        self.call_with_files(fleet, &node, &request, |payload| RpcCall::Spawn(key, payload, Box::new(params))).await
    }

    /// Makes an RPC call that includes the contents of the request's files.
    async fn call_with_files<T: DeserializeOwned>(
        &self,
        fleet: &Fleet,
        node: &NodeId,
        request: &RequestContext,
        call: impl FnOnce(Box<RequestWithFiles>) -> RpcCall,
    ) -> Result<T, NotCommitted> {
        let files = self.attachments.pack(request).await?;
        fleet.call(node, call(Box::new(RequestWithFiles { request: request.clone(), files }))).await?
    }

    /// Records which session the files of `request` belong to, so that they are erased with it. If only an offline node
    /// can run it, they move to the store.
    async fn record_attachments(&self, session: &SessionKey, request: &RequestContext) -> Result<(), UserError> {
        if request.attachments().files.is_empty() {
            return Ok(());
        }
        let (key, request_key) = (session.clone(), request.key.clone());
        let transaction = self.store.write(move |tx| {
            erasure::record_attachments(tx, &key, &request_key)?;
            Ok(assignments::get(tx, &key)?.and_then(|row| row.assignment))
        });
        match transaction.await?.zip(self.fleet.get()) {
            Some((assignment, fleet)) if assignment.home != *fleet.local_node() => {
                store_files(&self.store, &self.attachments, session, request).await
            }
            _ => Ok(()),
        }
    }
}
