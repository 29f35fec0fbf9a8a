//! `threadbound diff`.

use clap::builder::PossibleValuesParser;
use threadbound_gateway::api::wire::Diff;
use threadbound_gateway::core::view::render;

use crate::cli::args::SessionArg;
use crate::client::{Client, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct DiffArgs {
    #[command(flatten)]
    target: SessionArg,
    /// The changes of the last turn that made any, of the whole session, or of its branch against its base
    #[arg(default_value = "turn", ignore_case = true, value_parser = PossibleValuesParser::new(["turn", "session", "base"]))]
    scope: String,
    /// Only this file or directory, relative to the root of the repository
    #[arg(long)]
    path: Option<String>,
    /// Print one JSON object, with the totals and the diff
    #[arg(long)]
    json: bool,
}

/// Stdout gets only the patch, so that it can be piped to `git apply`.
pub(crate) async fn print_diff(client: &Client, output: &mut TerminalOutput, args: DiffArgs) -> Result<(), Exit> {
    let scope = args.scope.to_lowercase();
    let query: Vec<_> = args.path.map(|path| ("path", path)).into_iter().chain([("scope", scope.clone())]).collect();
    let url = build_url(&["sessions", &args.target.session, "diff"], &query);
    let diff: Diff = client.get(url).await?;
    match &diff.changes {
        _ if args.json => output.print_json(&diff),
        Some(changes) => {
            output.print_verbatim(&diff.diff);
            output.print_markdown(Sink::Stderr, Style::Dim, &render::format_changes(changes));
        }
        None if scope == "base" => output.print_line(Sink::Stderr, Style::Dim, "No file differs from the base."),
        None => output.print_line(Sink::Stderr, Style::Dim, "No completed turn has changed any file."),
    }
    Ok(())
}
