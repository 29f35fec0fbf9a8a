//! The arguments of `threadbound init`.

use std::path::PathBuf;

use threadbound_gateway::core::error::{Code, UserError};

#[derive(clap::Args)]
#[command(
    after_help = "Each flag answers a question. A token is never an argument, because other users can read a process's arguments: \
    it comes from the terminal, a file, stdin, or the platform's variable, such as DISCORD_BOT_TOKEN."
)]
pub(crate) struct InitArgs {
    /// The platform: discord, slack, telegram or matrix. It is added to an existing config [default: discord]
    #[arg(long, value_name = "NAME")]
    pub platform: Option<String>,
    /// A file that contains the bot token. The config stores its path
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// A file that contains Slack's app-level token
    #[arg(long, value_name = "FILE")]
    pub app_token_file: Option<PathBuf>,
    /// Read the bot token, then Slack's app-level token, from stdin, one per line. The config stores them
    #[arg(long, conflicts_with_all = ["token_file", "app_token_file"])]
    pub token_stdin: bool,
    /// The platform's API URL. For Matrix, the homeserver's URL is required
    #[arg(long, value_name = "URL")]
    pub api_base: Option<String>,
    /// Your user id on the platform [default: the sender of a pairing code]
    #[arg(long, value_name = "ID")]
    pub owner: Option<String>,
    /// The default agent [default: the first that opens a session]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// The directory that agents work in [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<String>,
    /// The command that sets up a new worktree, or `none` [default: chosen from the lockfile]
    #[arg(long, value_name = "COMMAND")]
    pub setup_command: Option<String>,
    /// Replace an existing config file, and keep a backup of it
    #[arg(long)]
    pub force: bool,
}

pub(super) fn invalid_input_error(cause: impl Into<String>, fix: impl Into<String>) -> UserError {
    UserError::new(Code::InvalidCommand, cause, fix)
}
