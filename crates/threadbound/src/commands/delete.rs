//! `threadbound delete`.

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_and_print;
use crate::client::{Client, EmptyBody};
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

pub(crate) async fn run_delete(
    client: &Client,
    output: &mut TerminalOutput,
    args: SessionRequestArgs,
) -> Result<(), Exit> {
    send_and_print(client, output, &args, "delete", &EmptyBody {}).await
}
