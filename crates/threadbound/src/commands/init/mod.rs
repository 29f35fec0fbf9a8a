//! `threadbound init`. It prompts and runs its checks in memory, and writes one file as its last step, so that exiting
//! early changes nothing.

mod addition;
mod agents;
pub(crate) mod args;
mod bot;
mod file;
mod owner;
mod plan;
mod platform;
mod project;
mod workspace;

use std::path::PathBuf;

use threadbound_gateway::core::config::AccountKeys;
use threadbound_gateway::core::view::Diagnostic;

use self::args::{InitArgs, invalid_input_error};
use self::file::ConfigFile;
use self::plan::{ConfigPlan, format_account_table};
use self::platform::Platform;
use crate::cli::signals::Signals;
use crate::client::Client;
use crate::commands::doctor;
use crate::config;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;
use crate::terminal::{InteractiveTerminal, TerminalOutput};

pub(crate) async fn run_init(
    explicit_path: Option<PathBuf>,
    output: &mut TerminalOutput,
    args: InitArgs,
) -> Result<(), Exit> {
    let mut signals = Signals::catch()?;
    let mut terminal = InteractiveTerminal::new(output);
    let prepared = tokio::select! {
        biased;
        signal = signals.next() => Err(Exit::Signal(signal)),
        prepared = prepare_config(&mut terminal, explicit_path.clone(), &args) => prepared,
    };
    let PreparedConfig { config_file, text, platform, diagnostics, is_gateway_running } =
        prepared.inspect_err(|_| terminal.print("Nothing was written."))?;
    let old = config_file.write(&text)?;

    terminal.print_heading("Next");
    terminal.print(&format!("The config is in {}, which only you can read.", format_path(&config_file.path)));
    if let Some(old) = old {
        terminal.print(&format!("The previous config is kept as {}.", format_path(&old)));
    }
    let is_healthy = !doctor::has_error(&diagnostics);
    if explicit_path.is_some() {
        terminal.print("Pass the same `--config` to each command below.");
    }
    if !is_healthy {
        terminal.print_warning("Fix the errors above, until `threadbound doctor` reports none.");
    }
    terminal.print(match is_gateway_running {
        true => "1. Restart the running gateway. Running turns survive a restart.",
        false => "1. Run `threadbound serve`, or `threadbound service install` to keep it running.",
    });
    terminal.print(&format!("2. {}", platform.first_prompt_hint));
    if is_healthy { Ok(()) } else { Err(Exit::Failed) }
}

struct PreparedConfig {
    config_file: ConfigFile,
    text: String,
    platform: &'static Platform,
    diagnostics: Vec<Diagnostic>,
    is_gateway_running: bool,
}

async fn prepare_config(
    terminal: &mut InteractiveTerminal<'_>,
    explicit_path: Option<PathBuf>,
    args: &InitArgs,
) -> Result<PreparedConfig, Exit> {
    let path = config::resolve_config_path(explicit_path.clone())?;
    let added_platform = addition::choose_added_platform(terminal, &path, args).await?;
    let config_file = match added_platform {
        Some(_) => ConfigFile::open_existing(path)?,
        None => ConfigFile::prepare(terminal, path, args.force).await?,
    };
    let defaults = config::load_from_text("", &config_file.path.with_extension("toml"))?;
    let store_path = config::load(explicit_path).map_or_else(|_| defaults.store_path.clone(), |old| old.store_path);
    let is_gateway_running = doctor::probe_gateway(&Client::new(&store_path)).await?;
    // Telegram and Slack deliver each message to only one listener.
    if is_gateway_running && config_file.exists && added_platform.is_none() && args.owner.is_none() {
        let cause = "A gateway is running with the existing config, and listening for a pairing code could consume its messages.";
        return Err(invalid_input_error(cause, "Run `threadbound stop`, or pass your user id with `--owner`.").into());
    }

    let (platform, text) = match added_platform {
        Some(platform) => {
            terminal.print_heading("Bot");
            let table = format_account_table(platform, &set_up_account(terminal, platform, args).await?);
            (platform, addition::insert_platform(&config_file.path, platform.name, &table)?)
        }
        None => {
            let agent = agents::choose_default_agent(terminal, defaults, args.agent.as_deref()).await?;
            terminal.print_heading("Bot");
            let platform = match &args.platform {
                Some(name) => Platform::from_name(name)?,
                None => {
                    terminal
                        .prompt_value(platform::QUESTION, "--platform", Some("discord"), Platform::from_name)
                        .await?
                }
            };
            let keys = set_up_account(terminal, platform, args).await?;
            let workspace = workspace::choose_workspace(terminal, args.workspace.as_deref(), &config_file.path).await?;
            let project = project::choose_project(terminal, &workspace, args.setup_command.as_deref()).await?;
            let plan = ConfigPlan { agent, workspace, project, platform, keys };
            (platform, plan.to_toml())
        }
    };

    terminal.print_heading("Doctor");
    terminal.output.flush().await?;
    let diagnostics =
        doctor::check_unsaved_config(config::load_from_text(text.trim_start_matches('\u{feff}'), &config_file.path)?)
            .await?;
    doctor::print_report(terminal.output, &diagnostics);
    Ok(PreparedConfig { config_file, text, platform, diagnostics, is_gateway_running })
}

/// Connects the bot, and identifies its owner.
async fn set_up_account(
    terminal: &mut InteractiveTerminal<'_>,
    platform: &Platform,
    args: &InitArgs,
) -> Result<AccountKeys, Exit> {
    let owner = args.owner.as_deref().map(|id| platform.parse_user_id(id)).transpose()?;
    let (mut keys, channel) = bot::connect_bot(terminal, platform, args).await?;
    keys.allow_from = Some(vec![match owner {
        Some(owner) => owner,
        None => owner::identify_owner(terminal, platform, channel).await?,
    }]);
    Ok(keys)
}
