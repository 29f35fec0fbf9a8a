//! Slash commands: Discord's rules for registering them, and what its client sends when one is used.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::error::{ApiResult, array_field, require, string_field};

const SUBCOMMAND: u64 = 1;
const GROUP: u64 = 2;
const STRING: u64 = 3;
const INTEGER: u64 = 4;
const NUMBER: u64 = 10;

pub(crate) fn validate_commands(commands: &[Value]) -> ApiResult<()> {
    require(commands.len() <= 100, "commands", "Must be 100 or fewer in length.")?;
    validate_unique_names(commands)?;
    for command in commands {
        require(command["type"].as_u64().unwrap_or(1) == 1, "type", "Only slash commands are simulated.")?;
        require(validate_node(command, 0)? <= 8000, "commands", "Command exceeds maximum size (8000).")?;
    }
    Ok(())
}

/// Validates a command or an option, and returns its character count toward the size limit.
fn validate_node(node: &Value, depth: usize) -> ApiResult<usize> {
    let name = string_field(node, "name", 1..=32)?;
    let is_valid = name
        .chars()
        .all(|character| "-_'".contains(character) || character.is_alphanumeric() && !character.is_uppercase());
    require(is_valid, "name", "Command name is invalid.")?;
    let mut size = name.chars().count() + string_field(node, "description", 1..=100)?.chars().count();

    let options = array_field(node, "options", 25)?;
    validate_unique_names(options)?;
    let branches = options.iter().filter(|option| is_branch(option)).count();
    require(branches == 0 || branches == options.len(), "options", "Subcommands exclude other option types.")?;
    let required_first = options.is_sorted_by_key(|option| option["required"] != true);
    require(required_first, "options", "Required options must be placed before non-required options.")?;
    for option in options {
        let allowed = match (depth, option_type(node)) {
            (0, _) => (SUBCOMMAND..=11).contains(&option_type(option)),
            (_, GROUP) => option_type(option) == SUBCOMMAND,
            (_, SUBCOMMAND) => (STRING..=11).contains(&option_type(option)),
            _ => false,
        };
        require(allowed, "type", "This option type is not allowed here.")?;
        size += validate_node(option, depth + 1)?;
    }
    Ok(size + validate_values(node)?)
}

fn validate_values(option: &Value) -> ApiResult<usize> {
    let choices = array_field(option, "choices", 25)?;
    let has_autocomplete = option["autocomplete"] == true;
    require(!has_autocomplete || choices.is_empty(), "autocomplete", "Autocomplete and choices exclude each other.")?;
    let supports_choices = [STRING, INTEGER, NUMBER].contains(&option_type(option));
    require(supports_choices || !has_autocomplete && choices.is_empty(), "choices", "Only for strings and numbers.")?;
    require(!is_branch(option) || option["required"] != true, "required", "Cannot be set on a subcommand.")?;
    let max_length = option["max_length"].as_u64().unwrap_or(1);
    require((1..=6000).contains(&max_length), "max_length", "Must be between 1 and 6000.")?;
    choices.iter().map(validate_choice).sum()
}

pub(crate) fn validate_choice(choice: &Value) -> ApiResult<usize> {
    let value = if choice["value"].is_number() { "" } else { string_field(choice, "value", 0..=100)? };
    Ok(string_field(choice, "name", 1..=100)?.chars().count() + value.chars().count())
}

fn validate_unique_names(nodes: &[Value]) -> ApiResult<()> {
    let names: BTreeSet<_> = nodes.iter().map(|node| node["name"].as_str()).collect();
    require(names.len() == nodes.len(), "name", "Names must be unique.")
}

fn option_type(node: &Value) -> u64 {
    node["type"].as_u64().unwrap_or(0)
}

fn is_branch(option: &Value) -> bool {
    [SUBCOMMAND, GROUP].contains(&option_type(option))
}

fn children(node: &Value) -> &[Value] {
    node["options"].as_array().map_or(&[], Vec::as_slice)
}

fn find_by_name<'a>(nodes: &'a [Value], name: &str) -> Result<&'a Value, String> {
    nodes.iter().find(|node| node["name"] == name).ok_or_else(|| format!("`{name}` is not registered"))
}

/// Builds an interaction's `data` for a `path` such as `acp spawn`, or returns why Discord's client would not send it.
pub(crate) fn build_interaction_data(
    commands: &[Value],
    path: &str,
    values: &[(&str, Value)],
    focused: Option<&str>,
) -> Result<Value, String> {
    let segments: Vec<_> = path.trim_start_matches('/').split(' ').collect();
    let command = find_by_name(commands, segments[0])?;
    let options = build_options(command, &segments[1..], values, focused)?;
    Ok(with_options(json!({ "id": command["id"], "name": command["name"], "type": 1 }), options))
}

fn build_options(
    node: &Value,
    path: &[&str],
    values: &[(&str, Value)],
    focused: Option<&str>,
) -> Result<Vec<Value>, String> {
    if let [name, rest @ ..] = path {
        let branch = find_by_name(children(node), name)?;
        let options = build_options(branch, rest, values, focused)?;
        return Ok(vec![with_options(json!({ "name": name, "type": branch["type"] }), options)]);
    }
    let is_provided = |option: &Value| values.iter().any(|(name, _)| option["name"] == *name);
    let is_missing =
        |option: &&Value| is_branch(option) || focused.is_none() && option["required"] == true && !is_provided(option);
    if let Some(option) = children(node).iter().find(is_missing) {
        return Err(format!("{} is missing", option["name"]));
    }
    let build_option = |(name, value): &(&str, Value)| {
        let option = find_by_name(children(node), name)?;
        if option["choices"]
            .as_array()
            .is_some_and(|choices| !choices.is_empty() && choices.iter().all(|choice| choice["value"] != *value))
        {
            return Err(format!("{value} is not a choice of `{name}`"));
        }
        let mut built_option = json!({ "name": name, "type": option["type"], "value": value });
        if focused == Some(name) {
            if option["autocomplete"] != true {
                return Err(format!("`{name}` has no autocomplete"));
            }
            built_option["focused"] = true.into();
        }
        Ok(built_option)
    };
    values.iter().map(build_option).collect()
}

fn with_options(mut node: Value, options: Vec<Value>) -> Value {
    if !options.is_empty() {
        node["options"] = options.into();
    }
    node
}
