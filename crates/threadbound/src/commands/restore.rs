//! `threadbound restore` replaces the store with a backup.
//! The backup is only read, and the old store is only renamed.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use threadbound_gateway::StateDir;
use threadbound_gateway::core::config;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text::format_count;
use threadbound_gateway::core::time::Timestamp;
use threadbound_gateway::runtime::keeper::{KeeperLauncher, ProcessLauncher};
use threadbound_gateway::store::admin::backup::{self, RestoreSummary};
use threadbound_gateway::store::admin::diagnostics::{self, SchemaStatus};
use threadbound_gateway::store::{Engine, Sqlite, StoreError, Tx};

use crate::cli::store_files::{
    TEMP_PREFIX, WAL_INDEX_SUFFIX, WAL_SUFFIX, io_error, lock_store, parent_directory, path_with_suffix,
    resolve_store_path, sync_path,
};
use crate::config::Settings;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// A file that `threadbound backup` wrote
    file: PathBuf,
}

pub(crate) async fn run_restore(
    settings: &Settings,
    output: &mut TerminalOutput,
    RestoreArgs { file }: RestoreArgs,
) -> Result<(), Exit> {
    if settings.config.acp.control_plane.store == config::Engine::Postgres {
        let fix = "Stop every gateway, and restore with `acp.controlPlane.store = \"sqlite\"`. Then point \
            `acp.controlPlane.url` at a new database, and run `threadbound store copy --to postgres`.";
        return Err(UserError::new(Code::InvalidCommand, "`restore` does not support a PostgreSQL store.", fix).into());
    }
    let (state, store) = (lock_store(&settings.store_path, "restored").await?, resolve_store_path(settings));
    let write_error = |error| io_error(&format!("{} cannot be replaced", format_path(&store)), &error);
    let metadata = std::fs::metadata(&file)
        .map_err(|error| io_error(&format!("{} cannot be read", format_path(&file)), &error))?;
    if !metadata.is_file() {
        let cause = format!("{} is not a regular file.", format_path(&file));
        return Err(UserError::new(Code::InvalidCommand, cause, "Pass a file that `threadbound backup` wrote.").into());
    }
    let temp_directory =
        tempfile::Builder::new().prefix(TEMP_PREFIX).tempdir_in(parent_directory(&store)).map_err(write_error)?;
    let temp_path = temp_directory.path().join("store");
    copy_with_wal(&file, &temp_path).map_err(|error| {
        io_error(
            &format!("{} cannot be copied to {}", format_path(&file), format_path(parent_directory(&store))),
            &error,
        )
    })?;

    let now = Timestamp::from(SystemTime::now());
    let RestoreSummary { run_count: runs, message_count: messages } =
        reset_restored_store(&temp_path, now).map_err(|error| unusable_backup_error(&file, error))?;
    kill_agents(&state).await?;
    let old_store_path = path_with_suffix(&store, &format!(".before-restore-{}", now.millis()));
    let had_store = replace_store(&temp_path, &store, &old_store_path).map_err(write_error)?;

    let mut print_line = |text: String| output.print_markdown(Sink::Stdout, Style::Plain, &text);
    print_line(format!("Restored {}.", format_path(&file)));
    print_line(format!(
        "Cancelled {} and {}.",
        format_count(runs, "unfinished run"),
        format_count(messages, "unsent message")
    ));
    if had_store {
        print_line(format!("The old store is kept as {}.", format_path(&old_store_path)));
    }
    print_line("Start the gateway. It will not run chat messages that were sent before the restore.".into());
    Ok(())
}

/// Also copies the WAL: a store that was renamed or copied by hand has its last commits there.
fn copy_with_wal(file: &Path, temp_path: &Path) -> io::Result<()> {
    let copy = |from: &Path, to: &Path| {
        fs::copy(from, to).and_then(|_| fs::set_permissions(to, Permissions::from_mode(0o600)))
    };
    copy(file, temp_path)?;
    ignore_not_found(copy(&path_with_suffix(file, WAL_SUFFIX), &path_with_suffix(temp_path, WAL_SUFFIX))).map(drop)
}

fn reset_restored_store(temp_path: &Path, now: Timestamp) -> Result<RestoreSummary, StoreError> {
    if diagnostics::verify_integrity(&mut Sqlite::open_unmigrated(temp_path))? == SchemaStatus::Empty {
        return Err(StoreError::Corrupt("it is not a threadbound store".into()));
    }
    let mut store = Sqlite::open(temp_path)?;
    store.begin()?;
    let summary = backup::reset_after_restore(&mut store, now)?;
    store.commit()?;
    // Merges the WAL, so that the store is a single file.
    store.execute_script("PRAGMA journal_mode = DELETE").map(|()| summary)
}

fn unusable_backup_error(file: &Path, error: StoreError) -> UserError {
    let fix = match error {
        StoreError::Corrupt(_) => "Try an earlier backup.".to_owned(),
        StoreError::TooNew(_) => "Restore it with the threadbound version that wrote it, or a later one.".to_owned(),
        _ => UserError::from(error.clone()).fix,
    };
    UserError::new(
        Code::StoreUnavailable,
        format!("Nothing was changed, because {} cannot be used: {error}.", format_path(file)),
        fix,
    )
}

/// The restored sessions will reuse these keepers' names for their next keepers.
async fn kill_agents(state: &StateDir) -> Result<(), UserError> {
    let keepers = ProcessLauncher::new(state.keepers_directory());
    for incarnation in keepers.list_incarnations() {
        keepers.discard_incarnation(&incarnation).await;
    }
    keepers.list_incarnations().is_empty().then_some(()).ok_or_else(|| {
        let cause =
            format!("Nothing was restored, because {} cannot be emptied.", format_path(&state.keepers_directory()));
        UserError::new(Code::StoreUnavailable, cause, "Run this as the gateway's user.")
    })
}

/// Renames the old store first: without its WAL it would look like a valid older store. Returns `true` if there was
/// one.
fn replace_store(temp_path: &Path, store: &Path, old_store_path: &Path) -> io::Result<bool> {
    sync_path(temp_path)?;
    let had_store = ignore_not_found(fs::rename(store, old_store_path))?;
    ignore_not_found(fs::rename(path_with_suffix(store, WAL_SUFFIX), path_with_suffix(old_store_path, WAL_SUFFIX)))?;
    ignore_not_found(fs::remove_file(path_with_suffix(store, WAL_INDEX_SUFFIX)))?;
    fs::rename(temp_path, store)?;
    sync_path(parent_directory(store)).map(|()| had_store)
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<bool> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        result => result.map(|()| true),
    }
}
