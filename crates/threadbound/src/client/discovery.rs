//! Finds the store of a running gateway, for the commands that only talk to it. They need no valid config file.

use std::path::PathBuf;
use std::time::Duration;

use threadbound_gateway::core::error::UserError;
use threadbound_gateway::{REPAIR_INTERVAL, control_socket, has_keepers, is_store_locked};
use tokio::time::{sleep, timeout};

use crate::config::{self, Settings};
use crate::terminal::{Sink, Style, TerminalOutput};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// `explicit_path` is the value of `--config`, and `settings` the result of loading it. If that failed and nothing runs
/// on any store that the file could refer to, its error is returned.
pub(crate) async fn find_store_path(
    explicit_path: Option<PathBuf>,
    settings: &Result<Settings, UserError>,
    output: &mut TerminalOutput,
) -> Result<PathBuf, UserError> {
    let store_path = match settings {
        Ok(settings) => settings.store_path.clone(),
        Err(error) => {
            let mut candidates = config::list_store_candidates(explicit_path).into_iter();
            let in_use = candidates.find(|store_path| is_store_locked(store_path) || has_keepers(store_path));
            let store_path = in_use.ok_or_else(|| error.clone())?;
            let warning = format!("The config is invalid, so the next start will fail. {}", error.cause);
            output.print_markdown(Sink::Stderr, Style::Yellow, &warning);
            store_path
        }
    };
    // A gateway recreates a deleted socket.
    let socket_recreated = async {
        while !control_socket(&store_path).exists() && is_store_locked(&store_path) {
            sleep(POLL_INTERVAL).await;
        }
    };
    let _ = timeout(REPAIR_INTERVAL * 4, socket_recreated).await;
    Ok(store_path)
}
