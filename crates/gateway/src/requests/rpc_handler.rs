//! Executes the calls of other nodes.

use std::sync::Arc;

use derive_new::new;
use serde_json::value::RawValue;
use threadbound_core::error::UserError;
use threadbound_core::request::RequestContext;

use super::diff::DiffReader;
use super::erase::Eraser;
use super::router::SessionRouter;
use super::spawn::SpawnPlanner;
use crate::attachments::storage::AttachmentStore;
use crate::fleet::{RequestWithFiles, RpcCall, encode};
use crate::session::{ActorRegistry, Refetcher, SpawnRequest, ThreadCreator};

#[derive(new)]
pub(crate) struct RpcHandler {
    attachments: AttachmentStore,
    actors: Arc<ActorRegistry>,
    threads: Arc<ThreadCreator>,
    refetcher: Arc<Refetcher>,
    router: Arc<SessionRouter>,
    spawns: Arc<SpawnPlanner>,
    diffs: Arc<DiffReader>,
    eraser: Arc<Eraser>,
}

impl RpcHandler {
    async fn unpack_request(
        &self,
        RequestWithFiles { mut request, files }: RequestWithFiles,
    ) -> Result<RequestContext, UserError> {
        self.attachments.unpack(&mut request, files).await.map(|()| request)
    }

    pub(crate) async fn handle_call(&self, call: RpcCall) -> Box<RawValue> {
        match call {
            RpcCall::Request(session, payload, action) => encode(
                &async {
                    self.router.send_request_locally(&session, &self.unpack_request(*payload).await?, action).await
                }
                .await,
            ),
            RpcCall::Input(session, input) => encode(&self.actors.send_input(&session, input).await),
            RpcCall::Typing(session, account) => encode(&self.actors.prewarm(&session, &account).await),
            RpcCall::PlanSpawn(plan_request) => {
                encode(&self.spawns.plan_spawn_locally(*plan_request).await.map(|plan| (plan.key, plan.params)))
            }
            RpcCall::Spawn(key, payload, params) => {
                let spawn_request = async {
                    Ok::<_, UserError>(SpawnRequest {
                        key,
                        params: *params,
                        request: self.unpack_request(*payload).await?,
                    })
                };
                encode(&async { self.router.spawn(None, spawn_request.await?).await }.await)
            }
            RpcCall::Diff(session, scope, run) => encode(&self.diffs.get_local_diff(&session, scope, run).await),
            RpcCall::SentFile(session, id) => encode(&self.attachments.read_sent_file(&session, id).await),
            RpcCall::Erase(session) => encode(&self.eraser.erase_locally(session).await.map_err(UserError::from)),
            RpcCall::Refetch(conversation, messages) => {
                encode(&self.refetcher.fetch_revisions(&conversation, messages).await)
            }
            RpcCall::AdvanceThreadCreation(binding, root_message_key) => {
                encode(&self.threads.advance(*binding, root_message_key).await)
            }
        }
    }
}
