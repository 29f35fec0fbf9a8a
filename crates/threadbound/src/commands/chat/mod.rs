//! `threadbound chat`. However it exits, it stops its sessions, except those that another gateway runs for other clients.

mod attached_session;
mod embedded_gateway;
mod line_reader;
mod repl;
mod used_sessions;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use threadbound_gateway::core::error::UserError;
use tracing::level_filters::LevelFilter;

use self::embedded_gateway::EmbeddedGateway;
use self::repl::Repl;
use crate::cli::args::ChatArgs;
use crate::cli::logs;
use crate::cli::signals::Signals;
use crate::client::Client;
use crate::config::Settings;
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

pub(crate) async fn run_chat(
    settings: Result<Settings, UserError>,
    store_path: &Path,
    client: &Client,
    output: &mut TerminalOutput,
    args: ChatArgs,
) -> Result<(), Exit> {
    logs::init_logging(LevelFilter::OFF)?;
    let signals = Signals::catch()?;
    let history_path = store_path.with_extension("history");
    let is_embedded = AtomicBool::new(false);
    let mut embedded_gateway = EmbeddedGateway::find_or_start(settings, client, &is_embedded).await?;
    let run_repl = async { Repl::start(client, output, signals, history_path, args).await?.run(&is_embedded).await };
    let result = tokio::select! {
        result = run_repl => result,
        error = embedded_gateway.supervise() => Err(error.into()),
    };
    embedded_gateway.detach().await;
    result
}
