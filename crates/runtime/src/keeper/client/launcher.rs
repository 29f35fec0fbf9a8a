//! Starts keepers. Each incarnation gets at most one agent, even if a gateway was killed during an earlier attempt.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use tokio::sync::{mpsc, watch};

use super::fork_server::ForkServerClient;
use super::relay::{Relay, is_keeper_absent};
use crate::keeper::connection::{ExitInfo, Incarnation, KeeperConnection, KeeperEvent, KeeperLauncher, Launch};
use crate::keeper::fork_request::{ForkRequest, LaunchEnv};
use crate::keeper::keeper_dir::{ExitRecord, KeeperDir, LaunchSpec};
use crate::keeper::tree::{self, TreeIdentity};
use crate::sandbox;
use crate::util::blocking;

/// The number of events that are buffered for a slow reader. Further output stays in the spool.
const EVENT_QUEUE_CAPACITY: usize = 16;

/// Launches keepers as real processes. The program's `main` must begin with [`run_if_asked`](crate::keeper::run_if_asked).
pub struct ProcessLauncher {
    launcher: Arc<BlockingLauncher>,
    /// Closes when the latest launch has ended. Every call waits for earlier launches, so none observes a partial
    /// launch.
    last_launch: Mutex<watch::Receiver<()>>,
}

/// Its methods block.
struct BlockingLauncher {
    directory: PathBuf,
    fork_server: Mutex<ForkServerClient>,
}

impl ProcessLauncher {
    /// Each incarnation gets a private directory inside `directory`, which is created on first use.
    pub fn new(directory: PathBuf) -> Self {
        let launcher = Arc::new(BlockingLauncher { directory, fork_server: Mutex::default() });
        Self { launcher, last_launch: Mutex::new(watch::channel(()).1) }
    }

    /// Returns a future that waits for all launches so far. Later calls wait until `next_launch` closes.
    fn wait_for_launches(&self, next_launch: Option<watch::Receiver<()>>) -> impl Future<Output = ()> + use<> {
        let mut last_launch = self.last_launch.lock().unwrap_or_else(PoisonError::into_inner);
        let mut predecessor = last_launch.clone();
        if let Some(next_launch) = next_launch {
            *last_launch = next_launch;
        }
        async move {
            let _ = predecessor.changed().await;
        }
    }
}

impl BlockingLauncher {
    fn resolve_keeper_dir(&self, incarnation: &Incarnation) -> io::Result<KeeperDir> {
        if !is_valid_name(&incarnation.0) {
            return Err(io::Error::other(format!("invalid incarnation name {:?}", incarnation.0)));
        }
        // The path is also the value of `ENV_MARKER`, so it must be canonical.
        let directory = self.directory.canonicalize().or_else(|_| std::path::absolute(&self.directory))?;
        Ok(KeeperDir(directory.join(&incarnation.0)))
    }

    fn launch(&self, incarnation: &Incarnation, launch: Launch) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let keeper_dir = self.resolve_keeper_dir(incarnation)?;
        if was_started(&keeper_dir) {
            return Ok(());
        }
        remove_keeper_dir(&keeper_dir)?;
        DirBuilder::new().mode(0o700).create(&keeper_dir.0)?;
        let Launch { program, args, env, cwd, grace_period: grace, stop_timeout, sandbox } = launch;
        keeper_dir.write_record(&LaunchSpec { program, args, cwd, grace, stop_timeout, sandbox })?;
        // The keeper inherits a listening socket, so it is alive exactly as long as connecting succeeds.
        let listener = UnixListener::bind(keeper_dir.socket_path()?)?;
        let fork_request =
            ForkRequest::new(&keeper_dir.0, listener, &LaunchEnv { incarnation: incarnation.clone(), env })?;
        self.fork_server
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .request_fork(keeper_dir.parent_dir(), &fork_request)
    }
}

#[async_trait]
impl KeeperLauncher for ProcessLauncher {
    fn open_connection(
        &self,
        incarnation: &Incarnation,
        launch: Option<Launch>,
        start_position: u64,
    ) -> KeeperConnection {
        let (request_tx, request_rx) = mpsc::unbounded_channel();
        let (event_tx, event_rx) = mpsc::channel(EVENT_QUEUE_CAPACITY);
        // A nonzero position proves that the keeper was started, even if a power cut lost its files.
        let launch = launch.filter(|_| start_position == 0);
        let (launch_guard, launch_end) = launch.is_some().then(|| watch::channel(())).unzip();
        let earlier_launches = self.wait_for_launches(launch_end);
        let (launcher, incarnation) = (self.launcher.clone(), incarnation.clone());
        let prepare_keeper_dir = move || {
            let launched = launch.map_or(Ok(()), |launch| launcher.launch(&incarnation, launch));
            drop(launch_guard);
            let describe = |error| format!("no keeper could start in {}: {error}", launcher.directory.display());
            launched.and_then(|()| launcher.resolve_keeper_dir(&incarnation)).map_err(describe)
        };
        tokio::spawn(async move {
            earlier_launches.await;
            match blocking::run(prepare_keeper_dir).await {
                Ok(keeper_dir) => Relay::new(keeper_dir, start_position, request_rx, event_tx).run().await,
                Err(cause) => drop(event_tx.send(KeeperEvent::Exit(ExitInfo::spawn_failed(cause))).await),
            }
        });
        KeeperConnection { requests: request_tx, events: event_rx }
    }

    fn get_directory(&self, incarnation: &Incarnation) -> Option<PathBuf> {
        is_valid_name(&incarnation.0).then(|| self.launcher.directory.join(&incarnation.0))
    }

    fn list_incarnations(&self) -> Vec<Incarnation> {
        let entries = fs::read_dir(&self.launcher.directory).into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let names = directories.filter_map(|entry| entry.file_name().into_string().ok());
        let mut incarnations: Vec<_> = names.filter(|name| is_valid_name(name)).map(Incarnation).collect();
        incarnations.sort();
        incarnations
    }

    async fn discard_incarnation(&self, incarnation: &Incarnation) {
        self.wait_for_launches(None).await;
        let (launcher, name) = (self.launcher.clone(), incarnation.clone());
        let discard_task = tokio::task::spawn_blocking(move || {
            let Ok(keeper_dir) = launcher.resolve_keeper_dir(&name) else { return Ok(()) };
            if !keeper_dir.has_record::<ExitRecord>() {
                tree::kill_keeper_and_tree(&keeper_dir);
            }
            remove_keeper_dir(&keeper_dir)
        });
        if let Ok(Err(error)) = discard_task.await {
            tracing::warn!(incarnation = incarnation.0, %error, "cannot delete a keeper's directory");
        }
    }
}

fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn was_started(keeper_dir: &KeeperDir) -> bool {
    let is_listening =
        || !keeper_dir.socket_path().and_then(UnixStream::connect).is_err_and(|error| is_keeper_absent(&error));
    // The second check covers a keeper that started and exited after the first.
    keeper_dir.has_record::<TreeIdentity>() || is_listening() || keeper_dir.has_record::<TreeIdentity>()
}

fn remove_keeper_dir(keeper_dir: &KeeperDir) -> io::Result<()> {
    sandbox::remove_temporary_directory(&keeper_dir.0);
    match fs::remove_dir_all(&keeper_dir.0) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
