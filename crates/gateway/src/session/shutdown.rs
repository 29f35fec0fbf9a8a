//! Ends agents whether or not the store accepts commits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::config::Acp;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_runtime::{Runtime, keeper};
use threadbound_store::Store;
use tokio::time::timeout;

use super::agent_slots::AgentSlots;
use super::warm_pool::WarmPool;
use crate::common::tasks::Tasks;
use crate::outbox::Outbox;
use crate::settings::handle::SettingsHandle;
use crate::state_dir::{get_keepers_directory, get_state_directory};

/// How long actors get to commit the cancellations and end their agents, before the keepers are signalled directly.
const ORDERLY_STOP_TIMEOUT: Duration = Duration::from_secs(1);
/// A keeper sends SIGKILL itself at the stop timeout. This much later, it is killed too.
const KILL_MARGIN: Duration = Duration::from_secs(1);
/// How long a stop waits for the last commits, and again for the last messages. The next start does the rest.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(new)]
pub(crate) struct Shutdown {
    store: Store,
    tasks: Tasks,
    settings: SettingsHandle,
    slots: Arc<AgentSlots>,
    warm_pool: Arc<WarmPool>,
    outbox: Arc<Outbox>,
    keepers_directory: PathBuf,
    /// The embedding program's backends, whose agents have no keepers.
    custom_backends: Vec<Arc<dyn Runtime>>,
}

impl Shutdown {
    /// Cancels every turn and ends every agent. Sessions and their queues stay, for the next start.
    pub(crate) async fn stop_all_agents(&self) -> Result<(), UserError> {
        let settings = self.settings.get();
        let signal_keepers = || stop_keepers(self.keepers_directory.clone(), None, &settings.acp);
        let wait_for_actors = async |limit| timeout(limit, self.slots.wait_until_empty()).await.is_ok();
        self.settings.halt();
        let mut is_committed = wait_for_actors(ORDERLY_STOP_TIMEOUT).await;
        if !is_committed {
            // A failure recurs in the final pass, which reports it.
            let _ = signal_keepers().await;
            let custom_stop_timeout = self.custom_backends.first().map(|_| settings.acp.runtime.stop_timeout() * 2);
            is_committed = self.store.last_commit_error().is_none()
                && wait_for_actors(FLUSH_TIMEOUT + custom_stop_timeout.unwrap_or_default()).await;
        }
        if is_committed {
            let _ = timeout(FLUSH_TIMEOUT, self.outbox.wait_until_drained()).await;
        } else {
            tracing::warn!("the stop was not committed; the next start records how each turn ended");
        }
        self.warm_pool.close().await;
        // A commit that was in flight could otherwise launch a keeper after the final pass.
        self.tasks.abort();
        for backend in self.custom_backends.iter().filter(|_| !is_committed) {
            backend.sweep(&[]).await;
        }
        signal_keepers().await.map(drop)
    }
}

/// Ends every agent of the store without opening it. The next gateway records the interrupted turns as cancelled.
pub async fn stop_agents(store_path: &Path, config: &Acp) -> Result<(), UserError> {
    let directory = get_keepers_directory(&get_state_directory(store_path));
    if keeper::is_agent_process(&directory, std::process::id()) {
        let cause = "An agent's own processes may not control its gateway.";
        return Err(UserError::new(Code::PolicyRejected, cause, "Run the command from your own shell."));
    }
    stop_keepers(directory, None, config).await.map(drop)
}

/// Returns how many agents were found, once none of their processes is left.
pub(crate) async fn stop_keepers(
    directory: PathBuf,
    session: Option<SessionKey>,
    config: &Acp,
) -> Result<usize, UserError> {
    let backend_timeouts = config.backends.keys().map(|backend| config.runtime_for(backend).stop_timeout());
    let stop_timeout = backend_timeouts.fold(config.runtime.stop_timeout(), Ord::max);
    let stop = move || keeper::stop_agents(&directory, session.as_ref(), stop_timeout + KILL_MARGIN);
    tokio::task::spawn_blocking(stop).await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
        let fix = "Terminate them with `kill -9`, as root if they belong to another user.";
        UserError::new(Code::BackendUnavailable, format!("Some agent processes are still running: {error}."), fix)
    })
}
