//! What an agent's environment and files say about its login. No credential's value is kept.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::environment::Variables;

const OPENCODE_LOGIN_FILE: &str = "$XDG_DATA_HOME/opencode/auth.json|$HOME/.local/share/opencode/auth.json";
const OPENCODE_CONFIG_DIRECTORIES: [&str; 2] =
    ["$OPENCODE_CONFIG_DIR/", "$XDG_CONFIG_HOME/opencode|$HOME/.config/opencode"];
const OPENCODE_CONFIG_NAMES: [&str; 3] = ["opencode.json", "opencode.jsonc", "config.json"];
const CREDENTIAL_SUFFIXES: [&str; 6] = ["_KEY", "_KEY_ID", "_TOKEN", "_CREDENTIALS", "_PROFILE", "_PROJECT"];

/// For an agent that uses a key in its environment only after `authenticate`, which saves the key as its login.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ApiKeyLogin {
    method: String,
    variables: Vec<String>,
    login_file: String,
}

impl ApiKeyLogin {
    /// Returns the method, if `env` has a key and there is no login that it would overwrite. Blocks.
    pub(super) fn find_usable_method(&self, env: &Variables) -> Option<String> {
        let has_key = self.variables.iter().any(|name| env.get(name).is_some_and(|value| !value.trim().is_empty()));
        let is_logged_out =
            || expand_path(&self.login_file, env).is_some_and(|path| matches!(path.try_exists(), Ok(false)));
        (has_key && is_logged_out()).then(|| self.method.clone())
    }
}

/// Whether a start also checks the login, which some agents otherwise do only at the first prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LoginCheck {
    #[default]
    Off,
    /// By ACP's `auth/status`, if the agent offers it.
    Status,
    /// The agent is OpenCode, and has no credential where its version 1 looks for one.
    NoCredentials,
}

/// `template` lists alternatives separated by `|`, each of which starts with a variable.
pub(super) fn expand_path(template: &str, env: &Variables) -> Option<PathBuf> {
    template.split('|').find_map(|alternative| {
        let (variable, rest) = alternative.strip_prefix('$')?.split_once('/')?;
        Some(Path::new(env.get(variable)?).join(rest))
    })
}

/// A provider with a base URL may need no key. Blocks.
pub(super) fn has_opencode_credentials(env: &Variables) -> bool {
    let read_file = |path: PathBuf| fs::read_to_string(Some(&path).filter(|path| path.is_file())?).ok();
    let directories = OPENCODE_CONFIG_DIRECTORIES.iter().filter_map(|template| expand_path(template, env));
    let paths = directories.flat_map(|directory| OPENCODE_CONFIG_NAMES.map(|name| directory.join(name)));
    let mut configs = paths
        .chain(env.get("OPENCODE_CONFIG").map(PathBuf::from))
        .filter_map(read_file)
        .chain(env.get("OPENCODE_CONFIG_CONTENT").cloned());
    env.keys().any(|name| CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)))
        || expand_path(OPENCODE_LOGIN_FILE, env).and_then(read_file).is_some_and(|logins| logins.contains("\"type\""))
        || configs.any(|config| ["apiKey", "baseURL", "\"opencode/"].iter().any(|key| config.contains(key)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::presets::PRESETS;

    fn build_env(home: &Path, name: &str, value: &str) -> Variables {
        [("HOME", home.to_str().unwrap()), (name, value)].map(|(name, value)| (name.into(), value.into())).into()
    }

    fn write_file(path: &Path, text: &str) {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    #[test]
    fn api_key_is_used_only_without_a_login() {
        let home = tempfile::tempdir().unwrap();
        let login = PRESETS.iter().find_map(|preset| preset.api_key_login.as_ref()).unwrap();
        let find_method = |value| login.find_usable_method(&build_env(home.path(), "OPENAI_API_KEY", value));
        assert_eq!((find_method("key"), find_method(" ")), (Some("api-key".into()), None));
        write_file(&home.path().join(".codex/auth.json"), "{}");
        assert_eq!(find_method("key"), None);
    }

    #[test]
    fn opencode_credentials_are_found_in_each_location() {
        for (path, text, variable, expected) in [
            (".local/share/opencode/auth.json", "{}", "LANG", false),
            (".config/opencode/opencode.json", r#"{"model": "anthropic/claude"}"#, "LANG", false),
            (".local/share/opencode/auth.json", r#"{"openai": {"type": "api"}}"#, "LANG", true),
            (".config/opencode/opencode.jsonc", r#"{"options": {"baseURL": "http://localhost"}}"#, "LANG", true),
            (".config/opencode/opencode.json", r#"{"model": "opencode/free"}"#, "LANG", true),
            ("unrelated", "", "ANTHROPIC_API_KEY", true),
        ] {
            let home = tempfile::tempdir().unwrap();
            write_file(&home.path().join(path), text);
            assert_eq!(has_opencode_credentials(&build_env(home.path(), variable, "value")), expected, "{text}");
        }
    }
}
