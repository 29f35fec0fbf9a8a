//! Converts between the core's commands and Telegram's menu. A menu entry is one word, so `/acp spawn` is `/acp_spawn`.

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::command::{CATALOG, CommandSpec};
use threadbound_core::text::truncate;

use super::bot::Bot;
use super::client::ApiRequest;
use crate::common::retry::{Backoff, retry_transient};

const MAX_DESCRIPTION: usize = 256;

/// Sets the menu, unless Telegram has it already.
pub(super) async fn ensure_registered(bot: &Bot) {
    if let Err(error) = retry_transient(Backoff::SLOW, || register(bot)).await {
        tracing::warn!(%error, "cannot set the command menu; typed commands still work");
    }
}

async fn register(bot: &Bot) -> Result<(), SendError> {
    let (state_key, commands) = (format!("commands/{}", bot.api.bot_id), build_menu());
    if bot.state_store.read::<Value>(&state_key).await? != commands {
        bot.api.send::<IgnoredAny>(&ApiRequest::new("setMyCommands", json!({ "commands": commands }))).await?;
        bot.state_store.write(&state_key, &commands).await?;
    }
    Ok(())
}

/// A tap sends an entry immediately, so commands with required arguments are omitted.
fn build_menu() -> Value {
    let complete = CATALOG.iter().filter(|spec| spec.fields.iter().all(|field| !field.required));
    complete
        .map(
            |spec| json!({ "command": format_menu_name(spec), "description": truncate(spec.summary, MAX_DESCRIPTION) }),
        )
        .collect()
}

fn format_menu_name(spec: &CommandSpec) -> String {
    spec.path.join("_").replace('-', "_")
}

/// A message's first word, such as `/acp_spawn@name_bot`.
#[derive(Debug, PartialEq)]
pub(super) enum CommandPrefix {
    NoCommand,
    ForAnotherBot,
    /// `normalized` is the platform-independent form of the first `length` bytes.
    Command {
        length: usize,
        normalized: String,
        mentions_bot: bool,
    },
}

pub(super) fn parse_command_prefix(text: &str, username: &str) -> CommandPrefix {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let Some(command) = word.strip_prefix('/') else { return CommandPrefix::NoCommand };
    let (name, addressee) = command.split_once('@').map_or((command, None), |(name, bot)| (name, Some(bot)));
    if !is_name(name) || !addressee.is_none_or(is_name) {
        return CommandPrefix::NoCommand;
    }
    if addressee.is_some_and(|bot| !bot.eq_ignore_ascii_case(username)) {
        return CommandPrefix::ForAnotherBot;
    }
    let normalized = match CATALOG.iter().find(|spec| format_menu_name(spec).eq_ignore_ascii_case(name)) {
        Some(spec) => format!("/{}", spec.path.join(" ")),
        // Every chat with a bot begins with this.
        None if name.eq_ignore_ascii_case("start") => "/acp help".into(),
        None => format!("/{name}"),
    };
    CommandPrefix::Command { length: word.len(), normalized, mentions_bot: addressee.is_some() }
}

#[cfg(test)]
mod tests {
    use threadbound_core::command::parse;

    use super::*;

    fn normalize(text: &str) -> Option<String> {
        match parse_command_prefix(text, "our_bot") {
            CommandPrefix::Command { length, normalized, .. } => Some(normalized + &text[length..]),
            CommandPrefix::NoCommand => Some(text.into()),
            CommandPrefix::ForAnotherBot => None,
        }
    }

    #[test]
    fn command_prefix_is_normalized() {
        assert_eq!(normalize("/acp@Our_Bot spawn").unwrap(), "/acp spawn");
        assert_eq!(normalize("/acp_spawn claude").unwrap(), "/acp spawn claude");
        assert_eq!(normalize("/start").unwrap(), "/acp help");
        assert_eq!(normalize("/review@our_bot this").unwrap(), "/review this");
        assert_eq!(normalize("/srv/a@b is full").unwrap(), "/srv/a@b is full");
        assert_eq!(normalize("/acp@other_bot close"), None);
    }

    #[test]
    fn every_menu_entry_is_a_complete_command_with_a_valid_name() {
        for entry in build_menu().as_array().unwrap() {
            let name = entry["command"].as_str().unwrap();
            assert!(name.len() <= 32 && name.chars().all(|c| c.is_ascii_lowercase() || c == '_'), "{name}");
            assert!(matches!(parse(&normalize(&format!("/{name}")).unwrap()), Ok(Some(_))), "{name}");
        }
    }
}
