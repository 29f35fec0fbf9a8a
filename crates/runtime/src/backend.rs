//! The interface between the gateway and a backend.
//!
//! A backend never acts on a call immediately. Each call only changes the session's handle; the gateway commits that
//! handle with the events that led to it, and then calls [`RuntimeSession::committed`]. So every call takes effect
//! exactly once or not at all, and a new gateway resumes from the last committed handle.

use async_trait::async_trait;
use threadbound_core::agent::form::Answers;
use threadbound_core::agent::{AgentCommand, AgentEvent, StartMode, StopMode, SubmitMode};
use threadbound_core::chat::attachment::PromptContent;
use threadbound_core::error::UserError;
use threadbound_core::id::{BackendId, RunId, SessionKey};
use threadbound_core::network::HostRules;
use threadbound_core::session::SessionSpec;

use crate::catalog::AgentSpec;

#[async_trait]
pub trait Runtime: Send + Sync {
    fn id(&self) -> BackendId;

    /// Checks whether `agent` could be started, without starting it.
    fn health(&self, agent: &AgentSpec) -> Result<(), UserError>;

    /// Opens a session from the last committed `handle`, or a new one if it is `None`. If the agent was running at that
    /// commit, the stream must eventually yield [`AgentEvent::CaughtUp`] or [`AgentEvent::Gone`].
    fn ensure_session(
        &self,
        key: &SessionKey,
        spec: &SessionSpec,
        handle: Option<&str>,
    ) -> Result<Box<dyn RuntimeSession>, UserError>;

    /// Called at startup, before any session is opened. Stops all agents that none of `handles` owns.
    async fn sweep(&self, handles: &[String]);

    /// Whether [`Self::ensure_session`] could decode `handle`. It must have no side effects.
    fn can_decode(&self, _handle: &str) -> bool {
        true
    }

    /// Ends a session's agent and removes its files, without its handle. It is called when the session is erased, or when
    /// its stored state cannot be decoded.
    async fn discard_session(&self, _key: &SessionKey) {}
}

#[async_trait]
pub trait RuntimeSession: Send {
    /// Leads to `Ready`, `StartFailed` or `Gone`.
    fn start(&mut self, agent: &AgentSpec, start_mode: StartMode);

    /// A prompt leads to `Done`, and a steer to `Steered`.
    fn submit(&mut self, run: &RunId, mode: SubmitMode, content: &PromptContent);

    fn cancel(&mut self, run: &RunId);

    fn answer_approval(&mut self, request: &str, choice: Option<&str>);

    /// Responds to a form request. `None` declines it.
    fn respond_to_form(&mut self, _request: &str, _answers: Option<&Answers>) {}

    /// Leads to `Configured`. Like [`Self::set_resume_id`], it is called only if the agent has the `configure`
    /// capability.
    fn configure(&mut self, _key: &str, _value: &str) {}

    /// Lists the agent's own sessions, and reports them as an event. It is called only if the agent has the `list`
    /// capability.
    fn list_sessions(&mut self) {}

    /// Replaces the rules of the agent's proxy. It is called only after [`AgentEvent::WaitingHosts`].
    fn set_host_rules(&mut self, _rules: HostRules) {}

    /// Makes the next start resume the agent's own session with this id.
    fn set_resume_id(&mut self, _id: &str) {}

    /// Makes the next start copy the agent's own session with this id, and report [`AgentEvent::ContextForked`]. If it
    /// cannot, that start creates an empty session.
    fn set_fork_id(&mut self, _id: &str) {}

    /// Sets the agent's context aside, since another agent is about to be started fresh. No agent is running.
    fn save_context(&mut self) {}

    /// Makes the next start resume the context that was set aside, since the other agent failed. No agent is running.
    fn restore_context(&mut self) {}

    /// The id of the agent's own session, as [`Self::set_resume_id`] takes it. No other session may resume that id.
    fn get_resume_id(&self) -> Option<&str> {
        None
    }

    /// Returns `true` if [`Self::delete_state`] needs the agent's spec even while the agent is running.
    fn has_external_state(&self) -> bool {
        false
    }

    /// The session is closed permanently, so the backend may delete its state. [`Self::close`] follows if the agent is
    /// running. Otherwise `_agent` is the spec to start it with, if it can still be started.
    fn delete_state(&mut self, _agent: Option<&AgentSpec>) {}

    /// Ends the agent's processes and keeps its context. Leads to `Gone`.
    fn close(&mut self, stop_mode: StopMode);

    /// Waits for the agent's next events. The result may be empty. Must be cancel-safe.
    async fn stream(&mut self) -> Vec<AgentEvent>;

    /// Awaited before the [`Self::handle`] of each commit, for I/O that the handle depends on, such as moving a large
    /// value to a file. The commit may yet fail, so the agent must notice nothing of it.
    async fn prepare_commit(&mut self) {}

    /// Serializes all state that is needed to resume after the calls and events so far.
    fn handle(&self) -> String;

    /// Returns `true` if an action is pending, so the handle should be committed without delay.
    fn wants_commit(&self) -> bool;

    /// Called once the last handle is durable. Performs the pending actions.
    fn committed(&mut self);
}

impl dyn RuntimeSession + '_ {
    /// `agent` is the spec of the agent that was approved to start.
    pub fn apply_command(&mut self, command: AgentCommand, agent: Option<&AgentSpec>) {
        match command {
            AgentCommand::Start(start_mode) => {
                if let Some(agent) = agent {
                    self.start(agent, start_mode);
                }
            }
            AgentCommand::Submit { run, mode, content } => self.submit(&run, mode, &content),
            AgentCommand::Cancel { run } => self.cancel(&run),
            AgentCommand::Answer { request, choice } => self.answer_approval(&request, choice.as_deref()),
            AgentCommand::RespondToForm { request, answers } => self.respond_to_form(&request, answers.as_ref()),
            AgentCommand::Configure { key, value } => self.configure(&key, &value),
            AgentCommand::ListSessions => self.list_sessions(),
            AgentCommand::SetHostRules(rules) => self.set_host_rules(rules),
            AgentCommand::SetResumeId(id) => self.set_resume_id(&id),
            AgentCommand::SaveContext => self.save_context(),
            AgentCommand::RestoreContext => self.restore_context(),
            AgentCommand::SetForkId(id) => self.set_fork_id(&id),
            AgentCommand::DeleteState => self.delete_state(agent),
            AgentCommand::Close(stop_mode) => self.close(stop_mode),
        }
    }
}
