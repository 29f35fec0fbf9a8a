//! The other presets that npm can install, through the handshake and one approval. Run with `.ci/real agents presets`.

use serde_json::{Value, json};
use threadbound_testkit::discord::Style;

use crate::fixtures::harness::{HarnessExt, create_harness};
use crate::model::MockModel;
use crate::scenarios::TOOL_RETURNED_REPLY;

/// `build_env` gets the mock model's base URL. Its variables reach the agent through the preset's allowlist.
fn run_command_after_an_approval(preset: &str, build_env: fn(String) -> Value) {
    let mut harness = create_harness();
    let model = MockModel::start(harness.directory());
    harness.enable_sandbox();
    let directory = std::env::var("REAL_PRESETS_BIN").expect("run these tests with `.ci/real agents`");
    harness.set_env("PATH", format!("{directory}:/usr/bin:/bin"));
    harness.set_env("DO_NOT_TRACK", "1");
    for (name, value) in build_env(format!("{}/v1", model.url)).as_object().unwrap() {
        harness.set_env(name, value.as_str().unwrap());
    }
    harness.start_gateway();
    let (thread, path) = (harness.spawn_ready_session(preset), harness.workspace().join("made.txt"));

    harness.send_message(thread, "mock:shell touch made.txt");
    let approval = harness.wait_for_message(thread, |message| message.button_with_style(Style::Green).is_some());
    assert!(approval.content.contains("touch made.txt") && !path.exists(), "{}", approval.content);
    harness.approve(thread);

    harness.wait_for_bot_text(thread, TOOL_RETURNED_REPLY);
    assert!(path.exists());
}

#[test]
fn qwen_runs_a_command_after_an_approval() {
    run_command_after_an_approval("qwen", |url| {
        json!({
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": "dummy-key",
            "OPENAI_MODEL": "mock-model",
            "QWEN_USAGE_STATISTICS_ENABLED": "false",
        })
    });
}

#[test]
fn kimi_runs_a_command_after_an_approval() {
    run_command_after_an_approval("kimi", |url| {
        json!({
            "KIMI_MODEL_BASE_URL": url,
            "KIMI_MODEL_API_KEY": "dummy-key",
            "KIMI_MODEL_NAME": "mock-model",
            "KIMI_MODEL_PROVIDER_TYPE": "openai",
            "KIMI_DISABLE_TELEMETRY": "1",
        })
    });
}

#[test]
fn copilot_runs_a_command_after_an_approval() {
    run_command_after_an_approval("copilot", |url| {
        json!({
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDER_API_KEY": "dummy-key",
            "COPILOT_MODEL": "mock-model",
            "COPILOT_OFFLINE": "true",
        })
    });
}
