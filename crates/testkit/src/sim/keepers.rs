//! Simulated keepers that implement the real contract without processes: they deduplicate input with the production
//! `FrameDeduplicator`, spool output, exit after their grace period, and are lost in a reboot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use threadbound_gateway::core::network::{Endpoint, ProxyPolicy};
use threadbound_gateway::runtime::keeper::{
    ExitInfo, ExitReason, FrameDeduplicator, Incarnation, KeeperConnection, KeeperEvent, KeeperLauncher, KeeperRequest,
    Launch,
};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

use super::agent::{Agent, AgentLog};
use super::environment::{GatewayRun, SimEnvironment};

pub(super) struct Machine {
    env: Arc<SimEnvironment>,
    pub(super) agent_log: Arc<Mutex<AgentLog>>,
    keepers: Mutex<BTreeMap<Incarnation, Arc<Keeper>>>,
    /// The sessions whose agent exited without a stop request from the gateway.
    pub(super) crashed_sessions: Mutex<BTreeSet<String>>,
    max_agents: usize,
}

struct Keeper {
    session: String,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    agent: Agent,
    deduplicator: FrameDeduplicator,
    proxy_policy: ProxyPolicy,
    written: u64,
    stop_at: Option<Instant>,
    exit: Option<ExitInfo>,
    /// The newest attachment evicts the others.
    attachment: u64,
    detached_at: Option<Instant>,
}

impl State {
    fn apply_proxy_policy(&mut self) {
        self.agent.apply_proxy_policy(&self.proxy_policy);
    }
}

impl Machine {
    pub(super) fn new(env: Arc<SimEnvironment>, max_agents: usize) -> Arc<Self> {
        let (agent_log, keepers, crashed_sessions) = Default::default();
        Arc::new(Self { env, agent_log, keepers, crashed_sessions, max_agents })
    }

    pub(super) fn list_incarnations(&self) -> Vec<Incarnation> {
        self.keepers.lock().unwrap().keys().cloned().collect()
    }

    /// Spools are not synced, so a reboot keeps an arbitrary prefix of each.
    pub(super) fn reboot(&self) {
        for keeper in self.keepers.lock().unwrap().values() {
            let mut state = keeper.state.lock().unwrap();
            let kept_length = state.agent.stdout.len().saturating_sub(self.env.pick_number(0..=800) as usize);
            state.agent.stdout.truncate(kept_length);
            state.exit = None;
            self.end_agent(keeper, &mut state, ExitReason::KeeperLost);
        }
    }

    fn end_agent(&self, keeper: &Keeper, state: &mut State, cause: ExitReason) {
        if state.exit.is_none() {
            self.env.log_event(format_args!("agent of {} ends: {cause:?}", keeper.session));
            if cause != ExitReason::Stopped {
                self.crashed_sessions.lock().unwrap().insert(keeper.session.clone());
            }
            let written = (cause != ExitReason::KeeperLost).then_some(state.written);
            state.exit = Some(ExitInfo { reason: cause, stderr: String::new(), last_written_frame: written });
            keeper.changed.notify_waiters();
        }
    }

    fn launch(self: &Arc<Self>, incarnation: &Incarnation, grace: Duration) {
        let session = incarnation.0.rsplit_once('-').unwrap().0.to_owned();
        let mut keepers = self.keepers.lock().unwrap();
        let alive: Vec<_> = keepers.values().filter(|keeper| keeper.state.lock().unwrap().exit.is_none()).collect();
        if alive.iter().any(|keeper| keeper.session == session) || alive.len() >= self.max_agents {
            self.env.record_violation(format!("{} was launched beside {} live agent(s)", incarnation.0, alive.len()));
        }
        self.env.log_event(format_args!("launch {}", incarnation.0));
        let state = State {
            agent: Agent::new(self.agent_log.clone()),
            deduplicator: FrameDeduplicator::default(),
            proxy_policy: ProxyPolicy::default(),
            written: 0,
            stop_at: None,
            exit: None,
            attachment: 0,
            detached_at: Some(Instant::now()),
        };
        let keeper = Arc::new(Keeper { session, state: Mutex::new(state), changed: Notify::new() });
        keepers.insert(incarnation.clone(), keeper.clone());
        tokio::spawn(self.clone().run_keeper(keeper, grace));
    }

    async fn run_keeper(self: Arc<Self>, keeper: Arc<Keeper>, grace: Duration) {
        let mut step_at = None;
        loop {
            let changed = keeper.changed.notified();
            let wake_at = {
                let (mut state, now) = (keeper.state.lock().unwrap(), Instant::now());
                if state.exit.is_none() && step_at.take_if(|deadline| *deadline <= now).is_some() {
                    state.agent.run_step();
                    state.apply_proxy_policy();
                    keeper.changed.notify_waiters();
                }
                let grace_deadline = state.detached_at.map(|since| since + grace);
                let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
                let exit_conditions = [
                    (state.agent.crashed, ExitReason::Exited(3)),
                    (is_due(state.stop_at), ExitReason::Stopped),
                    (is_due(grace_deadline), ExitReason::GraceExpired),
                ];
                exit_conditions
                    .into_iter()
                    .filter(|(due, _)| *due)
                    .for_each(|(_, cause)| self.end_agent(&keeper, &mut state, cause));
                if state.exit.is_some() {
                    return;
                }
                step_at = step_at.or_else(|| {
                    Some(now + Duration::from_millis(self.env.pick_number(0..=state.agent.get_max_step_delay_ms()?)))
                });
                [step_at, state.stop_at, grace_deadline].into_iter().flatten().min()
            };
            match wake_at {
                Some(deadline) => drop(tokio::time::timeout_at(deadline, changed).await),
                None => changed.await,
            }
        }
    }

    fn handle_request(&self, keeper: &Keeper, request: KeeperRequest) {
        let mut state = keeper.state.lock().unwrap();
        match request {
            KeeperRequest::Frame { number, bytes } => {
                if state.deduplicator.accept_frame(number) && state.exit.is_none() && state.stop_at.is_none() {
                    self.env.log_event(format_args!(
                        "frame {number} to {}: {}",
                        keeper.session,
                        String::from_utf8_lossy(&bytes).trim()
                    ));
                    state.written = number;
                    state.agent.receive(&bytes);
                }
            }
            KeeperRequest::Ack(_) => {}
            KeeperRequest::SetHostRules(rules) => {
                state.proxy_policy.rules = rules;
                state.apply_proxy_policy();
            }
            KeeperRequest::Stop => {
                state.stop_at.get_or_insert(Instant::now() + Duration::from_millis(self.env.pick_number(1..=3000)));
            }
            KeeperRequest::Kill => self.end_agent(keeper, &mut state, ExitReason::KeeperLost),
        }
        keeper.changed.notify_waiters();
    }
}

/// One gateway process's access to the machine's keepers.
pub(super) struct SimLauncher {
    pub(super) machine: Arc<Machine>,
    pub(super) gateway: Arc<GatewayRun>,
}

struct Attachment {
    machine: Arc<Machine>,
    gateway: Arc<GatewayRun>,
    keeper: Arc<Keeper>,
    events: mpsc::Sender<KeeperEvent>,
    position: usize,
    reported_hosts: Option<Vec<Endpoint>>,
}

impl Attachment {
    async fn relay(mut self, mut requests: mpsc::UnboundedReceiver<KeeperRequest>) {
        let (keeper, env) = (self.keeper.clone(), self.gateway.env.clone());
        let (number, mut backlog) = {
            let mut state = keeper.state.lock().unwrap();
            (state.attachment, state.detached_at) = (state.attachment + 1, None);
            (state.attachment, state.exit.is_none().then_some(state.agent.stdout.len()))
        };
        while !self.gateway.is_dead() && keeper.state.lock().unwrap().attachment == number {
            let changed = keeper.changed.notified();
            if let Ok(request) = requests.try_recv() {
                self.send_request(request);
            } else if let Some(event) = self.next_event(&mut backlog) {
                let is_last = matches!(event, KeeperEvent::Exit(_));
                let is_broken = env.should_inject_fault() && env.roll_percent(5);
                if is_broken || self.events.send(event).await.is_err() || is_last {
                    break;
                }
            } else {
                tokio::select! {
                    biased;
                    request = requests.recv() => match request {
                        Some(request) => self.send_request(request),
                        None => break,
                    },
                    () = changed => {}
                }
            }
        }
        let mut state = keeper.state.lock().unwrap();
        if state.attachment == number {
            state.detached_at = Some(Instant::now());
            keeper.changed.notify_waiters();
        }
    }

    fn send_request(&self, request: KeeperRequest) {
        if self.gateway.pass_crash_point("before a keeper write") {
            self.machine.handle_request(&self.keeper, request);
            self.gateway.pass_crash_point("after a keeper write");
        }
    }

    fn next_event(&mut self, backlog: &mut Option<usize>) -> Option<KeeperEvent> {
        let (state, env) = (self.keeper.state.lock().unwrap(), &self.gateway.env);
        let unread = state.agent.stdout.get(self.position..).unwrap_or_default();
        let waiting_hosts = state.agent.list_waiting_hosts();
        if state.exit.is_none() && self.reported_hosts.as_ref() != Some(&waiting_hosts) {
            self.reported_hosts = Some(waiting_hosts.clone());
            Some(KeeperEvent::WaitingHosts(waiting_hosts))
        } else if backlog.take_if(|end| *end <= self.position).is_some() {
            Some(KeeperEvent::CaughtUp)
        } else if unread.is_empty() {
            state.exit.clone().map(KeeperEvent::Exit)
        } else {
            let length =
                if env.roll_percent(20) { env.pick_number(1..=unread.len() as u64) as usize } else { unread.len() };
            self.position += length;
            Some(KeeperEvent::Output {
                bytes: unread[..length].to_vec(),
                last_accepted_frame: state.deduplicator.last_accepted_frame(),
            })
        }
    }
}

#[async_trait]
impl KeeperLauncher for SimLauncher {
    fn open_connection(&self, incarnation: &Incarnation, launch: Option<Launch>, offset: u64) -> KeeperConnection {
        let ((requests, request_receiver), (event_sender, events)) = (mpsc::unbounded_channel(), mpsc::channel(4));
        let keeper = || self.machine.keepers.lock().unwrap().get(incarnation).cloned();
        if let Some(launch) = launch.filter(|_| keeper().is_none() && self.gateway.pass_crash_point("before a launch"))
        {
            self.machine.launch(incarnation, launch.grace_period);
        }
        match keeper() {
            _ if !self.gateway.pass_crash_point("before an attach") => {}
            Some(keeper) => {
                let (machine, gateway) = (self.machine.clone(), self.gateway.clone());
                tokio::spawn(
                    Attachment {
                        machine,
                        gateway,
                        keeper,
                        events: event_sender,
                        position: offset as usize,
                        reported_hosts: None,
                    }
                    .relay(request_receiver),
                );
            }
            None => drop(event_sender.try_send(KeeperEvent::Exit(ExitInfo {
                reason: ExitReason::KeeperLost,
                stderr: String::new(),
                last_written_frame: None,
            }))),
        }
        KeeperConnection { requests, events }
    }

    fn list_incarnations(&self) -> Vec<Incarnation> {
        self.machine.list_incarnations()
    }

    async fn discard_incarnation(&self, incarnation: &Incarnation) {
        if self.gateway.pass_crash_point("before a discard")
            && let Some(keeper) = self.machine.keepers.lock().unwrap().remove(incarnation)
        {
            self.machine.end_agent(&keeper, &mut keeper.state.lock().unwrap(), ExitReason::Stopped);
        }
    }
}
