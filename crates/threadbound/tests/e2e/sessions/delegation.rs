//! `spawn_thread`: a child session in its own thread, whose result is reported to the parent.

use serde_json::json;
use threadbound_testkit::discord::{GENERAL, Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{
    HarnessExt, assert_contains_all, create_harness, start_harness, start_harness_with_session,
};
use crate::fixtures::repository::{get_worktree, run_git};
use crate::scenarios::start_harness_in_repository;

/// Builds a script that calls `spawn_thread`. `prompt` is escaped so that the parent does not run it as its own script.
fn build_spawn_script(prompt: &str) -> String {
    let prompt = json!(prompt).to_string().replace(':', r"\u003a").replace(';', r"\u003b");
    format!(r#"do: mcp threadbound spawn_thread {{"prompt":{prompt}}}"#)
}

/// Returns the child's thread.
#[track_caller]
fn spawn_child(harness: &DiscordHarness, parent: Id, prompt: &str) -> Id {
    let thread_count = harness.discord.inspect(|state| state.threads_in(GENERAL).len());
    harness.send_and_expect(parent, &build_spawn_script(prompt), "Tool: Started");
    harness.discord.wait_until(|state| state.threads_in(GENERAL).get(thread_count).map(|thread| thread.id))
}

#[test]
fn child_answer_reaches_the_parent_once_across_a_kill() {
    let (harness, parent) = start_harness_with_session();
    let child = spawn_child(&harness, parent, "do: gate middle; say The bug is in the cart.");
    harness.agent.wait_for_gate("middle");

    harness.kill_gateway();
    harness.agent.open_gate("middle");
    harness.start_gateway();

    harness.wait_for_bot_text(child, "The bug is in the cart.");
    let report = harness.wait_for_bot_text(parent, "You said: Session");
    assert_contains_all(&report.content, &["has finished.", "quoted as data", "The bug is in the cart."]);
    harness.kill_and_restart();
    harness.assert_session_responds(child);
    harness.assert_session_responds(parent);
    assert_eq!(
        (harness.count_occurrences(parent, "📨"), harness.count_occurrences(parent, "You said: Session")),
        (1, 1)
    );
}

#[test]
fn a_long_answer_reaches_the_parent_whole_in_a_file() {
    let (harness, parent) = start_harness_with_session();

    spawn_child(&harness, parent, "do: say Start; gate middle; shell seq 100000 140000");
    harness.discord.wait_until(|state| {
        state.threads_in(GENERAL).iter().any(|thread| {
            thread.id != parent && state.bot_messages(thread.id).iter().any(|message| message.content == "Start")
        })
    });
    harness.agent.open_gate("middle");

    harness.wait_for_bot_text(parent, "You said: Session");
    let report = harness.agent.prompts().pop().unwrap();
    let path = report.lines().find_map(|line| line.split_once("All of it is in the file ")).unwrap().1;
    let answer = std::fs::read_to_string(path).unwrap();
    let numbers = answer.strip_prefix("Start").unwrap().split_whitespace().map(|word| word.parse::<u32>().unwrap());
    assert!(numbers.eq(100_000..=140_000));
}

#[test]
fn parent_is_notified_when_a_child_fails_or_is_closed() {
    let (harness, parent) = start_harness_with_session();

    spawn_child(&harness, parent, "do: fail out of credit");
    harness.wait_for_bot_text(parent, "which you started, has failed");

    harness.send_and_expect(spawn_child(&harness, parent, "do: hang"), "/acp close", "is closed");
    harness.wait_for_bot_text(parent, "which you started, was cancelled");
    assert_eq!(harness.agent.prompts().iter().filter(|prompt| prompt.contains("which you started")).count(), 2);
}

#[test]
fn a_child_cannot_delegate_until_the_depth_is_raised() {
    let (harness, parent) = start_harness_with_session();
    let child = spawn_child(&harness, parent, "hello");
    harness.send_and_expect(child, &build_spawn_script("deeper"), "`acp.tools.maxDepth` is 1");

    harness.configure("acp.tools.maxDepth", 2).kill_and_restart();

    let grandchild = spawn_child(&harness, child, "deeper");
    harness.send_and_expect(grandchild, &build_spawn_script("deepest"), "`acp.tools.maxDepth` is 2");
}

#[test]
fn max_children_counts_closed_children() {
    let harness = create_harness();
    let parent = harness.configure("acp.tools.maxChildren", 1).start_with_session();
    harness.send_and_expect(spawn_child(&harness, parent, "hello"), "/acp close", "is closed");

    harness.send_and_expect(parent, &build_spawn_script("again"), "`acp.tools.maxChildren` is 1");
}

#[test]
fn child_obeys_allowed_agents_and_inherits_restrictions_but_not_auto_approval() {
    let harness = create_harness();
    let parent = harness.configure("acp.allowedAgents", ["scripted"]).start_with_session();
    harness.send_and_expect(
        parent,
        r#"do: mcp threadbound spawn_thread {"prompt":"hi","agent":"demo"}"#,
        "acp.allowedAgents",
    );

    harness.send_and_expect(parent, "/acp permissions allow", "are now");
    harness.wait_for_bot_text(spawn_child(&harness, parent, "do: ask"), "Approval needed");

    harness.send_and_expect(parent, "/acp permissions deny", "are now");
    harness.send_and_expect(parent, "/acp set-mode read-only", "is now");
    harness.wait_for_bot_text(spawn_child(&harness, parent, "do: ask; mode"), "Outcome: reject.Mode: read-only.");
    assert_eq!(harness.query_column("SELECT agent FROM acp_sessions"), ["scripted"; 3]);
}

#[test]
fn empty_prompt_spawns_no_child() {
    let (harness, parent) = start_harness_with_session();

    harness.send_and_expect(parent, &build_spawn_script(" "), "Tool error");

    assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions").len(), 1);
}

#[test]
fn spawn_thread_fails_in_a_direct_chat() {
    let harness = start_harness();

    harness.send_and_expect(
        harness.discord.open_dm(OWNER),
        &build_spawn_script("hello"),
        "not in a channel that supports threads",
    );
}

#[test]
fn a_child_branches_from_its_parents_last_commit_and_can_be_closed_after_it() {
    let harness = start_harness_in_repository();
    let parent = harness.spawn_ready_session("--worktree");
    harness.send_and_expect(parent, "do: write app.txt second; shell git commit -qam Second", "📝");

    let child =
        spawn_child(&harness, parent, "do: shell cat app.txt; write app.txt third; shell git commit -qam Third");
    let (_, branch) = get_worktree(&harness, child);
    assert_contains_all(&harness.wait_for_bot_text(parent, "You said: Session").content, &[&branch, "second"]);

    harness.send_and_expect(parent, "/acp close", "with 1 unmerged commit");
    harness.send_and_expect(child, "/acp close", "with 1 unmerged commit");
    assert_eq!(run_git(&harness.workspace(), &format!("log --format=%s {branch}")), "Third\nSecond\nFirst");
}
