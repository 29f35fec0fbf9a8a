//! `allowCommands` and a denial's reason, with the requests of real agents.

use crate::agent::Agent;
use crate::fixture::AgentFixture;
use crate::scenarios::TOOL_RETURNED_REPLY;

#[test]
fn a_listed_command_runs_without_an_approval_and_a_longer_one_is_denied_with_a_reason() {
    for agent in [Agent::Claude, Agent::Codex, Agent::OpenCode] {
        let AgentFixture { harness, thread, .. } = &AgentFixture::with_setup(agent, "--project shop", |harness| {
            harness.configure("acp.projects.shop.cwd", harness.workspace());
            harness.configure("acp.projects.shop.allowCommands", ["curl *"]);
        });

        // Codex asks only for a command that the model escalates, which the mock does for curl.
        harness.send_and_expect(*thread, "mock:shell curl -so listed.txt file:///etc/passwd", TOOL_RETURNED_REPLY);
        let notices = harness.query_column("SELECT payload_json FROM acp_events WHERE kind = 'notice'").concat();
        assert!(notices.contains("Allowed by `curl *`"), "{notices}");

        harness.send_and_expect(
            *thread,
            "mock:shell curl -so a.txt file:///etc/passwd && touch b.txt",
            "Approval needed",
        );
        harness.send_and_expect(*thread, "no, mock:say plum", "You said plum");
        assert_eq!(["listed.txt", "a.txt"].map(|name| harness.workspace().join(name).exists()), [true, false]);
    }
}
