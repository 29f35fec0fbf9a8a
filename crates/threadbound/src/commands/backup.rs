//! `threadbound backup`. It writes a temporary file, which is renamed only after it is verified and synced.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::store::admin::{backup, diagnostics};
use threadbound_gateway::store::{Location, Sqlite, StoreError};

use crate::cli::store_files::{
    TEMP_PREFIX, WAL_INDEX_SUFFIX, WAL_SUFFIX, io_error, parent_directory, path_with_suffix, resolve_store_path,
    sync_path,
};
use crate::config::Settings;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct BackupArgs {
    /// The backup file to write, with mode 0600
    #[arg(value_parser = PathBufValueParser::new().try_map(path::absolute))]
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub(crate) async fn run_backup(
    settings: &Settings,
    output: &mut TerminalOutput,
    BackupArgs { file, force }: BackupArgs,
) -> Result<(), Exit> {
    let store = settings.store_location()?;
    if let Location::File(path) = &store {
        path.metadata().map_err(|error| {
            let cause = format!("There is no store to back up at {}: {error}.", format_path(path));
            UserError::new(Code::StoreUnavailable, cause, "Use the same config as the gateway.")
        })?;
    }
    validate_destination(&file, &resolve_store_path(settings), force)?;
    let write_error = |error| io_error(&format!("{} cannot be written", format_path(&file)), &error);
    let temp_file =
        tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(parent_directory(&file)).map_err(write_error)?;
    backup::create_backup(&store, temp_file.path())
        .and_then(|()| diagnostics::verify_integrity(&mut Sqlite::open_unmigrated(temp_file.path())))
        .map_err(|error| match error {
            StoreError::Full => write_error(io::ErrorKind::StorageFull.into()),
            error => backup_failed_error(error.into()),
        })?;
    temp_file.as_file().sync_all().map_err(write_error)?;
    let persisted = if force { temp_file.persist(&file) } else { temp_file.persist_noclobber(&file) };
    persisted.map_err(io::Error::from).and_then(|_| sync_path(parent_directory(&file))).map_err(write_error)?;
    output.print_markdown(
        Sink::Stdout,
        Style::Plain,
        &format!("Backed up to {}, and verified the copy.", format_path(&file)),
    );
    Ok(())
}

fn validate_destination(file: &Path, store: &Path, force: bool) -> Result<(), UserError> {
    let Ok(existing) = fs::symlink_metadata(file) else { return Ok(()) };
    let is_same_file = |other: PathBuf| {
        fs::metadata(other).is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == (existing.dev(), existing.ino()))
    };
    let (problem, fix) = match force {
        _ if ["", WAL_SUFFIX, WAL_INDEX_SUFFIX]
            .into_iter()
            .any(|suffix| is_same_file(path_with_suffix(store, suffix))) =>
        {
            ("is the store itself", "Choose another path.")
        }
        _ if !existing.is_file() => {
            ("is not a regular file", "Choose a new path, such as `threadbound-backup.sqlite`.")
        }
        false => ("exists", "Choose another path, or pass `--force` to replace it."),
        true => return Ok(()),
    };
    Err(UserError::new(Code::InvalidCommand, format!("{} {problem}.", format_path(file)), fix))
}

fn backup_failed_error(error: UserError) -> UserError {
    UserError { cause: format!("No backup was made. {}", error.cause), ..error }
}
