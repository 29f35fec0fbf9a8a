//! `threadbound import`. It opens the store directly, so a gateway may be running or not.

use std::path::PathBuf;
use std::time::SystemTime;

use threadbound_gateway::ProcessEnvironment;
use threadbound_gateway::core::error::{Code, UserError};

use crate::cli::args::Bridge;
use crate::cli::store_files::{open_store_for_reading, open_store_for_writing};
use crate::commands::demo;
use crate::config::Settings;
use crate::openclaw::importer::Importer;
use crate::openclaw::report::ImportReport;
use crate::openclaw::required_config::RequiredConfig;
use crate::openclaw::row::SourceData;
use crate::openclaw::source;
use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct ImportArgs {
    bridge: Bridge,
    /// OpenClaw's state directory, such as ~/.openclaw. It is not modified
    #[arg(long, value_name = "DIR")]
    from: PathBuf,
    /// Report what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run_import(settings: &Settings, output: &mut TerminalOutput, args: ImportArgs) -> Result<(), Exit> {
    let ImportArgs { bridge: Bridge::Openclaw, from, dry_run, json } = args;
    let report = import_source(settings, source::read_source(&from)?, dry_run)?;
    if json {
        output.print_json(&report);
    } else {
        report.print(output);
    }
    Ok(())
}

/// A dry run does all the same work, and never commits it.
fn import_source(settings: &Settings, source: SourceData, dry_run: bool) -> Result<ImportReport, UserError> {
    let (acp, now) = (&settings.config.acp, SystemTime::now().into());
    let environment = ProcessEnvironment::from_current_process(&settings.store_path).map_err(|error| {
        UserError::new(
            Code::InvalidCommand,
            format!("Cannot access the current directory: {error}."),
            "Run the command in an existing directory.",
        )
    })?;
    let demo_agent = Some((demo::SUBCOMMAND.into(), Vec::new()));
    let policy =
        &threadbound_gateway::Settings::new(acp.clone(), Vec::new(), &ProcessEnvironment { demo_agent, ..environment });
    let mut store = if dry_run { open_store_for_reading(settings)? } else { open_store_for_writing(settings)? };
    store.begin()?;
    let (report, required_config) = (ImportReport { dry_run, ..ImportReport::default() }, RequiredConfig::default());
    let report = Importer { tx: &mut *store, acp, policy, now, report, required_config }.run(source)?;
    if !dry_run {
        store.commit()?;
    }
    Ok(report)
}
