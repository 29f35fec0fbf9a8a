//! `threadbound reload`.

use threadbound_gateway::api::wire::ReloadResult;

use crate::client::{Client, EmptyBody, IdempotencyKey};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

pub(crate) async fn run_reload(client: &Client, output: &mut TerminalOutput, json: bool) -> Result<(), Exit> {
    let result: ReloadResult = client.post(&["gateway", "reload"], &EmptyBody {}, IdempotencyKey::generate()).await?;
    if json {
        output.print_json(&result);
        return Ok(());
    }
    output.print_line(Sink::Stdout, Style::Plain, "The config is reloaded.");
    if let Some(warning) = &result.warning {
        output.print_markdown(Sink::Stderr, Style::Yellow, warning);
    }
    Ok(())
}
