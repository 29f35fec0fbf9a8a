//! `threadbound steer`.

use threadbound_gateway::api::wire::TextBody;

use crate::cli::args::MessageArgs;
use crate::cli::session_request::{read_prompt_text, send_and_print};
use crate::client::Client;
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

pub(crate) async fn run_steer(client: &Client, output: &mut TerminalOutput, args: MessageArgs) -> Result<(), Exit> {
    send_and_print(client, output, &args.request, "steer", &TextBody { text: read_prompt_text(&args.text)? }).await
}
