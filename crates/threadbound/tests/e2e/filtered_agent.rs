//! The scripted agent with its output edited, for behaviour that it has no step for.

use std::path::Path;

use serde_json::json;
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::BINARY;

/// Defines the agent `name`, whose stdout passes through `sed_script`.
pub(crate) fn configure_filtered_agent(harness: &DiscordHarness, name: &str, sed_script: &str) {
    let program = Path::new(BINARY).with_file_name("examples").join("scripted-agent");
    let args = json!(["-c", r#""$0" "$1" | sed -u "$2""#, program, harness.agent.directory(), sed_script]);
    harness.configure(&format!("acp.agents.{name}"), json!({ "command": "/bin/sh", "args": args }));
}
