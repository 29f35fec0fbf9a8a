//! `threadbound agent`, `turns`, `rewind` and `fork`. Each returns once its result is known.

use serde::Serialize;
use threadbound_gateway::api::wire::TextBody;
use threadbound_gateway::core::command::{ForkCommand, RewindCommand};
use threadbound_gateway::core::event::{Event, UndoOutcome};
use threadbound_gateway::core::view::RequestResult;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::{send_action, send_and_print};
use crate::client::{self, Client, EventStream};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct AgentArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// The agent that takes over
    agent: String,
}

#[derive(clap::Args)]
pub(crate) struct ForkArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// The last turn that the new session gets [default: all that have ended]
    turn: Option<u64>,
    /// The new session's agent [default: the same]
    #[arg(long)]
    agent: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct RewindArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// The last turn to keep, as `threadbound turns` lists it
    turn: u64,
    /// Rewind only the conversation
    #[arg(long)]
    keep_files: bool,
}

pub(crate) async fn run_turns(
    client: &Client,
    output: &mut TerminalOutput,
    args: SessionRequestArgs,
) -> Result<(), Exit> {
    send_and_print(client, output, &args, "messages", &TextBody { text: "/acp turns".into() }).await
}

pub(crate) async fn run_agent(client: &Client, output: &mut TerminalOutput, args: AgentArgs) -> Result<(), Exit> {
    let (body, mut is_switched) = (serde_json::json!({ "agent": args.agent }), false);
    let result = send_and_wait(client, &args.request, "agent", &body, |event, _| match event {
        Event::SwitchFailed { error, .. } => Some(Err(error.into())),
        Event::Notice { text, .. } if is_switched => Some(Ok(text)),
        event => {
            is_switched |= matches!(event, Event::AgentSwitched { .. });
            None
        }
    });
    print_result(output, &args.request, &result.await?);
    Ok(())
}

pub(crate) async fn run_rewind(client: &Client, output: &mut TerminalOutput, args: RewindArgs) -> Result<(), Exit> {
    let body = RewindCommand { turn: args.turn, keep_files: args.keep_files };
    let result = send_and_wait(client, &args.request, "rewind", &body, |event, _| match event {
        Event::Notice { text, undo: Some(UndoOutcome::Applied) } => Some(Ok(text)),
        Event::Notice { text, undo: Some(UndoOutcome::Failed) } => {
            output.print_markdown(Sink::Stderr, Style::Yellow, &text);
            Some(Err(Exit::Failed))
        }
        _ => None,
    })
    .await?;
    print_result(output, &args.request, &result);
    Ok(())
}

pub(crate) async fn run_fork(client: &Client, output: &mut TerminalOutput, args: ForkArgs) -> Result<(), Exit> {
    let body = ForkCommand { turn: args.turn, agent: args.agent, prompt: None };
    let result = send_and_wait(client, &args.request, "fork", &body, |event, result| match event {
        Event::AgentReady => Some(Ok(format!("Forked into session `{}`.", result.session.as_ref()?))),
        Event::Notice { text, .. } => {
            output.print_markdown(Sink::Stderr, Style::Dim, &text);
            None
        }
        _ => None,
    })
    .await?;
    print_result(output, &args.request, &result);
    Ok(())
}

/// Passes the events that follow the request to `find_outcome`, until that returns the result's text or a failure.
async fn send_and_wait(
    client: &Client,
    request: &SessionRequestArgs,
    action: &str,
    body: &impl Serialize,
    mut find_outcome: impl FnMut(Event, &RequestResult) -> Option<Result<String, Exit>>,
) -> Result<RequestResult, Exit> {
    let result = send_action(client, request, action, body).await?;
    let session = result.session.clone().ok_or_else(client::session_closed_error)?;
    let mut events = EventStream::open(client, &session, result.after);
    loop {
        let event = events.next().await?.event;
        if let Event::Closed { error } = event {
            return Err(error.unwrap_or_else(client::session_closed_error).into());
        }
        if let Some(text) = find_outcome(event, &result) {
            return Ok(RequestResult { text: text?, ..result });
        }
    }
}

fn print_result(output: &mut TerminalOutput, request: &SessionRequestArgs, result: &RequestResult) {
    match request.exchange.json {
        true => output.print_json(result),
        false => output.print_markdown(Sink::Stdout, Style::Plain, &result.text),
    }
}
