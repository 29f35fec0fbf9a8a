//! The interface to a service manager.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::time::format_duration;
use tokio::process::Command;
use tokio::time::timeout;

use super::spec::ServiceSpec;

/// A file without this marker was written by the user, and is never modified.
pub(super) const SIGNATURE: &str = "Written by `threadbound service`";
/// Longer than systemd's own 90 seconds for a stop.
const MANAGER_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) trait ServiceManager {
    fn service_file_path(&self) -> PathBuf;
    fn render_service_file(&self, spec: &ServiceSpec) -> Result<String, UserError>;
    /// Called after the service file is written.
    async fn start(&self) -> Result<(), UserError>;
    /// Called before the service file is removed.
    async fn stop(&self) -> Result<(), UserError>;
    /// Called after the service file is removed.
    async fn reload_after_removal(&self) -> Result<(), UserError>;
    /// Completes "Its log is in …".
    fn log_location(&self) -> String;
    fn post_install_hint(&self) -> String;
}

pub(super) async fn run_manager_command(program: &str, args: &[&str]) -> Result<(), UserError> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).kill_on_drop(true).output();
    let detail = match timeout(MANAGER_TIMEOUT, output).await {
        Ok(Ok(output)) if output.status.success() => return Ok(()),
        Ok(Ok(output)) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("Timed out after {}.", format_duration(MANAGER_TIMEOUT)),
    };
    let fix = "Run the command from your own login session, not through `su` or `sudo`. \
        If this service manager is not available, run `threadbound serve` under another supervisor.";
    Err(UserError::new(Code::GatewayUnavailable, format!("`{program} {}` failed.", args.join(" ")), fix)
        .with_detail(&detail))
}
