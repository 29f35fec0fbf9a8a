//! `threadbound nodes`: the gateways of a fleet.

use std::time::Duration;

use threadbound_gateway::api::wire::NodeList;
use threadbound_gateway::core::fleet::{Node, no_fleet_error};
use threadbound_gateway::core::time::format_duration;
use threadbound_gateway::core::view::RequestResult;

use crate::client::{Client, EmptyBody, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput, table};

#[derive(clap::Args)]
pub(crate) struct NodesArgs {
    #[command(subcommand)]
    change: Option<NodeAction>,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum NodeAction {
    /// Stop placing new sessions on a node, and move its accounts to another node
    Drain { node: String },
    /// Return a drained node to service
    Resume { node: String },
    /// Remove a node that is permanently offline. Its sessions move to this one
    Forget { node: String },
}

pub(crate) async fn run_nodes(client: &Client, output: &mut TerminalOutput, args: NodesArgs) -> Result<(), Exit> {
    let (node, action) = match &args.change {
        Some(NodeAction::Drain { node }) => (node, "drain"),
        Some(NodeAction::Resume { node }) => (node, "resume"),
        Some(NodeAction::Forget { node }) => (node, "forget"),
        None => return list_nodes(client, output, args.json).await,
    };
    let request_result: RequestResult =
        client.post(&["nodes", node, action], &EmptyBody {}, IdempotencyKey::generate()).await?;
    output.print_markdown(Sink::Stdout, Style::Plain, &request_result.text);
    Ok(())
}

async fn list_nodes(client: &Client, output: &mut TerminalOutput, json: bool) -> Result<(), Exit> {
    let NodeList { nodes } = client.get(build_url(&["nodes"], &[])).await?;
    if json {
        output.print_json(&nodes);
    } else if nodes.is_empty() {
        output.print_markdown(
            Sink::Stdout,
            Style::Plain,
            &format!("{} {}", no_fleet_error().cause, no_fleet_error().fix),
        );
    } else {
        table::print_table(output, ["NODE", "STATE", "SESSIONS", "ROLES", "VERSION"], nodes.into_iter().map(build_row));
    }
    Ok(())
}

fn build_row(node: Node) -> [String; 5] {
    let state = match (node.is_alive && !node.is_lease_expired(), node.draining) {
        (true, false) => "up".into(),
        (true, true) => "draining".into(),
        (false, _) => format!("offline {}", format_duration(Duration::from_millis(node.lease_expired_ms))),
    };
    let roles = if node.roles.is_empty() { "-".into() } else { node.roles.join(",") };
    [node.name.to_string(), state, format!("{}/{}", node.live_sessions, node.info.capacity), roles, node.info.version]
}
