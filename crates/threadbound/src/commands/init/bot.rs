//! Obtains the bot's tokens, and repeats the platform check until it passes.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use threadbound_gateway::channels::{self, Channel};
use threadbound_gateway::core::config::{AccountKeys, Config, Secret};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::time::format_duration;
use threadbound_gateway::core::view::{Diagnostic, Severity};
use threadbound_gateway::doctor::build_diagnostic;
use tokio::time::timeout;

use super::args::{InitArgs, invalid_input_error};
use super::platform::Platform;
use crate::commands::doctor;
use crate::config;
use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// The source of one token: user input, else the file, else the environment variable.
struct TokenSource {
    name: &'static str,
    flag: &'static str,
    variable: &'static str,
    file: Option<PathBuf>,
    entered: Option<Secret>,
}

pub(super) async fn connect_bot(
    terminal: &mut InteractiveTerminal<'_>,
    platform: &Platform,
    args: &InitArgs,
) -> Result<(AccountKeys, Arc<dyn Channel>), Exit> {
    let (variable, app_variable) = config::get_token_variables(platform.name);
    let mut tokens = vec![TokenSource::new("bot token", "--token-file", variable, args.token_file.as_deref())?];
    if let Some(variable) = app_variable {
        tokens.push(TokenSource::new("app-level token", "--app-token-file", variable, args.app_token_file.as_deref())?);
    }
    if terminal.is_interactive && !tokens.iter().all(TokenSource::is_provided) {
        terminal.print(platform.bot_setup_instructions);
    }
    let (mut api_base, mut is_retry) = (args.api_base.clone(), false);
    loop {
        if platform.is_self_hosted && args.api_base.is_none() {
            let question = "What is the homeserver's address, such as https://matrix.example.org?";
            api_base =
                Some(terminal.prompt_value(question, "--api-base", api_base.as_deref(), |url| Ok(url.into())).await?);
        }
        for token in &mut tokens {
            token.obtain(terminal, args.token_stdin, is_retry).await?;
        }
        let keys = build_account_keys(&tokens, api_base.clone());
        match create_adapter(platform, &keys) {
            Ok(channel) if run_platform_check(terminal, platform, &*channel).await? => return Ok((keys, channel)),
            Ok(_) => {}
            Err(error) => {
                doctor::print_diagnostics(terminal.output, &[build_diagnostic(Severity::Error, platform.name, error)])
            }
        }
        if !terminal.is_interactive {
            let fix = "Fix the errors above, and run `threadbound init` again.";
            return Err(UserError::new(Code::InvalidConfig, "The bot failed the platform check.", fix).into());
        }
        terminal.print("Fix the errors above, then retry. You do not need to restart `init`.");
        is_retry = true;
    }
}

fn build_account_keys(tokens: &[TokenSource], api_base: Option<String>) -> AccountKeys {
    let get_token_and_file = |index: usize| {
        tokens.get(index).map(|source| (source.entered.clone(), source.file.clone())).unwrap_or_default()
    };
    let ((token, token_file), (app_token, app_token_file)) = (get_token_and_file(0), get_token_and_file(1));
    AccountKeys { token, token_file, app_token, app_token_file, api_base, ..AccountKeys::default() }
}

/// Creates the adapter as `serve` would from `keys`.
fn create_adapter(platform: &Platform, keys: &AccountKeys) -> Result<Arc<dyn Channel>, UserError> {
    let mut config = Config::default();
    for (name, table) in config.channels.tables_mut() {
        *table = (name == platform.name).then(|| keys.clone());
    }
    let account =
        config::resolve_accounts(&mut config)?.into_iter().find(|account| account.id.platform() == platform.name);
    channels::adapter(&account.expect("a platform's table is an account"))
}

async fn run_platform_check(
    terminal: &mut InteractiveTerminal<'_>,
    platform: &Platform,
    channel: &dyn Channel,
) -> Result<bool, Exit> {
    terminal.output.flush().await?;
    let diagnostics = timeout(CHECK_TIMEOUT, channel.run_diagnostics()).await.unwrap_or_else(|_| {
        let text = format!("The platform did not respond within {}.", format_duration(CHECK_TIMEOUT));
        vec![Diagnostic::error(platform.name, text, "Check the network and any proxy.")]
    });
    doctor::print_diagnostics(terminal.output, &diagnostics);
    // Only warnings means that the platform could not be reached.
    if doctor::has_error(&diagnostics) || diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Ok) {
        return Ok(false);
    }
    let is_shown =
        |link: &String| diagnostics.iter().flat_map(|diagnostic| &diagnostic.fix).any(|fix| fix.contains(link));
    if let Some(link) =
        timeout(CHECK_TIMEOUT, channel.get_invite_url()).await.ok().flatten().filter(|link| !is_shown(link))
    {
        terminal.print(&format!("This link invites the bot to a server: {link}"));
    }
    Ok(true)
}

impl TokenSource {
    fn new(
        name: &'static str,
        flag: &'static str,
        variable: &'static str,
        file: Option<&Path>,
    ) -> Result<Self, UserError> {
        // The path is left out, in case the token itself was put there.
        let not_a_file_error = || {
            invalid_input_error(format!("`{flag}` does not name a regular file."), "For a pipe, use `--token-stdin`.")
        };
        let resolve_file = |file| {
            path::absolute(file)
                .ok()
                .filter(|absolute_path: &PathBuf| absolute_path.is_file() && absolute_path.to_str().is_some())
        };
        let file = file.map(|file| resolve_file(file).ok_or_else(not_a_file_error)).transpose()?;
        Ok(Self { name, flag, variable, file, entered: None })
    }

    fn is_provided(&self) -> bool {
        self.entered.is_some()
            || self.file.is_some()
            || std::env::var(self.variable).is_ok_and(|value| !value.trim().is_empty())
    }

    async fn obtain(
        &mut self,
        terminal: &mut InteractiveTerminal<'_>,
        from_stdin: bool,
        is_retry: bool,
    ) -> Result<(), Exit> {
        let Self { name, flag, variable, .. } = *self;
        if !terminal.is_interactive {
            if from_stdin {
                self.entered = Some(Secret::new(terminal.read_line().await?));
            }
            let fix = format!("Pass it with `{flag}` or `--token-stdin`, or in `{variable}`.");
            let no_terminal_error =
                invalid_input_error(format!("Cannot prompt for the {name} without a terminal."), fix);
            return if self.is_provided() { Ok(()) } else { Err(no_terminal_error.into()) };
        }
        let question = match (is_retry, self.is_provided()) {
            (true, _) => format!("Press Enter to check again, or paste another {name}"),
            (false, true) if self.file.is_some() => return Ok(()),
            (false, true) => format!("Press Enter to use {variable}, or paste a {name} to keep in the config"),
            (false, false) => format!("Paste the {name}. It will not be shown"),
        };
        loop {
            if let Some(entered) = terminal.prompt_secret(&question).await? {
                (self.entered, self.file) = (Some(entered), None);
            }
            if self.is_provided() {
                return Ok(());
            }
        }
    }
}
