//! A harness's directory, config and environment, and its cleanup.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use threadbound_gateway::store::{Sqlite, Tx};

use super::process_filter::ProcessFilter;
use super::sandbox::{MECHANISM_VARIABLE, get_test_mechanism};
use crate::agent::AgentControl;
use crate::platform::Platform;
use crate::postgres::{Database, Server, copy_to_sqlite};
use crate::wait::WAIT_TIMEOUT;

const STORE_PATH: &str = "state/threadbound.db";
const LOG_LINES_ON_FAILURE: usize = 60;

/// The binary with one account on a platform. The default agent is `scripted`.
pub struct Harness<P: Platform> {
    pub platform: Arc<P>,
    pub agent: AgentControl,
    pub(super) binary: PathBuf,
    pub(super) process_filter: ProcessFilter,
    pub(super) env: BTreeMap<String, OsString>,
    pub(super) shell_prelude: Option<String>,
    config: Mutex<Value>,
    gateway: Mutex<Option<Child>>,
    /// `None` for SQLite.
    database: Option<Arc<Database>>,
    _directory: TempDir,
}

impl<P: Platform> Harness<P> {
    /// Does not start the gateway. With `THREADBOUND_TEST_STORE=postgres`, its store is a dedicated database.
    pub fn new(binary: impl Into<PathBuf>, platform: P) -> Self {
        let uses_postgres = std::env::var_os("THREADBOUND_TEST_STORE").is_some_and(|store| store == "postgres");
        Self::with_shared(
            binary.into(),
            Arc::new(platform),
            uses_postgres.then(|| Arc::new(Server::shared().create_database())),
        )
    }

    pub(super) fn with_shared(binary: PathBuf, platform: Arc<P>, database: Option<Arc<Database>>) -> Self {
        let agent_program = binary.with_file_name("examples").join("scripted-agent");
        assert!(
            agent_program.exists(),
            "the scripted agent is not built: run `cargo build --example scripted-agent` first"
        );

        let temp_directory =
            tempfile::Builder::new().prefix("test-").tempdir().expect("a temporary directory can be created");
        let directory = temp_directory.path().canonicalize().expect("the directory exists");
        for name in ["home", "tmp", "work"] {
            fs::create_dir(directory.join(name)).expect("the directory is writable");
        }
        let agent = AgentControl::new(directory.join("agent"));
        let config = json!({
            "acp": {
                "defaultAgent": "scripted",
                "agents": { "scripted": { "command": agent_program, "args": [agent.directory()] } },
                "sandbox": { "writePaths": [agent.directory()] },
                "controlPlane": { "storePath": directory.join(STORE_PATH) },
            },
            "channels": { platform.name(): platform.get_account_config() },
        });
        let env = [
            ("HOME", directory.join("home")),
            ("TMPDIR", directory.join("tmp")),
            ("PATH", "/usr/bin:/bin".into()),
            (MECHANISM_VARIABLE, get_test_mechanism().into()),
        ];
        let harness = Self {
            platform,
            agent,
            env: env.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect(),
            process_filter: ProcessFilter { directory, programs: [binary.clone(), agent_program] },
            binary,
            shell_prelude: None,
            config: Mutex::new(config),
            gateway: Mutex::default(),
            database,
            _directory: temp_directory,
        };
        if let Some(database) = &harness.database {
            harness.configure("acp.controlPlane.store", "postgres").configure("acp.controlPlane.url", database.url());
        }
        harness.write_config();
        harness
    }

    /// Sets a dotted key in the config file, or removes it if `value` is `None`. A gateway reads it when it starts.
    pub fn configure(&self, key: &str, value: impl Serialize) -> &Self {
        *key.split('.').fold(&mut *lock(&self.config), |table, name| &mut table[name]) = json!(value);
        self.write_config();
        self
    }

    /// Configures another scripted agent called `name`, for the gateways started from now on.
    pub fn add_agent(&self, name: &str) -> AgentControl {
        let agent = AgentControl::new(self.agent.directory().join(name));
        let command = lock(&self.config)["acp"]["agents"]["scripted"]["command"].clone();
        self.configure(&format!("acp.agents.{name}"), json!({ "command": command, "args": [agent.directory()] }));
        agent
    }

    /// Sets a variable for the gateways and commands started from now on.
    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }

    /// Confines agents as the binary does by default, unless the tests' switch names a mechanism.
    pub fn enable_sandbox(&mut self) {
        self.env.retain(|name, value| name != MECHANISM_VARIABLE || value != "none");
    }

    /// Sets a line of shell, such as `umask 0`, that runs before each gateway and command from now on.
    pub fn set_shell_prelude(&mut self, line: &str) {
        self.shell_prelude = Some(line.to_owned());
    }

    /// Where the store is, unless `acp.controlPlane.storePath` was changed.
    pub fn store_file(&self) -> PathBuf {
        self.directory().join(STORE_PATH)
    }

    /// Returns the first column of each row. `query` is in SQLite's dialect, regardless of the engine.
    pub fn query_column(&self, query: &str) -> Vec<String> {
        let mut store = match &self.database {
            Some(database) => copy_to_sqlite(&mut *database.connection()),
            None => Sqlite::open_unmigrated(&self.store_file()),
        };
        store.execute_script(&format!("PRAGMA busy_timeout = {}", WAIT_TIMEOUT.as_millis())).unwrap();
        store.query(query, &[]).unwrap().iter_mut().map(|row| row.take().unwrap()).collect()
    }

    pub fn directory(&self) -> &Path {
        &self.process_filter.directory
    }

    pub fn home(&self) -> PathBuf {
        self.directory().join("home")
    }

    /// Where the gateway starts, and so its agents' default cwd and only workspace root.
    pub fn workspace(&self) -> PathBuf {
        self.directory().join("work")
    }

    pub fn config_file(&self) -> PathBuf {
        self.directory().join("threadbound.toml")
    }

    /// Returns all output of the gateways so far.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    pub(super) fn log_file(&self) -> PathBuf {
        self.directory().join("gateway.log")
    }

    pub(super) fn lock_gateway(&self) -> MutexGuard<'_, Option<Child>> {
        lock(&self.gateway)
    }

    /// Kills the gateway, the keepers, the agents and all their descendants, as a power failure would.
    pub fn kill_all_processes(&self) {
        self.process_filter.kill_all();
        if let Some(mut gateway) = self.lock_gateway().take() {
            gateway.kill().and_then(|()| gateway.wait()).ok();
        }
    }

    fn write_config(&self) {
        let text = toml::to_string(&without_nulls(lock(&self.config).clone())).expect("the config can be TOML");
        fs::write(self.config_file(), text).expect("the directory is writable");
    }
}

impl<P: Platform> Drop for Harness<P> {
    fn drop(&mut self) {
        self.kill_all_processes();
        if thread::panicking() {
            let log = self.read_log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "The gateway's log ends:\n{}",
                lines[lines.len().saturating_sub(LOG_LINES_ON_FAILURE)..].join("\n")
            );
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(table) = value else { return value };
    table.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key, without_nulls(value))).collect()
}
