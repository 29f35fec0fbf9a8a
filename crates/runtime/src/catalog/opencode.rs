//! Adds approval rules to OpenCode's inline config, which both major versions read after their config files.
//! OpenCode applies the last rule that matches, so the order of keys is preserved.

use serde_json::{Map, Value, json};

pub(super) const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

/// The keys of the `permission` object, which both versions read, each with a glob that matches it. Version 1 leaves a
/// key where a config file has it, perhaps before `"*": "allow"`. The glob is a new key, so it is always appended.
const GUARDED_KEYS: [(&str, &str); 3] = [("edit", "edi?"), ("bash", "bas?"), ("webfetch", "webfetc?")];
/// Other keys that version 2 maps to the same actions.
const ALIAS_KEYS: [&str; 4] = ["shell", "write", "patch", "apply_patch"];
/// The actions of the `permissions` array, which version 2 reads after `permission` and version 1 rejects.
const GUARDED_ACTIONS: [&str; 3] = ["edit", "shell", "webfetch"];
/// An MCP tool's action is `SERVER_TOOL`, and its resource is the single character `*`. That resource distinguishes it
/// from the built-in actions that have an underscore.
const MCP_ACTION_GLOB: &str = "?*_*";
const MCP_RESOURCE_GLOB: &str = "?";
const BUILT_IN_ACTIONS: [&str; 2] = ["external_directory", "doom_loop"];
/// The gateway authorizes the calls to its own MCP server.
const GATEWAY_TOOLS_GLOB: &str = "threadbound_*";

type Object = Map<String, Value>;

/// Returns `user_config`, which may have comments, with `ask` for every edit, command, fetch and MCP tool that it does
/// not deny.
pub(super) fn add_approval_rules(user_config: Option<&str>) -> Result<String, String> {
    let text = user_config.filter(|text| !text.trim().is_empty()).unwrap_or("{}");
    let Value::Object(mut config) = json5::from_str(text).map_err(|error| error.to_string())? else {
        return Err("it is not a JSON object".into());
    };
    let mut permission = match config.shift_remove("permission") {
        Some(Value::Object(permission)) => permission,
        Some(effect) => Object::from_iter([("*".to_owned(), effect)]),
        None => Object::new(),
    };
    let default_effect = if permission.get("*").is_some_and(|effect| *effect == "deny") { "deny" } else { "ask" };
    restrict_mcp_tools(&mut permission, default_effect);
    restrict_built_in_tools(&mut permission, default_effect);
    config.insert("permission".into(), permission.into());
    if let Some(Value::Array(rules)) = config.get_mut("permissions") {
        *rules = rules.drain(..).flat_map(restrict_rule).collect();
    }
    Ok(Value::Object(config).to_string())
}

fn restrict_mcp_tools(permission: &mut Object, default_effect: &str) {
    let user_keys: Vec<String> = permission.keys().filter(|key| may_name_mcp_tool(key)).cloned().collect();
    if default_effect == "ask" {
        permission.entry(MCP_ACTION_GLOB).or_insert(json!({ MCP_RESOURCE_GLOB: "ask" }));
        permission.entry(GATEWAY_TOOLS_GLOB).or_insert("allow".into());
    }
    for key in user_keys {
        restrict_and_move_to_end(permission, &key);
    }
}

fn restrict_built_in_tools(permission: &mut Object, default_effect: &str) {
    for (key, glob) in GUARDED_KEYS {
        let mut rules = permission.shift_remove(key).map_or_else(|| default_effect.into(), replace_allow);
        if let Some(patterns) = rules.as_object_mut().filter(|patterns| !patterns.contains_key("*")) {
            patterns.shift_insert(0, "*".into(), default_effect.into());
        }
        permission.insert(key.into(), rules.clone());
        permission.insert(glob.into(), rules);
    }
    for key in ALIAS_KEYS {
        restrict_and_move_to_end(permission, key);
    }
}

fn restrict_and_move_to_end(permission: &mut Object, key: &str) {
    if let Some(rules) = permission.shift_remove(key) {
        permission.insert(key.into(), replace_allow(rules));
    }
}

/// `*` is not counted, since it also matches every built-in action.
fn may_name_mcp_tool(action: &str) -> bool {
    action != "*" && action.contains(['_', '*', '?']) && !BUILT_IN_ACTIONS.contains(&action)
}

/// Follows an `allow` rule with an `ask` rule for each guarded action and MCP tool that it may match.
fn restrict_rule(rule: Value) -> Vec<Value> {
    let [action, resource, effect] = ["action", "resource", "effect"].map(|key| rule[key].as_str().unwrap_or("*"));
    if effect != "allow" {
        return vec![rule];
    }
    let (prefix, suffix) = (action.split(['*', '?']).next(), action.rsplit(['*', '?']).next());
    let may_match = |guarded: &&str| {
        guarded.starts_with(prefix.unwrap_or_default()) && guarded.ends_with(suffix.unwrap_or_default())
    };
    let mut overrides: Vec<_> =
        GUARDED_ACTIONS.into_iter().filter(may_match).map(|action| (action, resource)).collect();
    if resource.trim_matches(['*', '?']).is_empty() && (action == "*" || may_name_mcp_tool(action)) {
        overrides.push((if action == "*" { MCP_ACTION_GLOB } else { action }, MCP_RESOURCE_GLOB));
    }
    let build_rule =
        |(action, resource): (&str, &str)| json!({ "action": action, "resource": resource, "effect": "ask" });
    std::iter::once(rule.clone()).chain(overrides.into_iter().map(build_rule)).collect()
}

fn replace_allow(rules: Value) -> Value {
    match rules {
        Value::Object(patterns) => {
            Value::Object(patterns.into_iter().map(|(pattern, effect)| (pattern, replace_allow(effect))).collect())
        }
        effect if effect == "deny" => effect,
        _ => "ask".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::add_approval_rules;

    const MCP_RULES: &str = r#""?*_*":{"?":"ask"},"threadbound_*":"allow""#;
    const ASK: &str = r#""ask""#;
    const DENY: &str = r#""deny""#;

    fn format_tool_rules(edit: &str, bash: &str, fetch: &str) -> String {
        format!(r#""edit":{edit},"edi?":{edit},"bash":{bash},"bas?":{bash},"webfetch":{fetch},"webfetc?":{fetch}"#)
    }

    fn format_default_rules() -> String {
        format!("{MCP_RULES},{}", format_tool_rules(ASK, ASK, ASK))
    }

    #[test]
    fn user_settings_keep_their_values_and_order() {
        let defaults = format_default_rules();
        let merged =
            add_approval_rules(Some("{ // comment\n\"z\": [1, 2.5, null], \"a\": {\"y\": true, \"b\": \"\"}, }"));
        assert_eq!(
            merged.unwrap(),
            format!(r#"{{"z":[1,2.5,null],"a":{{"y":true,"b":""}},"permission":{{{defaults}}}}}"#)
        );
        assert_eq!(add_approval_rules(None).unwrap(), format!(r#"{{"permission":{{{defaults}}}}}"#));
    }

    #[test]
    fn allow_becomes_ask_and_deny_is_kept() {
        let (defaults, ask_for_tools) = (format_default_rules(), format_tool_rules(ASK, ASK, ASK));
        for (permission, expected) in [
            (r#""allow""#, format!(r#""*":"allow",{defaults}"#)),
            (r#"{"bash":"allow","shell":"allow","*":"allow"}"#, format!(r#""*":"allow",{defaults},"shell":"ask""#)),
            (r#"{"*":"deny","edit":"allow"}"#, format!(r#""*":"deny",{}"#, format_tool_rules(ASK, DENY, DENY))),
            (
                r#"{"bash":{"rm *":"deny","git *":"allow"}}"#,
                format!("{MCP_RULES},{}", format_tool_rules(ASK, r#"{"*":"ask","rm *":"deny","git *":"ask"}"#, ASK)),
            ),
            (
                r#"{"db_*":"allow","db_drop":"deny","external_directory":"allow"}"#,
                format!(r#""external_directory":"allow",{MCP_RULES},"db_*":"ask","db_drop":"deny",{ask_for_tools}"#),
            ),
        ] {
            let merged = add_approval_rules(Some(&format!(r#"{{"permission":{permission}}}"#))).unwrap();
            assert_eq!(merged, format!(r#"{{"permission":{{{expected}}}}}"#));
        }
    }

    #[test]
    fn version_2_allow_rule_is_followed_by_ask_rules() {
        let format_rule = |action, resource, effect| {
            format!(r#"{{"action":"{action}","resource":"{resource}","effect":"{effect}"}}"#)
        };
        for (action, effect, overrides) in [
            ("sh*", "allow", &[("shell", "*"), ("sh*", "?")][..]),
            ("db_query", "allow", &[("db_query", "?")]),
            ("*", "allow", &[("edit", "*"), ("shell", "*"), ("webfetch", "*"), ("?*_*", "?")]),
            ("edit", "deny", &[]),
            ("read", "allow", &[]),
        ] {
            let mut rules = vec![format_rule(action, "*", effect)];
            let merged = add_approval_rules(Some(&format!(r#"{{"permissions":[{}]}}"#, rules[0]))).unwrap();
            rules.extend(overrides.iter().map(|&(action, resource)| format_rule(action, resource, "ask")));
            let (rules, defaults) = (rules.join(","), format_default_rules());
            assert_eq!(merged, format!(r#"{{"permissions":[{rules}],"permission":{{{defaults}}}}}"#));
        }
    }

    #[test]
    fn invalid_config_is_rejected() {
        assert!(["{", "[]", "7"].into_iter().all(|config| add_approval_rules(Some(config)).is_err()));
    }
}
