//! Adds a platform to an existing config. The text is only inserted into, so its comments and layout are kept.

use std::fs;
use std::path::Path;

use threadbound_gateway::core::error::{Code, UserError};

use super::args::{InitArgs, invalid_input_error};
use super::platform::{self, Platform};
use crate::config;
use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;

/// Returns the platform to add to the config at `path`, or `None` if `init` should write a new config.
pub(super) async fn choose_added_platform(
    terminal: &mut InteractiveTerminal<'_>,
    path: &Path,
    args: &InitArgs,
) -> Result<Option<&'static Platform>, Exit> {
    let has_settings =
        |text: &String| text.lines().any(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    if args.force || !fs::read_to_string(path).is_ok_and(|text| has_settings(&text)) {
        return Ok(None);
    }
    let question = format!("{} exists. Add a platform to it?", path.display());
    let is_requested =
        args.platform.is_some() || (terminal.is_interactive && terminal.confirm(&question, true).await?);
    if !is_requested {
        return Ok(None);
    }
    let mut channels = config::load(Some(path.to_owned()))?.config.channels;
    let configured: Vec<&str> =
        channels.tables_mut().into_iter().filter(|(_, table)| table.is_some()).map(|(name, _)| name).collect();
    let parse_platform = |name: &str| {
        let platform = Platform::from_name(name)?;
        if configured.contains(&platform.name) {
            let cause = format!("The config file {} already has `channels.{}`.", format_path(path), platform.name);
            return Err(invalid_input_error(cause, "Choose another platform, or replace the config with `--force`."));
        }
        Ok(platform)
    };
    let platform = match &args.platform {
        Some(name) => parse_platform(name)?,
        None => terminal.prompt_value(platform::QUESTION, "--platform", None, parse_platform).await?,
    };
    if args.agent.is_some() || args.workspace.is_some() {
        let cause = "`--agent` and `--workspace` do not apply when a platform is added to an existing config.";
        return Err(invalid_input_error(cause, "Omit them, or replace the config with `--force`.").into());
    }
    Ok(Some(platform))
}

/// Returns the text of the config at `path` with `table` added. `table` is TOML, without its `[channels.NAME]` header.
pub(super) fn insert_platform(path: &Path, name: &str, table: &str) -> Result<String, UserError> {
    let edit_error = |reason: &str| {
        let cause = format!("Cannot add `channels.{name}` to {}. {reason}", format_path(path));
        UserError::new(Code::InvalidConfig, cause, "Fix the file, and run `threadbound init` again.")
    };
    let text = fs::read_to_string(path).map_err(|error| edit_error(&format!("Reading it failed: {error}.")))?;
    let keys = toml::Value::Table(table.parse().expect("the table was generated as TOML"));
    let (byte_order_mark, body) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    // The config's loader expands a quoted key with dots, so these forms merge with any existing `channels`.
    let merged = if config::is_json_file(path) {
        let offset = find_root_object(body).ok_or_else(|| edit_error("It is not a JSON object."))?;
        let (head, tail) = body.split_at(offset + 1);
        format!("{byte_order_mark}{head}\n  \"channels.{name}\": {},{tail}", serde_json::json!(keys))
    } else {
        let line_break = if body.contains("\r\n") { "\r\n" } else { "\n" };
        let separator = if body.ends_with('\n') { "" } else { line_break };
        let section = format!("\n[channels.{name}]\n{table}").replace('\n', line_break);
        match format!("{body}{separator}{section}") {
            appended if appended.parse::<toml::Table>().is_ok() => format!("{byte_order_mark}{appended}"),
            // TOML cannot extend an inline table.
            _ => format!("{byte_order_mark}\"channels.{name}\" = {keys}{line_break}{body}"),
        }
    };
    config::load_from_text(merged.trim_start_matches('\u{feff}'), path).map_err(|error| edit_error(&error.cause))?;
    Ok(merged)
}

/// The offset of the `{` that follows any comments at the start of a JSON5 document.
fn find_root_object(text: &str) -> Option<usize> {
    let mut rest = text.trim_start();
    while !rest.starts_with('{') {
        let terminator = if rest.starts_with("//") { "\n" } else { "*/" };
        rest = rest.strip_prefix('/')?.get(1..)?.split_once(terminator)?.1.trim_start();
    }
    Some(text.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn platform_is_inserted_into_every_form_of_config() {
        let directory = tempfile::tempdir().unwrap();
        for (file_name, original) in [
            ("tables.toml", "# Mine.\n[channels.discord]\ntoken = 'a' # Old."),
            ("dotted.toml", "\u{feff}channels.discord.token = 'a'\r\n"),
            ("inline.toml", "channels = { discord = { token = 'a' } }\n"),
            ("comments.json5", "// {\n/* { */ { channels: { discord: { token: 'a' } } } // End."),
        ] {
            let path = directory.path().join(file_name);
            fs::write(&path, original).unwrap();
            let merged = insert_platform(&path, "telegram", "token = \"b\"\nallowFrom = [\"7\"]\n").unwrap();
            let mut remaining = merged.chars();
            assert!(original.chars().all(|kept| remaining.any(|other| other == kept)), "{merged}");
            fs::write(&path, &merged).unwrap();
            let channels = config::load(Some(path)).unwrap().config.channels;
            let tokens = [channels.discord, channels.telegram].map(|keys| keys.unwrap().token.unwrap());
            assert_eq!(tokens.map(|token| token.expose().to_owned()), ["a", "b"], "{merged}");
        }
    }
}
