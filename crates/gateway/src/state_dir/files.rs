//! The paths in the state directory, and the creation of owner-only files.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use threadbound_core::error::{Code, UserError};
use threadbound_runtime::keeper;

/// Where the gateway of this store serves its API.
pub fn control_socket(store_path: &Path) -> PathBuf {
    get_state_directory(store_path).join("control.sock")
}

/// Whether any agent of this store may be running.
pub fn has_keepers(store_path: &Path) -> bool {
    keeper::has_agents(&get_keepers_directory(&get_state_directory(store_path)))
}

pub(crate) fn get_keepers_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("keepers")
}

/// Resolves symlinks, so that every path to a store maps to the same lock.
pub(crate) fn get_state_directory(store_path: &Path) -> PathBuf {
    let mut name = store_path.canonicalize().unwrap_or_else(|_| store_path.to_owned()).into_os_string();
    name.push(".run");
    name.into()
}

/// The only part of the state directory that agents need, so that a sandbox can expose just this.
pub(crate) fn get_agents_directory(state_directory: &Path) -> PathBuf {
    state_directory.join("agents")
}

pub(crate) fn open_private_file(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

pub(crate) fn create_private_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

pub(crate) fn store_open_error(store_path: &Path, error: &io::Error) -> UserError {
    let cause = format!("The store at `{}` cannot be opened: {error}.", store_path.display());
    UserError::new(Code::StoreUnavailable, cause, "Set `acp.controlPlane.storePath` to a writable file path.")
}

pub(crate) fn generate_random_hex() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}
