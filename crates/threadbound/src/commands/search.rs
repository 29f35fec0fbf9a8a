//! `threadbound search`.

use std::time::SystemTime;

use threadbound_gateway::core::view::listing::{SearchResults, format_search_results};

use crate::client::{Client, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    /// The words that a session must contain
    #[arg(required = true)]
    text: Vec<String>,
    /// The maximum number of results
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=100))]
    limit: u8,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run_search(client: &Client, output: &mut TerminalOutput, args: SearchArgs) -> Result<(), Exit> {
    let url = build_url(&["search"], &[("text", args.text.join(" ")), ("limit", args.limit.to_string())]);
    let results: SearchResults = client.get(url).await?;
    if args.json {
        output.print_json(&results);
    } else {
        output.print_markdown(Sink::Stdout, Style::Plain, &format_search_results(&results, SystemTime::now().into()));
    }
    Ok(())
}
