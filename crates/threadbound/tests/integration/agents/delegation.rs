//! `/acp review` with each agent as the reviewer, and `/acp race` between two.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use threadbound_testkit::discord::{Message, Style};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree, run_git};
use crate::model::MockModel;

/// `agents` use one mock model, and the workspace is a repository.
fn start_harness(agents: &[Agent], setup: impl FnOnce(&DiscordHarness)) -> (DiscordHarness, MockModel) {
    let mut harness = create_harness();
    let model = MockModel::start(harness.directory());
    harness.enable_sandbox();
    for agent in agents {
        harness.set_env("PATH", agent.get_search_path());
        harness.configure(&format!("acp.agents.{}.env", agent.preset()), agent.configure(&harness.home(), &model.url));
    }
    create_repository(&harness.workspace());
    setup(&harness);
    harness.start_gateway();
    (harness, model)
}

/// The session's own agent only makes the change, so it is the scripted one.
fn review_changes(agent: Agent) {
    let (harness, model) = &start_harness(&[agent], |_| {});
    let thread = harness.spawn_ready_session("scripted --worktree");
    let (worktree, _) = get_worktree(harness, thread);
    harness.send_and_expect(thread, "do: write app.txt off-by-one", "1 file");

    let target = worktree.join("edit.txt");
    let command_id =
        harness.send_message(thread, &format!("/acp review {} mock:write {}", agent.preset(), target.display()));
    let ready_query = "SELECT session_key FROM acp_events WHERE kind = 'agent_ready'";
    wait_until("the reviewer is ready", || harness.query_column(ready_query).len() == 2);
    // Codex ends its turn at the denial.
    let is_ending =
        |message: &Message| message.content.contains("has finished") || message.content.contains("was cancelled");
    harness.wait_for_message(thread, |message| message.id > command_id && is_ending(message));
    assert_contains_all(&model.read_request_log(), &["+off-by-one"]);

    harness.send_and_expect(thread, &format!("/acp review {} mock:say bug", agent.preset()), "You said bug.");
    harness.send_and_expect(thread, "/acp review apply", "reviewed your changes");
    assert_eq!(run_git(&worktree, "status --porcelain"), "M app.txt");
    assert_eq!(harness.count_occurrences(thread, "Approval needed"), 0);
}

#[test]
fn claude_reviews_read_only() {
    review_changes(Agent::Claude);
}

#[test]
fn codex_reviews_read_only() {
    review_changes(Agent::Codex);
}

#[test]
fn opencode_reviews_read_only() {
    review_changes(Agent::OpenCode);
}

#[test]
fn gemini_reviews_read_only() {
    review_changes(Agent::Gemini);
}

#[test]
fn sandbox_stops_a_reviewer_that_writes_without_a_permission_request() {
    let (harness, _model) = start_harness(&[], |_| {});
    for flags in ["--worktree", ""] {
        let thread = harness.spawn_ready_session(flags);
        harness.send_and_expect(thread, "do: write app.txt second", "1 file");
        let attempts = ["touch new.txt", "rm app.txt", "git add app.txt", "git branch other"];
        let script = attempts.map(|line| format!("shell {line} 2>/dev/null || echo denied")).join("; ");
        let findings = harness.send_and_expect(
            thread,
            &format!("/acp review scripted do: {script}; shell cat app.txt; think"),
            "second",
        );
        assert_eq!(findings.content.matches("denied").count(), attempts.len(), "{}", findings.content);
    }
}

#[test]
fn race_keeps_the_agent_whose_check_passes_and_cleans_up_the_other() {
    let (harness, _model) = &start_harness(&[Agent::Claude, Agent::Codex], |harness| {
        let project = json!({ "cwd": harness.workspace(), "checkCommand": "grep codex app.txt" });
        harness.configure("acp.projects.shop", project);
    });
    let thread = harness.spawn_ready_session("scripted --project shop");
    // Only Claude Code sets the variable. Codex asks only for a command that the mock escalates, as it does curl.
    let command = "curl -s file:///dev/null; echo ${CLAUDECODE:-codex} > app.txt";
    harness.send_message(thread, &format!("/acp race claude,codex mock:shell {command}"));
    for answered_count in 1..=2 {
        harness.wait_for_message(thread, |message| message.button_with_style(Style::Green).is_some());
        harness.approve(thread);
        wait_until("the approval is answered", || harness.count_occurrences(thread, "✅ **") == answered_count);
    }

    let table = harness.wait_for_button(thread, "Keep codex").content.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains_all(
        &table,
        &["claude | check failed | 1 file +1 -1", "codex | check passed | 1 file", "USD", "tokens"],
    );
    let [claude_directory, codex_directory] = ["claude", "codex"].map(|agent| {
        let query = format!("SELECT cwd FROM acp_sessions WHERE agent = '{agent}' AND profile_json LIKE '%\"role\"%'");
        PathBuf::from(harness.query_column(&query).remove(0))
    });
    harness.click(thread, "Keep codex");
    harness.wait_for_bot_text(thread, "Kept the result of **codex**");

    harness.send_and_expect(thread, "mock:model", "I am mock-model");
    wait_until("Claude's branch is removed", || !run_git(&harness.workspace(), "branch").contains("claude"));
    assert!(!claude_directory.exists());
    assert_eq!(fs::read_to_string(codex_directory.join("app.txt")).unwrap(), "codex\n");
    assert_eq!(run_git(&harness.workspace(), "status --porcelain"), "");
}
