//! Usage limits and logins, with real agents.

use std::fs;

use serde_json::json;
use threadbound_testkit::discord::OWNER;
use threadbound_testkit::harness::DiscordHarness;

use crate::agent::Agent;
use crate::fixture::AgentFixture;
use crate::fixtures::harness::{HarnessExt, assert_contains_all};
use crate::fixtures::repository::create_repository;
use crate::model::MockModel;

/// The agents have no credentials, and no settings that name the mock model.
fn create_logged_out_harness(agents: &[&str]) -> DiscordHarness {
    let mut harness = DiscordHarness::new(env!("CARGO_BIN_EXE_threadbound"));
    harness.enable_sandbox();
    harness.set_env("PATH", Agent::Claude.get_search_path());
    harness.configure("acp.allowedAgents", agents).configure("acp.defaultAgent", agents[0]);
    let env = json!({
        "METADATA_SERVER_DETECTION": "none",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "npm_config_offline": "true",
    });
    for agent in agents {
        harness.configure(&format!("acp.agents.{agent}.env"), &env);
    }
    harness
}

#[test]
fn codex_continues_the_queue_that_claude_held_at_its_usage_limit() {
    let harness = create_logged_out_harness(&["claude", "codex"]);
    let model = MockModel::start(harness.directory());
    let mut claude_env = Agent::Claude.configure(&harness.home(), &model.url);
    // Only a subscription has a usage limit.
    claude_env.as_object_mut().unwrap().remove("ANTHROPIC_API_KEY");
    claude_env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-token".into();
    harness.configure("acp.agents.claude.env", claude_env);
    harness.configure("acp.agents.codex.env", Agent::Codex.configure(&harness.home(), &model.url));
    create_repository(&harness.workspace());
    harness.start_gateway();
    let thread = harness.spawn_ready_session("claude --worktree");
    let fixture = AgentFixture { harness, agent: Agent::Claude, model, thread };
    let (harness, gate) = (&fixture.harness, fixture.harness.directory().join("limit"));
    fixture.send_and_approve(
        thread,
        "mock:say apple\nmock:shell echo written by claude | tr a-z A-Z > app.txt",
        "`app.txt`",
    );
    fixture.wait_until_session_idle(thread);

    harness.send_message(thread, &format!("mock:limit {}", gate.display()));
    harness.send_message(thread, "mock:say pear");
    let last_prompt = harness.send_message(thread, "mock:shell cat app.txt");
    harness.send_and_expect(thread, "/acp status", "2 prompts waiting");
    fs::write(&gate, "").unwrap();
    let offer = harness.wait_for_button(thread, "Continue with codex");
    assert_contains_all(&offer.content, &["2 prompts", "The limit resets at"]);
    harness.kill_and_restart();
    harness.click(thread, "Continue with codex");

    harness.wait_for_bot_text(thread, "I remember: apple");
    fixture.approve_and_expect(thread, last_prompt, "The tool has returned.");
    harness.wait_for_run_states(&["completed", "failed", "completed", "completed", "completed"]);
    assert_eq!(harness.count_occurrences(thread, "You said pear."), 1);
    let log = fixture.model.read_request_log();
    let (codex_requests, claude_requests): (Vec<_>, Vec<_>) =
        log.lines().partition(|request| request.starts_with(r#"{"path": "/v1/responses"#));
    assert!(codex_requests.iter().any(|request| request.contains("WRITTEN BY CLAUDE")));
    assert!(claude_requests.iter().all(|request| !request.contains("mock:say pear")));
}

#[test]
fn doctor_detects_a_logged_out_claude_or_opencode() {
    for (agent, hint) in [("claude", "claude-agent-acp --cli auth login"), ("opencode", "opencode auth login")] {
        let report = create_logged_out_harness(&[agent]).run_cli(&["doctor", "--json"]).stdout;
        assert_contains_all(&report, &[&format!("`{agent}` is not logged in"), hint]);
    }
}

#[test]
fn codex_uses_its_api_key_and_claude_starts_a_login() {
    let harness = create_logged_out_harness(&["claude", "codex"]);
    harness.configure("acp.agents.codex.env.OPENAI_API_KEY", "dummy-key").start_gateway();
    harness.spawn_ready_session("codex");
    assert!(fs::read_to_string(harness.home().join(".codex/auth.json")).unwrap().contains("dummy-key"));

    // The exchange of the code needs the provider, so only its failure can be shown here.
    let chat = harness.discord.open_dm(OWNER);
    harness.send_and_expect(chat, "/acp login claude", "/oauth/authorize");
    harness.send_and_expect(chat, "/acp login claude dummy-code#state", "its login command failed");
}
