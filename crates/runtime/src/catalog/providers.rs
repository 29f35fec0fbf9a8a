//! The cloud credentials that an agent gets only while it uses that cloud for its model.

use serde::Deserialize;

/// One way in which a preset reaches its model, such as Claude Code on Bedrock.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ProviderMode {
    /// The mode applies if one of these variables is set, or if the list is empty.
    if_set: Vec<String>,
    /// One of these holds a narrower credential, which makes this mode unnecessary.
    unless_set: Vec<String>,
    pub(super) env_allowlist: Vec<String>,
    pub(super) read_paths: Vec<String>,
}

impl ProviderMode {
    pub(super) fn applies(&self, get_variable: impl Fn(&str) -> Option<String>) -> bool {
        let is_disabled = |value: &String| matches!(value.to_lowercase().as_str(), "" | "0" | "false" | "no" | "off");
        let is_set = |name: &String| get_variable(name).is_some_and(|value| !is_disabled(&value));
        (self.if_set.is_empty() || self.if_set.iter().any(is_set)) && !self.unless_set.iter().any(is_set)
    }
}
