//! An agent describes its model, mode and other options in up to three formats. Parses all of them, and records which
//! request sets each option.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, SessionConfigOptionValue, SessionId, SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use serde::{Deserialize, Serialize};
use threadbound_core::agent::profile::{MODE, MODEL, SelectOption, Setting};

use crate::acp::incoming::{OptionEntry, SessionState};
use crate::acp::outgoing::Request;

const MAX_SETTINGS: usize = 25;
const MAX_VALUES: usize = 500;
const PERMISSION_NEUTRAL_CATEGORIES: &[&str] = &[MODEL, "thought_level", "speed"];

/// The id of the config option behind each key. A key without one has a method of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct OptionIds(BTreeMap<String, String>);

/// The parameters of `session/set_model`, which is not part of the stable protocol.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SetModelRequest<'a> {
    session_id: SessionId,
    model_id: &'a str,
}

impl OptionIds {
    /// Returns the settings that `session` describes, and records their ids.
    pub(super) fn read_options(&mut self, session: &SessionState) -> Vec<Setting> {
        let mut settings = Vec::new();
        for option in session.config_options.iter().flatten().take(MAX_SETTINGS) {
            let category = option.category.as_str();
            let is_first = !settings.iter().any(|setting: &Setting| setting.key == category);
            let key = if matches!(category, MODEL | MODE) && is_first { category } else { &option.id };
            let entries =
                option.options.iter().flat_map(|entry| entry.options.as_deref().unwrap_or(std::slice::from_ref(entry)));
            self.0.insert(key.into(), option.id.clone());
            settings.push(Setting {
                key: key.into(),
                current: option.current_value.clone(),
                values: list_values(entries, |entry| entry.value.as_ref()),
                is_permission_neutral: PERMISSION_NEUTRAL_CATEGORIES.contains(&category),
            });
        }
        for (key, selection) in [(MODEL, &session.models), (MODE, &session.modes)] {
            if let Some(selection) = selection.as_ref().filter(|_| !self.0.contains_key(key)) {
                settings.push(Setting {
                    key: key.into(),
                    current: selection.current_id.clone(),
                    values: list_values(selection.entries.iter(), |entry| {
                        entry.model_id.as_ref().or(entry.id.as_ref())
                    }),
                    is_permission_neutral: key == MODEL,
                });
            }
        }
        settings
    }

    pub(super) fn build_set_request(&self, session_id: SessionId, key: &str, value: &str) -> Request {
        match (self.0.get(key), key) {
            (None, MODEL) => Request::new("session/set_model", &SetModelRequest { session_id, model_id: value }),
            (None, MODE) => {
                let params = SetSessionModeRequest::new(session_id, value.to_owned());
                Request::new(AGENT_METHOD_NAMES.session_set_mode, &params)
            }
            (option_id, _) => {
                let option_id = option_id.map_or(key, String::as_str).to_owned();
                let value = SessionConfigOptionValue::value_id(value.to_owned());
                let params = SetSessionConfigOptionRequest::new(session_id, option_id, value);
                Request::new(AGENT_METHOD_NAMES.session_set_config_option, &params)
            }
        }
    }
}

fn list_values<'a>(
    entries: impl Iterator<Item = &'a OptionEntry>,
    get_value: fn(&OptionEntry) -> Option<&String>,
) -> Vec<SelectOption> {
    let to_option = |entry: &OptionEntry| {
        let value = get_value(entry)?;
        Some(SelectOption { value: value.clone(), label: entry.name.as_ref().unwrap_or(value).clone() })
    };
    entries.filter_map(to_option).take(MAX_VALUES).collect()
}
