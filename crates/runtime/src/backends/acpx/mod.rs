//! The backend that delegates ACP to the `acpx` program, whose calls run under a keeper.

mod calls;
mod client;
mod errors;
mod handle;
mod output;
mod prompt_output;
mod resume_state;
mod startup;
#[cfg(test)]
mod tests;
mod turn;
mod version;
mod view;

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use threadbound_core::error::UserError;
use threadbound_core::id::{BackendId, SessionKey};
use threadbound_core::session::SessionSpec;

use self::client::Client;
use self::handle::SessionIdentity;
use self::resume_state::ResumeState;
pub use self::view::build_acp_view;
use crate::backend::{Runtime, RuntimeSession};
use crate::backends::keeper_session::{self, HandleState, KeeperSession};
use crate::catalog::{AcpxSpec, AgentSpec};
use crate::keeper::KeeperLauncher;

#[cfg(test)]
pub(crate) type StoredHandle = handle::Handle<SessionIdentity, HandleState<Client>>;

pub struct Acpx {
    launcher: Arc<dyn KeeperLauncher>,
}

impl Acpx {
    pub const ID: &str = AcpxSpec::BACKEND_ID;

    pub fn new(launcher: Arc<dyn KeeperLauncher>) -> Self {
        Self { launcher }
    }

    /// Builds the handle for a session that another program ran through acpx. `session_id` is the agent's own id, if
    /// that program recorded one. If `foreign_handle` cannot be decoded, the session is named by `key`, as usual.
    pub fn import_handle(
        key: &SessionKey,
        spec: &SessionSpec,
        foreign_handle: &str,
        session_id: Option<String>,
    ) -> String {
        match handle::decode::<IgnoredAny>(foreign_handle).ok() {
            Some((identity, None))
                if handle::has_current_prefix(foreign_handle) && identity.matches_session_id(session_id.as_deref()) =>
            {
                foreign_handle.to_owned()
            }
            decoded => {
                let mut identity = decoded.map_or_else(|| SessionIdentity::new(key, spec), |(identity, _)| identity);
                if let Some(session_id) = session_id {
                    identity.set_agent_session_id(session_id);
                }
                handle::encode(&identity, None::<()>)
            }
        }
    }

    /// Adds session options to the result of [`Self::import_handle`]. They are set at each start of the agent.
    pub fn add_imported_options(imported_handle: String, imported_options: Vec<(String, String)>) -> String {
        match handle::decode::<IgnoredAny>(&imported_handle) {
            Ok((identity, None)) if !imported_options.is_empty() => {
                let state = ResumeState { imported_options, ..ResumeState::imported(identity.get_agent_session_id()) };
                handle::encode(&identity, Some(HandleState::<Client>::without_process(Some(state))))
            }
            _ => imported_handle,
        }
    }

    /// Returns the working directory in `handle`, or `None` if it cannot be decoded.
    pub fn parse_cwd(handle: &str) -> Option<String> {
        handle::decode::<IgnoredAny>(handle).ok().map(|(identity, _)| identity.cwd)
    }
}

#[async_trait]
impl Runtime for Acpx {
    fn id(&self) -> BackendId {
        Self::ID.into()
    }

    fn health(&self, agent: &AgentSpec) -> Result<(), UserError> {
        calls::find_acpx_program(agent).and_then(|_| agent.get_program_path()).map(drop)
    }

    fn ensure_session(
        &self,
        key: &SessionKey,
        spec: &SessionSpec,
        handle: Option<&str>,
    ) -> Result<Box<dyn RuntimeSession>, UserError> {
        let (identity, handle_state) = match handle.map(handle::decode::<HandleState<Client>>) {
            None => (SessionIdentity::new(key, spec), HandleState::without_process(None)),
            Some(Ok((identity, Some(handle_state)))) => {
                (identity.with_agent(spec.agent.as_str()).with_cwd(&spec.cwd), handle_state)
            }
            Some(Ok((identity, None))) => {
                let imported = ResumeState::imported(identity.get_agent_session_id());
                (identity.with_cwd(&spec.cwd), HandleState::without_process(Some(imported)))
            }
            Some(Err(error)) => return Err(keeper_session::undecodable_handle_error(key, &error)),
        };
        Ok(Box::new(KeeperSession::new(self.launcher.clone(), key, identity, handle_state)))
    }

    async fn sweep(&self, handles: &[String]) {
        let sessions = handles.iter().filter_map(|handle| handle::decode(handle).ok()?.1);
        keeper_session::kill_orphans::<Client>(&*self.launcher, sessions.collect()).await;
    }

    fn can_decode(&self, handle: &str) -> bool {
        handle::decode::<HandleState<Client>>(handle).is_ok()
    }

    async fn discard_session(&self, key: &SessionKey) {
        keeper_session::discard_keepers::<Client>(&*self.launcher, key).await;
    }
}
