//! Resolves the arguments of an action that need the store or the file system.

use std::path::Path;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::command::OptionChange;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::plan::spawn::get_caller_kind;
use threadbound_core::request::{Action, RequestContext};
use threadbound_runtime::Registry;
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use super::delegation::DelegationPlanner;
use super::query::SessionQueries;
use super::reopen::check_reopen;
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct ActionResolver {
    store: Store,
    settings: SettingsHandle,
    backends: Registry,
    queries: Arc<SessionQueries>,
    delegations: Arc<DelegationPlanner>,
}

impl ActionResolver {
    /// Resolves the arguments of `action` that the session cannot resolve itself, such as short ids and paths.
    pub(super) async fn resolve_action(
        &self,
        request: &RequestContext,
        session: &SessionKey,
        mut action: Action,
    ) -> Result<Action, UserError> {
        match &mut action {
            Action::Cancel(Some(run)) | Action::Undo(Some(run)) if run.session().as_str() == session.short() => {
                *run = run.under(session.as_str());
            }
            Action::Answer { approval: Some(approval), .. } => *approval = approval.under(session.as_str()),
            Action::SetOption(OptionChange::Cwd(requested_cwd)) => {
                let current_cwd = self.queries.get_summary(session.clone()).await?.cwd;
                let (settings, path, caller_kind) =
                    (self.settings.get(), requested_cwd.clone(), get_caller_kind(request));
                *requested_cwd = settings
                    .check_paths(move |settings| {
                        settings.workspace.resolve(Some(Path::new(&current_cwd)), Some(&path), caller_kind)
                    })
                    .await?;
            }
            Action::SwitchAgent(agent) => {
                let backend = self.queries.get_summary(session.clone()).await?.backend;
                let (settings, backends, name) = (self.settings.get(), self.backends.clone(), agent.clone());
                let resolution = settings
                    .check_paths(move |settings| settings.resolve_agent(&backends, &backend, Some(name.as_str())));
                *agent = resolution.await?.id;
            }
            Action::Delegate { command, .. } => self.delegations.resolve_command(session, command).await?,
            Action::Reopen => check_reopen(&self.store, &self.queries, request, session).await?,
            Action::Resume(Some(id)) if request.requester.admin => {
                let (id, session_key) = (id.clone(), session.clone());
                if let Some(other) =
                    self.store.read(move |tx| sessions::find_by_agent_session(tx, &id, &session_key)).await?
                {
                    let cause = format!(
                        "Session `{other}` already uses that agent conversation, and two agents cannot share one."
                    );
                    return Err(UserError::new(
                        Code::SessionBusy,
                        cause,
                        format!("Use `/focus {other}`, or close it first."),
                    ));
                }
            }
            _ => {}
        }
        Ok(action)
    }
}
