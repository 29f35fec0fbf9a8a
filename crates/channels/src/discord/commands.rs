//! Converts between the core's commands and Discord's slash commands.

use reqwest::Method;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::command::{ArgSpec, CATALOG, CommandSpec, MenuGroup, compose_command};
use threadbound_core::text::truncate;
use tokio::sync::watch;

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::{Snowflake, short_hash};
use super::wire::InteractionData;
use crate::channel::Inbox;
use crate::common::retry::{Backoff, retry_transient};

const STATE_KEY: &str = "commands";
const MAX_DESCRIPTION: usize = 100;

/// The type of both a top-level slash command and a subcommand.
const COMMAND: u32 = 1;
const SUBCOMMAND_GROUP: u32 = 2;
const TEXT_FIELD: u32 = 3;

/// Registers the commands once a session is up, unless Discord has them already: it allows few registrations a day.
pub(super) async fn ensure_registered(
    bot: &Bot,
    inbox: &dyn Inbox,
    mut application: watch::Receiver<Option<Snowflake>>,
) {
    let Ok(Some(application)) = application.wait_for(Option::is_some).await.map(|id| *id) else { return };
    if let Err(error) = retry_transient(Backoff::SLOW, || register(bot, inbox, application)).await {
        tracing::warn!(%error, "cannot register the slash commands; typed commands still work");
    }
}

async fn register(bot: &Bot, inbox: &dyn Inbox, application: Snowflake) -> Result<(), SendError> {
    let commands = build_command_tree(&CATALOG.iter().collect::<Vec<_>>(), 0);
    let hash = short_hash(&format!("{application} {commands}"));
    if inbox.get_state(STATE_KEY).await?.as_ref() != Some(&hash) {
        bot.api
            .send(&ApiRequest::new(Method::PUT, "/applications/{}/commands", &[&application]).json(commands))
            .await?;
        inbox.set_state(STATE_KEY, hash).await?;
    }
    Ok(())
}

/// Groups `specs`, whose menu paths are equal up to `depth`, by their next path segment.
fn build_command_tree(specs: &[&CommandSpec], depth: usize) -> Value {
    let mut specs = specs.to_vec();
    specs.sort_by_key(|spec| spec.get_menu_path()[depth]);
    let build_entry = |group: &[&CommandSpec]| {
        let name = group[0].get_menu_path()[depth];
        match group.iter().find(|spec| spec.get_menu_path().len() == depth + 1) {
            Some(spec) => {
                let mut fields: Vec<_> = spec.fields.iter().collect();
                // Discord requires the required fields to come first.
                fields.sort_by_key(|field| !field.required);
                let options: Value = fields.into_iter().map(build_option).collect();
                let description = truncate(spec.summary, MAX_DESCRIPTION);
                json!({ "type": COMMAND, "name": name, "description": description, "options": options })
            }
            None => {
                let kind = if depth == 0 { COMMAND } else { SUBCOMMAND_GROUP };
                let options = build_command_tree(group, depth + 1);
                let description =
                    MenuGroup::find_by_name(name).map_or("Work with coding agents", |group| group.summary);
                json!({ "type": kind, "name": name, "description": description, "options": options })
            }
        }
    };
    specs.chunk_by(|left, right| left.get_menu_path()[depth] == right.get_menu_path()[depth]).map(build_entry).collect()
}

fn build_option(field: &ArgSpec) -> Value {
    let mut option = json!({
        "type": TEXT_FIELD,
        "name": field.name,
        "description": truncate(field.summary, MAX_DESCRIPTION),
        "required": field.required,
    });
    match field.choices {
        [] => option["autocomplete"] = field.suggest.into(),
        choices => {
            option["choices"] = choices.iter().map(|choice| json!({ "name": choice, "value": choice })).collect()
        }
    }
    option
}

/// Converts a slash command to the equivalent typed text.
pub(super) fn to_command_text(command: &InteractionData) -> String {
    let (path, fields) = flatten_subcommands(command);
    let path = CATALOG.iter().find(|spec| spec.get_menu_path() == path).map_or(&path[..], |spec| spec.path);
    let values = fields.iter().filter_map(|field| Some((field.name.as_str(), field.value.as_deref()?)));
    compose_command(path, &values.collect::<Vec<_>>())
}

/// Returns the option that is being autocompleted.
pub(super) fn find_focused_option(command: &InteractionData) -> Option<&InteractionData> {
    flatten_subcommands(command).1.iter().find(|field| field.focused)
}

fn flatten_subcommands(mut command: &InteractionData) -> (Vec<&str>, &[InteractionData]) {
    let mut path = vec![command.name.as_str()];
    while let [subcommand @ InteractionData { value: None, .. }] = &command.options[..] {
        path.push(&subcommand.name);
        command = subcommand;
    }
    (path, &command.options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subcommands_share_one_entry_and_required_fields_come_first() {
        let find_by_name =
            |list: &Value, name| list.as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone();
        let commands = build_command_tree(&CATALOG.iter().collect::<Vec<_>>(), 0);
        let steer = find_by_name(&find_by_name(&commands, "acp")["options"], "steer");
        assert_eq!((&steer["options"][0]["name"], &steer["options"][0]["required"]), (&json!("text"), &json!(true)));
        assert_eq!(find_by_name(&commands, "focus")["options"][0]["autocomplete"], true);
    }

    /// Returns the characters that count toward Discord's size limit, and asserts its limit on entries.
    fn count_characters(node: &Value) -> usize {
        let own_count: usize =
            ["name", "description", "value"].iter().filter_map(|key| node[key].as_str()).map(str::len).sum();
        let children: Vec<_> = ["options", "choices"].iter().filter_map(|key| node[key].as_array()).flatten().collect();
        assert!(children.len() <= 25, "{} has {} entries", node["name"], children.len());
        own_count + children.into_iter().map(count_characters).sum::<usize>()
    }

    #[test]
    fn registration_is_within_discord_limits() {
        for command in build_command_tree(&CATALOG.iter().collect::<Vec<_>>(), 0).as_array().unwrap() {
            let character_count = count_characters(command);
            assert!(character_count <= 8000, "{} has {character_count} characters", command["name"]);
        }
    }

    #[test]
    fn grouped_command_equals_its_typed_forms() {
        use threadbound_core::command::parse;

        let set_mode = json!({ "name": "set-mode", "options": [{ "name": "value", "value": "plan" }] });
        let command = json!({ "name": "acp", "options": [{ "name": "config", "options": [set_mode] }] });
        let expected = parse("/acp set-mode plan").unwrap();
        assert_eq!(parse(&to_command_text(&serde_json::from_value(command).unwrap())).unwrap(), expected);
        assert_eq!(parse("/acp Config set-mode plan").unwrap(), expected);
        assert!(CATALOG.iter().flat_map(|spec| spec.path).all(|name| MenuGroup::find_by_name(name).is_none()));
    }

    #[test]
    fn slash_command_converts_to_command_text() {
        let agent = json!({ "name": "agent", "value": "claude", "focused": true });
        let spawn = json!({ "name": "acp", "options": [{ "name": "spawn", "options": [agent] }] });
        let spawn = serde_json::from_value(spawn).unwrap();
        assert_eq!(to_command_text(&spawn), compose_command(&["acp", "spawn"], &[("agent", "claude")]));
        assert_eq!(find_focused_option(&spawn).unwrap().name, "agent");
    }
}
