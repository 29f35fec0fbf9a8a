//! Checks docs/configuration.md against the config type.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use threadbound_gateway::core::config::{Account, Span, ThreadBindings};

use super::{deserialize, parse_config};

const CONFIG_DOCS: &str = include_str!("../../../../docs/configuration.md");

/// Returns every key with its default, which is null if it has no single value.
fn list_type_keys() -> BTreeMap<String, Value> {
    let (mut config, account) = (deserialize::build_sample_config("<id>"), Account::new("any".into()));
    let mut platform = config.channels.discord.take().unwrap();
    platform.accounts.clear();
    platform.thread_bindings = ThreadBindings {
        spawn_acp_sessions: Some(account.binds_threads),
        idle_hours: Some(Span(account.idle)),
        max_age_hours: Some(Span(account.max_age)),
        on_archive: Some(account.on_archive),
    };
    let mut config_json = json!(config);
    config_json["channels"] = json!({ "<platform>": platform });

    let (mut keys, mut pending) = (BTreeMap::new(), vec![(String::new(), config_json)]);
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::Object(table) if !table.is_empty() => {
                pending.extend(table.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
            }
            value => drop(keys.insert(key[1..].to_owned(), if value == "" { Value::Null } else { value })),
        }
    }
    keys
}

/// A default described in prose counts as null.
fn list_documented_keys() -> BTreeMap<String, Value> {
    let row = |line: &str| {
        let [key, default, description] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert!(description.len() > " |".len(), "{line}");
        let literal = default.strip_prefix('`').and_then(|default| default.strip_suffix('`'));
        (
            key.trim_end_matches('`').to_owned(),
            literal.and_then(|json_text| serde_json::from_str(json_text).ok()).unwrap_or_default(),
        )
    };
    CONFIG_DOCS.lines().filter_map(|line| line.strip_prefix("| `")).map(row).collect()
}

#[test]
fn docs_list_exactly_the_config_keys_and_defaults() {
    let (actual, documented) = (list_type_keys(), list_documented_keys());
    let differs = |key: &&String| actual.get(*key) != documented.get(*key);
    let mismatches = actual.keys().chain(documented.keys()).filter(differs);
    let mismatches: Vec<_> =
        mismatches.map(|key| format!("{key}: {:?}, listed as {:?}", actual.get(key), documented.get(key))).collect();
    assert_eq!(mismatches, [""; 0], "docs/configuration.md is out of date");
}

#[test]
fn documented_examples_load() {
    let examples: Vec<_> =
        CONFIG_DOCS.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect();
    assert!(!examples.is_empty());
    for (syntax, text) in examples {
        let config_error = parse_config(text, &Path::new("/etc/config").with_extension(syntax)).err();
        assert_eq!(config_error.map(|config_error| config_error.cause), None, "{text}");
    }
}
