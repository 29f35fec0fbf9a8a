//! `threadbound check`.

use threadbound_gateway::core::event::Event;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_action;
use crate::client::{self, Client, EmptyBody, EventStream};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

/// Fails unless the check passes.
pub(crate) async fn run_check(
    client: &Client,
    output: &mut TerminalOutput,
    args: SessionRequestArgs,
) -> Result<(), Exit> {
    let request_result = send_action(client, &args, "check", &EmptyBody {}).await?;
    let session = request_result.session.ok_or_else(client::session_closed_error)?;
    let (mut events, mut started_at) = (EventStream::open(client, &session, request_result.after), None);
    loop {
        let record = events.next().await?;
        let started_at = *started_at.get_or_insert(record.at);
        if let Event::Notice { text, .. } = &record.event {
            output.print_markdown(Sink::Stderr, Style::Plain, text);
        }
        let summary = client.get_summary(session.as_str()).await?;
        let checkout = summary.profile.checkout.unwrap_or_default();
        if checkout.check_pending || record.seq < summary.last_seq {
            continue;
        }
        // A check that was stopped leaves the earlier result.
        let result = checkout.check.filter(|result| result.finished_at >= started_at);
        if args.exchange.json {
            output.print_json(&result);
        }
        return if result.is_some_and(|result| result.passed) { Ok(()) } else { Err(Exit::Failed) };
    }
}
