//! Shuts the gateway down when one of its tasks or the store's thread has panicked, and recreates a deleted state
//! directory.
//!
//! A panic in a session's actor, a store job or a request handler never gets here: it fails that unit of work only.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Weak;
use std::time::Duration;

use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::time::Timestamp;
use threadbound_store::Store;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::api::Server;
use crate::common::clock::Clock;
use crate::common::panic_flag::{PanicFlag, RESTART_FIX};
use crate::common::tasks::Tasks;
use crate::state_dir::{REPAIR_INTERVAL, RepairError, StateDir};

/// Past this many exits within the window, the next is deferred, so that one bad input cannot take down every session.
const MAX_PANIC_EXITS: usize = 3;
const PANIC_WINDOW: Duration = Duration::from_secs(10 * 60);

#[derive(new)]
pub(crate) struct Watchdog {
    store: Store,
    clock: Clock,
    tasks: Tasks,
    panic_flag: PanicFlag,
    server: Server,
    /// Weak, so that dropping the gateway releases the store's lock at once.
    state: Weak<StateDir>,
    panic_history_file: PathBuf,
}

impl Watchdog {
    /// On a failure, sends its reason to `failure_tx`, aborts the gateway's tasks and closes the API.
    pub(crate) async fn run(self, failure_tx: watch::Sender<Option<UserError>>) {
        let error = tokio::select! {
            error = self.wait_for_panic() => error,
            error = repair_state_directory(&self.server, &self.state) => error,
            () = self.store.wait_for_worker_exit() => {
                UserError::new(Code::GatewayUnavailable, "The store's thread panicked.", RESTART_FIX)
            }
        };
        tracing::error!(%error, "the gateway is shutting down");
        failure_tx.send_replace(Some(error));
        self.tasks.abort();
        self.server.close().await;
    }

    async fn wait_for_panic(&self) -> UserError {
        let (error, history_file) = (self.panic_flag.wait_for_panic().await, &self.panic_history_file);
        let history = std::fs::read(history_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let mut exit_times: Vec<Timestamp> = history.unwrap_or_default();
        let delay = compute_exit_delay(&exit_times, self.clock.now());
        if !delay.is_zero() {
            tracing::error!(?delay, "a task panicked again; the exit is deferred so that other sessions are served");
            sleep(delay).await;
        }
        exit_times.insert(0, self.clock.now());
        exit_times.truncate(MAX_PANIC_EXITS);
        if let Err(error) = std::fs::write(history_file, serde_json::json!(exit_times).to_string()) {
            tracing::warn!(%error, "the time of the panic cannot be recorded");
        }
        error
    }
}

/// `exit_times` has the latest first.
fn compute_exit_delay(exit_times: &[Timestamp], now: Timestamp) -> Duration {
    exit_times.get(MAX_PANIC_EXITS - 1).map_or(Duration::ZERO, |oldest| PANIC_WINDOW.saturating_sub(now.since(*oldest)))
}

async fn repair_state_directory(server: &Server, state: &Weak<StateDir>) -> UserError {
    let mut has_warned = false;
    loop {
        sleep(REPAIR_INTERVAL).await;
        let Some(state) = state.upgrade() else { return pending().await };
        match state.repair().and_then(|()| Ok(server.bind_missing_sockets()?)) {
            Ok(()) => has_warned = false,
            Err(RepairError::LockLost) => {
                let cause = "The store's directory was deleted, and another gateway has started in it.";
                return UserError::new(Code::GatewayUnavailable, cause, "Use that gateway.");
            }
            Err(RepairError::Io(error)) if !has_warned => {
                tracing::error!(%error, "the state directory cannot be recreated");
                has_warned = true;
            }
            Err(RepairError::Io(_)) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fourth_exit_within_the_window_is_deferred() {
        let at_minute = |minute: i64| Timestamp::from_millis(minute * 60_000);
        let get_delay = |minutes: &[i64], now| {
            let exit_times: Vec<_> = minutes.iter().copied().map(at_minute).collect();
            compute_exit_delay(&exit_times, at_minute(now)).as_secs() / 60
        };
        assert_eq!([get_delay(&[], 3), get_delay(&[2, 1], 3)], [0, 0]);
        assert_eq!([get_delay(&[3, 2, 1], 4), get_delay(&[3, 2, 1], 11)], [7, 0]);
    }
}
