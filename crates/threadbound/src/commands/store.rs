//! `threadbound store copy`, between the config's SQLite file and its PostgreSQL database. The source is only read.

use std::time::{Duration, Instant};

use threadbound_gateway::core::config::Engine as Kind;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text;
use threadbound_gateway::core::text::format_count;
use threadbound_gateway::open_engine;
use threadbound_gateway::store::admin::copy;
use threadbound_gateway::store::admin::diagnostics::{self, SchemaStatus};
use threadbound_gateway::store::drivers::postgres::PostgresConfig;
use threadbound_gateway::store::fleet::nodes;
use threadbound_gateway::store::{Location, Postgres, StoreError};

use crate::cli::store_files::{gateway_running_error, lock_store};
use crate::config::{self, Settings};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

/// The lease of a node that has just stopped expires within this time.
const LEASE_EXPIRY_TIMEOUT: Duration = Duration::from_secs(6);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub(crate) enum StoreCommand {
    /// Copy the whole store from the config's SQLite file to its PostgreSQL database, or back
    Copy {
        /// The target store, which must be empty
        #[arg(long)]
        to: TargetEngine,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum TargetEngine {
    Postgres,
    Sqlite,
}

pub(crate) async fn run_store_command(
    mut settings: Settings,
    output: &mut TerminalOutput,
    command: StoreCommand,
) -> Result<(), Exit> {
    let StoreCommand::Copy { to } = command;
    settings.config.acp.control_plane.store = Kind::Postgres;
    let (address, file) = (config::resolve_database(&settings.config)?, &settings.store_path);
    let (from, to, engine, not_empty_fix) = match to {
        TargetEngine::Postgres => (None, address, "postgres", "Point `acp.controlPlane.url` at a new database."),
        TargetEngine::Sqlite => (address, None, "sqlite", "Rename it, together with its `-wal` and `-shm` files."),
    };
    let [source, target] = [&from, &to].map(|address| Location::new(address.clone(), file));
    let [source_name, target_name] = [&source, &target].map(|store| text::format_inline_code(&store.to_string()));
    let copy_error = |reason: String, fix| {
        UserError::new(Code::InvalidCommand, format!("Nothing was copied, because {reason}."), fix)
    };

    let _lock = lock_store(file, "copied").await?;
    let format = source.open_unmigrated().and_then(|connection| {
        connection.map(|mut connection| diagnostics::verify_integrity(&mut *connection)).transpose()
    });
    if matches!(format.map_err(UserError::from)?, None | Some(SchemaStatus::Empty)) {
        return Err(copy_error(format!("there is no store at {source_name}"), "Use the gateway's config.").into());
    }
    if let Some(address) = from.as_ref().or(to.as_ref())
        && has_live_nodes(address).await.map_err(UserError::from)?
    {
        return Err(gateway_running_error("copied").into());
    }
    let (mut source, mut target) = (open_engine(from.as_ref(), file)?, open_engine(to.as_ref(), file)?);
    let rows = copy::copy_store(&mut *source, &mut *target).map_err(UserError::from)?;
    let rows = rows.ok_or_else(|| copy_error(format!("{target_name} is not empty"), not_empty_fix))?;

    let mut print_line = |text: String| output.print_markdown(Sink::Stdout, Style::Plain, &text);
    print_line(format!("Copied {} from {source_name} to {target_name}.", format_count(rows, "row")));
    print_line(format!("Set `acp.controlPlane.store = \"{engine}\"`, and start the gateway."));
    Ok(())
}

async fn has_live_nodes(address: &PostgresConfig) -> Result<bool, StoreError> {
    let (mut database, started_at) = (Postgres::open(address)?, Instant::now());
    while nodes::get_membership(&mut database)?.0.iter().any(|node| node.is_alive && !node.is_lease_expired()) {
        if started_at.elapsed() > LEASE_EXPIRY_TIMEOUT {
            return Ok(true);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(false)
}
