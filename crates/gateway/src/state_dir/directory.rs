//! The state directory of a running gateway: its lock, and the secrets and ids that it holds.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use threadbound_core::config::Secret;
use threadbound_core::error::{Code, UserError};

use super::files::{
    create_private_directory, generate_random_hex, get_agents_directory, get_keepers_directory, get_state_directory,
    open_private_file, store_open_error,
};
use super::lock::StoreLock;
use crate::common::tasks::lock;

/// How often a gateway checks that its state directory and its sockets exist, and recreates them if not.
pub const REPAIR_INTERVAL: Duration = Duration::from_secs(1);
/// A killed gateway holds its lock until the OS has finished terminating it.
const MAX_LOCK_ATTEMPTS: u32 = 100;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Held for as long as this is the store's gateway.
pub struct StateDir {
    directory: PathBuf,
    store_lock: Mutex<StoreLock>,
    /// The secrets and ids that are in use, by file, so that a repair can write them again.
    values: Mutex<BTreeMap<PathBuf, String>>,
}

pub(crate) enum RepairError {
    /// Another gateway took the lock while the store's directory was missing.
    LockLost,
    Io(io::Error),
}

impl From<io::Error> for RepairError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Whether a gateway, or a command that excludes one, holds the store's lock.
pub fn is_store_locked(store_path: &Path) -> bool {
    StoreLock::is_held(&get_state_directory(store_path))
}

impl StateDir {
    pub async fn lock(store_path: &Path) -> Result<Self, UserError> {
        let directory = get_state_directory(store_path);
        for _ in 0..MAX_LOCK_ATTEMPTS {
            match StoreLock::try_acquire(&directory).map_err(|error| store_open_error(store_path, &error))? {
                Some(store_lock) => {
                    return Ok(Self { directory, store_lock: store_lock.into(), values: Mutex::default() });
                }
                None => tokio::time::sleep(LOCK_RETRY_DELAY).await,
            }
        }
        Err(UserError::new(
            Code::GatewayUnavailable,
            format!("Another gateway is running on the store at `{}`.", store_path.display()),
            "Stop it with `threadbound stop`, or give this gateway its own `acp.controlPlane.storePath`.",
        ))
    }

    /// Recreates whatever was deleted of the directory, its lock file and its secrets.
    pub(crate) fn repair(&self) -> Result<(), RepairError> {
        let mut store_lock = lock(&self.store_lock);
        if !store_lock.is_file_intact(&self.directory) {
            *store_lock = store_lock.try_renew(&self.directory)?.ok_or(RepairError::LockLost)?;
            tracing::warn!(directory = %self.directory.display(), "the state directory was deleted, and is recreated");
            for (path, value) in lock(&self.values).iter() {
                read_or_create(path, || Ok(value.clone()))?;
            }
            // Agents' processes are recognized only while this exists.
            create_private_directory(&self.keepers_directory())?;
        }
        Ok(())
    }

    pub fn keepers_directory(&self) -> PathBuf {
        get_keepers_directory(&self.directory)
    }

    /// Holds the times of the latest exits that a panic caused.
    pub(crate) fn get_panic_history_path(&self) -> PathBuf {
        self.directory.join("panic-exits")
    }

    /// Holds the number of this node's last commit to a fleet's database.
    pub(crate) fn get_commit_number_path(&self) -> PathBuf {
        self.directory.join("commit-number")
    }

    pub(crate) fn token_path(&self) -> PathBuf {
        self.directory.join("api-token")
    }

    /// The token that was generated for the TCP listener, now or earlier.
    pub(crate) fn load_token(&self) -> io::Result<Secret> {
        self.load_value(self.token_path(), generate_random_hex).map(Secret::new)
    }

    /// Holds the port that the console was last served on.
    pub(crate) fn console_port_path(&self) -> PathBuf {
        self.directory.join("console-port")
    }

    /// The HMAC key of agents' tool credentials.
    pub(crate) fn load_tools_key(&self) -> io::Result<Secret> {
        self.load_value(self.directory.join("tools-key"), generate_random_hex).map(Secret::new)
    }

    /// The secret of the tool credentials that version 0.1.0 issued. `None` unless that version has used this directory.
    pub(crate) fn load_legacy_tools_secret(&self) -> io::Result<Option<Secret>> {
        let path = self.directory.join("tools-secret");
        path.exists().then(|| self.load_value(path, generate_random_hex).map(Secret::new)).transpose()
    }

    pub(crate) fn tools_socket(&self) -> io::Result<PathBuf> {
        let directory = get_agents_directory(&self.directory);
        create_private_directory(&directory).map(|()| directory.join("tools.sock"))
    }

    pub(crate) fn load_id(&self) -> io::Result<String> {
        self.load_value(self.directory.join("id"), generate_random_hex)
    }

    /// The host name at first start. A container may get a new one at each start, which would orphan the node's
    /// sessions.
    pub(crate) fn load_initial_host_name(&self) -> io::Result<String> {
        self.load_value(self.directory.join("host-name"), || {
            Ok(rustix::system::uname().nodename().to_string_lossy().into())
        })
    }

    fn load_value(&self, path: PathBuf, generate: impl FnOnce() -> io::Result<String>) -> io::Result<String> {
        read_or_create(&path, generate).inspect(|value| drop(lock(&self.values).insert(path, value.clone())))
    }
}

/// Reads a one-line file. If it is missing or empty, the result of `generate` is written to it first.
fn read_or_create(path: &Path, generate: impl FnOnce() -> io::Result<String>) -> io::Result<String> {
    let mut file = open_private_file(path)?;
    let mut line = std::fs::read_to_string(path)?;
    if line.trim().is_empty() {
        line = generate()?;
        writeln!(file, "{line}")?;
        file.sync_all()?;
    }
    Ok(line.trim().to_owned())
}
