//! Starts the session's agent once it has a slot, and passes the session's commands to the backend.

use threadbound_core::agent::AgentCommand;
use threadbound_core::agent::capacity::{AcquireResult, SlotState};
use threadbound_core::config::Engine;
use threadbound_core::error::UserError;
use threadbound_core::session::Input;
use threadbound_runtime::AgentSpec;
use threadbound_runtime::sandbox::SandboxSpec;

use super::{SessionActor, open_backend};
use crate::attachments::deferred::restore_files;
use crate::attachments::storage::AttachmentStore;
use crate::session::warm_pool::WarmAgent;
use crate::settings::Settings;
use crate::settings::sandbox::SessionLocation;

impl SessionActor<'_> {
    /// Acquires a slot if the session needs an agent, and passes the agent commands to the backend, which executes them
    /// after the commit.
    pub(super) async fn apply_agent_commands(&mut self) {
        let warm_agent = self.reserved_agent.take_if(|_| !self.session.is_worktree_pending());
        let (mut agent_to_start, mut is_waiting) = (None, false);
        if self.session.should_start_agent() && !self.runtime_config.halted && self.is_backend_current() {
            match self.acquire_slot().await {
                Ok((_, AcquireResult::Wait { .. })) => is_waiting = true,
                Ok((agent, AcquireResult::Granted)) => {
                    self.session.profile.sandbox = agent.sandbox.as_ref().map(SandboxSpec::to_enforcement);
                    self.decide(Input::SlotGranted(Ok(())));
                    match warm_agent.filter(|warm_agent| warm_agent.agent == agent) {
                        Some(warm_agent) => self.adopt_warm_agent(warm_agent),
                        None => agent_to_start = Some(agent),
                    }
                }
                Err(error) => self.decide(Input::SlotGranted(Err(error))),
            }
        }
        let has_external_state = self.backend.as_ref().is_ok_and(|backend| backend.has_external_state());
        if (has_external_state || !self.session.has_process())
            && self.effects.commands.contains(&AgentCommand::DeleteState)
        {
            agent_to_start = self.resolve_agent().await.ok();
        }
        self.share_attachments().await;
        for command in self.effects.commands.drain(..) {
            if let Ok(backend) = &mut self.backend {
                backend.apply_command(command.clone(), agent_to_start.as_ref());
            }
        }
        // Release the slot only after a successful commit: a failed commit reloads state in which the agent is running.
        let slot_state = if is_waiting { Some(SlotState::Waiting) } else { self.session.slot_state() };
        let slot_state = slot_state.filter(|_| !self.session.is_home_offline());
        if slot_state.is_some() || !self.effects.commit_now {
            self.report_slot_state(slot_state);
        }
    }

    async fn share_attachments(&mut self) {
        for command in &mut self.effects.commands {
            if let AgentCommand::Submit { content, .. } = command
                && !content.files.is_empty()
            {
                let settings = &self.runtime_config.settings;
                let attachments = AttachmentStore::new(&settings.data_directory);
                if settings.acp.control_plane.store == Engine::Postgres {
                    restore_files(&self.handles.store, &attachments, &mut content.files).await;
                }
                if self.session.profile.sandbox.is_none() {
                    continue;
                }
                let (key, mut files) = (self.session.key.clone(), content.files.clone());
                let share = move |_: &Settings| {
                    attachments.share_with_session(&key, &mut files);
                    files
                };
                content.files = settings.check_paths(share).await;
            }
        }
    }

    fn adopt_warm_agent(&mut self, mut warm_agent: WarmAgent) {
        self.backend = open_backend(&self.handles.backends, &self.session, Some(&warm_agent.handle));
        self.handle_agent_events(std::mem::take(&mut warm_agent.events));
        self.warm_agent = Some(warm_agent);
    }

    pub(super) fn report_slot_state(&self, slot_state: Option<SlotState>) {
        self.handles.slots.set_state(&self.session.key, self.session.spec.account.as_ref(), slot_state);
    }

    /// Policy is checked at every agent start, since the config may have changed while the agent was stopped.
    async fn resolve_agent(&mut self) -> Result<AgentSpec, UserError> {
        self.backend.as_ref().map_err(UserError::clone)?;
        let (backends, key, spec) =
            (self.handles.backends.clone(), self.session.key.clone(), self.session.spec.clone());
        let location = SessionLocation::from_session(&self.session);
        let checks_login = self.session.is_next_agent_starting();
        let check = move |settings: &Settings| -> Result<AgentSpec, UserError> {
            settings.check_session_cwd(&spec)?;
            let mut agent =
                settings.resolve_agent_with_tools(&backends, &spec.backend, &spec.agent, &key, &location)?;
            if checks_login {
                agent.enable_login_check();
            }
            Ok(agent)
        };
        self.runtime_config.settings.check_paths(check).await
    }

    async fn acquire_slot(&mut self) -> Result<(AgentSpec, AcquireResult), UserError> {
        let agent = self.resolve_agent().await?;
        let (settings, account) = (&self.runtime_config.settings, self.session.spec.account.as_ref());
        Ok((agent, self.handles.slots.acquire(&self.session.key, account, settings)?))
    }
}
