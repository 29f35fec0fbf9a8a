//! `threadbound pr` and `threadbound push`.

use std::time::Duration;

use clap::Args;
use threadbound_gateway::core::pull_request::{PullRequestAction, PullRequestCommand, RequestProgress};
use threadbound_gateway::core::view::render;

use crate::cli::args::SessionRequestArgs;
use crate::cli::session_request::send_action;
use crate::client::Client;
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(crate) struct PullRequestArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// What to do [default: open]
    #[arg(value_parser = PullRequestAction::NAMES, ignore_case = true)]
    action: Option<String>,
    /// The title for `open`, or `on` or `off` for `watch`
    text: Vec<String>,
}

#[derive(Args)]
pub(crate) struct PushArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// The commit's subject
    subject: Vec<String>,
}

pub(crate) async fn run_pr(client: &Client, output: &mut TerminalOutput, args: PullRequestArgs) -> Result<(), Exit> {
    let action = PullRequestAction::from_name(args.action.map(|name| name.to_lowercase()).as_deref());
    send_and_wait(client, output, &args.request, action, &args.text).await
}

pub(crate) async fn run_push(client: &Client, output: &mut TerminalOutput, args: PushArgs) -> Result<(), Exit> {
    send_and_wait(client, output, &args.request, PullRequestAction::Push, &args.subject).await
}

/// The command is stored, so it completes even if this process is interrupted.
async fn send_and_wait(
    client: &Client,
    output: &mut TerminalOutput,
    request: &SessionRequestArgs,
    action: PullRequestAction,
    words: &[String],
) -> Result<(), Exit> {
    let command = PullRequestCommand { action, text: (!words.is_empty()).then(|| words.join(" ")) };
    let result = send_action(client, request, "pull-request", &command).await?;
    let session = result.session.map_or_else(|| request.target.session.clone(), |key| key.to_string());
    let mut is_retry_reported = false;
    loop {
        let profile = client.get_summary(&session).await?.profile;
        match profile.pull_request_progress {
            Some(RequestProgress::Pending) => {}
            Some(RequestProgress::Retrying(_)) if is_retry_reported => {}
            Some(RequestProgress::Retrying(error)) => {
                output.print_markdown(Sink::Stderr, Style::Dim, &render::format_error(&error));
                is_retry_reported = true;
            }
            Some(RequestProgress::Failed(error)) => return Err(error.into()),
            Some(RequestProgress::Succeeded(_)) | None if request.exchange.json => {
                output.print_json(&profile.pull_request);
                return Ok(());
            }
            Some(RequestProgress::Succeeded(outcome)) => {
                output.print_markdown(Sink::Stdout, Style::Plain, &outcome);
                return Ok(());
            }
            None => return Ok(()),
        }
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
}
