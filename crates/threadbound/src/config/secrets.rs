//! Resolves the secrets that the config only references. Only commands that connect to a platform call this, so the
//! rest work without them.

use std::env;
use std::path::Path;

use threadbound_gateway::core::config::{Account, AccountKeys, Config, ControlPlane, Secret};
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::forge::Endpoint;
use threadbound_gateway::store::drivers::postgres::PostgresConfig;

use super::files::{invalid_config_error, read_text};

/// Returns the environment variables for the token and the app token of `platform`.
pub(crate) fn get_token_variables(platform: &str) -> (&'static str, Option<&'static str>) {
    match platform {
        "discord" => ("DISCORD_BOT_TOKEN", None),
        "slack" => ("SLACK_BOT_TOKEN", Some("SLACK_APP_TOKEN")),
        "telegram" => ("TELEGRAM_BOT_TOKEN", None),
        "matrix" => ("MATRIX_ACCESS_TOKEN", None),
        other => unreachable!("the config has no table for `{other}`"),
    }
}

/// Returns `None` if the store is SQLite.
pub(crate) fn resolve_database(config: &Config) -> Result<Option<PostgresConfig>, UserError> {
    let mut store = config.acp.control_plane.clone();
    resolve_database_url(&mut store).and_then(|()| threadbound_gateway::get_database_config(&store))
}

fn resolve_database_url(store: &mut ControlPlane) -> Result<(), UserError> {
    resolve_secret(&mut store.url, store.url_file.as_deref(), Some("THREADBOUND_DATABASE_URL"), "acp.controlPlane.url")
}

/// Returns every account with its tokens. Also sets the other secrets in `config`.
pub(crate) fn resolve_accounts(config: &mut Config) -> Result<Vec<Account>, UserError> {
    resolve_database_url(&mut config.acp.control_plane)?;
    let transcription = &mut config.acp.transcription;
    resolve_secret(
        &mut transcription.api_key,
        transcription.api_key_file.as_deref(),
        None,
        "acp.transcription.apiKey",
    )?;
    for (name, forge) in &mut config.acp.forges {
        resolve_secret(&mut forge.token, forge.token_file.as_deref(), None, &format!("acp.forges.{name}.token"))?;
        Endpoint::from_config(name, forge)?;
    }

    let mut accounts = Vec::<Account>::new();
    for (platform, table) in config.channels.tables_mut() {
        let (variable, app_variable) = get_token_variables(platform);
        // On other platforms a second consumer steals messages from the first, so another program's token variable must
        // not enable the account.
        if platform == "discord" && read_env_secret(variable).is_some() {
            table.get_or_insert_default();
        }
        let Some(table) = table else { continue };
        resolve_tokens(table, &format!("channels.{platform}"), Some(variable), app_variable)?;
        for (name, account_keys) in &mut table.accounts {
            resolve_tokens(account_keys, &format!("channels.{platform}.accounts.{name}"), None, None)?;
        }
        for account in Account::list_from_table(platform, table) {
            require_token(&account, &account.token, "token", variable)?;
            app_variable
                .map_or(Ok(()), |variable| require_token(&account, &account.app_token, "appToken", variable))?;
            if let Some(duplicate) = accounts.iter().find(|other| get_bot_identity(other) == get_bot_identity(&account))
            {
                let cause = format!(
                    "`{}` and `{}` are the same token.",
                    duplicate.format_key("token"),
                    account.format_key("token")
                );
                return Err(invalid_config_error(cause, "Use a separate bot for each account."));
            }
            accounts.push(account);
        }
    }
    Ok(accounts)
}

/// Ignores any scheme prefix, which users often paste with the token.
fn get_bot_identity(account: &Account) -> (Option<&str>, &Option<String>) {
    (account.token.as_ref().and_then(|token| token.expose().split_whitespace().last()), &account.api_base)
}

fn require_token(account: &Account, token: &Option<Secret>, name: &str, variable: &str) -> Result<(), UserError> {
    let key = account.format_key(name);
    let variable = account.id.name().map_or_else(|| format!("`{variable}`, "), |_| String::new());
    token.as_ref().map(drop).ok_or_else(|| {
        let cause = format!("The account `{}` is configured, but its {name} is missing or empty.", account.id);
        invalid_config_error(cause, format!("Set one of {variable}`{key}File` and `{key}`."))
    })
}

fn resolve_tokens(
    keys: &mut AccountKeys,
    table: &str,
    variable: Option<&str>,
    app_variable: Option<&str>,
) -> Result<(), UserError> {
    resolve_secret(&mut keys.token, keys.token_file.as_deref(), variable, &format!("{table}.token"))?;
    resolve_secret(&mut keys.app_token, keys.app_token_file.as_deref(), app_variable, &format!("{table}.appToken"))
}

fn resolve_secret(
    secret: &mut Option<Secret>,
    file: Option<&Path>,
    variable: Option<&str>,
    key: &str,
) -> Result<(), UserError> {
    let text = match (&secret, file) {
        (Some(secret), _) => Some(secret.expose().to_owned()),
        (None, Some(file)) => Some(read_text(file).map_err(|error| {
            // The path is left out, in case the secret itself was put there.
            let cause = format!("Cannot read the file in `{key}File`: {error}.");
            invalid_config_error(cause, "Set it to the path of a text file that contains only the secret.")
        })?),
        (None, None) => variable.and_then(read_env_secret),
    };
    *secret = text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(Secret::new);
    Ok(())
}

fn read_env_secret(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}
