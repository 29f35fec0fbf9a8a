//! A pool of pre-started agents, configured by `acp.agents.<id>.warm` and `acp.projects.<id>.warm`.
//!
//! A warm agent is a backend session whose handle is kept in memory instead of in the store. A new session adopts its
//! key and handle, and continues as it would after a restart. Until then no session owns its keeper, so after a crash
//! the next gateway kills it, or its grace period expires.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use derive_new::new;
use threadbound_core::access::roots::CallerKind;
use threadbound_core::agent::capacity::SlotState;
use threadbound_core::agent::{AgentEvent, Output, StartMode, StopMode};
use threadbound_core::command::Mode;
use threadbound_core::config::Project;
use threadbound_core::error::UserError;
use threadbound_core::id::{AgentId, SessionKey};
use threadbound_core::plan::warm::{adopt_directory, can_adopt};
use threadbound_core::request::Principal;
use threadbound_core::session::{SessionSpec, SpawnParams};
use threadbound_core::time::{Timestamp, backoff};
use threadbound_core::workspace::setup::CommandTarget;
use threadbound_runtime::{AgentSpec, Native, Registry, RuntimeSession};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::agent_slots::AgentSlots;
use super::warm_worktrees::WarmWorktrees;
use crate::common::clock::Clock;
use crate::common::notifier::Notifier;
use crate::common::tasks::{Tasks, lock};
use crate::settings::handle::{RuntimeConfig, SettingsHandle};
use crate::settings::sandbox::SessionLocation;

/// An agent reads its credentials, its settings and the repository's state at startup, so an older one is replaced.
const MAX_AGE: Duration = Duration::from_secs(15 * 60);
/// Delays the next warm agent, so that its startup does not slow the first turn of the previous one.
const RESPAWN_DELAY: Duration = Duration::from_secs(2);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_BUFFERED_EVENTS: usize = 1000;

#[derive(new)]
pub(crate) struct WarmPool {
    clock: Clock,
    tasks: Tasks,
    settings: SettingsHandle,
    backends: Registry,
    agent_slots: Arc<AgentSlots>,
    worktrees: WarmWorktrees,
    #[new(default)]
    available: Mutex<BTreeMap<WarmSlot, WarmAgent>>,
    /// The slots that have a maintenance task.
    #[new(default)]
    maintained_slots: Mutex<BTreeSet<WarmSlot>>,
    /// The slots that have a process.
    #[new(default)]
    running_slots: Mutex<BTreeSet<WarmSlot>>,
    #[new(default)]
    is_closed: Mutex<bool>,
    #[new(default)]
    changes: Notifier,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct WarmSlot {
    agent: AgentId,
    cwd: String,
    index: usize,
    /// If set, the agent runs in a worktree of this project, whose directory is `cwd`.
    worktree_project: Option<String>,
}

/// The agent is stopped if this is dropped without [`WarmAgent::confirm_adoption`].
pub(crate) struct WarmAgent {
    pub(crate) key: SessionKey,
    pub(crate) agent: AgentSpec,
    pub(crate) handle: String,
    /// The events that the agent emitted up to the position in `handle`.
    pub(crate) events: Vec<AgentEvent>,
    target: CommandTarget,
    adopted_tx: oneshot::Sender<()>,
}

impl WarmAgent {
    /// Call this once a session has committed the handle.
    pub(crate) fn confirm_adoption(self) {
        let _ = self.adopted_tx.send(());
    }

    fn is_ready(&self) -> bool {
        self.events.iter().any(|event| matches!(event, AgentEvent::Ready { .. }))
    }
}

impl WarmPool {
    /// Prefers a ready agent, but one that is still starting also saves time. The new session gets its key, and its
    /// worktree if it has one.
    pub(crate) fn take(&self, key: &mut SessionKey, params: &mut SpawnParams) -> Option<WarmAgent> {
        let mut available = lock(&self.available);
        let slot = available
            .iter()
            .filter(|(_, warm_agent)| {
                params.spec.backend.as_str() == Native::ID
                    && params.delegation.is_none()
                    && can_adopt(params, &warm_agent.target)
            })
            .max_by_key(|(_, warm_agent)| warm_agent.is_ready())?
            .0
            .clone();
        let warm_agent = available.remove(&slot)?;
        adopt_directory(params, key, &warm_agent.key, &warm_agent.target);
        key.clone_from(&warm_agent.key);
        Some(warm_agent)
    }

    /// Call this after all tasks were aborted. The next sweep kills the keepers.
    pub(crate) fn clear(&self) {
        lock(&self.available).clear();
        lock(&self.maintained_slots).clear();
        lock(&self.running_slots).clear();
        self.worktrees.release_all();
    }

    /// Stops every warm agent and starts no more. One that exceeds [`SHUTDOWN_TIMEOUT`] is left to its keeper.
    pub(crate) async fn close(&self) {
        let (mut changes, deadline) = (self.changes.subscribe(), Instant::now() + SHUTDOWN_TIMEOUT);
        *lock(&self.is_closed) = true;
        self.changes.notify();
        while !lock(&self.running_slots).is_empty() && timeout_at(deadline, changes.notified()).await.is_ok() {}
    }

    /// At startup and after each reload, spawns a maintenance task for each slot that has none.
    pub(crate) async fn maintain(self: Arc<Self>) {
        let mut reloads = self.settings.subscribe();
        loop {
            for slot in list_slots(self.settings.get_runtime_config()).await {
                if lock(&self.maintained_slots).insert(slot.clone()) {
                    self.tasks.spawn(self.clone().maintain_slot(slot));
                }
            }
            self.worktrees.remove_surplus().await;
            reloads.notified().await;
        }
    }

    async fn maintain_slot(self: Arc<Self>, slot: WarmSlot) {
        let mut failures = 0;
        loop {
            let mut reloads = self.settings.subscribe();
            let runtime_config = self.settings.get_runtime_config();
            if !list_slots(runtime_config.clone()).await.contains(&slot) {
                self.worktrees.remove_surplus().await;
                let mut maintained_slots = lock(&self.maintained_slots);
                // A reload during the check may have brought the slot back, and found this task still registered.
                if Arc::ptr_eq(&runtime_config.settings, &self.settings.get()) {
                    maintained_slots.remove(&slot);
                    return;
                }
                continue;
            }
            match self.run_agent(&slot).await {
                Ok(()) => failures = 0,
                Err(reason) => {
                    tracing::warn!(agent = %slot.agent, cwd = slot.cwd, "a warm agent failed: {reason}");
                    failures += 1;
                }
            }
            let _ = timeout(backoff(failures + 1, RESPAWN_DELAY, MAX_AGE), reloads.notified()).await;
        }
    }

    /// Returns when the slot's agent has been adopted or stopped.
    async fn run_agent(&self, slot: &WarmSlot) -> Result<(), String> {
        let new_key = SessionKey::derive(&format!("spare {slot:?}"), self.clock.now());
        let keeper_name = format!("spare-{new_key}").into();
        let Some(project) = &slot.worktree_project else {
            let target =
                CommandTarget { agent: slot.agent.clone(), cwd: slot.cwd.clone(), worktree: None, project: None };
            return WarmAgentTask { pool: self, slot, key: new_key, keeper_name, target }.run().await;
        };
        let key = self.worktrees.claim(project, new_key).await;
        let result = match self.worktrees.prepare(&key, project, &slot.cwd, &slot.agent).await {
            Ok(target) => WarmAgentTask { pool: self, slot, key: key.clone(), keeper_name, target }.run().await,
            Err(error) => Err(error.cause),
        };
        self.worktrees.release(&key);
        result
    }
}

async fn list_slots(runtime_config: RuntimeConfig) -> BTreeSet<WarmSlot> {
    if runtime_config.settings.acp.projects.values().any(|project| project.warm > 0) {
        runtime_config.settings.initialize_clones().await;
    }
    runtime_config.settings.clone().check_paths(move |_| compute_slots(&runtime_config)).await
}

/// An agent's own slots are in the default directory, and in each project that names it and uses no worktrees.
fn compute_slots(RuntimeConfig { settings, halted }: &RuntimeConfig) -> BTreeSet<WarmSlot> {
    let acp = &settings.acp;
    let (mut slots, is_enabled) = (BTreeSet::new(), acp.enabled && acp.backend.as_str() == Native::ID && !halted);
    for (id, agent) in acp.agents.iter().filter(|(_, agent)| agent.warm > 0 && is_enabled) {
        let uses_agent = |project: &&Project| project.agent.as_ref() == Some(id) && !project.worktree;
        let directories =
            acp.projects.values().filter(uses_agent).map(|project| Some(project.cwd.as_path())).chain([None]);
        for cwd in
            directories.filter_map(|directory| settings.workspace.resolve(directory, None, CallerKind::Platform).ok())
        {
            let indices = 0..agent.warm.min(acp.max_concurrent_sessions.get());
            slots.extend(indices.map(|index| WarmSlot {
                agent: id.clone(),
                cwd: cwd.clone(),
                index,
                worktree_project: None,
            }));
        }
    }
    for (name, project) in acp.projects.iter().filter(|(_, project)| project.warm > 0 && is_enabled) {
        let agent = settings.catalog.resolve(project.agent.as_ref().map(AgentId::as_str));
        let cwd = settings.workspace.resolve(Some(&project.cwd), None, CallerKind::Platform);
        let (Ok(agent), Ok(cwd)) = (agent, cwd) else { continue };
        let slot =
            WarmSlot { agent: agent.id, cwd, index: 0, worktree_project: project.worktree.then(|| name.clone()) };
        slots.extend(
            (0..project.warm.min(acp.max_concurrent_sessions.get())).map(|index| WarmSlot { index, ..slot.clone() }),
        );
    }
    slots
}

/// Manages one warm agent, from its start until it is adopted or has exited.
struct WarmAgentTask<'a> {
    pool: &'a WarmPool,
    slot: &'a WarmSlot,
    key: SessionKey,
    /// It differs from `key`, in case the session that takes that key starts its own agent instead.
    keeper_name: SessionKey,
    target: CommandTarget,
}

impl WarmAgentTask<'_> {
    async fn run(&self) -> Result<(), String> {
        let warm_pool @ WarmPool { settings, agent_slots, .. } = self.pool;
        while !agent_slots.has_free_slot(&self.key, None, &settings.get()) {
            sleep(RESPAWN_DELAY).await;
        }
        let Some(agent) = self.resolve_agent().await.map_err(|error| error.cause)? else { return Ok(()) };
        let mut session = self.open_session().map_err(|error| error.cause)?;
        // The oldest possible idle timestamp makes it the first to be evicted.
        agent_slots.set_state(&self.key, None, Some(SlotState::Idle(Timestamp::default())));
        session.start(&agent, StartMode::Resume);
        let (adopted_tx, mut adopted_rx) = oneshot::channel();
        let warm_agent = WarmAgent {
            key: self.key.clone(),
            agent: agent.clone(),
            handle: session.handle(),
            events: Vec::new(),
            target: self.target.clone(),
            adopted_tx,
        };
        lock(&warm_pool.available).insert(self.slot.clone(), warm_agent);
        lock(&warm_pool.running_slots).insert(self.slot.clone());

        let (is_adopted, outcome) = tokio::select! {
            biased;
            adoption = &mut adopted_rx => (Some(adoption.is_ok()), Ok(())),
            outcome = self.monitor_agent(&mut *session, &agent) => (None, outcome),
        };
        let is_unclaimed = lock(&warm_pool.available).remove(self.slot).is_some();
        let is_adopted = match is_adopted {
            Some(is_adopted) => is_adopted,
            None => adopted_rx.await.is_ok(),
        };
        if !is_adopted && !matches!(outcome, Err(WarmAgentError::Exited(_))) {
            stop_agent(&mut *session, agent.stop_timeout * 2).await;
        }
        // If a session took the agent, that session releases the agent slot.
        if is_unclaimed {
            session.committed();
            agent_slots.set_state(&self.key, None, None);
        }
        lock(&warm_pool.running_slots).remove(self.slot);
        warm_pool.changes.notify();
        outcome.map_err(|(WarmAgentError::Exited(reason) | WarmAgentError::Unusable(reason))| reason)
    }

    /// Resolves the agent from the current settings. Returns `None` if this slot is no longer needed.
    async fn resolve_agent(&self) -> Result<Option<AgentSpec>, UserError> {
        let (registry, runtime_config) = (self.pool.backends.clone(), self.pool.settings.get_runtime_config());
        let (slot, key, location) = (self.slot.clone(), self.key.clone(), SessionLocation::from_target(&self.target));
        let settings = runtime_config.settings.clone();
        let agent = settings.check_paths(move |settings| {
            let backend = &settings.acp.backend;
            let resolve = || settings.resolve_agent_with_tools(&registry, backend, &slot.agent, &key, &location);
            compute_slots(&runtime_config).contains(&slot).then(resolve)
        });
        agent.await.filter(|_| !*lock(&self.pool.is_closed)).transpose()
    }

    fn open_session(&self) -> Result<Box<dyn RuntimeSession>, UserError> {
        let spec = SessionSpec {
            agent: self.slot.agent.clone(),
            backend: Native::ID.into(),
            mode: Mode::Persistent,
            cwd: self.target.cwd.clone(),
            label: None,
            owner: Principal::operator().id(),
            account: None,
        };
        let backend = self.pool.backends.require(&spec.backend)?;
        backend.ensure_session(&self.keeper_name, &spec, None)
    }

    /// Returns when the warm agent has been taken by a session, or must be stopped.
    async fn monitor_agent(&self, session: &mut dyn RuntimeSession, agent: &AgentSpec) -> Result<(), WarmAgentError> {
        let warm_pool @ WarmPool { settings, agent_slots, .. } = self.pool;
        let (mut reloads, mut slot_changes) = (settings.subscribe(), agent_slots.subscribe());
        let (mut pool_changes, started_at, mut is_ready) = (warm_pool.changes.subscribe(), Instant::now(), false);
        let startup_timeout = Duration::from_millis(settings.get().acp.runtime.startup_timeout_ms.get());
        session.committed();
        while !agent_slots.is_evicting(&self.key)
            && self.resolve_agent().await.is_ok_and(|current_agent| current_agent.as_ref() == Some(agent))
        {
            let events = tokio::select! {
                biased;
                events = session.stream() => events,
                () = reloads.notified() => continue,
                () = slot_changes.notified() => continue,
                () = pool_changes.notified() => continue,
                () = sleep_until(started_at + MAX_AGE), if is_ready => break,
                () = sleep_until(started_at + startup_timeout), if !is_ready => return Err(WarmAgentError::Unusable("it exceeded `acp.runtime.startupTimeoutMs`".into())),
            };
            let mut available = lock(&warm_pool.available);
            let Some(warm_agent) = available.get_mut(self.slot) else { break };
            for event in events {
                match event {
                    AgentEvent::Gone(agent_exit) => {
                        return Err(WarmAgentError::Exited(format!("it {}", agent_exit.description)));
                    }
                    AgentEvent::StartFailed(failure) => return Err(WarmAgentError::Unusable(failure.error.cause)),
                    AgentEvent::CaughtUp | AgentEvent::Disconnected | AgentEvent::Output(Output::Hidden) => {}
                    _ if warm_agent.events.len() == MAX_BUFFERED_EVENTS => {
                        return Err(WarmAgentError::Unusable(format!(
                            "it sent more than {MAX_BUFFERED_EVENTS} events without a prompt"
                        )));
                    }
                    event => warm_agent.events.push(event),
                }
            }
            warm_agent.handle = session.handle();
            if warm_agent.is_ready() && !std::mem::replace(&mut is_ready, true) {
                tracing::info!(session = %self.key, agent = %self.slot.agent, cwd = self.slot.cwd, "warm agent ready");
            }
            session.committed();
        }
        Ok(())
    }
}

enum WarmAgentError {
    Exited(String),
    Unusable(String),
}

async fn stop_agent(session: &mut dyn RuntimeSession, stop_timeout: Duration) {
    for stop_mode in [StopMode::Graceful, StopMode::Kill] {
        session.close(stop_mode);
        let exited = async {
            session.committed();
            while !session.stream().await.iter().any(|event| matches!(event, AgentEvent::Gone(_))) {
                session.committed();
            }
        };
        if timeout(stop_timeout, exited).await.is_ok() {
            break;
        }
    }
    session.committed();
}
