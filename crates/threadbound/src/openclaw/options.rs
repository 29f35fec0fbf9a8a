//! A session's runtime options, as OpenClaw stores them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

/// A year. A longer timeout counts as none.
const MAX_TIMEOUT_SECONDS: f64 = 365.0 * 86_400.0;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RuntimeOptions {
    pub cwd: Option<String>,
    /// An invalid option must not cost the session, so these are converted one by one.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct ConvertedOptions {
    pub timeout: Option<Duration>,
    /// The agent's session options, as keys and values.
    pub settings: Vec<(String, String)>,
    /// The options that are unknown or have an invalid value.
    pub invalid_names: Vec<String>,
}

impl RuntimeOptions {
    pub(super) fn convert(self, agent: &str) -> ConvertedOptions {
        let (mut converted, mut extras) = (ConvertedOptions::default(), Vec::new());
        for (name, value) in self.others {
            match (name.as_str(), get_setting_key(&name, agent), value) {
                (_, _, Value::Null) => {}
                (_, Some(key), Value::String(value)) => converted.settings.push((key.into(), value)),
                ("timeoutSeconds", _, Value::Number(seconds)) => {
                    let seconds = seconds.as_f64().filter(|seconds| (1.0..MAX_TIMEOUT_SECONDS).contains(seconds));
                    converted.timeout = seconds.map(Duration::from_secs_f64);
                }
                ("backendExtras", _, Value::Object(fields)) => extras.extend(fields),
                _ => converted.invalid_names.push(name.clone()),
            }
        }
        for (key, value) in extras {
            match value {
                _ if converted.settings.iter().any(|(known_key, _)| *known_key == key) => {}
                Value::String(value) => converted.settings.push((key, value)),
                _ => converted.invalid_names.push(format!("backendExtras.{key}")),
            }
        }
        converted
    }
}

fn get_setting_key(name: &str, agent: &str) -> Option<&'static str> {
    Some(match (name, agent) {
        ("runtimeMode", _) => "mode",
        ("model", _) => "model",
        ("permissionProfile", _) => "approval_policy",
        ("thinking", "codex") => "reasoning_effort",
        ("thinking", "claude") => "effort",
        ("thinking", _) => "thinking",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn valid_options_are_converted_and_the_others_are_named() {
        let extras = json!({ "mode": "ignored", "speed": "fast", "count": 2 });
        let options = json!({
            "runtimeMode": "plan", "thinking": "high", "model": 7, "timeoutSeconds": 120, "backendExtras": extras, "new": "x",
        });

        let converted = serde_json::from_value::<RuntimeOptions>(options).unwrap().convert("codex");

        let settings = [("mode", "plan"), ("reasoning_effort", "high"), ("speed", "fast")];
        let expected = ConvertedOptions {
            timeout: Some(Duration::from_secs(120)),
            settings: settings.map(|(key, value)| (key.into(), value.into())).into(),
            invalid_names: ["model", "new", "backendExtras.count"].map(Into::into).into(),
        };
        assert_eq!(converted, expected);
    }
}
