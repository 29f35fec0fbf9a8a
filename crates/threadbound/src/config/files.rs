//! The default locations of the config and the store, and bounded reads of the files that a config names.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use threadbound_gateway::core::error::{Code, UserError};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub(super) fn get_state_directory() -> Option<PathBuf> {
    get_xdg_directory("XDG_STATE_HOME", ".local/state")
}

pub(super) fn get_default_store_path() -> Option<PathBuf> {
    Some(get_state_directory()?.join("threadbound.sqlite"))
}

pub(super) fn read_text(file: &Path) -> io::Result<String> {
    let mut source = File::open(file)?.take(MAX_FILE_BYTES + 1);
    let text = io::read_to_string(&mut source);
    if source.limit() == 0 {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(text?.trim_start_matches('\u{feff}').to_owned())
}

/// The XDG specification requires ignoring a relative value.
pub(super) fn get_xdg_directory(xdg_variable: &str, home_fallback: &str) -> Option<PathBuf> {
    let base = get_env_path(xdg_variable).filter(|path| path.is_absolute());
    Some(base.or_else(|| Some(env::home_dir()?.join(home_fallback)))?.join("threadbound"))
}

pub(super) fn get_env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(super) fn invalid_config_error(cause: impl Into<String>, fix: impl Into<String>) -> UserError {
    UserError::new(Code::InvalidConfig, cause, fix)
}
