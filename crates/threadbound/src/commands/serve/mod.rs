//! Runs the gateway in the foreground. Only Ctrl-C and `stop` cancel its turns; on any other exit they keep running.

pub(crate) mod handover;
pub(crate) mod launch;

use std::time::Duration;

use rustix::process::{Signal, geteuid};
use threadbound_gateway::api::wire::ReloadResult;
use threadbound_gateway::core::config::Account;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::view::Diagnostic;
use threadbound_gateway::runtime::os;
use threadbound_gateway::{Gateway, channels};
use tracing::level_filters::LevelFilter;
use tracing::{error, info, warn};

use crate::cli::logs;
use crate::cli::signals::Signals;
use crate::config::{self, Settings};
use crate::terminal::exit::Exit;

/// By then the accounts have usually connected, and the sandbox has been probed.
const STARTUP_DURATION: Duration = Duration::from_secs(2);

pub(crate) async fn run_serve(mut settings: Settings) -> Result<(), Exit> {
    logs::init_logging(LevelFilter::INFO)?;
    let mut signals = Signals::catch_all()?;
    let accounts = config::resolve_accounts(&mut settings.config)?;
    let store = settings.store_location()?;
    let mut builder = launch::create_gateway_builder(&settings)?;
    if accounts.is_empty() {
        info!(
            "No chat platform is configured, so only the command line and the API are served. `threadbound init` adds one."
        );
    } else if geteuid().is_root() {
        warn!("The gateway runs as root, so any allowed user can run code as root. Run it as a dedicated user.");
    }
    for account in &accounts {
        if account.has_empty_allowlist() {
            warn!(
                "No user is allowed to use `{}`. Add your user id to `{}`.",
                account.id,
                account.format_key("allowFrom")
            );
        }
        builder = builder.account(account.clone(), channels::adapter(account)?);
    }
    handover::request_handover(&settings.store_path).await;
    let gateway = builder.start().await?;
    let mut reload_requests = gateway.subscribe_reload_requests();
    config::record_store_path(&settings);
    info!(version = env!("CARGO_PKG_VERSION"), %store, "The gateway is ready.");
    tokio::spawn(async {
        tokio::time::sleep(STARTUP_DURATION).await;
        os::release_startup_memory();
    });

    let signal = loop {
        tokio::select! {
            signal = signals.next() => match signal {
                Signal::HUP => drop(handle_reload(&gateway, &settings, &accounts)),
                signal => break signal,
            },
            Some(responder) = reload_requests.recv() => drop(responder.send(handle_reload(&gateway, &settings, &accounts))),
            result = gateway.stopped() => return Ok(result?),
            error = gateway.wait_for_all_accounts_failed() => {
                gateway.detach().await;
                return Err(error.into());
            }
        }
    };
    drop(reload_requests);
    let shutdown = async {
        if signal == Signal::INT {
            info!("Cancelling turns and terminating agents. Press Ctrl-C again to exit immediately.");
            gateway.stop().await
        } else {
            info!("Exiting. Running turns continue, and the next gateway reattaches to them.");
            gateway.detach().await;
            Ok(())
        }
    };
    let second_interrupt = async { while signals.next().await != Signal::INT {} };
    tokio::select! {
        result = shutdown => Ok(result?),
        () = second_interrupt => Err(Exit::Signal(Signal::INT)),
    }
}

/// Also reports the result in the log and to the doctor.
fn handle_reload(
    gateway: &Gateway,
    initial_settings: &Settings,
    connected_accounts: &[Account],
) -> Result<ReloadResult, UserError> {
    match reload_config(gateway, initial_settings, connected_accounts) {
        Ok(needs_restart) => {
            let text =
                "Changes to the set of accounts, their tokens and `apiBase`, `gateway` and the store need a restart.";
            let fix = "Restart the gateway. Running turns survive a restart.";
            gateway.set_config_diagnostics(Vec::from_iter(
                needs_restart.then(|| Diagnostic::warning("config", text, fix)),
            ));
            if needs_restart {
                warn!("{text} {fix}");
            }
            info!("The config is reloaded.");
            Ok(ReloadResult { warning: needs_restart.then(|| format!("{text} {fix}")) })
        }
        Err(error) => {
            let text = "The config was not reloaded, and the previous config remains in effect.";
            let fix = format!("{} Then run `threadbound reload`, or send the gateway SIGHUP.", error.fix);
            let cause = format!("{text} {}", error.cause);
            gateway.set_config_diagnostics(vec![Diagnostic::error("config", cause.clone(), fix.clone())]);
            error!("{text} {error}");
            Err(UserError { cause, fix, ..error })
        }
    }
}

/// Returns `true` if the new config has changes that only a restart applies.
fn reload_config(
    gateway: &Gateway,
    initial_settings: &Settings,
    connected_accounts: &[Account],
) -> Result<bool, UserError> {
    let mut new_settings = config::load(initial_settings.file.clone())?;
    let accounts = config::resolve_accounts(&mut new_settings.config)?;
    let connection = |account: &Account| {
        (account.id.clone(), account.token.clone(), account.app_token.clone(), account.api_base.clone())
    };
    let store = |settings: &Settings| {
        let control_plane = &settings.config.acp.control_plane;
        (settings.store_path.clone(), control_plane.store, control_plane.url.clone())
    };
    let needs_restart = store(&new_settings) != store(initial_settings)
        || new_settings.config.gateway != initial_settings.config.gateway
        || !accounts.iter().map(connection).eq(connected_accounts.iter().map(connection));
    gateway.reload(new_settings.config.acp, accounts);
    Ok(needs_restart)
}
