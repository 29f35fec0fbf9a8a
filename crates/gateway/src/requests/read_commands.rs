//! The commands that change nothing.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::access::policy::{self, Operation};
use threadbound_core::access::visibility::check_doctor_allowed;
use threadbound_core::command::{LogQuery, Scope, SessionSelector};
use threadbound_core::error::UserError;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::request::{Reply, RequestContext};
use threadbound_core::view::render;
use threadbound_runtime::Registry;
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use super::diff::DiffReader;
use super::query::SessionQueries;
use super::tool_log::read_tool_log;
use crate::common::clock::Clock;
use crate::doctor::Doctor;
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct ReadCommands {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    backends: Registry,
    queries: Arc<SessionQueries>,
    diffs: Arc<DiffReader>,
    doctor: Arc<Doctor>,
}

impl ReadCommands {
    pub(super) async fn render_status(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        target: SessionSelector,
    ) -> Result<Reply, UserError> {
        let session = self
            .queries
            .get_visible_session(request, bound_session, self.queries.resolve_target(bound_session, target).await?)
            .await?;
        let key = session.key.clone();
        let agent_options = self.store.read(move |tx| sessions::get_options(tx, &key)).await?;
        let dispatch = policy::check_enabled(&self.settings.get().acp, Operation::Dispatch);
        let dispatch = dispatch.and_then(|()| self.backends.require(&session.backend).map(drop));
        Ok(Reply::from_text(render::format_status(
            &session,
            &agent_options,
            &request.requester,
            dispatch,
            self.clock.now(),
        )))
    }

    pub(super) async fn render_log(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        query: LogQuery,
    ) -> Result<Reply, UserError> {
        let key = self.queries.resolve_target(bound_session, query.session.clone()).await?;
        let session = self.queries.get_visible_session(request, bound_session, key).await?;
        let format = request.origin.as_ref().map(|origin| origin.destination.format);
        read_tool_log(&self.store, session.key, query, format).await
    }

    pub(super) async fn run_doctor(&self, request: &RequestContext) -> Result<Reply, UserError> {
        check_doctor_allowed(&request.requester)?;
        Ok(Reply::from_text(render::format_diagnostics(&self.doctor.run_checks().await)))
    }

    pub(super) async fn render_diff(
        &self,
        request: &RequestContext,
        key: SessionKey,
        scope: Scope,
        run: Option<RunId>,
        path: Option<String>,
    ) -> Result<Reply, UserError> {
        Ok(match (self.diffs.get_diff(&key, scope, run, path).await?, &request.origin) {
            (None, _) if scope == Scope::Base => Reply::from_text("No file differs from the base."),
            (None, _) => Reply::from_text("No completed turn has changed any file."),
            (Some((changes, diff)), Some(origin)) => {
                Reply::from_content(render::build_diff_content(&changes, &diff, origin.destination.format))
            }
            (Some((changes, diff)), None) => Reply::from_text(render::format_full_diff(&changes, &diff)),
        })
    }
}
