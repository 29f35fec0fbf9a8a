//! Moves a node's snapshots and attachments to shared storage, once `acp.controlPlane.sharedStorage` is set.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::settings::Settings;
use crate::settings::sandbox::{get_attachments_directory, get_snapshots_directory};
use crate::state_dir::create_private_directory;

/// No actor may be running. Safe to repeat. Blocks.
pub(super) fn move_to_shared_storage(settings: &Settings) {
    let (local, shared) = (&settings.state_directory, &settings.data_directory);
    if local == shared {
        return;
    }
    for get_directory in [get_snapshots_directory, get_attachments_directory] {
        for entry in fs::read_dir(get_directory(local)).into_iter().flatten().flatten() {
            if let Err(error) = move_directory(&entry.path(), &get_directory(shared)) {
                tracing::warn!(path = %entry.path().display(), %error, "cannot move a directory to shared storage");
            }
        }
    }
}

/// If `parent` has a directory of that name already, it is the newer one.
fn move_directory(source: &Path, parent: &Path) -> io::Result<()> {
    let destination = parent.join(source.file_name().unwrap_or_default());
    if !destination.exists() {
        create_private_directory(parent)?;
        let staging = tempfile::Builder::new().prefix(".moving-").tempdir_in(parent)?;
        let copy = staging.path().join("copy");
        let status = Command::new("/bin/cp").arg("-pPR").arg(std::path::absolute(source)?).arg(&copy).status()?;
        if !status.success() {
            return Err(io::Error::other(format!("`cp` failed with {status}")));
        }
        fs::rename(copy, destination)?;
    }
    fs::remove_dir_all(source)
}
