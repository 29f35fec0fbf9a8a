//! What the presets guarantee: approvals, redacted credentials, and failures reported as failures.

use std::fs;

use serde_json::json;
use threadbound_testkit::discord::GENERAL;

use crate::filtered_agent::configure_filtered_agent;
use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};

#[test]
fn auto_approving_agent_without_modes_is_not_prompted() {
    let harness = create_harness();
    configure_filtered_agent(&harness, "claude", r#"s/"modes"/"other"/"#);
    harness.start_gateway();

    let result = harness.run_cli(&["spawn", "claude", "--wait", "hello"]);

    assert!(!result.status.success() && result.stderr.contains("reports no modes"), "{result:?}");
    assert_eq!((harness.agent.prompts(), harness.count_occurrences(GENERAL, "hello")), (Vec::new(), 0));
}

#[test]
fn bedrock_token_is_redacted() {
    const TOKEN: &str = "ABSKQmVkcm9ja0FQSUtleS10ZXN0";
    let mut harness = create_harness();
    harness.set_env("AWS_BEARER_TOKEN_BEDROCK", TOKEN);
    harness.configure("acp.envAllowlist", ["PATH", "AWS_*"]);
    let thread = harness.start_with_session();

    let answer = harness.send_and_expect(thread, "do: shell echo \"<$AWS_BEARER_TOKEN_BEDROCK> printed\"", " printed");

    assert!(!answer.content.contains(TOKEN) && !answer.content.contains("<>"), "{answer:?}");
}

#[test]
fn provider_error_that_codex_reports_as_text_fails_the_turn() {
    let (harness, thread) = start_harness_with_session();
    let meta = json!({ "codex": { "threadStatus": { "type": "systemError" } } });
    let path = harness.agent.directory().join("updates.json");
    fs::write(&path, json!({ "sessionUpdate": "session_info_update", "_meta": meta }).to_string()).unwrap();

    harness.send_and_expect(thread, &format!("do: updates {}; say HTTP 400", path.display()), "ACP_TURN_FAILED");

    harness.assert_session_responds(thread);
    assert_eq!(harness.get_run_states(), ["failed", "completed"]);
}
