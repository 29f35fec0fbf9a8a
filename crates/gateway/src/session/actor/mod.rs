//! The session actor's event loop. It runs until a commit fails.

mod agent;
mod commit;

use std::future::pending;
use std::time::Duration;

use futures_util::future::BoxFuture;
use threadbound_core::agent::{AgentEvent, AgentExit};
use threadbound_core::effects::Effects;
use threadbound_core::error::UserError;
use threadbound_core::event::LogPosition;
use threadbound_core::request::Reply;
use threadbound_core::session::{Input, JobResult, ProjectJobResult, Session, SessionSpec};
use threadbound_core::time::Timestamp;
use threadbound_core::view::SessionState;
use threadbound_runtime::{Acpx, Registry, RuntimeSession};
use threadbound_store::tables::{conversation_log, host_grants, ledger};
use tokio::sync::mpsc;

use crate::common::clock::ClockStepDetector;
use crate::fleet::SessionLease;
use crate::history::read_handoff;
use crate::session::handles::ActorHandles;
use crate::session::message::{
    ActorExit, ActorMessage, CommittedResult, NotCommitted, ReplySender, SpawnMessage, SpawnRequest,
};
use crate::session::warm_pool::WarmAgent;
use crate::settings::handle::RuntimeConfig;

/// How long the actor of an inactive session stays running, in case another message arrives.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The actor of a session that has none is started at least this long before the session expires.
pub(crate) const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(15 * 60);

pub(super) struct SessionActor<'a> {
    handles: &'a ActorHandles,
    runtime_config: RuntimeConfig,
    session: Session,
    /// Fences this actor's commits.
    epoch: i64,
    backend: Result<Box<dyn RuntimeSession>, UserError>,
    /// The handle as loaded from the store, preserved while the backend is missing.
    stored_handle: Option<String>,
    /// The effects accumulated since the last commit.
    effects: Effects,
    pending_replies: Vec<(ReplySender, CommittedResult)>,
    dirty_state: DirtyState,
    committed_at: Timestamp,
    clock_steps: ClockStepDetector,
    committed_state: SessionState,
    /// What `backend` was opened for. It is reopened when the working directory or the agent changes.
    backend_spec: SessionSpec,
    thread_creation: Option<BoxFuture<'a, Input>>,

    refetch: Option<BoxFuture<'a, Input>>,

    background_job: Option<BoxFuture<'a, Input>>,
    pull_request_operation: Option<BoxFuture<'a, Input>>,
    /// `background_job` is dropped if the session abandons it.
    is_job_abortable: bool,

    /// The warm agent that the spawn took, until the session's directory is known to be the one that it runs in.
    reserved_agent: Option<WarmAgent>,
    /// Set only until its adoption is committed.
    warm_agent: Option<WarmAgent>,
    must_reload: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum DirtyState {
    Clean,
    /// This many agent events are uncommitted. With zero, only the read position has changed.
    Events(usize),
    NewSession,
}

fn open_backend(
    backends: &Registry,
    session: &Session,
    handle: Option<&str>,
) -> Result<Box<dyn RuntimeSession>, UserError> {
    backends.require(&session.spec.backend)?.ensure_session(&session.key, &session.spec, handle)
}

async fn wait_for_agent_events(backend: &mut Result<Box<dyn RuntimeSession>, UserError>) -> Vec<AgentEvent> {
    match backend {
        Ok(backend) => backend.stream().await,
        Err(_) => pending().await,
    }
}

async fn wait_for_input(pending_future: &mut Option<BoxFuture<'_, Input>>) -> Input {
    let Some(future) = pending_future else { return pending().await };
    let input = future.await;
    *pending_future = None;
    input
}

impl<'a> SessionActor<'a> {
    pub(super) fn spawn_new(
        handles: &'a ActorHandles,
        (spawn_request, warm_agent, reply_tx): SpawnMessage,
        session_lease: &SessionLease,
    ) -> Self {
        let SpawnRequest { key, params, request } = spawn_request;
        let (runtime_config, mut effects) = (handles.settings.get_runtime_config(), Effects::default());
        let mut context = runtime_config.build_context(handles.clock.now(), &params.spec.backend, &mut effects);
        let (session, reply) = Session::spawn(key, params, &request, &mut context);
        Self {
            effects,
            pending_replies: vec![(reply_tx, Ok(reply))],
            dirty_state: DirtyState::NewSession,
            reserved_agent: warm_agent,
            ..Self::new(handles, session, None, session_lease)
        }
    }

    pub(super) fn restore(
        handles: &'a ActorHandles,
        session: Session,
        handle: Option<String>,
        session_lease: &SessionLease,
    ) -> Self {
        handles.live_agents.update(&session);
        let mut actor = Self::new(handles, session, handle, session_lease);
        actor.decide(session_lease.build_initial_input());
        if let Some(error) = actor.backend.as_ref().err().cloned().filter(|_| !actor.session.is_home_offline()) {
            let description = format!("could not be reached ({})", error.code);
            let agent_exit =
                AgentExit { description, stderr: error.cause, is_external_cause: false, prompt_unsent: false };
            actor.decide(Input::Agent(vec![AgentEvent::Gone(agent_exit)]));
        }
        actor
    }

    fn new(
        handles: &'a ActorHandles,
        session: Session,
        stored_handle: Option<String>,
        session_lease: &SessionLease,
    ) -> Self {
        let backend = open_backend(&handles.backends, &session, stored_handle.as_deref());
        let runtime_config = handles.settings.get_runtime_config();
        Self {
            committed_at: handles.clock.now(),
            clock_steps: ClockStepDetector::new(handles.clock.clone()),
            committed_state: session.state(),
            backend_spec: session.spec.clone(),
            epoch: session_lease.epoch,
            refetch: None,
            background_job: None,
            pull_request_operation: None,
            is_job_abortable: false,
            reserved_agent: None,
            warm_agent: None,
            must_reload: false,
            handles,
            runtime_config,
            session,
            backend,
            stored_handle,
            effects: Effects::default(),
            pending_replies: Vec::new(),
            dirty_state: DirtyState::Clean,
            thread_creation: None,
        }
    }

    pub(super) async fn run(mut self, mailbox: &mut mpsc::Receiver<ActorMessage>) -> Result<ActorExit, NotCommitted> {
        let clock = self.handles.clock.clone();
        let (mut config_changes, mut slot_changes) =
            (self.handles.settings.subscribe(), self.handles.slots.subscribe());
        while !self.must_reload {
            self.apply_clock_step();
            if self.handles.slots.is_evicting(&self.session.key) {
                self.decide(Input::Evict);
            }
            self.apply_agent_commands().await;
            let mut commit_at = self.get_commit_deadline();
            if commit_at.take_if(|deadline| *deadline <= clock.now()).is_some() {
                self.commit().await?;
            }
            if commit_at.is_none() && !self.is_backend_current() && !self.session.has_process() {
                self.stored_handle = self.get_handle();
                self.backend = open_backend(&self.handles.backends, &self.session, self.stored_handle.as_deref());
                self.backend_spec.clone_from(&self.session.spec);
                continue;
            }
            // After the commit, so that the result includes a grant that this session has just made.
            if let Some(project) = self.session.get_grant_query().map(str::to_owned) {
                let hosts = self.handles.store.read(move |tx| host_grants::list_hosts(tx, project)).await?;
                self.decide(Input::HostGrants(hosts));
                continue;
            }
            if self.session.needs_available_agents() {
                let settings = &self.runtime_config.settings;
                let agents = settings.check_paths(|settings| settings.catalog.list_coding_agents()).await;
                self.decide(Input::AvailableAgents(agents));
                continue;
            }
            if let Some(days) = self.session.get_ledger_query().cloned() {
                // The entries must include this session's own charges.
                if commit_at.is_some() {
                    self.commit().await?;
                }
                let entries = self.handles.store.read(move |tx| ledger::list_entries(tx, &days)).await?;
                self.decide(Input::Ledger(entries));
                continue;
            }
            if let Some(LogPosition { session, seq, .. }) = self.session.get_fork_query().cloned() {
                let read = self.handles.store.read(move |tx| conversation_log::has_changed_since(tx, &session, seq));
                let has_changed = read.await?;
                self.decide(Input::ForkSourceChanged(has_changed));
                continue;
            }
            if let Some(position) = self.session.get_handoff_query() {
                if commit_at.is_some() {
                    self.commit().await?;
                }
                let handoff = read_handoff(&self.handles.store, position, self.has_builtin_tools()).await?;
                self.decide(Input::Handoff(handoff));
                continue;
            }
            self.start_thread_creation();
            self.start_refetch();
            self.start_background_job();
            self.start_pull_request_operation();
            let may_exit_when_idle =
                !self.runtime_config.settings.acp.control_plane.recovery.eager_actors || self.session.is_closed();
            let is_due_soon =
                self.effects.wake_at.is_some_and(|deadline| deadline < clock.now() + MAINTENANCE_INTERVAL * 2);
            let exit_at = (may_exit_when_idle && self.session.is_inactive() && !is_due_soon)
                .then(|| self.committed_at + IDLE_TIMEOUT);
            if commit_at.is_none() && exit_at.is_some_and(|deadline| deadline <= clock.now()) && mailbox.is_empty() {
                return Ok(ActorExit::Idle);
            }
            let wake_at = [self.effects.wake_at, commit_at, exit_at].into_iter().flatten().min();

            let is_home_node = !self.session.is_home_offline();

            // Agent events have priority, so that no decision is based on stale agent state.
            tokio::select! {
                biased;
                events = wait_for_agent_events(&mut self.backend), if is_home_node => {
                    self.handle_agent_events(events);
                    if let Ok(message) = mailbox.try_recv() {
                        self.handle_message(message);
                    }
                }
                Some(message) = mailbox.recv() => self.handle_message(message),
                input = wait_for_input(&mut self.thread_creation) => self.decide(input),
                input = wait_for_input(&mut self.refetch) => self.decide(input),
                input = wait_for_input(&mut self.background_job) => self.finish_background_job(input),
                input = wait_for_input(&mut self.pull_request_operation) => self.decide(input),
                () = config_changes.notified() => {
                    self.runtime_config = self.handles.settings.get_runtime_config();
                    self.decide(Input::Tick);
                }
                () = slot_changes.notified() => {}
                () = clock.sleep_until(wake_at) => self.decide(Input::Tick),
            }
        }
        Ok(ActorExit::Reload)
    }

    fn is_backend_current(&self) -> bool {
        (&self.backend_spec.cwd, &self.backend_spec.agent) == (&self.session.spec.cwd, &self.session.spec.agent)
    }

    fn has_builtin_tools(&self) -> bool {
        let settings = &self.runtime_config.settings;
        settings.tool_server.is_some() && settings.acp.tools.enabled && self.session.spec.backend.as_str() != Acpx::ID
    }

    fn apply_clock_step(&mut self) {
        let Some(clock_step) = self.clock_steps.detect_step() else { return };
        self.committed_at = clock_step.apply(self.committed_at);
        let mut context =
            self.runtime_config.build_context(self.handles.clock.now(), &self.session.spec.backend, &mut self.effects);
        self.session.shift_timers(clock_step, &mut context);
    }

    fn decide(&mut self, input: Input) {
        self.apply_clock_step();
        let mut context =
            self.runtime_config.build_context(self.handles.clock.now(), &self.session.spec.backend, &mut self.effects);
        self.session.handle_input(input, &mut context);
    }

    fn handle_agent_events(&mut self, events: Vec<AgentEvent>) {
        self.dirty_state = match self.dirty_state {
            DirtyState::Clean => DirtyState::Events(events.len()),
            DirtyState::Events(event_count) => DirtyState::Events(event_count + events.len()),
            DirtyState::NewSession => DirtyState::NewSession,
        };
        self.decide(Input::Agent(events));
    }

    pub(super) fn handle_message(&mut self, message: ActorMessage) {
        self.apply_clock_step();
        let pending_reply = match message {
            ActorMessage::Request(request, action, reply_tx) => {
                let mut context = self.runtime_config.build_context(
                    self.handles.clock.now(),
                    &self.session.spec.backend,
                    &mut self.effects,
                );
                (reply_tx, self.session.handle_request(&request, action, &mut context))
            }
            ActorMessage::Reload => {
                self.must_reload = true;
                return;
            }
            ActorMessage::Input(input, reply_tx) => {
                self.decide(input);
                (reply_tx, Ok(Reply::silent()))
            }
        };
        self.pending_replies.push(pending_reply);
        self.effects.commit_now = true;
    }

    fn get_handle(&self) -> Option<String> {
        self.backend.as_ref().map_or_else(|_| self.stored_handle.clone(), |backend| Some(backend.handle()))
    }

    /// Adding or finishing a job is committed immediately, so this acts only on durable state.
    fn start_background_job(&mut self) {
        if self.is_job_abortable && !self.session.is_job_abortable() {
            (self.background_job, self.reserved_agent) = (None, None);
        }
        if self.background_job.is_none() && !self.session.is_home_offline() {
            self.is_job_abortable = self.session.is_job_abortable();
            let (jobs, key) = (&self.handles.jobs, &self.session.key);
            let start_job = |job| Box::pin(jobs.run(key.clone(), job)) as _;
            self.background_job = self.session.get_job_request().map(start_job);
        }
    }

    fn finish_background_job(&mut self, input: Input) {
        let is_warm_worktree_adopted = matches!(
            &input,
            Input::JobFinished(Ok(JobResult::Project(ProjectJobResult::Created(created)))) if created.is_adopted
        );
        self.reserved_agent.take_if(|_| !is_warm_worktree_adopted);
        self.is_job_abortable = false;
        self.decide(input);
    }

    /// Each step of a task is committed immediately, so this acts only on durable state.
    fn start_pull_request_operation(&mut self) {
        match self.session.get_pull_request_operation() {
            Some(operation) if self.pull_request_operation.is_none() => {
                let (key, location) = (self.session.key.clone(), self.session.describe_command_target());
                self.pull_request_operation =
                    Some(Box::pin(self.handles.operations.run(key, location, operation.clone())));
            }
            Some(_) => {}
            None => self.pull_request_operation = None,
        }
    }

    fn start_refetch(&mut self) {
        match self.session.get_refetch_request() {
            Some(request) if self.refetch.is_none() => {
                self.refetch = Some(Box::pin(self.handles.refetcher.refetch_messages(request)));
            }
            Some(_) => {}
            None => self.refetch = None,
        }
    }

    /// Every binding change is committed immediately, so this acts only on durable state.
    fn start_thread_creation(&mut self) {
        match self.session.binding.as_ref().filter(|binding| !binding.is_open()) {
            Some(binding) if self.thread_creation.is_none() => {
                self.thread_creation =
                    Some(Box::pin(self.handles.threads.advance(binding.clone(), self.session.root_message_key())));
            }
            Some(_) => {}
            None => self.thread_creation = None,
        }
    }
}
