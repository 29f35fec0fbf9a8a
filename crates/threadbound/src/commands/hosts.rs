//! `threadbound hosts`: the hosts that were allowed for a project.

use threadbound_gateway::api::wire::{HostList, RevokeHostRequest};
use threadbound_gateway::core::request::host_grants::format_host_grants;
use threadbound_gateway::core::view::RequestResult;

use crate::client::{Client, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct HostsArgs {
    #[command(subcommand)]
    action: Option<HostAction>,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum HostAction {
    /// Revoke a host's stored approval
    Revoke {
        host: String,
        /// Revoke it only in this project [default: in all]
        #[arg(long)]
        project: Option<String>,
    },
}

pub(crate) async fn run_hosts(client: &Client, output: &mut TerminalOutput, args: HostsArgs) -> Result<(), Exit> {
    let text = match args.action {
        Some(HostAction::Revoke { host, project }) => {
            let request = RevokeHostRequest { host, project };
            client.post::<RequestResult>(&["hosts", "revoke"], &request, IdempotencyKey::generate()).await?.text
        }
        None => {
            let HostList { hosts } = client.get(build_url(&["hosts"], &[])).await?;
            if args.json {
                output.print_json(&hosts);
                return Ok(());
            }
            format_host_grants(&hosts)
        }
    };
    output.print_markdown(Sink::Stdout, Style::Plain, &text);
    Ok(())
}
