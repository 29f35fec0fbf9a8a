//! `threadbound export`. It opens the store directly, so a gateway may be running or not.

use std::path::PathBuf;

use threadbound_gateway::core::error::{Code, UserError};

use crate::cli::args::Bridge;
use crate::cli::store_files::open_store_for_reading;
use crate::config::Settings;
use crate::openclaw::export_data::ExportData;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct ExportArgs {
    bridge: Bridge,
    /// Write OpenClaw's sessions.json and thread-bindings.json files under this new directory, instead of printing the
    /// sessions
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub(crate) async fn run_export(settings: &Settings, output: &mut TerminalOutput, args: ExportArgs) -> Result<(), Exit> {
    let ExportArgs { bridge: Bridge::Openclaw, to } = args;
    let export_data = ExportData::from_store(&mut *open_store_for_reading(settings)?).map_err(UserError::from)?;
    let Some(directory) = to else {
        output.print_json(&export_data.entries());
        return Ok(());
    };
    export_data.write_to(&directory).map_err(|error| {
        let cause = format!("The export cannot be written to {}: {error}.", format_path(&directory));
        UserError::new(Code::InvalidCommand, cause, "Pass a new, writable directory to `--to`.")
    })?;
    let (sessions, threads) = (export_data.entries().len(), export_data.bindings.len());
    let summary = format!("Written to {}. Sessions: {sessions}. Threads: {threads}.", format_path(&directory));
    output.print_markdown(Sink::Stdout, Style::Plain, &summary);
    Ok(())
}
