//! What a service runs, whichever manager runs it. Nothing in it is secret.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};
use std::{env, io};

use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::text;
use threadbound_gateway::runtime::Catalog;

use crate::config::{self, Settings};

/// With these the service finds the same store as this shell, and its agents the same logins.
const INHERITED_VARIABLES: [&str; 5] = ["LANG", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

pub(super) struct ServiceSpec {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

impl ServiceSpec {
    pub(super) fn from_settings(settings: &Settings) -> Result<Self, UserError> {
        let path_error = |error: io::Error| {
            UserError::new(Code::InvalidCommand, format!("Cannot resolve a path: {error}."), "Use an absolute path.")
        };
        let mut args = vec!["serve".to_owned()];
        if let Some(file) = &settings.file {
            args.extend(["--config".into(), to_printable_string(path::absolute(file).map_err(path_error)?)?]);
        }
        let directories = list_search_path();
        // An upgrade updates the symlink on PATH, and may delete its current target.
        let executable = env::current_exe().and_then(|executable| executable.canonicalize()).map_err(path_error)?;
        let mut links = directories.iter().map(|directory| directory.join(env!("CARGO_BIN_NAME")));
        let program =
            links.find(|link| link.canonicalize().is_ok_and(|target| target == executable)).unwrap_or(executable);

        let path = ("PATH", env::join_paths(directories).ok());
        let variables = [path].into_iter().chain(INHERITED_VARIABLES.map(|name| (name, env::var_os(name))));
        let set_variables =
            variables.filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)));
        let env = set_variables
            .map(|(name, value)| Ok((name, to_printable_string(value)?)))
            .collect::<Result<_, UserError>>()?;
        Ok(Self { program: to_printable_string(program)?, args, env })
    }
}

/// Returns this shell's PATH, without duplicates or relative directories.
fn list_search_path() -> Vec<PathBuf> {
    let (path, mut seen) = (env::var_os("PATH").unwrap_or_default(), BTreeSet::new());
    env::split_paths(&path).filter(|directory| directory.is_absolute() && seen.insert(directory.clone())).collect()
}

pub(super) fn to_printable_string(value: impl AsRef<OsStr>) -> Result<String, UserError> {
    let value = value.as_ref();
    value.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_owned).ok_or_else(|| {
        let cause = format!(
            "{} is not UTF-8, or contains a control character.",
            text::format_inline_code(&format!("{value:?}"))
        );
        UserError::new(
            Code::InvalidConfig,
            cause,
            "A service file cannot contain that value. Rename the path, or change the variable.",
        )
    })
}

/// A service has neither this shell's environment variables nor its working directory.
pub(super) fn require_self_contained(settings: &Settings) -> Result<(), UserError> {
    let accounts = config::resolve_accounts(&mut settings.config.clone())?;
    let mut file_config = settings.config.clone();
    for (platform, table) in file_config.channels.tables_mut() {
        let keys = table.clone().unwrap_or_default();
        let Some(account) = accounts.iter().find(|account| account.id.as_str() == platform) else { continue };
        let default_account = keys.accounts.get("default").unwrap_or(&keys);
        let has_token = [&keys, default_account]
            .iter()
            .any(|account_keys| account_keys.token.is_some() || account_keys.token_file.is_some());
        let has_app_token = [&keys, default_account]
            .iter()
            .any(|account_keys| account_keys.app_token.is_some() || account_keys.app_token_file.is_some());
        let (variable, app_variable) = config::get_token_variables(platform);
        let (key, variable) = match app_variable {
            _ if !has_token => ("token", variable),
            Some(variable) if !has_app_token => ("appToken", variable),
            _ => continue,
        };
        let cause = format!("A token comes from `{variable}`, which is not set in a service's environment.");
        let fix =
            format!("Put it in a file that only you can read, and set its path in `{}File`.", account.format_key(key));
        return Err(UserError::new(Code::InvalidConfig, cause, fix));
    }
    let acp = &file_config.acp;
    let store = &acp.control_plane;
    if config::resolve_database(&file_config)?.is_some() && store.url.is_none() && store.url_file.is_none() {
        let cause =
            "The database's URL comes from `THREADBOUND_DATABASE_URL`, which is not set in a service's environment.";
        let fix = "Put it in a file that only you can read, and set its path in `acp.controlPlane.urlFile`.";
        return Err(UserError::new(Code::InvalidConfig, cause, fix));
    }
    if !accounts.is_empty() && acp.default_cwd.is_none() && acp.workspace_roots.is_empty() && acp.projects.is_empty() {
        let cause =
            "The config sets no workspace, and a service's default directory is or contains the home directory.";
        return Err(UserError::new(
            Code::InvalidConfig,
            cause,
            "Set `acp.defaultCwd` to the directory that agents work in.",
        ));
    }
    Ok(())
}

/// Returns a warning if this shell has agent keys or proxy variables that the service will not inherit.
pub(super) fn format_dropped_env_warning(settings: &Settings) -> Option<String> {
    let to_strings = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    let shell_env: BTreeMap<_, _> = env::vars_os().filter_map(to_strings).collect();
    let list_secrets = |env| Catalog::new(settings.config.acp.clone(), env, Vec::new(), None).collect_secrets();
    let shell_secrets = &list_secrets(shell_env.clone()) - &list_secrets(BTreeMap::new());
    let is_proxy = |name: &str| ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"].contains(&&*name.to_uppercase());
    let names: Vec<_> = shell_env
        .iter()
        .filter(|(name, value)| shell_secrets.contains(*value) || is_proxy(name))
        .map(|entry| text::format_inline_code(entry.0))
        .collect();
    let advice = "Put an agent's key in `acp.agents.<id>.env`, and a proxy in the service manager's environment.";
    (!names.is_empty()).then(|| {
        format!("The service does not inherit {}, because the values may be secret. {advice}", names.join(", "))
    })
}
