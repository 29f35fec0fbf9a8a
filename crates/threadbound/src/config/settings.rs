//! A loaded config, with the paths of its file and its store.

use std::path::PathBuf;

use threadbound_gateway::core::config::Config;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::store::Location;

use super::secrets::resolve_database;

#[derive(Clone)]
pub(crate) struct Settings {
    /// Every path in it is absolute.
    pub config: Config,
    pub store_path: PathBuf,
    pub file: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn store_location(&self) -> Result<Location, UserError> {
        Ok(Location::new(resolve_database(&self.config)?, &self.store_path))
    }
}
