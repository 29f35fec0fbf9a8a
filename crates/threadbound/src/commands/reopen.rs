//! `threadbound reopen`.

use threadbound_gateway::core::event::Event;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_action;
use crate::client::{self, Client, EmptyBody, EventStream};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

/// Returns once the session's agent is ready.
pub(crate) async fn run_reopen(
    client: &Client,
    output: &mut TerminalOutput,
    args: SessionRequestArgs,
) -> Result<(), Exit> {
    let request_result = send_action(client, &args, "reopen", &EmptyBody {}).await?;
    let session = request_result.session.clone().ok_or_else(client::session_closed_error)?;
    let mut events = EventStream::open(client, &session, request_result.after);
    loop {
        match events.next().await?.event {
            Event::AgentReady => break,
            Event::Notice { text, .. } => output.print_markdown(Sink::Stderr, Style::Dim, &text),
            Event::Closed { error } => return Err(error.unwrap_or_else(client::session_closed_error).into()),
            _ => {}
        }
    }
    match args.exchange.json {
        true => output.print_json(&request_result),
        false => output.print_markdown(Sink::Stdout, Style::Plain, &request_result.text),
    }
    Ok(())
}
