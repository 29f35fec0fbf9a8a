//! If the store rejects a cancel, close or sleep, stops the agent anyway, or reports that it was not stopped.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::agent::AgentCommand;
use threadbound_core::effects::Effects;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Action, RequestContext};
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use super::resolver::ActionResolver;
use crate::common::clock::Clock;
use crate::session::{LiveAgents, stop_keepers};
use crate::settings::handle::{RuntimeConfig, SettingsHandle};
use crate::state_dir::get_keepers_directory;

const AGENT_STOPPED: &str = "The agent has been stopped, but the request is not recorded.";
const AGENT_NOT_STOPPED: &str = "Nothing was stopped, and the agent may still be working.";

/// Whether `error` already states whether the agent was stopped.
pub(crate) fn is_stop_explained(error: &UserError) -> bool {
    error.cause.ends_with(AGENT_STOPPED) || error.cause.ends_with(AGENT_NOT_STOPPED)
}

#[derive(new)]
pub(crate) struct FallbackStop {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    live_agents: Arc<LiveAgents>,
    resolver: Arc<ActionResolver>,
}

impl FallbackStop {
    /// Call this after the commit of a stop request failed with `error`. Returns the error for the requester.
    pub(super) async fn stop_session(
        &self,
        key: &SessionKey,
        request: &RequestContext,
        action: Action,
        error: UserError,
    ) -> UserError {
        if error.code != Code::StoreUnavailable {
            return error;
        }
        let is_interrupted = match self.would_interrupt_agent(key, request, action.clone()).await {
            Ok(is_interrupted) => is_interrupted,
            // The access check of a chat user needs the stored session. An API client may stop any session.
            Err(_) => {
                request.requester.identity.is_none()
                    && self.live_agents.find_interrupted(key.as_str(), &action).is_some()
            }
        };
        self.stop_agent(is_interrupted.then(|| key.clone()), error).await
    }

    /// Call this after an API client's stop request for the session called `name` failed with `error`, at any step.
    pub(crate) async fn stop_named_session(&self, name: &str, action: &Action, error: UserError) -> UserError {
        if error.code != Code::StoreUnavailable || is_stop_explained(&error) {
            return error;
        }
        self.stop_agent(self.live_agents.find_interrupted(name, action), error).await
    }

    /// Adds to `error` whether an agent was stopped.
    async fn stop_agent(&self, session: Option<SessionKey>, error: UserError) -> UserError {
        let settings = self.settings.get();
        let directory = get_keepers_directory(&settings.state_directory);
        if session.is_some()
            && directory.is_dir()
            && stop_keepers(directory, session, &settings.acp).await.is_ok_and(|count| count > 0)
        {
            return UserError { cause: format!("{} {AGENT_STOPPED}", error.cause), ..error };
        }
        let fix = format!("{} `threadbound stop` ends every agent without the store.", error.fix);
        UserError { cause: format!("{} {AGENT_NOT_STOPPED}", error.cause), fix, ..error }
    }

    /// Decides the request on a copy of the stored session, so that the same access rules apply as with a commit.
    async fn would_interrupt_agent(
        &self,
        key: &SessionKey,
        request: &RequestContext,
        action: Action,
    ) -> Result<bool, UserError> {
        let (action, key) = (self.resolver.resolve_action(request, key, action).await?, key.clone());
        let Some((mut session, _)) = self.store.read(move |tx| sessions::load(tx, &key)).await? else {
            return Ok(false);
        };
        let (runtime_config, mut effects) =
            (RuntimeConfig { settings: self.settings.get(), halted: false }, Effects::default());
        let mut context = runtime_config.build_context(self.clock.now(), &session.spec.backend, &mut effects);
        let is_interrupt =
            |command: &AgentCommand| matches!(command, AgentCommand::Cancel { .. } | AgentCommand::Close(_));
        Ok(!session.is_home_offline()
            && session.handle_request(request, action, &mut context).is_ok()
            && effects.commands.iter().any(is_interrupt))
    }
}
