//! The default backend: it talks ACP directly to the agent, through a keeper.

mod blocks;
mod client;
mod cursor;
mod elicitation;
mod handshake;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use threadbound_core::error::UserError;
use threadbound_core::id::{BackendId, SessionKey};
use threadbound_core::session::SessionSpec;

pub(crate) use self::client::Client;
use crate::backend::{Runtime, RuntimeSession};
use crate::backends::keeper_session::{self, HandleState, KeeperSession};
use crate::catalog::AgentSpec;
use crate::keeper::KeeperLauncher;

pub struct Native {
    launcher: Arc<dyn KeeperLauncher>,
}

impl Native {
    pub const ID: &str = "native";

    pub fn new(launcher: Arc<dyn KeeperLauncher>) -> Self {
        Self { launcher }
    }
}

#[async_trait]
impl Runtime for Native {
    fn id(&self) -> BackendId {
        Self::ID.into()
    }

    fn health(&self, agent: &AgentSpec) -> Result<(), UserError> {
        agent.get_program_path().map(drop)
    }

    fn ensure_session(
        &self,
        key: &SessionKey,
        spec: &SessionSpec,
        handle: Option<&str>,
    ) -> Result<Box<dyn RuntimeSession>, UserError> {
        let stored = handle
            .map(serde_json::from_str)
            .transpose()
            .map_err(|error| keeper_session::undecodable_handle_error(key, &error))?;
        let handle_state = stored.unwrap_or_else(|| HandleState::<Client>::without_process(None));
        Ok(Box::new(KeeperSession::new(self.launcher.clone(), key, spec.cwd.clone(), handle_state)))
    }

    async fn sweep(&self, handles: &[String]) {
        let sessions = handles.iter().filter_map(|handle| serde_json::from_str(handle).ok());
        keeper_session::kill_orphans::<Client>(&*self.launcher, sessions.collect()).await;
    }

    fn can_decode(&self, handle: &str) -> bool {
        serde_json::from_str::<HandleState<Client>>(handle).is_ok()
    }

    async fn discard_session(&self, key: &SessionKey) {
        keeper_session::discard_keepers::<Client>(&*self.launcher, key).await;
    }
}
