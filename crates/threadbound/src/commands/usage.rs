//! `threadbound usage`.

use std::time::SystemTime;

use threadbound_gateway::core::usage::query::UsageQuery;
use threadbound_gateway::core::usage::render::format_report;
use threadbound_gateway::core::usage::report::UsageReport;

use crate::client::{Client, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct UsageArgs {
    /// today, yesterday, week, month, all, or a value such as 30d, 2026-03 or 2026-03-31 [default: month]
    period: Vec<String>,
    /// Group by user, project, agent or day [default: the first three]
    #[arg(long, value_name = "GROUPING")]
    by: Vec<String>,
    /// Print one JSON object, with every grouping
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run_usage(client: &Client, output: &mut TerminalOutput, args: UsageArgs) -> Result<(), Exit> {
    let arguments = [args.period, args.by].concat().join(" ");
    let query = UsageQuery::parse(&arguments, SystemTime::now().into())?;
    let report: UsageReport = client.get(build_url(&["usage"], &[("period", arguments)])).await?;
    if args.json {
        output.print_json(&report);
    } else {
        output.print_markdown(Sink::Stdout, Style::Plain, &format_report(&report, &query.groupings, usize::MAX));
    }
    Ok(())
}
