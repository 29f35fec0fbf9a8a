//! Sends one request about a session to a running gateway.

use serde::Serialize;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::view::RequestResult;

use super::args::SessionRequestArgs;
use crate::client::Client;
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput, input};

pub(crate) async fn send_and_print(
    client: &Client,
    output: &mut TerminalOutput,
    request: &SessionRequestArgs,
    action: &str,
    body: &impl Serialize,
) -> Result<(), Exit> {
    let request_result = send_action(client, request, action, body).await?;
    if request.exchange.json {
        output.print_json(&request_result)
    } else {
        output.print_markdown(Sink::Stdout, Style::Plain, &request_result.text)
    }
    Ok(())
}

pub(crate) async fn send_action(
    client: &Client,
    request: &SessionRequestArgs,
    action: &str,
    body: &impl Serialize,
) -> Result<RequestResult, UserError> {
    client.post_session_action(&request.target.session, action, body, request.exchange.resolve_idempotency_key()).await
}

pub(crate) fn read_prompt_text(text_args: &[String]) -> Result<String, UserError> {
    if text_args.is_empty() || text_args == ["-"] { input::read_all() } else { Ok(text_args.join(" ")) }
}
