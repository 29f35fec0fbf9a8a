//! The one binary: the gateway, its command line, the keeper and the demo agent.

mod cli;
mod client;
mod commands;
mod config;
mod openclaw;
mod terminal;

use std::time::Duration;
use std::{env, process};

use clap::{CommandFactory, Parser};
use threadbound_gateway::runtime::keeper;

use self::client::{Client, discovery};
use self::commands::definition::{Cli, Command, remove_destructive_suggestions};
use self::commands::{
    backup, cancel, chat, check, close, completions, console, delegation, delete, demo, diff, doctor, export, history,
    hold, hosts, import, init, login, mcp, nodes, prompt, pull_request, reload, rename, reopen, restore, schedule,
    search, serve, service, sessions, spawn, status, steer, stop, store, token, transcript, usage, users, worktrees,
};
use self::terminal::exit::Exit;
use self::terminal::{Sink, TerminalOutput};

/// How long the final output flush may block after a signal.
const EXIT_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

fn main() -> std::io::Result<()> {
    keeper::run_if_asked();
    match env::args_os().nth(1) {
        Some(subcommand) if subcommand == demo::SUBCOMMAND => return demo::run(),
        Some(subcommand) if subcommand == mcp::SUBCOMMAND => return mcp::run(),
        _ => {}
    }
    run_cli()
}

/// Not inlined into `main`, so that keepers do not allocate its large stack frame.
#[inline(never)]
fn run_cli() -> std::io::Result<()> {
    let cli = Cli::try_parse().unwrap_or_else(|error| remove_destructive_suggestions(error).exit());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Dropping the runtime would wait for a thread that is blocked on the terminal.
    process::exit(runtime.block_on(run_to_exit_code(cli)))
}

async fn run_to_exit_code(cli: Cli) -> i32 {
    let mut output = TerminalOutput::new();
    let mut result = run_command(cli, &mut output).await;
    output.end_line();
    if let Err(Exit::Signal(_)) = result {
        let _ = tokio::time::timeout(EXIT_FLUSH_TIMEOUT, output.flush()).await;
    } else {
        result = result.and(output.flush().await);
    }
    if let Err(Exit::Error(error)) = &result {
        output.print_error(Sink::Stderr, error);
        let _ = output.flush().await;
    }
    result.map_or_else(|exit| exit.exit_code(), |()| 0)
}

async fn run_command(cli: Cli, output: &mut TerminalOutput) -> Result<(), Exit> {
    let load_config = || config::load(cli.config.clone());
    match cli.command {
        Command::Doctor(args) => doctor::run_doctor(load_config(), output, args).await,
        Command::Init(args) => init::run_init(cli.config, output, args).await,
        Command::Completions(args) => completions::print_completions(Cli::command(), output, args).await,
        Command::Serve => serve::run_serve(load_config()?).await,
        Command::Service(args) => service::run_service(&load_config()?, output, args).await,
        Command::Backup(args) => backup::run_backup(&load_config()?, output, args).await,
        Command::Restore(args) => restore::run_restore(&load_config()?, output, args).await,
        Command::Store(command) => store::run_store_command(load_config()?, output, command).await,
        Command::Import(args) => import::run_import(&load_config()?, output, args).await,
        Command::Export(args) => export::run_export(&load_config()?, output, args).await,
        _ => run_client_command(cli, output).await,
    }
}

/// These commands talk to a running gateway, which they reach even if the config file is invalid.
async fn run_client_command(cli: Cli, output: &mut TerminalOutput) -> Result<(), Exit> {
    let settings = config::load(cli.config.clone());
    let store_path = discovery::find_store_path(cli.config, &settings, output).await?;
    let client = &Client::new(&store_path);
    match cli.command {
        Command::Chat(args) => chat::run_chat(settings, &store_path, client, output, args).await,
        Command::Stop => stop::run_stop(&store_path, settings.as_ref().ok(), output).await,
        Command::Status(args) => status::print_status(client, output, args).await,
        Command::Reload { json } => reload::run_reload(client, output, json).await,
        Command::Diff(args) => diff::print_diff(client, output, args).await,
        Command::Spawn(args) => spawn::run_spawn(client, settings.as_ref().ok(), output, args).await,
        Command::Prompt(args) => prompt::run_prompt(client, output, args).await,
        Command::Steer(args) => steer::run_steer(client, output, args).await,
        Command::Cancel(args) => cancel::run_cancel(client, output, args).await,
        Command::Close(args) => close::run_close(client, output, args).await,
        Command::Pr(args) => pull_request::run_pr(client, output, args).await,
        Command::Push(args) => pull_request::run_push(client, output, args).await,
        Command::Schedule(command) => schedule::run_schedule(client, output, command).await,
        Command::Search(args) => search::run_search(client, output, args).await,
        Command::Wait(args) => hold::run_wait(client, output, args).await,
        Command::Retry(args) => hold::run_retry(client, output, args).await,
        Command::Login(args) => login::run_login(client, output, args).await,
        Command::Rename(args) => rename::run_rename(client, output, args).await,
        Command::Usage(args) => usage::run_usage(client, output, args).await,
        Command::Agent(args) => history::run_agent(client, output, args).await,
        Command::Turns(args) => history::run_turns(client, output, args).await,
        Command::Rewind(args) => history::run_rewind(client, output, args).await,
        Command::Fork(args) => history::run_fork(client, output, args).await,
        Command::Reopen(args) => reopen::run_reopen(client, output, args).await,
        Command::Check(args) => check::run_check(client, output, args).await,
        Command::Review(args) => delegation::run_review(client, output, args).await,
        Command::Race(args) => delegation::run_race(client, output, args).await,
        Command::Worktrees(args) => worktrees::run_worktrees(client, output, args).await,
        Command::Users(args) => users::run_users(client, output, args).await,
        Command::Hosts(args) => hosts::run_hosts(client, output, args).await,
        Command::Nodes(args) => nodes::run_nodes(client, output, args).await,
        Command::Delete(args) => delete::run_delete(client, output, args).await,
        Command::Console(args) => console::run_console(client, output, args).await,
        Command::Token(args) => token::run_token(client, settings.as_ref().ok(), output, args).await,
        Command::Sessions { all, json } => sessions::list_sessions(client, output, all, json).await,
        Command::Transcript { target, json } => {
            transcript::print_transcript(client, output, &target.session, json).await
        }
        _ => unreachable!("`run_command` handles the other commands"),
    }
}
