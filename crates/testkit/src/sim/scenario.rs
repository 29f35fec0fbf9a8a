//! The scenario that runs for one seed.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use threadbound_gateway::channels::Channel;
use threadbound_gateway::core::config::{self, Acp};
use threadbound_gateway::core::id::AccountId;
use threadbound_gateway::runtime::{Native, Registry};
use threadbound_gateway::store::admin::invariants;
use threadbound_gateway::{Assembly, Clock, Dependencies, ProcessEnvironment, Settings};

use super::account::Account;
use super::checker;
use super::disk::{Disk, SharedEngine};
use super::environment::{GatewayRun, SimEnvironment};
use super::forge::{ForgeClient, ForgeState};
use super::keepers::{Machine, SimLauncher};
use super::platform::{Guarantees, OWNER, Platform};
use super::workload::{MAX_SESSION_TIMEOUT, Workload};

/// Longer than every backoff, timeout and grace period.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3000);

/// The result of one seed. Equal seeds give equal reports.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub guarantees: Guarantees,
    pub crashes: u64,
    pub prompts: usize,
    pub completed: usize,
    /// Messages that carry the overflow of an answer.
    pub file_count: usize,
    /// Control messages that overtook a backlog.
    pub promoted_count: usize,
    pub transcript: String,
}

pub(super) struct Simulation {
    env: Arc<SimEnvironment>,
    pub(super) disk: Arc<Disk>,
    pub(super) platform: Arc<Platform>,
    pub(super) machine: Arc<Machine>,
    acp: Acp,
    forge: Option<Arc<Mutex<ForgeState>>>,
    gateway: Mutex<Arc<GatewayRun>>,
    pub(super) crashes: AtomicU64,
}

pub(super) async fn run_scenario(engine: SharedEngine, seed: u64, trace: bool) -> Result<Report, String> {
    let env = SimEnvironment::new(seed, trace);
    let acp = generate_config(&env);
    let simulation = Simulation::start(engine, env.clone(), acp, None);
    env.set_faults_enabled(true);
    let mut workload = Workload::new(simulation.platform.clone());
    for _ in 0..env.pick_number(6..=22) {
        env.sleep_random([0..=20, 100..=1500, 1500..=6000][env.pick_number(0..=2) as usize].clone()).await;
        simulation.run_random_event(&mut workload);
    }
    env.sleep_random(0..=8000).await;

    env.log_event("calm");
    env.set_faults_enabled(false);
    simulation.wait_until_settled(&workload).await?;
    tokio::time::sleep(MAX_SESSION_TIMEOUT).await;
    checker::check_timeouts(&simulation.disk, &simulation.platform)?;
    let threads = simulation.platform.list_usable_threads();
    threads.iter().for_each(|thread| workload.send_text(thread, "/acp close"));
    simulation.wait_until_settled(&workload).await?;

    simulation.check_invariants();
    env.get_first_violation().map_or(Ok(()), Err)?;
    let completed = checker::check_all(&simulation.disk, &simulation.platform, &simulation.machine, &workload.prompts)?;
    let state = simulation.platform.lock_state();
    let transcript = state.posts.iter().map(|post| format!("{}: {}\n", post.conversation, post.content.text)).collect();
    Ok(Report {
        guarantees: simulation.platform.guarantees,
        crashes: simulation.crashes.load(Ordering::Relaxed),
        prompts: workload.prompts.len(),
        completed,
        file_count: state.posts.iter().filter(|post| post.content.file.is_some()).count(),
        promoted_count: checker::count_promoted(&simulation.disk),
        transcript,
    })
}

pub(super) fn generate_config(env: &SimEnvironment) -> Acp {
    let mut acp = Acp { default_agent: Some("sim".into()), default_cwd: Some("/".into()), ..Acp::default() };
    acp.agents.insert("sim".into(), config::Agent { command: Some("/bin/sh".into()), ..config::Agent::default() });
    acp.max_concurrent_sessions = NonZeroUsize::new([1, 2, 20, 20][env.pick_number(0..=3) as usize]).unwrap();
    // Simulated agents are not processes.
    acp.sandbox.enabled = false;
    acp.control_plane.recovery.eager_actors = env.roll_percent(30);
    acp.control_plane.checkpoint.flush_every_ms = [0, 20, 2000][env.pick_number(0..=2) as usize];
    acp
}

impl Simulation {
    pub(super) fn start(
        engine: SharedEngine,
        env: Arc<SimEnvironment>,
        acp: Acp,
        forge: Option<Arc<Mutex<ForgeState>>>,
    ) -> Arc<Self> {
        let simulation = Arc::new(Self {
            disk: Disk::new(engine),
            platform: Platform::new(env.clone()),
            machine: Machine::new(env.clone(), acp.max_concurrent_sessions.get()),
            acp,
            forge,
            gateway: Mutex::new(GatewayRun::new(env.clone())),
            crashes: AtomicU64::new(0),
            env: env.clone(),
        });
        tokio::spawn(simulation.clone().keep_gateway_running());
        simulation
    }

    pub(super) fn kill_gateway(&self, point: &str) {
        self.gateway.lock().unwrap().kill(point);
    }

    async fn keep_gateway_running(self: Arc<Self>) {
        loop {
            let gateway = GatewayRun::new(self.env.clone());
            *self.gateway.lock().unwrap() = gateway.clone();
            self.env.log_event("boot");
            let core = Assembly::start(self.build_dependencies(&gateway)).await;
            if let Err(error) =
                core.as_ref().map(drop).or_else(|error| if gateway.is_dead() { Ok(()) } else { Err(error) })
            {
                self.env.record_violation(format!("the gateway did not start: {error}"));
            }
            gateway.wait_until_killed().await;
            drop(core);
            self.crashes.fetch_add(1, Ordering::Relaxed);
            self.check_invariants();
            // Usually a quick restart; sometimes longer than the deduplication window or the keepers' grace period.
            let outage_ms = match self.env.pick_number(1..=20) {
                1 => 290_000..=400_000,
                2..=4 => 50_000..=130_000,
                _ => 0..=2000,
            };
            self.env.sleep_random(outage_ms).await;
        }
    }

    fn build_dependencies(&self, gateway: &Arc<GatewayRun>) -> Dependencies {
        let account = AccountId::from("sim");
        let allowed = config::Account { allow_from: vec![OWNER.into()], ..config::Account::new(account.clone()) };
        let channel: Arc<dyn Channel> = Arc::new(Account { platform: self.platform.clone(), gateway: gateway.clone() });
        let mut registry = Registry::default();
        registry.register(Arc::new(Native::new(Arc::new(SimLauncher {
            machine: self.machine.clone(),
            gateway: gateway.clone(),
        }))));
        let env = self.env.clone();
        let mut settings =
            Settings::new(self.acp.clone(), vec![allowed], &ProcessEnvironment::default()).with_inline_path_checks();
        if let Some(state) = &self.forge {
            let client = ForgeClient::new(state.clone(), self.machine.clone(), gateway.clone());
            settings = settings.with_forge(client.clone()).with_branches(client);
        }
        Dependencies {
            node_config: None,
            store: self.disk.open_store(gateway),
            clock: Clock::new(move || env.now()),
            settings,
            registry,
            channels: BTreeMap::from([(account, channel)]),
        }
    }

    pub(super) fn check_invariants(&self) {
        for violation in invariants::check(&mut *self.disk.lock_engine()).unwrap() {
            self.env.record_violation(format!("{violation:?}"));
        }
    }

    fn run_random_event(self: &Arc<Self>, workload: &mut Workload) {
        match self.env.pick_number(1..=100) {
            1..=5 => self.kill_gateway("at random"),
            6..=7 => {
                self.kill_gateway("by a reboot");
                self.machine.reboot();
            }
            8..=10 => drop(tokio::spawn(self.clone().fill_disk())),
            _ => workload.run_random_action(),
        }
    }

    pub(super) async fn fill_disk(self: Arc<Self>) {
        self.env.log_event("disk full");
        self.disk.set_full(true);
        self.env.sleep_random(100..=15_000).await;
        self.disk.set_full(false);
    }

    /// Resolves approvals until no unfinished work remains.
    pub(super) async fn wait_until_settled(&self, workload: &Workload) -> Result<(), String> {
        let deadline = self.env.now() + SETTLE_TIMEOUT;
        loop {
            tokio::time::sleep(Duration::from_secs(12)).await;
            match checker::find_unfinished_work(&self.disk, &self.platform) {
                None if !self.gateway.lock().unwrap().is_dead() => return Ok(()),
                Some(unfinished) if self.env.now() > deadline => return Err(format!("it never settled: {unfinished}")),
                _ => workload.click_buttons(false),
            }
        }
    }
}
