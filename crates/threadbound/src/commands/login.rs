//! `threadbound login`.

use threadbound_gateway::api::wire::{LoginBody, LoginCodeBody, LoginProgress};
use threadbound_gateway::core::text;

use crate::client::{Client, IdempotencyKey};
use crate::terminal::exit::Exit;
use crate::terminal::{InteractiveTerminal, Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct LoginArgs {
    /// The agent (default: the configured agent)
    agent: Option<String>,
    /// One of the agent's login methods (default: one that needs no browser on the gateway's machine)
    #[arg(long)]
    method: Option<String>,
}

pub(crate) async fn run_login(client: &Client, output: &mut TerminalOutput, args: LoginArgs) -> Result<(), Exit> {
    let body = LoginBody { agent: args.agent, method: args.method };
    let mut progress: LoginProgress = client.post(&["logins"], &body, IdempotencyKey::generate()).await?;
    if let Some(url) = &progress.url {
        output.print_markdown(Sink::Stdout, Style::Plain, &format!("Open this link to log in: <{url}>"));
        if !progress.text.is_empty() {
            output.print_markdown(Sink::Stdout, Style::Plain, &text::format_code_block("", &progress.text));
        }
        output.flush().await?;
    }
    let mut code = None;
    if progress.accepts_code {
        let mut terminal = InteractiveTerminal::new(output);
        terminal.print("Paste the code that the page shows, or press Enter if it shows none.");
        code = Some(terminal.read_line().await?).filter(|code| !code.trim().is_empty());
    }
    while !progress.is_done {
        let body = LoginCodeBody { agent: progress.agent.to_string(), code: code.take() };
        progress = client.post(&["logins", "finish"], &body, IdempotencyKey::generate()).await?;
    }
    output.print_markdown(Sink::Stdout, Style::Plain, &progress.text);
    Ok(())
}
