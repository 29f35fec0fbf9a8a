//! `threadbound doctor`. A running gateway runs the checks itself, since its PATH, tokens and working directory may
//! differ from this shell's.

mod file_permissions;

use std::collections::BTreeMap;
use std::time::Duration;

use threadbound_gateway::core::config::Account;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text;
use threadbound_gateway::core::text::format_count;
use threadbound_gateway::core::view::{Diagnostic, Severity};
use threadbound_gateway::doctor::{
    build_diagnostic, build_restart_diagnostic, check_conversation, check_large_store, check_stopped_gateway,
    discard_parked, repair,
};
use threadbound_gateway::runtime::os;
use threadbound_gateway::{ProcessEnvironment, channels};
use tokio::time::timeout;

use crate::client::Client;
use crate::commands::demo;
use crate::config::{self, Settings};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

/// A gateway that does not respond within this time is considered hung.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct DoctorArgs {
    /// Apply the repairs that delete no data and send no messages
    #[arg(long)]
    fix: bool,
    /// Discard every parked message without sending it
    #[arg(long)]
    discard_parked: bool,
    /// Check the integrity of a large store too, which can take minutes
    #[arg(long)]
    thorough: bool,
    /// Instead, make each platform call that sessions depend on in this conversation, and delete what was posted
    #[arg(long, value_name = "ACCOUNT:CHANNEL", conflicts_with_all = ["fix", "discard_parked", "thorough"])]
    live: Option<String>,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run_doctor(
    loaded: Result<Settings, UserError>,
    output: &mut TerminalOutput,
    args: DoctorArgs,
) -> Result<(), Exit> {
    let diagnostics = match (loaded, &args.live) {
        (Ok(settings), Some(conversation)) => run_live_check(settings, conversation).await?,
        (Ok(settings), None) => {
            let store = settings.store_location().ok().filter(|_| args.thorough);
            let mut diagnostics = match settings.store_location() {
                Ok(store) if args.discard_parked => discard_parked(&store).await,
                _ => Vec::new(),
            };
            diagnostics.extend(run_checks(settings, args.fix).await);
            if let Some(store) = store {
                diagnostics.extend(check_large_store(&store).await);
            }
            diagnostics
        }
        (Err(error), _) => vec![build_diagnostic(Severity::Error, "config", error)],
    };
    if args.json {
        output.print_json(&diagnostics);
    } else {
        print_report(output, &diagnostics);
    }
    if has_error(&diagnostics) { Err(Exit::Failed) } else { Ok(()) }
}

pub(crate) fn has_error(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
}

async fn run_checks(mut settings: Settings, fix: bool) -> Vec<Diagnostic> {
    let source = match &settings.file {
        Some(file) => format!("{} is valid.", text::format_inline_code(&file.to_string_lossy())),
        None => "There is no config file, so the defaults apply.".into(),
    };
    let mut diagnostics = vec![Diagnostic::ok("config", source)];
    diagnostics.extend(file_permissions::check_permissions(&mut settings, fix));
    if let (true, Ok(store)) = (fix, settings.store_location()) {
        diagnostics.extend(repair(&store).await);
    }
    let accounts = config::resolve_accounts(&mut settings.config);
    let gateway = fetch_gateway_diagnostics(&Client::new(&settings.store_path)).await;
    // A service may have tokens in its environment that this shell lacks.
    let severity = if matches!(gateway, Ok(Some(_))) { Severity::Warning } else { Severity::Error };
    diagnostics.extend(accounts.clone().err().map(|error| build_diagnostic(severity, "config", error)));
    match gateway {
        Ok(Some(gateway_diagnostics)) => {
            let text = "The gateway is running. It ran the checks below in its own environment, with the config that it last loaded.";
            // The gateway reports on every account that it has loaded.
            let is_unknown = |account: &&Account| {
                gateway_diagnostics.iter().all(|diagnostic| diagnostic.subject != account.id.as_str())
            };
            diagnostics.extend(
                accounts.iter().flatten().filter(is_unknown).map(|account| build_restart_diagnostic(&account.id)),
            );
            return [diagnostics, vec![Diagnostic::ok("gateway", text)], gateway_diagnostics].concat();
        }
        Ok(None) => diagnostics.push(Diagnostic::ok(
            "gateway",
            "No gateway is running, so the checks below use this shell's environment.",
        )),
        Err(error) => diagnostics.push(build_diagnostic(Severity::Error, "gateway", error)),
    }
    diagnostics.extend(run_local_checks(settings, accounts.unwrap_or_default()).await);
    diagnostics
}

async fn run_live_check(mut settings: Settings, conversation: &str) -> Result<Vec<Diagnostic>, UserError> {
    let client = Client::new(&settings.store_path);
    probe_gateway(&client).await?;
    if let Some(diagnostics) = client.run_live_check(conversation).await? {
        return Ok(diagnostics);
    }
    let accounts = config::resolve_accounts(&mut settings.config)?;
    let adapters = accounts.iter().map(|account| Ok((account.id.clone(), channels::adapter(account)?)));
    let adapters = adapters.collect::<Result<BTreeMap<_, _>, UserError>>()?;
    match build_gateway_settings(settings, accounts) {
        Ok(settings) => check_conversation(&settings, &adapters, conversation).await,
        Err(diagnostic) => Ok(vec![diagnostic]),
    }
}

async fn fetch_gateway_diagnostics(client: &Client) -> Result<Option<Vec<Diagnostic>>, UserError> {
    probe_gateway(client).await?;
    client.run_doctor().await
}

pub(crate) async fn probe_gateway(client: &Client) -> Result<bool, UserError> {
    timeout(PROBE_TIMEOUT, client.is_gateway_listening()).await.map_err(|_| {
        let fix = "Check its log, then kill and restart it. Running turns survive a restart.";
        UserError::new(Code::GatewayUnavailable, "A gateway holds the control socket, but does not respond.", fix)
    })
}

/// Checks a config that is not written yet, ignoring any running gateway.
pub(crate) async fn check_unsaved_config(mut settings: Settings) -> Result<Vec<Diagnostic>, UserError> {
    let permission_diagnostics = file_permissions::check_permissions(&mut settings, false);
    let accounts = config::resolve_accounts(&mut settings.config)?;
    Ok([permission_diagnostics, run_local_checks(settings, accounts).await].concat())
}

pub(crate) async fn check_agents(settings: Settings) -> Vec<Diagnostic> {
    match build_gateway_settings(settings, Vec::new()) {
        Ok(settings) => threadbound_gateway::doctor::check_configured_agents(&settings).await,
        Err(diagnostic) => vec![diagnostic],
    }
}

/// Returns the settings that a gateway would have if it were started from this shell.
fn build_gateway_settings(
    settings: Settings,
    accounts: Vec<Account>,
) -> Result<threadbound_gateway::Settings, Diagnostic> {
    let Settings { config, store_path, .. } = settings;
    let environment = os::set_non_dumpable().and_then(|()| {
        let demo_agent = Some((os::get_current_exe()?.display().to_string(), vec![demo::SUBCOMMAND.into()]));
        Ok(ProcessEnvironment {
            demo_agent,
            secrets: Vec::from_iter(config.gateway.token),
            ..ProcessEnvironment::from_current_process(&store_path)?
        })
    });
    let environment = environment.map_err(|error| {
        Diagnostic::error(
            "gateway",
            format!("A gateway cannot start in this environment: {error}."),
            "Run the command in an existing directory.",
        )
    })?;
    Ok(threadbound_gateway::Settings::new(config.acp, accounts, &environment))
}

async fn run_local_checks(settings: Settings, accounts: Vec<Account>) -> Vec<Diagnostic> {
    let (mut diagnostics, mut adapters) = (Vec::new(), BTreeMap::new());
    for account in &accounts {
        match channels::adapter(account) {
            Ok(adapter) => drop(adapters.insert(account.id.clone(), adapter)),
            Err(error) => diagnostics.push(build_diagnostic(Severity::Error, account.id.as_str(), error)),
        }
    }
    let store = settings
        .store_location()
        .map_err(|error| diagnostics.push(build_diagnostic(Severity::Error, "store", error)))
        .ok();
    match build_gateway_settings(settings, accounts) {
        Ok(settings) => [check_stopped_gateway(&settings, &adapters, store.as_ref()).await, diagnostics].concat(),
        Err(diagnostic) => vec![diagnostic],
    }
}

pub(crate) fn print_diagnostics(output: &mut TerminalOutput, diagnostics: &[Diagnostic]) {
    for Diagnostic { severity, subject, text, fix } in diagnostics {
        let (label, style) = match severity {
            Severity::Ok => ("ok     ", Style::Plain),
            Severity::Warning => ("warning", Style::Yellow),
            Severity::Error => ("ERROR  ", Style::Red),
        };
        output.print_markdown(Sink::Stdout, style, &format!("{label} **{}**: {text}", text::escape_markdown(subject)));
        if let Some(fix) = fix {
            output.print_markdown(Sink::Stdout, Style::Plain, &format!("        Fix: {fix}"));
        }
    }
}

pub(crate) fn print_report(output: &mut TerminalOutput, diagnostics: &[Diagnostic]) {
    print_diagnostics(output, diagnostics);
    let count =
        |level, noun| format_count(diagnostics.iter().filter(|diagnostic| diagnostic.severity == level).count(), noun);
    output.print_line(
        Sink::Stdout,
        Style::Bold,
        &format!("{}, {}.", count(Severity::Error, "error"), count(Severity::Warning, "warning")),
    );
}
