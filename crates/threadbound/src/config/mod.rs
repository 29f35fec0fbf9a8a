//! Finds and reads the config file. Any problem in it is reported as one error that names the key, the file and the
//! line.

mod deserialize;
mod files;
mod secrets;
mod settings;
mod store_lookup;
mod syntax;
mod tree;
mod validation;

use std::io;
use std::path::{self, Path, PathBuf};

use threadbound_gateway::core::config::Config;
use threadbound_gateway::core::error::UserError;

use self::files::{get_default_store_path, get_env_path, get_xdg_directory, invalid_config_error, read_text};
pub(crate) use self::secrets::{get_token_variables, resolve_accounts, resolve_database};
pub(crate) use self::settings::Settings;
pub(crate) use self::store_lookup::{list_store_candidates, record_store_path};
use self::tree::ConfigError;
use self::validation::Validator;

pub(crate) fn load(explicit_path: Option<PathBuf>) -> Result<Settings, UserError> {
    let file = select_config_file(explicit_path)?;
    build_settings(file.as_deref().map(read_config).transpose()?.unwrap_or_default(), file)
}

/// Returns the file that [`load`] reads, or would read if it existed.
pub(crate) fn resolve_config_path(explicit_path: Option<PathBuf>) -> Result<PathBuf, UserError> {
    let file = select_config_file(explicit_path)?
        .or_else(|| Some(get_xdg_directory("XDG_CONFIG_HOME", ".config")?.join("config.toml")));
    file.and_then(|file| path::absolute(file).ok()).ok_or_else(|| {
        invalid_config_error(
            "Cannot determine the config directory: `HOME` is not set.",
            "Pass a file with `--config`.",
        )
    })
}

/// Returns what [`load`] would return if `file` contained `text`.
pub(crate) fn load_from_text(text: &str, file: &Path) -> Result<Settings, UserError> {
    build_settings(
        parse_config(text, file).map_err(|config_error| invalid_config_error(config_error.cause, config_error.fix))?,
        None,
    )
}

fn select_config_file(explicit_path: Option<PathBuf>) -> Result<Option<PathBuf>, UserError> {
    explicit_path.or_else(|| get_env_path("THREADBOUND_CONFIG")).map_or_else(find_default_file, |file| Ok(Some(file)))
}

fn build_settings(mut config: Config, file: Option<PathBuf>) -> Result<Settings, UserError> {
    let absolute_file = file.as_ref().and_then(|file| path::absolute(file).ok());
    config.acp.private_files = config.list_secret_files().into_iter().chain(absolute_file).collect();
    let store_path = config.acp.control_plane.store_path.clone().or_else(get_default_store_path).ok_or_else(|| {
        invalid_config_error(
            "Cannot determine the store's path: there is no home directory.",
            "Set `HOME` or `acp.controlPlane.storePath`.",
        )
    })?;
    Ok(Settings { config, store_path, file })
}

fn find_default_file() -> Result<Option<PathBuf>, UserError> {
    let Some(directory) = get_xdg_directory("XDG_CONFIG_HOME", ".config") else { return Ok(None) };
    // A dangling symlink counts as present: falling back to the defaults would hide it.
    let find_existing = |name| Some(directory.join(name)).filter(|file| file.symlink_metadata().is_ok());
    match (find_existing("config.toml"), find_existing("config.json5")) {
        (Some(_), Some(_)) => Err(invalid_config_error(
            format!("`{}` contains both `config.toml` and `config.json5`.", directory.display()),
            "Remove one, or choose with `--config FILE`.",
        )),
        (toml, json5) => Ok(toml.or(json5)),
    }
}

fn read_config(file: &Path) -> Result<Config, UserError> {
    let read_error = |error: io::Error| {
        let fix = "Pass a UTF-8 file in TOML or JSON5 with `--config` or `THREADBOUND_CONFIG`.";
        invalid_config_error(format!("Cannot read the config file `{}`: {error}.", file.display()), fix)
    };
    let text = read_text(file).map_err(read_error)?;
    parse_config(&text, &path::absolute(file).map_err(read_error)?).map_err(|config_error| {
        let line = 1 + text.bytes().take(config_error.offset).filter(|byte| *byte == b'\n').count();
        invalid_config_error(format!("`{}`, line {line}: {}", file.display(), config_error.cause), config_error.fix)
    })
}

pub(crate) fn is_json_file(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    extension == "json5" || extension == "json"
}

fn parse_config(text: &str, file: &Path) -> Result<Config, ConfigError> {
    let root = if is_json_file(file) { syntax::parse_json5(text) } else { syntax::parse_toml(text) };
    let root = root?.expand_dotted_keys(&mut Vec::new())?;
    let mut config = deserialize::deserialize_config(&root)?;
    Validator { root: &root, directory: file.parent().unwrap_or(file) }.validate(&mut config)?;
    Ok(config)
}

#[cfg(test)]
mod docs_test;
#[cfg(test)]
mod tests;
