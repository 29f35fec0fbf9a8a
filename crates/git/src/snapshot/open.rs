//! Opens a session's store and loads its snapshots, migrating those of version 0.1.0 first.

use std::path::Path;

use threadbound_core::error::{Code, UserError};
use threadbound_core::workspace::changes::Snapshot;

use super::legacy;
use super::manifest::Manifest;
use super::store::{SnapshotStore, remove_snapshots};
use crate::repository::{Repository, is_object_id};
use crate::runner::Runner;

impl<'a> SnapshotStore<'a> {
    /// Fails if the store describes another checkout than the one that holds `cwd`.
    pub(crate) fn open(runner: &'a Runner, cwd: &Path) -> Result<Self, UserError> {
        legacy::migrate_session(runner)?;
        let store = Self::locate(Repository::find(runner, cwd)?);
        if store.describes_other_checkout() {
            let cause = format!("{} is no longer in the checkout that the snapshots describe.", cwd.display());
            return Err(UserError::new(Code::InvalidCommand, cause, "Use `git` in that directory instead."));
        }
        store.ensure_initialized()
    }

    /// Discards the snapshots of any other checkout.
    pub(crate) fn open_or_reset(runner: &'a Runner, cwd: &Path) -> Result<Self, UserError> {
        legacy::migrate_session(runner)?;
        let store = Self::locate(Repository::find(runner, cwd)?);
        if store.describes_other_checkout() {
            remove_snapshots(runner)?;
        }
        store.ensure_initialized()
    }

    pub(crate) fn load(&self, snapshot: &Snapshot) -> Result<Manifest, UserError> {
        let manifest = if is_object_id(&snapshot.0) { self.import_tree(&snapshot.0)? } else { self.read(snapshot) };
        manifest.ok_or_else(|| {
            let cause =
                "The snapshot does not exist on this node: the session was reassigned or restored from a backup.";
            UserError::new(Code::BackendUnavailable, cause, "Use `git` in the session's directory.")
        })
    }

    fn ensure_initialized(self) -> Result<Self, UserError> {
        if self.initialize()?
            && let Err(error) = legacy::delete_orphaned_refs(&self.repository)
        {
            tracing::warn!(%error, "cannot delete the snapshot refs of version 0.1.0");
        }
        Ok(self)
    }
}
