//! Direct access to the store and its files, for the commands that need no running gateway.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::store::{Engine, Location, Sqlite};
use threadbound_gateway::{StateDir, open_engine};

use crate::config::{self, Settings};

pub(crate) const TEMP_PREFIX: &str = ".threadbound-draft-";
/// The suffixes of the store's write-ahead log and of its index.
pub(crate) const WAL_SUFFIX: &str = "-wal";
pub(crate) const WAL_INDEX_SUFFIX: &str = "-shm";

/// Returns the store path with symlinks resolved.
pub(crate) fn resolve_store_path(settings: &Settings) -> PathBuf {
    settings.store_path.canonicalize().unwrap_or_else(|_| settings.store_path.clone())
}

pub(crate) async fn lock_store(store_path: &Path, past_tense_verb: &str) -> Result<StateDir, UserError> {
    let locked = StateDir::lock(store_path).await;
    locked.map_err(
        |error| if error.code == Code::GatewayUnavailable { gateway_running_error(past_tense_verb) } else { error },
    )
}

pub(crate) fn gateway_running_error(past_tense_verb: &str) -> UserError {
    let cause = format!("Nothing was {past_tense_verb}, because a gateway is running on the store.");
    let fix = "Stop it with `threadbound stop`, or through its service manager, and try again.";
    UserError::new(Code::GatewayUnavailable, cause, fix)
}

pub(crate) fn io_error(context: &str, error: &io::Error) -> UserError {
    let fix = "Check the path, its permissions and the free space there.";
    UserError::new(Code::StoreUnavailable, format!("{context}: {error}."), fix)
}

pub(crate) fn path_with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn parent_directory(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

pub(crate) fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Does not create the store file if it is missing.
pub(crate) fn open_store_for_reading(settings: &Settings) -> Result<Box<dyn Engine>, UserError> {
    match settings.store_location()? {
        Location::File(file) if !file.exists() => Ok(Box::new(Sqlite::in_memory()?)),
        _ => open_store_for_writing(settings),
    }
}

pub(crate) fn open_store_for_writing(settings: &Settings) -> Result<Box<dyn Engine>, UserError> {
    open_engine(config::resolve_database(&settings.config)?.as_ref(), &settings.store_path)
}
