//! `threadbound cancel`.

use threadbound_gateway::api::wire::CancelBody;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_and_print;
use crate::client::Client;
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

pub(crate) async fn run_cancel(
    client: &Client,
    output: &mut TerminalOutput,
    args: SessionRequestArgs,
) -> Result<(), Exit> {
    send_and_print(client, output, &args, "cancel", &CancelBody::default()).await
}
