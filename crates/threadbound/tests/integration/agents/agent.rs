//! Configures each agent to use the mock model. Nothing here enables permission requests: the agent's preset must do
//! that.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) enum Agent {
    Claude,
    Codex,
    OpenCode,
    OpenCode2,
    Gemini,
}

impl Agent {
    pub(crate) fn preset(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::OpenCode | Self::OpenCode2 => "opencode",
            Self::Gemini => "gemini",
        }
    }

    pub(crate) fn get_search_path(self) -> String {
        let get_directory = |variable| env::var(variable).expect("run these tests with `.ci/real agents`");
        let search_path = format!("{}:/usr/bin:/bin", get_directory("REAL_AGENTS_BIN"));
        match self {
            Self::OpenCode2 => format!("{}:{search_path}", get_directory("REAL_OPENCODE_2_BIN")),
            _ => search_path,
        }
    }

    /// Returns a non-default model: its name in the agent's model menu, and a substring of the mock's reply when that
    /// model is requested.
    pub(crate) fn alternate_model(self) -> (&'static str, &'static str) {
        match self {
            Self::Claude => ("haiku", "claude-haiku"),
            Self::Codex => ("gpt-5.5", "I am gpt-5.5"),
            Self::OpenCode | Self::OpenCode2 => ("mock/two", "I am two"),
            Self::Gemini => ("gemini-3.1-pro-preview-customtools", "I am gemini-3.1-pro"),
        }
    }

    pub(crate) fn alternate_mode(self) -> &'static str {
        match self {
            Self::Claude => "acceptEdits",
            Self::Codex => "workspace-write",
            Self::OpenCode | Self::OpenCode2 => "plan",
            Self::Gemini => "autoEdit",
        }
    }

    /// Writes the agent's settings under `home`, and returns its environment.
    pub(crate) fn configure(self, home: &Path, model_url: &str) -> Value {
        let mut env = match self {
            Self::Claude => configure_claude(model_url),
            Self::Codex => configure_codex(home, model_url),
            Self::OpenCode | Self::OpenCode2 => configure_opencode(model_url),
            Self::Gemini => configure_gemini(home, model_url),
        };
        env["NO_BROWSER"] = "1".into();
        env["DO_NOT_TRACK"] = "1".into();
        env["METADATA_SERVER_DETECTION"] = "none".into();
        env["AWS_EC2_METADATA_DISABLED"] = "true".into();
        env
    }
}

fn configure_claude(model_url: &str) -> Value {
    json!({
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "dummy-key",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    })
}

/// The model name is fictitious: for a known model, Codex offers tools that the mock does not call.
fn configure_codex(home: &Path, model_url: &str) -> Value {
    let config = format!(
        r#"model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false

[model_providers.mock]
name = "mock"
base_url = "{model_url}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
"#
    );
    write_file(&home.join(".codex"), "config.toml", &config);
    json!({ "MOCK_API_KEY": "dummy-key" })
}

fn configure_opencode(model_url: &str) -> Value {
    let modalities = json!({ "input": ["text", "image"], "output": ["text"] });
    let model = json!({ "modalities": modalities, "limit": { "context": 200_000, "output": 8000 } });
    let config = json!({
        "autoupdate": false,
        "share": "disabled",
        "enabled_providers": ["mock"],
        "model": "mock/one",
        "provider": { "mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": format!("{model_url}/v1"), "apiKey": "dummy-key" },
            "models": { "one": model, "two": model },
        } },
    });
    json!({
        "OPENCODE_CONFIG_CONTENT": config.to_string(),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "npm_config_offline": "true",
    })
}

fn configure_gemini(home: &Path, model_url: &str) -> Value {
    let settings = json!({
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        "privacy": { "usageStatisticsEnabled": false },
        "telemetry": { "enabled": false },
        "security": { "auth": { "selectedType": "gemini-api-key" } },
    });
    write_file(&home.join(".gemini"), "settings.json", &settings.to_string());
    json!({
        "GOOGLE_GEMINI_BASE_URL": model_url,
        "GEMINI_API_KEY": "dummy-key",
        "GEMINI_MODEL": "gemini-2.5-flash",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    })
}

fn write_file(directory: &Path, name: &str, text: &str) {
    fs::create_dir_all(directory)
        .and_then(|()| fs::write(directory.join(name), text))
        .expect("the home directory is writable");
}
