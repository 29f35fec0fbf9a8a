//! `threadbound schedule`.

use clap::{Args, Subcommand};
use threadbound_gateway::api::wire::{ScheduleList, ScheduleRequest};
use threadbound_gateway::core::view::RequestResult;

use crate::client::{Client, EmptyBody, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(Subcommand)]
pub(crate) enum ScheduleCommand {
    /// Schedule a one-off or recurring prompt
    Add(AddArgs),
    /// List the schedules, soonest first
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Pause a schedule
    Pause { id: String },
    /// Resume a paused schedule
    Resume { id: String },
    /// Delete a schedule
    Delete { id: String },
}

#[derive(Args)]
pub(crate) struct AddArgs {
    /// A time such as 2h, 17:30 or "2027-03-01 09:00", or a cron expression such as "0 9 * * 1-5"
    when: String,
    #[arg(required = true)]
    prompt: Vec<String>,
    /// A time zone such as Europe/Berlin [default: UTC]
    #[arg(long, alias = "tz")]
    zone: Option<String>,
    /// The session to prompt
    #[arg(long, required_unless_present = "to", conflicts_with_all = ["to", "agent"])]
    session: Option<String>,
    /// Start a new thread each time, in a channel such as discord:123456789
    #[arg(long, value_name = "ACCOUNT:CHANNEL")]
    to: Option<String>,
    /// The agent for those threads
    #[arg(long)]
    agent: Option<String>,
}

pub(crate) async fn run_schedule(
    client: &Client,
    output: &mut TerminalOutput,
    command: ScheduleCommand,
) -> Result<(), Exit> {
    let post_action = async |id: String, action| {
        client.post::<RequestResult>(&["schedules", &id, action], &EmptyBody {}, IdempotencyKey::generate()).await
    };
    let text = match command {
        ScheduleCommand::Add(AddArgs { when, prompt, zone, session, to, agent }) => {
            let request = ScheduleRequest { when, zone, prompt: prompt.join(" "), session, to, agent };
            client.post::<RequestResult>(&["schedules"], &request, IdempotencyKey::generate()).await?.text
        }
        ScheduleCommand::List { json } => {
            let ScheduleList { schedules } = client.get(build_url(&["schedules"], &[])).await?;
            if json {
                output.print_json(&schedules);
                return Ok(());
            }
            let lines: Vec<String> = schedules.iter().map(|schedule| schedule.describe()).collect();
            if lines.is_empty() {
                "No schedules. Create one with `threadbound schedule add`.".into()
            } else {
                lines.join("\n")
            }
        }
        ScheduleCommand::Pause { id } => post_action(id, "pause").await?.text,
        ScheduleCommand::Resume { id } => post_action(id, "resume").await?.text,
        ScheduleCommand::Delete { id } => post_action(id, "delete").await?.text,
    };
    output.print_markdown(Sink::Stdout, Style::Plain, &text);
    Ok(())
}
