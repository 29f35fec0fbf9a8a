//! `threadbound worktrees`.

use threadbound_gateway::api::wire::WorktreeList;
use threadbound_gateway::core::view::RequestResult;
use threadbound_gateway::core::workspace::usage::{WorktreeUsage, format_size};

use crate::client::{Client, EmptyBody, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput, table};

#[derive(clap::Args)]
pub(crate) struct WorktreesArgs {
    #[command(subcommand)]
    action: Option<WorktreeAction>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum WorktreeAction {
    /// Remove the worktrees that have no open session, no uncommitted file and no unpushed commit
    Prune,
}

pub(crate) async fn run_worktrees(
    client: &Client,
    output: &mut TerminalOutput,
    args: WorktreesArgs,
) -> Result<(), Exit> {
    if let Some(WorktreeAction::Prune) = args.action {
        let result: RequestResult =
            client.post(&["worktrees", "prune"], &EmptyBody {}, IdempotencyKey::generate()).await?;
        match args.json {
            true => output.print_json(&result),
            false => output.print_markdown(Sink::Stdout, Style::Plain, &result.text),
        }
        return Ok(());
    }
    let WorktreeList { worktrees } = client.get(build_url(&["worktrees"], &[])).await?;
    if args.json {
        output.print_json(&worktrees);
    } else if worktrees.is_empty() {
        output.print_line(Sink::Stdout, Style::Plain, "No worktrees.");
    } else {
        let prunable_count = worktrees.iter().filter(|worktree| worktree.is_prunable()).count();
        let heading = ["SESSION", "STATE", "SIZE", "BRANCH", "WORK", "DIRECTORY"];
        table::print_table(output, heading, worktrees.into_iter().map(build_row));
        if prunable_count > 0 {
            let hint = format!("`threadbound worktrees prune` removes {prunable_count} of them.");
            output.print_markdown(Sink::Stderr, Style::Dim, &hint);
        }
    }
    Ok(())
}

fn build_row(worktree: WorktreeUsage) -> [String; 6] {
    let work = worktree.format_work().unwrap_or("-".into());
    let WorktreeUsage { session, path, state, contents } = worktree;
    let branch = contents.branch.unwrap_or("-".into());
    [session.to_string(), state.as_str().into(), format_size(contents.size_bytes), branch, work, path]
}
