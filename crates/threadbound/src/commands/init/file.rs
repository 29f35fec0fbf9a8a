//! Writes the config file atomically and with private permissions. An existing config is always kept as a backup.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::geteuid;
use tempfile::NamedTempFile;
use threadbound_gateway::core::error::{Code, UserError};

use super::args::invalid_input_error;
use crate::config;
use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;

pub(super) struct ConfigFile {
    pub path: PathBuf,
    /// A config already exists, and may be replaced.
    pub exists: bool,
}

impl ConfigFile {
    /// Checks everything that could prevent the write, before any other prompt.
    pub(super) async fn prepare(
        terminal: &mut InteractiveTerminal<'_>,
        path: PathBuf,
        force: bool,
    ) -> Result<Self, Exit> {
        let (config_file, name) = (Self { exists: path_exists(&path), path: path.clone() }, format_path(&path));
        if path.is_dir() || config::is_json_file(&path) {
            let fix = "Pass a `.toml` file with `--config`.";
            return Err(invalid_input_error(
                format!("`init` writes a TOML file, but {name} is a directory or a JSON file."),
                fix,
            )
            .into());
        }
        config_file.check_writable()?;
        if config_file.exists && !force {
            let question = format!("{} exists. Replace it, and keep a backup?", path.display());
            if !terminal.confirm(&question, false).await? {
                let fix = "Add a platform with `--platform`, pass another file with `--config`, or replace it with `--force`.";
                return Err(invalid_input_error(format!("The config file {name} already exists."), fix).into());
            }
        }
        Ok(config_file)
    }

    /// For a config that a platform is added to.
    pub(super) fn open_existing(path: PathBuf) -> Result<Self, UserError> {
        let config_file = Self { path, exists: true };
        config_file.check_writable().map(|()| config_file)
    }

    fn check_writable(&self) -> Result<(), UserError> {
        let existing_ancestor = self.path.ancestors().skip(1).find(|directory| path_exists(directory));
        access(existing_ancestor.unwrap_or(&self.path).join("."), Access::WRITE_OK)
            .map_err(|error| self.write_error(&error.into()))
    }

    /// Returns the path that the old config was moved to.
    pub(super) fn write(&self, text: &str) -> Result<Option<PathBuf>, UserError> {
        self.try_write(text).map_err(|error| self.write_error(&error))
    }

    fn try_write(&self, text: &str) -> io::Result<Option<PathBuf>> {
        let directory = self.path.parent().unwrap_or(&self.path);
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut temp_file = NamedTempFile::new_in(directory)?;
        temp_file.write_all(text.as_bytes())?;
        // If root edits the config of a service's user, that user must still be able to read it.
        if let Some(old) = fs::metadata(&self.path).ok().filter(|_| geteuid().is_root()) {
            fchown(temp_file.as_file(), Some(old.uid()), Some(old.gid()))?;
            if old.mode() & 0o047 == 0o040 {
                temp_file.as_file().set_permissions(Permissions::from_mode(0o640))?;
            }
        }
        temp_file.as_file().sync_all()?;
        let mut names = (1_u32..).map(|number| self.path.with_added_extension(format!("old-{number}")));
        let old = self.exists.then(|| names.find(|name| !path_exists(name))).flatten();
        // A symlink is renamed, not followed, so that the token is not written into a dotfiles repository.
        if let Some(old_path) = &old {
            fs::rename(&self.path, old_path)?;
        }
        temp_file.persist_noclobber(&self.path)?;
        Ok(old)
    }

    fn write_error(&self, error: &io::Error) -> UserError {
        let cause = format!("Cannot write {}: {error}.", format_path(&self.path));
        UserError::new(Code::InvalidConfig, cause, "Pass another file with `--config`.")
    }
}

/// Returns `true` for a dangling symlink too.
fn path_exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
