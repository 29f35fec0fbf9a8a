//! `threadbound stop`. It succeeds only once no agent of the store is left, whatever the state of the store, the config
//! file and the gateway.

use std::path::{Path, PathBuf};
use std::time::Duration;

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::store::Sqlite;
use threadbound_gateway::{REPAIR_INTERVAL, control_socket, has_keepers, is_store_locked, stop_agents};
use tokio::time::{Instant, sleep};

use crate::client::{Client, ProbeResult};
use crate::commands::serve::launch;
use crate::config::{self, Settings};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

/// How long the holder of the store's lock may take to answer before the agents are ended without it.
const FIRST_RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);
const FINAL_RESPONSE_TIMEOUT: Duration = Duration::from_secs(7);
/// How long a gateway that has ended its agents may take to release the store.
const EXIT_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum StopResult {
    NotRunning,
    Stopped,
    /// It ended its agents, and a new gateway has the store now.
    Replaced,
    Unresponsive,
}

/// `settings` is `None` if the config file cannot be loaded.
pub(crate) async fn run_stop(
    store_path: &Path,
    settings: Option<&Settings>,
    output: &mut TerminalOutput,
) -> Result<(), Exit> {
    let config = settings.map(|settings| settings.config.acp.clone()).unwrap_or_default();
    if !control_socket(store_path).parent().is_some_and(Path::exists) && !store_path.exists() {
        // If the store's whole directory was deleted under a gateway, only its recreation reveals that gateway.
        sleep(REPAIR_INTERVAL * 2).await;
    }
    let mut result = stop_gateway(store_path, FIRST_RESPONSE_TIMEOUT).await?;
    if result == StopResult::Unresponsive {
        stop_agents(store_path, &config).await?;
        result = stop_gateway(store_path, FINAL_RESPONSE_TIMEOUT).await?;
    }
    if result == StopResult::NotRunning && !has_keepers(store_path) {
        output.print_line(
            Sink::Stdout,
            Style::Plain,
            &format!("Nothing is running on the store at {}.", store_path.display()),
        );
        // A killed gateway leaves its last commits in the WAL.
        if has_wal_frames(store_path) {
            let _ = Sqlite::open_unmigrated(store_path).checkpoint();
        }
        warn_of_wal_frames(store_path, output);
        return Ok(());
    }
    if result != StopResult::Replaced {
        // A killed gateway leaves its agents running, and so can an older one that has reported success.
        stop_agents(store_path, &config).await?;
    }
    if result == StopResult::Unresponsive {
        let cause = format!(
            "Every agent has exited, but the process that holds the store at `{}` is still running and does not respond.",
            store_path.display()
        );
        let fix = "If it is a gateway, resume or kill it, then run `threadbound stop` again.";
        return Err(UserError::new(Code::GatewayUnavailable, cause, fix).into());
    }
    output.print_line(Sink::Stdout, Style::Plain, "The gateway has stopped. Its sessions resume when it next runs.");
    output.flush().await?;
    if let (StopResult::NotRunning, Some(settings)) = (result, settings)
        && let Err(error) = record_stop(settings.clone()).await
    {
        let note = format!("The next start records how each turn ended. {}", error.cause);
        output.print_markdown(Sink::Stderr, Style::Yellow, &note);
    }
    if result != StopResult::Replaced {
        warn_of_wal_frames(store_path, output);
    }
    Ok(())
}

fn has_wal_frames(store_path: &Path) -> bool {
    let Ok(mut wal_path) = store_path.canonicalize().map(PathBuf::into_os_string) else { return false };
    wal_path.push("-wal");
    Path::new(&wal_path).metadata().is_ok_and(|metadata| metadata.len() > 0)
}

fn warn_of_wal_frames(store_path: &Path, output: &mut TerminalOutput) {
    if has_wal_frames(store_path) {
        let warning = "The store's main file may lack its newest commits, which are still in its `-wal` file. Before \
            you copy it, close other programs that have it open and run `threadbound stop` again.";
        output.print_markdown(Sink::Stderr, Style::Yellow, warning);
    }
}

async fn stop_gateway(store_path: &Path, response_timeout: Duration) -> Result<StopResult, UserError> {
    let (client, mut deadline) = (Client::new(store_path), Instant::now() + response_timeout);
    let (mut requested_pid, mut is_confirmed) = (None, false);
    loop {
        let (probe, is_past_deadline) = (client.probe_gateway(response_timeout).await?, Instant::now() >= deadline);
        match probe {
            ProbeResult::Running { pid } if is_confirmed && requested_pid != Some(pid) => {
                return Ok(StopResult::Replaced);
            }
            ProbeResult::NotListening if !is_store_locked(store_path) => {
                return Ok(if requested_pid.is_some() { StopResult::Stopped } else { StopResult::NotRunning });
            }
            // An embedding program holds the lock for as long as it keeps its `Gateway`.
            ProbeResult::NotListening if is_past_deadline && is_confirmed => return Ok(StopResult::Stopped),
            _ if is_past_deadline => return Ok(StopResult::Unresponsive),
            ProbeResult::Running { pid } if !is_confirmed => {
                is_confirmed = client.request_stop().await?;
                if requested_pid.replace(pid).is_none() || is_confirmed {
                    deadline = Instant::now() + EXIT_TIMEOUT;
                }
            }
            _ => sleep(POLL_INTERVAL).await,
        }
    }
}

/// Commits the outcomes of the turns whose agents were stopped without a gateway.
async fn record_stop(mut settings: Settings) -> Result<(), UserError> {
    settings.config.gateway.listen = None;
    config::resolve_accounts(&mut settings.config)?;
    launch::create_gateway_builder(&settings)?.start_halted().await?.stop().await
}
