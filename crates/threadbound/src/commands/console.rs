//! `threadbound console`: a one-time link to the running gateway's console.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use threadbound_gateway::api::credential::Credential;
use threadbound_gateway::api::wire::{ConsoleInfo, NewLink};

use crate::client::{Client, IdempotencyKey};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

const OPEN_COMMAND: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub(crate) struct ConsoleArgs {
    /// Print the link without opening a browser
    #[arg(long)]
    no_open: bool,
}

pub(crate) async fn run_console(client: &Client, output: &mut TerminalOutput, args: ConsoleArgs) -> Result<(), Exit> {
    let Credential { secret, digest } = Credential::generate()?;
    let ConsoleInfo { address } = client.post(&["console"], &NewLink { digest }, IdempotencyKey::generate()).await?;
    // A browser sends no fragment, so the secret reaches no log on the way.
    let link = format!("http://{address}/#code={secret}");
    output.print_line(Sink::Stdout, Style::Plain, &link);
    output.print_line(Sink::Stderr, Style::Dim, "The link works once, within ten minutes.");
    if !args.no_open && std::io::stdout().is_terminal() {
        // Where there is no browser, the printed link is enough.
        let _ = Command::new(OPEN_COMMAND)
            .arg(link)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
    Ok(())
}
