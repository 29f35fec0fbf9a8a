//! The list of subcommands.

use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};
use threadbound_gateway::core::command::is_destructive;

use crate::cli::args::{ChatArgs, MessageArgs, PromptArgs, SessionArg, SessionRequestArgs, SpawnArgs};
use crate::commands::{
    backup, completions, console, delegation, diff, doctor, export, history, hold, hosts, import, init, login, nodes,
    pull_request, rename, restore, schedule, search, service, status, store, token, usage, users, worktrees,
};

/// Runs coding agents in chat threads.
#[derive(Parser)]
#[command(version, after_help = "To get started, run `threadbound chat`. It needs no setup.")]
pub(crate) struct Cli {
    /// The config file, in TOML or JSON5 [default: $THREADBOUND_CONFIG, else ~/.config/threadbound/config.toml]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Talk to an agent in this terminal. Each line of piped input is one prompt
    Chat(ChatArgs),
    /// Set up a bot, step by step, or add a platform to the config
    Init(init::args::InitArgs),
    /// Run the gateway. Turns keep running after SIGTERM; Ctrl-C cancels them
    Serve,
    /// Cancel every turn, terminate every agent and stop the gateway
    Stop,
    /// Show the gateway's health, or what a session is doing. Exits with 1 if the gateway is down or unhealthy
    Status(status::StatusArgs),
    /// Reload the running gateway's config. Exits with 1 if the file does not load
    Reload {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Start a session and print its key
    Spawn(SpawnArgs),
    /// Send a prompt and stream the answer
    Prompt(PromptArgs),
    /// Redirect a session's running turn, ahead of its queue
    Steer(MessageArgs),
    /// Cancel a session's current turn
    Cancel(SessionRequestArgs),
    /// Switch a session to another agent, with the same files and conversation
    Agent(history::AgentArgs),
    /// List a session's latest turns, with their numbers
    Turns(SessionRequestArgs),
    /// Take a session's files and conversation back to the end of a turn
    Rewind(history::RewindArgs),
    /// Start a session with another's files and conversation, as of a turn
    Fork(history::ForkArgs),
    /// Close a session and terminate its processes
    Close(SessionRequestArgs),
    /// Reopen a closed session, on its branch and with its context
    Reopen(SessionRequestArgs),
    /// Run the project's check command in a session, and exit with 0 if it passes
    Check(SessionRequestArgs),
    /// Have a second agent review a session's changes, read-only, and print its findings
    Review(delegation::ReviewArgs),
    /// Give one prompt to several agents, print their results, and keep one. Exits with 1 if none succeeds
    Race(delegation::RaceArgs),
    /// Close a session, and erase its history
    Delete(SessionRequestArgs),
    /// Open, watch or merge a session's pull request
    Pr(pull_request::PullRequestArgs),
    /// Commit a session's changes and push its branch
    Push(pull_request::PushArgs),
    /// List the sessions, newest first
    Sessions {
        /// Include closed sessions
        #[arg(long)]
        all: bool,
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Find sessions by their prompts, answers and tool calls
    Search(search::SearchArgs),
    /// Set the title of a session and its thread
    Rename(rename::RenameArgs),
    /// Continue a held queue once the agent's usage limit resets
    Wait(hold::WaitArgs),
    /// Continue a held queue now
    Retry(SessionRequestArgs),
    /// Renew an agent's login on the gateway's machine
    Login(login::LoginArgs),
    /// Show tokens, cost and budgets
    Usage(usage::UsageArgs),
    /// Print a session's full transcript
    Transcript {
        #[command(flatten)]
        target: SessionArg,
        /// Print one JSON event per line
        #[arg(long)]
        json: bool,
    },
    /// Print what a session changed, as a patch
    Diff(diff::DiffArgs),
    /// Manage scheduled prompts
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    /// List the worktrees with their sizes and unpushed work, or prune them
    Worktrees(worktrees::WorktreesArgs),
    /// List the hosts that are always allowed, or revoke one
    Hosts(hosts::HostsArgs),
    /// List, allow or remove users who are not in the config
    Users(users::UsersArgs),
    /// List the gateways of a fleet, or drain one
    Nodes(nodes::NodesArgs),
    /// Open the web console with a one-time link
    Console(console::ConsoleArgs),
    /// Create, list and revoke tokens for the API
    Token(token::TokenArgs),
    /// Run the gateway as a systemd or launchd service
    Service(service::ServiceArgs),
    /// Print completions for a shell
    Completions(completions::CompletionsArgs),
    /// Check the config, the agents, the store and each platform, and suggest fixes
    Doctor(doctor::DoctorArgs),
    /// Copy the store to a file. The gateway may be running
    Backup(backup::BackupArgs),
    /// Replace the store with a backup. Its unfinished runs and unsent messages are cancelled
    Restore(restore::RestoreArgs),
    /// Move the store between SQLite and PostgreSQL
    #[command(subcommand)]
    Store(store::StoreCommand),
    /// Import sessions and thread bindings from OpenClaw
    Import(import::ImportArgs),
    /// Export sessions and thread bindings for OpenClaw
    Export(export::ExportArgs),
}

/// Removes subcommands such as `delete` from the similar names that clap suggests for a typo.
pub(crate) fn remove_destructive_suggestions(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::SuggestedSubcommand, ContextKind::SuggestedArg] {
        let mut names = match error.remove(kind) {
            Some(ContextValue::Strings(names)) => names,
            Some(ContextValue::String(name)) => vec![name],
            _ => continue,
        };
        names.retain(|name| !is_destructive(name));
        if !names.is_empty() {
            error.insert(kind, ContextValue::Strings(names));
        }
    }
    error
}
