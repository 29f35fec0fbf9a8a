//! Applies each mutation once per `Idempotency-Key`, and commits its result in the same transaction.

use std::sync::Arc;

use axum::Json;
use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Action, Reply, RequestContext};
use threadbound_core::view::RequestResult;
use threadbound_store::tables::requests;
use threadbound_store::{Store, StoreError, Tx};

use super::error::ApiResult;
use super::extract::RequestIdentity;
use crate::attachments::uploads::Uploads;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::requests::{Plan, RequestExecutor};
use crate::session::NotCommitted;

/// The attempt limit for a request that races with a session's actor restart or reassignment.
const MAX_ATTEMPTS: u32 = 3;

#[derive(new)]
pub(crate) struct Idempotency {
    store: Store,
    clock: Clock,
    metrics: Arc<Metrics>,
    executor: Arc<RequestExecutor>,
    uploads: Arc<Uploads>,
}

impl Idempotency {
    /// Executes the result of `plan`, unless `key` was already used in `scope`. In that case, returns the stored
    /// result, or an error if the parameters differ.
    pub(super) async fn run_plan(
        &self,
        scope: String,
        key: RequestIdentity,
        plan: impl AsyncFnOnce(&RequestContext) -> Result<Plan, UserError>,
    ) -> ApiResult<RequestResult> {
        let (files, mut request) = (key.files.clone(), key.into_request_context(scope));
        let read_stored_result =
            |request: RequestContext| self.store.read(move |tx| requests::get_replay(tx, &request));
        if let Some(stored_result) = read_stored_result(request.clone()).await? {
            self.metrics.record_replay();
            return Ok(Json(stored_result?));
        }
        request.uploads = self.uploads.build_attachments(&request.key, &files).await?;
        let (plan, mut attempt_count) = (plan(&request).await, 1);
        let result = loop {
            let NotCommitted(commit_error) = match self.executor.execute(&request, plan.clone()).await {
                Ok(committed_result) => break committed_result.map(|reply| reply.result),
                Err(not_committed) => not_committed,
            };
            // A concurrent duplicate may have committed first, or a node may have gone offline before it responded.
            match read_stored_result(request.clone()).await {
                Ok(Some(stored_result)) => break stored_result,
                Ok(None) if commit_error.code == Code::SessionBusy && attempt_count < MAX_ATTEMPTS => {
                    attempt_count += 1
                }
                Err(error) if commit_error.code != Code::StoreUnavailable => break Err(error.into()),
                Ok(None) | Err(_) => break Err(commit_error),
            }
        };
        if result.is_ok() && !files.is_empty() {
            self.uploads.release_files(files).await;
        }
        Ok(Json(result?))
    }

    pub(super) async fn send_request(
        &self,
        operation: &str,
        session: SessionKey,
        key: RequestIdentity,
        action: Action,
    ) -> ApiResult<RequestResult> {
        let key = key.with_parameters(&action);
        self.run_plan(format!("api:{operation}:{session}"), key, async |_| Ok(Plan::SendAction(session, action))).await
    }

    /// For a mutation that only writes to the store. Returns its result, and the output of `change` unless the request
    /// is a replay.
    pub(super) async fn run_write<T: Send + 'static>(
        &self,
        scope: String,
        key: RequestIdentity,
        change: impl FnOnce(&mut dyn Tx) -> Result<Result<(String, T), UserError>, StoreError> + Send + 'static,
    ) -> Result<(RequestResult, Option<T>), UserError> {
        let (request, now) = (key.into_request_context(scope), self.clock.now());
        let transaction = self.store.write(move |tx| {
            if let Some(stored_result) = requests::get_replay(tx, &request)? {
                return Ok(stored_result.map(|request_result| (request_result, None)));
            }
            let change_result = change(tx)?;
            let reply = change_result.as_ref().map(|(text, _)| Reply::from_text(text)).map_err(UserError::clone);
            threadbound_store::apply_writes(tx, &request.build_result_writes(&reply), now)?;
            Ok(change_result.map(|(text, output)| (Reply::from_text(text).result, Some(output))))
        });
        transaction.await?
    }
}
