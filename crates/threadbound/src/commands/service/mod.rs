//! `threadbound service`: has the user's own service manager run the gateway.

mod launchd;
mod manager;
mod spec;
mod systemd;

use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::time::format_duration;
use threadbound_gateway::has_keepers;
use tokio::time::{sleep, timeout};

use self::manager::{SIGNATURE, ServiceManager};
use self::spec::ServiceSpec;
use crate::client::Client;
use crate::commands::doctor::probe_gateway;
use crate::commands::stop;
use crate::config::Settings;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;
use crate::terminal::{Sink, Style, TerminalOutput};

const START_TIMEOUT: Duration = Duration::from_secs(15);
const START_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct ServiceArgs {
    #[command(subcommand)]
    action: Action,
    /// The service manager [default: launchd on macOS, else systemd]
    #[arg(long, global = true, ignore_case = true)]
    manager: Option<ManagerKind>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the gateway now and at each login. If it is installed, update and restart it; running turns continue
    Install,
    /// Stop the gateway and its agents, and remove the service. The config and the store are kept
    Uninstall,
    /// Print the file that `install` would write, and change nothing
    Print,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ManagerKind {
    Systemd,
    Launchd,
}

pub(crate) async fn run_service(
    settings: &Settings,
    output: &mut TerminalOutput,
    args: ServiceArgs,
) -> Result<(), Exit> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    let home =
        home.ok_or_else(|| UserError::new(Code::InvalidConfig, "Cannot determine the home directory.", "Set `HOME`."))?;
    match args.manager.unwrap_or(if cfg!(target_os = "macos") { ManagerKind::Launchd } else { ManagerKind::Systemd }) {
        ManagerKind::Systemd => run_action(&systemd::Systemd { home }, args.action, settings, output).await,
        ManagerKind::Launchd => run_action(&launchd::Launchd { home }, args.action, settings, output).await,
    }
}

async fn run_action(
    manager: &impl ServiceManager,
    action: Action,
    settings: &Settings,
    output: &mut TerminalOutput,
) -> Result<(), Exit> {
    match action {
        Action::Install => install(manager, settings, output).await,
        Action::Uninstall => uninstall(manager, settings, output).await,
        Action::Print => {
            output.print_chunk(&manager.render_service_file(&ServiceSpec::from_settings(settings)?)?);
            Ok(())
        }
    }
}

async fn install(manager: &impl ServiceManager, settings: &Settings, output: &mut TerminalOutput) -> Result<(), Exit> {
    spec::require_self_contained(settings)?;
    let (file, text) =
        (manager.service_file_path(), manager.render_service_file(&ServiceSpec::from_settings(settings)?)?);
    let client = Client::new(&settings.store_path);
    let is_new = !is_installed(&file)?;
    if is_new && probe_gateway(&client).await? {
        let fix = "Stop it with SIGTERM, which leaves its turns running, or with `threadbound stop`.";
        return Err(UserError::new(Code::GatewayUnavailable, "A gateway is already running on this store.", fix).into());
    }
    let write_result = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, text));
    write_result.map_err(|error| file_error(&file, &error))?;
    output.print_markdown(Sink::Stdout, Style::Plain, &format!("Wrote {}.", format_path(&file)));
    if let Some(warning) = spec::format_dropped_env_warning(settings) {
        output.print_markdown(Sink::Stderr, Style::Yellow, &warning);
    }
    output.flush().await?;
    if let Err(error) = manager.start().await {
        // If the service manager is unreachable, `uninstall` could never remove the file.
        let is_removed = is_new && fs::remove_file(&file).is_ok();
        let cause = format!("{}{}", error.cause, if is_removed { " The service file was removed." } else { "" });
        return Err(UserError { cause, ..error }.into());
    }
    let gateway_ready = async {
        while !client.is_gateway_listening().await {
            sleep(START_POLL_INTERVAL).await;
        }
    };
    timeout(START_TIMEOUT, gateway_ready).await.map_err(|_| {
        let cause = format!(
            "The service is installed, but its gateway did not respond within {}.",
            format_duration(START_TIMEOUT)
        );
        UserError::new(Code::GatewayUnavailable, cause, format!("Its log is in {}.", manager.log_location()))
    })?;
    let message = format!(
        "The gateway is running, and `threadbound doctor` checks it. Its log is in {}.\n{}",
        manager.log_location(),
        manager.post_install_hint()
    );
    output.print_markdown(Sink::Stdout, Style::Plain, &message);
    Ok(())
}

async fn uninstall(
    manager: &impl ServiceManager,
    settings: &Settings,
    output: &mut TerminalOutput,
) -> Result<(), Exit> {
    let file = manager.service_file_path();
    if !is_installed(&file)? {
        output.print_markdown(
            Sink::Stdout,
            Style::Plain,
            &format!("No service is installed: {} does not exist.", format_path(&file)),
        );
        return Ok(());
    }
    manager.stop().await?;
    fs::remove_file(&file).map_err(|error| file_error(&file, &error))?;
    manager.reload_after_removal().await?;
    output.print_markdown(Sink::Stdout, Style::Plain, &format!("Removed {}.", format_path(&file)));
    // A stopped service leaves its agents waiting for the next gateway, and none will come.
    let client = Client::new(&settings.store_path);
    if has_keepers(&settings.store_path) && !probe_gateway(&client).await? {
        stop::run_stop(&settings.store_path, Some(settings), output).await?;
    }
    Ok(())
}

fn is_installed(file: &Path) -> Result<bool, UserError> {
    match fs::read_to_string(file) {
        Ok(text) if text.contains(SIGNATURE) => Ok(true),
        Ok(_) => {
            let cause =
                format!("{} was not written by `threadbound service`, so it was not modified.", format_path(file));
            Err(UserError::new(
                Code::PolicyRejected,
                cause,
                "Rename it, or compare it with `threadbound service print`.",
            ))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(file_error(file, &error)),
    }
}

fn file_error(file: &Path, error: &io::Error) -> UserError {
    UserError::new(
        Code::InvalidConfig,
        format!("Cannot change {}: {error}.", format_path(file)),
        "Check the permissions of its directory.",
    )
}
