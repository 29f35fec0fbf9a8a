//! Runs the jobs of reviews and races, on the node of the session whose job it is. A job may be a repeat, so each of its
//! requests has an idempotency key.

use std::path::Path;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::command::Scope;
use threadbound_core::delegation::{
    DelegationMessage, Dismissal, MAX_FINDINGS_BYTES, ReportContent, RoleKind, append_reviewed_diff, no_changes_error,
};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Action, RequestContext};
use threadbound_core::session::{BindTarget, ChildPlan, DelegationRequest, DelegationResult, JobResult, ReportPlan};
use threadbound_core::view::RequestResult;
use threadbound_store::Store;
use threadbound_store::tables::{events, requests, sessions};
use tokio::sync::mpsc;

use super::diff::DiffReader;
use super::erase::Eraser;
use super::executor::RequestExecutor;
use super::plan::Plan;
use super::query::SessionQueries;
use super::spawn::SpawnPlanner;
use crate::common::retry::{compute_retry_delay, retry_forever};
use crate::common::tasks::Tasks;
use crate::fleet::SpawnPlanRequest;
use crate::session::DelegationCall;
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct Delegator {
    store: Store,
    settings: SettingsHandle,
    queries: Arc<SessionQueries>,
    diffs: Arc<DiffReader>,
    spawns: Arc<SpawnPlanner>,
    executor: Arc<RequestExecutor>,
    eraser: Arc<Eraser>,
}

impl Delegator {
    pub(crate) async fn serve(self: Arc<Self>, tasks: Tasks, mut call_rx: mpsc::UnboundedReceiver<DelegationCall>) {
        while let Some(DelegationCall { session, request, reply_tx }) = call_rx.recv().await {
            let delegator = self.clone();
            tasks.spawn(async move { drop(reply_tx.send(delegator.run_job(&session, request).await)) });
        }
    }

    async fn run_job(&self, session: &SessionKey, request: DelegationRequest) -> Result<JobResult, UserError> {
        let result = match request {
            DelegationRequest::Spawn(plan) => {
                let spawned = self.execute_once(&plan.request, || self.plan_child(session, (*plan).clone())).await?;
                spawned.session.map(DelegationResult::Spawned)
            }
            DelegationRequest::Send { request, target, message } => {
                self.send_message(&request, target, message).await.map(|()| None)?
            }
            DelegationRequest::Keep { transfer, request, target, message } => {
                if let Some(transfer) = transfer {
                    let plan =
                        Plan::TransferThread { current: session.clone(), target: target.clone(), is_target_new: false };
                    self.execute_on_target(&transfer, &target, plan).await?;
                }
                self.send_message(&request, target, message).await.map(|()| None)?
            }
            DelegationRequest::Report(plan) => self.send_report(session, *plan).await.map(|()| None)?,
            DelegationRequest::DiscardResult(worktree) => {
                self.settings.get().git.discard_result(session, &worktree).await?.map(DelegationResult::Discarded)
            }
        };
        Ok(result.map_or(JobResult::Done, JobResult::Delegation))
    }

    /// The child runs on this node, which has its parent's files.
    async fn plan_child(&self, parent: &SessionKey, mut plan: ChildPlan) -> Result<Plan, UserError> {
        if plan.role.kind == RoleKind::Reviewer && self.settings.get().branches.uses_worktrees() {
            let summary = self.queries.get_summary(parent.clone()).await?;
            let (changes, patch) =
                self.diffs.read_diff(summary, Scope::Base, None).await?.ok_or_else(no_changes_error)?;
            append_reviewed_diff(&mut plan.prompt.attachments, &changes, &patch);
        }
        let plan_request = SpawnPlanRequest {
            request: plan.request.clone(),
            bind_target: BindTarget::Unbound,
            spawn: plan.spawn.clone(),
            cwd: Some(plan.cwd.clone()),
            parent_link: None,
        };
        let mut spawn_request = self.spawns.plan_spawn_locally(plan_request).await?;
        let key = parent.clone();
        let loaded = self.store.read(move |tx| sessions::load(tx, &key)).await?;
        plan.override_params(&mut spawn_request.params, &loaded.ok_or_else(|| deleted_session_error(parent))?.0);
        Ok(Plan::Spawn(None, Box::new(spawn_request)))
    }

    async fn send_report(&self, child: &SessionKey, plan: ReportPlan) -> Result<(), UserError> {
        let ReportPlan { request, parent, mut report, run, cwd, diff_range, worktree } = plan;
        let git = self.settings.get().git.clone();
        match &mut report.content {
            ReportContent::Findings(findings) => {
                let read_answer =
                    |run| self.store.read(move |tx| events::read_answer_tail(tx, &run, MAX_FINDINGS_BYTES));
                *findings = retry_forever(|| read_answer(run.clone())).await;
            }
            ReportContent::Result { result, .. } => {
                if let Some(worktree) = worktree {
                    result.error = result.error.take().or(git.record_result(child, &worktree).await.err());
                }
                if let Some((before, after)) = diff_range {
                    match git.get_diff(child, Path::new(&cwd), &before, &after).await {
                        Ok(Some(diff)) => result.set_changes(&diff.changes),
                        Ok(None) => {}
                        Err(error) => result.error = result.error.take().or(Some(error)),
                    }
                }
            }
            ReportContent::ReviewFailed(_) => {}
        }
        self.send_message(&request, parent, DelegationMessage::Report(report)).await
    }

    async fn send_message(
        &self,
        request: &RequestContext,
        target: SessionKey,
        message: DelegationMessage,
    ) -> Result<(), UserError> {
        let is_deletion = message == DelegationMessage::Dismiss(Dismissal::Delete);
        let plan = Plan::SendAction(target.clone(), Action::DelegationMessage(Box::new(message)));
        self.execute_on_target(request, &target, plan).await?;
        if is_deletion {
            let key = target.clone();
            // A child that a user has taken over is not deleted.
            if self
                .store
                .read(move |tx| sessions::load(tx, &key))
                .await?
                .is_some_and(|(child, _)| child.is_to_be_erased())
            {
                self.eraser.erase(target).await?;
            }
        }
        Ok(())
    }

    /// Fails if `target` was erased.
    async fn execute_on_target(
        &self,
        request: &RequestContext,
        target: &SessionKey,
        plan: Plan,
    ) -> Result<(), UserError> {
        let check_target = || async {
            let key = target.clone();
            let summary = self.store.read(move |tx| sessions::get_summary(tx, &key)).await?;
            summary.map(|_| plan.clone()).ok_or_else(|| deleted_session_error(target))
        };
        self.execute_once(request, check_target).await.map(drop)
    }

    /// Returns the stored result of `request`. Until there is one, it plans and executes the request.
    async fn execute_once<F: Future<Output = Result<Plan, UserError>>>(
        &self,
        request: &RequestContext,
        plan: impl Fn() -> F,
    ) -> Result<RequestResult, UserError> {
        let read_result = |key| self.store.read(move |tx| requests::get_result(tx, &key));
        let mut failure_count = 0;
        loop {
            if let Some(result) = retry_forever(|| read_result(request.key.clone())).await {
                return result;
            }
            if let Ok(result) = self.executor.execute(request, plan().await).await {
                return result.map(|reply| reply.result);
            }
            failure_count += 1;
            tokio::time::sleep(compute_retry_delay(failure_count)).await;
        }
    }
}

fn deleted_session_error(session: &SessionKey) -> UserError {
    UserError::new(Code::SessionNotFound, format!("Session `{session}` was deleted."), "Choose another result.")
}
