//! A real agent under `permissions = "auto"`, whose only way to its model is the keeper's proxy.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixture::AgentFixture;
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::http_mock::HttpMock;
use crate::fixtures::repository::create_repository;
use crate::scenarios::{TOOL_RETURNED_REPLY, finishes_its_answer_when_the_gateway_is_killed};

/// One test for each agent, since starting one takes most of the time.
macro_rules! tests {
    ($($name:ident: $agent:ident,)*) => {$(
        #[test]
        fn $name() {
            run_unattended(Agent::$agent);
        }
    )*};
}

tests! { claude: Claude, codex: Codex, opencode: OpenCode, opencode2: OpenCode2, gemini: Gemini, }

fn run_unattended(agent: Agent) {
    let mock = HttpMock::start();
    let fixture = AgentFixture::with_setup(agent, "--project shop", |harness| {
        let shop = harness.workspace().join("shop");
        create_repository(&shop);
        let sandbox = json!({ "network": "allowlist", "allowedHosts": [mock.format_address()] });
        let project = json!({ "cwd": shop, "worktree": true, "permissions": "auto", "sandbox": sandbox });
        harness.configure("acp.projects.shop", project);
    });
    finishes_its_answer_when_the_gateway_is_killed(&fixture);
    assert_twenty_tool_calls_need_no_approval(&fixture);
    assert_host_asks_once_across_a_kill(&fixture, &mock);
}

fn count_events(AgentFixture { harness, .. }: &AgentFixture, condition: &str) -> usize {
    harness.query_column(&format!("SELECT kind FROM acp_events WHERE {condition}")).len()
}

fn assert_twenty_tool_calls_need_no_approval(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    let worktree =
        harness.query_column("SELECT payload_json ->> 'cwd' FROM acp_events WHERE kind = 'spawned'").remove(0);
    let count_files = || {
        let paths = fs::read_dir(&worktree).unwrap().map(|entry| PathBuf::from(entry.unwrap().file_name()));
        paths.filter(|name| name.to_string_lossy().starts_with("step-")).count()
    };

    harness.send_message(*thread, &format!("mock:work {worktree}"));

    // Each step has its own timeout.
    for count in 1..=20 {
        wait_until(&format!("step {count} is done"), || count_files() >= count);
    }
    harness.wait_for_bot_text(*thread, "All steps are done.");
    assert_eq!(count_events(fixture, "kind = 'approval_asked'"), 0);
    assert_eq!(count_events(fixture, "kind = 'notice' AND payload_json LIKE '%permissions auto%'"), 20);
}

fn assert_host_asks_once_across_a_kill(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture, mock: &HttpMock) {
    harness.send_message(*thread, &format!("mock:shell {} && {}", mock.format_curl("a"), mock.format_curl("b")));
    let approval = harness.wait_for_button(*thread, "Allow for this turn");
    assert!(approval.content.contains("unlisted.localhost"), "{approval:?}");

    harness.kill_and_restart();
    assert_eq!(mock.list_requests(), [""; 0]);
    harness.approve(*thread);

    harness.wait_for_bot_text(*thread, TOOL_RETURNED_REPLY);
    assert_eq!(mock.list_requests(), ["GET /a HTTP/1.1", "GET /b HTTP/1.1"]);
    assert_eq!(count_events(fixture, "kind = 'approval_asked'"), 1);
}
