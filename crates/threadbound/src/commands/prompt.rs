//! `threadbound prompt`.

use threadbound_gateway::api::wire::TextBody;

use crate::cli::args::{MessageArgs, PromptArgs};
use crate::cli::cancellation::Cancellation;
use crate::cli::run_streamer::RunStreamer;
use crate::cli::session_request::{read_prompt_text, send_action};
use crate::client::Client;
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

pub(crate) async fn run_prompt(client: &Client, output: &mut TerminalOutput, args: PromptArgs) -> Result<(), Exit> {
    let MessageArgs { request, text: text_args } = &args.message;
    let body = TextBody { text: read_prompt_text(text_args)? };
    let mut cancellation = Cancellation::catch_signals()?;
    let request_result = cancellation.defer_signals(send_action(client, request, "prompt", &body)).await??;
    let json = request.exchange.json;
    match &request_result.run {
        _ if json => output.print_json(&request_result),
        Some(run) if args.no_wait => output.print_line(Sink::Stdout, Style::Plain, run.as_str()),
        Some(_) => {}
        None => output.print_markdown(Sink::Stdout, Style::Plain, &request_result.text),
    }
    let Some(run) = request_result.run.as_ref().filter(|_| !args.no_wait) else { return Ok(()) };
    let streamer = RunStreamer { client, output, approve_args: args.consent, in_thread: false, json };
    let result = cancellation.cancel_on_signal(client, run, streamer.stream_run(run, request_result.after)).await;
    result.map_err(Exit::treat_cancel_as_failure)
}
