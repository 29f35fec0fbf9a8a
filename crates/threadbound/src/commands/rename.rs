//! `threadbound rename`.

use threadbound_gateway::api::wire::TextBody;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_and_print;
use crate::client::Client;
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct RenameArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// The new title
    #[arg(required = true)]
    title: Vec<String>,
}

pub(crate) async fn run_rename(client: &Client, output: &mut TerminalOutput, args: RenameArgs) -> Result<(), Exit> {
    send_and_print(client, output, &args.request, "rename", &TextBody { text: args.title.join(" ") }).await
}
