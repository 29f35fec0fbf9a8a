//! Commits a [`Plan`], or the error that its planner returned.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::effects::Write;
use threadbound_core::error::UserError;
use threadbound_core::request::RequestContext;
use threadbound_core::request::stop::is_stop_request;
use threadbound_store::Tx;

use super::focus::close_unused_session;
use super::login::Logins;
use super::plan::Plan;
use super::results::ResultCommitter;
use super::router::SessionRouter;
use super::stop::FallbackStop;
use super::user_grants::UserGrants;
use crate::common::clock::Clock;
use crate::common::notifier::Notifier;
use crate::fleet::{FleetHandle, Notice};
use crate::session::{CommittedResult, NotCommitted, ThreadTransfer};

#[derive(new)]
pub(crate) struct RequestExecutor {
    clock: Clock,
    fleet: FleetHandle,
    router: Arc<SessionRouter>,
    results: Arc<ResultCommitter>,
    fallback_stop: Arc<FallbackStop>,
    thread_transfer: ThreadTransfer,
    schedules_changed: Notifier,
    user_grants: Arc<UserGrants>,
    logins: Arc<Logins>,
}

impl RequestExecutor {
    pub(crate) async fn execute(
        &self,
        request: &RequestContext,
        plan: Result<Plan, UserError>,
    ) -> Result<CommittedResult, NotCommitted> {
        match plan {
            Ok(Plan::SendAction(session, action)) if is_stop_request(&action) => {
                match self.router.send_request(&session, request, action.clone()).await {
                    Err(NotCommitted(error)) => {
                        Err(NotCommitted(self.fallback_stop.stop_session(&session, request, action, error).await))
                    }
                    committed_result => committed_result,
                }
            }
            Ok(Plan::SendAction(session, action)) => self.router.send_request(&session, request, action).await,
            Ok(Plan::Spawn(node, spawn_request)) => self.router.spawn(node, *spawn_request).await,
            Ok(Plan::TransferThread { current, target, is_target_new }) => {
                match self.thread_transfer.commit(request, &current, &target).await? {
                    Ok(reply) => Ok(Ok(reply)),
                    Err(error) => {
                        if is_target_new {
                            close_unused_session(&self.router, request, &target).await;
                        }
                        self.results.reject(request, error).await
                    }
                }
            }
            Ok(Plan::Reply(reply)) => self.results.commit_result(request, Ok(reply), |_| Ok(())).await,
            Ok(Plan::Login(step, reply)) => {
                let committed_result = self.results.commit_result(request, Ok(reply), |_| Ok(())).await?;
                self.logins.execute_step(&request.requester, request.origin.as_ref(), step);
                Ok(committed_result)
            }
            Ok(Plan::Write(writes, reply)) => {
                let now = self.clock.now();
                let changes_grants = matches!(writes[..], [Write::UserGrant(_) | Write::RevokeUser { .. }]);
                let apply_writes = move |tx: &mut dyn Tx| threadbound_store::apply_writes(tx, &writes, now);
                let committed_result = self.results.commit_result(request, Ok(reply), apply_writes).await;
                if changes_grants {
                    self.user_grants.publish_change().await;
                }
                committed_result
            }
            Ok(Plan::Schedule(id, schedule, reply)) => {
                let (write, now) = (Write::Schedule(id, schedule), self.clock.now());
                let store_schedule = move |tx: &mut dyn Tx| threadbound_store::apply_writes(tx, &[write], now);
                let committed_result = self.results.commit_result(request, Ok(reply), store_schedule).await;
                self.schedules_changed.notify();
                self.fleet.broadcast(|| Notice::Schedules);
                committed_result
            }
            Err(error) => self.results.reject(request, error).await,
        }
    }
}
