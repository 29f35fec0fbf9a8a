//! A gateway on this machine: an [`Assembly`] with a real store, real keepers and the API.

mod api_routers;
mod assembly;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use threadbound_channels::Channel;
use threadbound_core::chat::conversation::Health;
use threadbound_core::config::{Account, Acp, Config};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AccountId;
use threadbound_core::view::Diagnostic;
use threadbound_runtime::keeper::{self, ProcessLauncher};
use threadbound_runtime::{Acpx, Native, Registry, Runtime, os};
use tokio::sync::{mpsc, watch};

use crate::api::routes::reload::{ReloadResponder, ReloadRoutes};
use crate::api::{CloseSignal, Listeners, Server};
use crate::background::watchdog::Watchdog;
use crate::common::clock::Clock;
use crate::fleet::NodeConfig;
use crate::gateway::api_routers::build_routers;
use crate::session::Shutdown;
use crate::settings::sandbox::start_probe;
use crate::settings::tool_server::ToolServer;
use crate::settings::{ProcessEnvironment, Settings};
use crate::state_dir::engine::{flush_store, get_database_config, start_store};
use crate::state_dir::{StateDir, control_socket};

pub use self::assembly::{Assembly, Dependencies};

pub struct Builder {
    config: Config,
    store_path: PathBuf,
    accounts: Vec<Account>,
    channels: BTreeMap<AccountId, Arc<dyn Channel>>,
    backends: Vec<Arc<dyn Runtime>>,
    demo_agent: Option<(String, Vec<String>)>,
    tool_server: Option<(String, Vec<String>)>,
}

/// The program that embeds one must call [`keeper::run_if_asked`] first thing in `main`.
pub struct Gateway {
    assembly: Assembly,
    server: Server,
    closing: CloseSignal,
    reloads: ReloadRoutes,
    environment: ProcessEnvironment,
    shutdown: Arc<Shutdown>,
    /// Set by the watchdog.
    failure: watch::Receiver<Option<UserError>>,
    _state: Arc<StateDir>,
}

impl Builder {
    /// `account.token` must hold the channel's secret, so that it can be kept from agents and messages.
    pub fn account(mut self, account: Account, channel: Arc<dyn Channel>) -> Self {
        self.channels.insert(account.id.clone(), channel);
        self.accounts.push(account);
        self
    }

    /// Adds a backend beside `native` and `acpx`.
    pub fn backend(mut self, backend: Arc<dyn Runtime>) -> Self {
        self.backends.push(backend);
        self
    }

    /// Offers the agent `demo`, which this command runs. The `threadbound` binary passes [`os::own_program`] and
    /// `demo-agent`.
    pub fn demo_agent(self, program: String, args: Vec<String>) -> Self {
        Self { demo_agent: Some((program, args)), ..self }
    }

    /// Gives every agent the MCP server that this command runs. The `threadbound` binary passes its own path and `mcp`.
    pub fn tool_server(self, program: String, args: Vec<String>) -> Self {
        Self { tool_server: Some((program, args)), ..self }
    }

    pub async fn start(self) -> Result<Gateway, UserError> {
        self.start_with(false).await
    }

    /// Starts a gateway that begins no turn and starts no agent, so that [`Gateway::stop`] can record how turns ended.
    pub async fn start_halted(self) -> Result<Gateway, UserError> {
        self.start_with(true).await
    }

    async fn start_with(self, halted: bool) -> Result<Gateway, UserError> {
        os::raise_nofile_limit();
        os::limit_heap_retention();
        let Self { config, store_path, accounts, channels, backends, demo_agent, tool_server } = self;
        let state = Arc::new(StateDir::lock(&store_path).await?);
        if keeper::is_agent_process(&state.keepers_directory(), std::process::id()) {
            let fix = "Start it from your own shell, or have a service manager restart it.";
            return Err(UserError::new(Code::PolicyRejected, "An agent cannot run its own gateway.", fix));
        }
        let listeners = Listeners::bind(&control_socket(&store_path), &config.gateway, &state).await?;
        let database = get_database_config(&config.acp.control_plane)?;
        let store = start_store(database.as_ref(), &store_path)?;
        let node_config =
            database.map(|address| NodeConfig::from_config(address, &config.acp.control_plane, &state)).transpose()?;
        let socket = state.tools_socket().map_err(startup_error)?;
        let key = state.load_tools_key().map_err(startup_error)?;
        let legacy_secret = state.load_legacy_tools_secret().map_err(startup_error)?;
        let keepers = Arc::new(ProcessLauncher::new(state.keepers_directory()));
        let environment = ProcessEnvironment {
            keeper_launcher: Some(keepers.clone()),
            tool_server: tool_server.map(|(program, args)| ToolServer::new(program, args, socket, key, legacy_secret)),
            demo_agent,
            secrets: listeners.token().into_iter().chain(config.gateway.token).collect(),
            ..ProcessEnvironment::from_current_process(&store_path).map_err(startup_error)?
        };
        os::set_non_dumpable().map_err(startup_error)?;
        let mut registry = Registry::default();
        registry.register(Arc::new(Native::new(keepers.clone())));
        registry.register(Arc::new(Acpx::new(keepers)));
        backends.iter().cloned().for_each(|backend| registry.register(backend));
        start_probe(&config.acp);
        let settings = Settings::new(config.acp, accounts, &environment);
        let dependencies = Dependencies { store, clock: Clock::system(), settings, registry, channels, node_config };
        let assembly = Assembly::start_with(dependencies, halted).await?;
        let Assembly { store, clock, settings, tasks, process_tasks, panic_flag, revocations, .. } = &assembly;
        let Assembly { slots, warm_pool, outbox, .. } = &assembly;
        let shutdown = Arc::new(Shutdown::new(
            store.clone(),
            tasks.clone(),
            settings.clone(),
            slots.clone(),
            warm_pool.clone(),
            outbox.clone(),
            state.keepers_directory(),
            backends,
        ));
        let (closing, reloads) = (CloseSignal::default(), ReloadRoutes::default());
        let routers = build_routers(&assembly, &shutdown, &closing, &reloads);
        let server = Server::start(
            listeners,
            routers,
            store.clone(),
            clock.clone(),
            revocations.clone(),
            process_tasks.clone(),
            closing.clone(),
        )
        .await;
        let watchdog = Watchdog::new(
            store.clone(),
            clock.clone(),
            tasks.clone(),
            panic_flag.clone(),
            server.clone(),
            Arc::downgrade(&state),
            state.get_panic_history_path(),
        );
        let (failure_tx, failure) = watch::channel(None);
        process_tasks.spawn(watchdog.run(failure_tx));
        Ok(Gateway { assembly, server, closing, reloads, environment, shutdown, failure, _state: state })
    }
}

fn startup_error(error: std::io::Error) -> UserError {
    let cause = format!("The gateway cannot start: {error}.");
    UserError::new(
        Code::GatewayUnavailable,
        cause,
        "Start it from an existing directory, and check the system's resource limits.",
    )
}

impl Gateway {
    pub fn builder(config: Config, store_path: PathBuf) -> Builder {
        let (accounts, channels, backends) = Default::default();
        Builder { config, store_path, accounts, channels, backends, demo_agent: None, tool_server: None }
    }

    /// Applies new feature switches, allowlists, limits and agents. Running turns, connections and the store are
    /// unaffected.
    pub fn reload(&self, mut acp: Acp, accounts: Vec<Account>) {
        // The tokens in use stay secret even if the file now has others.
        let current_settings = self.assembly.settings.get();
        let mut environment = self.environment.clone();
        environment.secrets.extend(current_settings.secrets.iter().cloned());
        acp.private_files.extend(current_settings.acp.private_files.iter().cloned());
        self.assembly.reload(Settings::new(acp, accounts, &environment));
    }

    /// Receives the API's requests to reload the config. Without a subscriber, they are refused.
    pub fn subscribe_reload_requests(&self) -> mpsc::Receiver<ReloadResponder> {
        self.reloads.subscribe()
    }

    /// Replaces what the doctor reports about the last reload, such as its failure.
    pub fn set_config_diagnostics(&self, diagnostics: Vec<Diagnostic>) {
        self.assembly.settings.set_config_diagnostics(diagnostics);
    }

    /// Cancels every turn and ends every agent, even if the store is unusable. Sessions resume after the next start.
    /// Fails if a process of an agent is left.
    pub async fn stop(&self) -> Result<(), UserError> {
        let result = self.shutdown.stop_all_agents().await;
        self.detach().await;
        result
    }

    /// Releases all resources. Turns keep running under their keepers until a gateway reattaches or the grace period
    /// expires.
    pub async fn detach(&self) {
        self.server.close().await;
        self.assembly.warm_pool.close().await;
        self.assembly.shut_down().await;
        flush_store(&self.assembly.store).await;
    }

    /// Resolves once a stop request to the API has been answered. Fails if the gateway has shut itself down, as after a
    /// panic: its turns keep running, so drop it and start another.
    pub async fn stopped(&self) -> Result<(), UserError> {
        self.closing.wait_for_close().await;
        self.detach().await;
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Resolves if there is at least one account and all have failed permanently.
    pub async fn wait_for_all_accounts_failed(&self) -> UserError {
        let get_failure_reason =
            |health: &Health| if let Health::Failed(reason) = health { Some(reason.clone()) } else { None };
        let mut healths = self.assembly.accounts.subscribe_healths();
        loop {
            let reasons: Option<Vec<String>> = healths.borrow_and_update().values().map(get_failure_reason).collect();
            match reasons {
                Some(reasons) if !reasons.is_empty() => {
                    // The caller exits, after which a console could not learn the cause.
                    self.assembly.accounts.wait_for_status_polls().await;
                    return UserError::new(
                        Code::InvalidConfig,
                        reasons.join(" "),
                        "Fix the account's config, and start the gateway again.",
                    );
                }
                _ => drop(healths.changed().await),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    async fn start_and_panic(store_path: PathBuf) -> Gateway {
        let gateway = Gateway::builder(Config::default(), store_path).start().await.unwrap();
        let tasks = &gateway.assembly.tasks;
        tasks.spawn(async { panic!("a bug in a task") });
        gateway.assembly.panic_flag.wait_for_panic().await;
        gateway
    }

    #[tokio::test]
    async fn a_panic_in_a_task_shuts_the_gateway_down_but_not_in_a_loop() {
        let directory = tempfile::tempdir().unwrap();
        let store_path = directory.path().join("store");
        for _ in 0..3 {
            let gateway = start_and_panic(store_path.clone()).await;
            let result = tokio::time::timeout(Duration::from_secs(20), gateway.stopped()).await.unwrap();
            assert!(result.unwrap_err().cause.contains("panicked"));
        }
        let gateway = start_and_panic(store_path).await;
        // The watchdog has run by the time that another task has.
        let (sender, receiver) = tokio::sync::oneshot::channel();
        gateway.assembly.tasks.spawn(async { sender.send(()).unwrap() });
        receiver.await.unwrap();
        assert!(gateway.failure.borrow().is_none() && gateway.assembly.panic_flag.get_error().is_some());
    }
}
