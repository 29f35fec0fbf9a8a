//! Switching a session's agent, rewinding it and forking it.

use std::fs;

use serde_json::json;
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree};
use crate::scenarios::start_harness_in_repository;

/// Waits for the turn's end, which its changes follow.
fn run_editing_turn(harness: &DiscordHarness, thread: Id, script: &str) {
    harness.send_and_expect(thread, script, "📝");
    harness.wait_until_idle();
}

#[test]
fn switch_keeps_the_worktree_and_the_queue_and_a_failed_one_keeps_the_context() {
    let harness = create_harness();
    let other = harness.add_agent("other");
    create_repository(&harness.workspace());
    harness.configure("acp.agents.missing", json!({ "command": "no-such-program" })).start_gateway();
    let thread = harness.spawn_ready_session("--worktree");
    run_editing_turn(&harness, thread, "do: remember apple; plan fix the cart; write app.txt second; say Noted apple.");

    harness.send_and_expect(thread, "/acp agent nobody", "There is no agent called `nobody`");
    harness.send_and_expect(thread, "/acp agent missing", "no-such-program");
    harness.send_and_expect(thread, "/acp agent Scripted", "already uses");
    other.enable_behavior(AgentBehavior::LoggedOutAtStart);
    let failure = harness.send_and_expect(thread, "/acp agent other", "stays with **scripted**");
    assert!(failure.content.contains("logged in"), "{failure:?}");
    other.disable_behavior(AgentBehavior::LoggedOutAtStart);
    other.enable_behavior(AgentBehavior::LoggedOutAtPrompt);
    harness.send_and_expect(thread, "/focus other", "has taken over");
    harness.send_and_expect(thread, "do: say lost", "stays with **scripted**");
    other.disable_behavior(AgentBehavior::LoggedOutAtPrompt);
    harness.send_and_expect(thread, "do: recall; gate end", "I remember: apple.");

    harness.send_message(thread, "do: say First in the queue.");
    harness.send_and_expect(thread, "/acp agent other", "when the running turn has ended");
    harness.send_message(thread, "do: shell cat app.txt; mcp threadbound read_history");
    other.enable_behavior(AgentBehavior::SlowStart);
    harness.agent.open_gate("end");
    other.wait_for_gate("start");
    assert_eq!(harness.keepers().len(), 1);
    harness.kill_and_restart();
    other.open_gate("start");

    harness.wait_for_bot_text(thread, "Tool: The conversation has no earlier turns.");
    harness.wait_until_idle();
    let prompts = other.prompts();
    assert_eq!(prompts.len(), 3, "{prompts:#?}");
    assert_contains_all(&prompts[1], &["Noted apple.", "▸ fix the cart", "```\napp.txt\n```", "I remember: apple."]);
    assert!(prompts[1].ends_with("do: say First in the queue.") && prompts[2].starts_with("do: shell"), "{prompts:#?}");
    assert_eq!(harness.agent.prompts().len(), 2);
    harness.send_and_expect(thread, "/acp status", "**Agent** other");
    let switch = harness.run_cli(&["agent", &harness.get_session_key(thread), "scripted"]);
    assert!(switch.status.success() && switch.stdout.contains("has taken over"), "{switch:?}");
}

#[test]
fn rewind_restores_files_and_conversation_and_can_be_undone() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");
    let (worktree, key) = (get_worktree(&harness, thread).0, harness.get_session_key(thread));
    let read_file = |name| fs::read_to_string(worktree.join(name)).ok();
    for word in ["apple", "pear", "plum"] {
        run_editing_turn(&harness, thread, &format!("do: remember {word}; write app.txt {word}; write {word} x"));
    }
    harness.send_and_expect(thread, "/acp rewind", "- **2** do: remember pear");
    harness.send_and_expect(thread, "/acp rewind 7", "has no turn 7");
    harness.send_and_expect(thread, "/acp rewind #3", "is the latest turn");

    fs::write(worktree.join("pear"), "by hand\n").unwrap();
    let refusal = harness.run_cli(&["rewind", &key, "1"]);
    assert!(!refusal.status.success() && refusal.stderr.contains("edit would be lost"), "{refusal:?}");
    assert_eq!(read_file("app.txt").unwrap(), "plum\n");
    fs::write(worktree.join("pear"), "x\n").unwrap();

    harness.send_and_expect(thread, "/acp rewind turn 1", "to the end of turn 1");
    assert_eq!([read_file("app.txt"), read_file("pear")], [Some("apple\n".into()), None]);
    harness.kill_and_restart();
    harness.send_and_expect(thread, "/acp undo", "undid the rewind");
    assert_eq!(read_file("app.txt").unwrap(), "plum\n");
    harness.send_and_expect(thread, "do: recall", "I remember: apple, pear, plum.");
    harness.wait_until_idle();

    assert!(harness.run_cli(&["rewind", &key, "2"]).status.success());
    let script = format!(r#"do: mcp threadbound read_history {{"turn": "{key}.3"}}"#);
    harness.send_and_expect(thread, &script, "This conversation has no turn");
    let prompt = harness.agent.prompts().pop().unwrap();
    assert!(
        prompt.contains("remember apple") && prompt.contains("remember pear") && !prompt.contains("plum"),
        "{prompt}"
    );
    assert_eq!([read_file("app.txt"), read_file("plum")], [Some("pear\n".into()), None]);
}

#[test]
fn fork_gets_its_own_thread_and_worktree_as_of_its_turn() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");
    for word in ["apple", "pear"] {
        run_editing_turn(&harness, thread, &format!("do: write app.txt {word}; write {word} x"));
    }
    harness.send_and_expect(thread, "/acp fork 7", "has no turn 7");

    harness.send_message(thread, "/acp fork 1 do: shell echo Found $(cat app.txt) and $(ls); write app.txt fork");
    harness.kill_and_restart();

    harness.wait_for_bot_text(thread, "Forked into session");
    let fork_thread = harness.discord.wait_until(|state| state.threads_in(GENERAL).get(1).map(|thread| thread.id));
    harness.wait_for_bot_text(fork_thread, "Found apple and app.txt apple");
    harness.wait_for_bot_text(fork_thread, "📝 1 file");
    let prompt = harness.agent.prompts().pop().unwrap();
    assert!(prompt.contains("write app.txt apple") && !prompt.contains("pear"), "{prompt}");
    assert_eq!(fs::read_to_string(get_worktree(&harness, thread).0.join("app.txt")).unwrap(), "pear\n");
    assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions").len(), 2);

    let fork = harness.run_cli(&["fork", &harness.get_session_key(fork_thread), "--json"]);
    let result: serde_json::Value = serde_json::from_str(&fork.stdout).unwrap();
    let answer = harness.run_cli(&["prompt", result["session"].as_str().unwrap(), "do: shell cat app.txt"]);
    assert!(answer.stdout.contains("fork"), "{answer:?}");
    assert_contains_all(&harness.agent.prompts().pop().unwrap(), &["write app.txt apple", "Found apple"]);
}
