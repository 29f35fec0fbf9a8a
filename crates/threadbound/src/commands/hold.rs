//! `threadbound wait` and `threadbound retry`.

use threadbound_gateway::api::wire::WaitBody;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_and_print;
use crate::client::{Client, EmptyBody};
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct WaitArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// How long to wait, such as 30m (default: until the limit resets)
    duration: Option<String>,
}

pub(crate) async fn run_wait(client: &Client, output: &mut TerminalOutput, args: WaitArgs) -> Result<(), Exit> {
    send_and_print(client, output, &args.request, "wait", &WaitBody { duration: args.duration }).await
}

pub(crate) async fn run_retry(
    client: &Client,
    output: &mut TerminalOutput,
    args: SessionRequestArgs,
) -> Result<(), Exit> {
    send_and_print(client, output, &args, "retry", &EmptyBody {}).await
}
