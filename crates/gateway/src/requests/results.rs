//! Commits the result of a request that involves no session's actor.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::request::RequestContext;
use threadbound_store::{StoreError, Tx};

use crate::outbox::committer::Committer;
use crate::session::{CommittedResult, NotCommitted};
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct ResultCommitter {
    settings: SettingsHandle,
    committer: Arc<Committer>,
}

impl ResultCommitter {
    /// Commits `error` as the result, unless the store is unavailable: that request may be retried.
    pub(super) async fn reject(
        &self,
        request: &RequestContext,
        error: UserError,
    ) -> Result<CommittedResult, NotCommitted> {
        match error.code {
            Code::StoreUnavailable => Err(NotCommitted(error)),
            _ => self.commit_result(request, Err(error), |_| Ok(())).await,
        }
    }

    /// Runs `finish` in the same transaction.
    pub(crate) async fn commit_result(
        &self,
        request: &RequestContext,
        result: CommittedResult,
        finish: impl FnOnce(&mut dyn Tx) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<CommittedResult, NotCommitted> {
        let redactor = &self.settings.get().redactor;
        let result = result.map_err(|error| error.map_text(|text| redactor.redact(text).into_owned()));
        self.committer.commit(request.build_result_writes(&result), finish).await?;
        Ok(result)
    }
}
