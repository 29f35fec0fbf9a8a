//! A session keeps its context across agent processes, or reports that it could not.

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

fn store_word_and_kill_agent(harness: &DiscordHarness, thread: Id) {
    harness.send_and_expect(thread, "do: remember plum; say noted", "noted");
    harness.wait_until_idle();
    harness.kill_agents();
    harness.wait_for_agents_to_exit();
}

#[test]
fn a_load_that_times_out_once_is_tried_again_with_the_same_id() {
    let harness = create_harness();
    let thread = harness.configure("acp.runtime.startupTimeoutMs", 3000).start_with_session();
    store_word_and_kill_agent(&harness, thread);
    harness.agent.enable_behavior(AgentBehavior::LoadHangsOnce);
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    assert_eq!((harness.agent.calls("session/new").len(), harness.count_occurrences(thread, "⚠️")), (1, 0));
}

#[test]
fn restart_before_the_first_prompt_starts_a_new_agent_without_a_warning() {
    let (harness, thread) = start_harness_with_session();
    harness.kill_all_processes();
    harness.start_gateway();
    harness.assert_session_responds(thread);
    assert_eq!(harness.count_occurrences(thread, "⚠️"), 0);
}

#[test]
fn permanently_lost_context_is_never_replaced_silently() {
    let (harness, thread) = start_harness_with_session();
    store_word_and_kill_agent(&harness, thread);
    harness.agent.enable_behavior(AgentBehavior::LoadNotFound);
    assert_contains_all(&harness.send_and_expect(thread, "hello", "⚠️").content, &["/new"]);
    assert_eq!(harness.agent.prompts().len(), 1);
    harness.send_and_expect(thread, "/new", "Context cleared");
    harness.assert_session_responds(thread);
}

#[test]
fn the_mode_and_model_are_set_again_or_the_prompt_does_not_run() {
    let harness = create_harness();
    harness.configure("acp.agents.scripted.mode", "read-only").configure("acp.agents.scripted.model", "large");
    let thread = harness.start_with_session();
    store_word_and_kill_agent(&harness, thread);
    harness.send_and_expect(thread, "do: mode; model", "Mode: read-only.Model: large.");
    store_word_and_kill_agent(&harness, thread);
    harness.agent.enable_behavior(AgentBehavior::RejectModes);
    assert_contains_all(&harness.send_and_expect(thread, "write files", "⚠️").content, &["read-only"]);
    assert_eq!(harness.agent.prompts().len(), 3);
}

#[test]
fn replayed_history_never_shows_before_or_after_the_response() {
    let (harness, thread) = start_harness_with_session();
    for load_count in 1..=2 {
        store_word_and_kill_agent(&harness, thread);
        harness.assert_session_responds(thread);
        assert_eq!(
            (harness.count_occurrences(thread, "noted"), harness.count_occurrences(thread, "carry on")),
            (load_count, load_count)
        );
        harness.agent.enable_behavior(AgentBehavior::ReplayAfterResponse);
    }
}

#[test]
fn idle_sessions_are_evicted_at_the_limit_and_resume() {
    let harness = create_harness();
    let threads =
        [harness.configure("acp.maxConcurrentSessions", 2).start_with_session(), harness.spawn_ready_session("")];
    for thread in threads {
        harness.send_and_expect(thread, &format!("do: remember {thread}; say noted"), "noted");
    }
    harness.wait_until_idle();
    harness.assert_session_responds(harness.spawn_ready_session(""));
    for thread in threads {
        harness.send_and_expect(thread, "do: recall; hang", &format!("I remember: {thread}."));
    }
    assert_eq!(harness.agents().len(), 2);
    harness.send_and_expect(GENERAL, "/acp spawn", "acp.maxConcurrentSessions");
}

#[test]
fn archiving_suspends_a_session_and_a_message_resumes_it() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: remember plum; say noted", "noted");
    harness.wait_until_idle();
    harness.discord.archive_thread(thread);
    harness.wait_for_agents_to_exit();
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
}

#[test]
fn agent_that_cannot_resume_is_not_replaced_silently() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::CannotLoad);
    let thread = harness.start_with_session();
    store_word_and_kill_agent(&harness, thread);
    assert_contains_all(&harness.send_and_expect(thread, "do: recall", "⚠️").content, &["/new"]);
}

#[test]
fn archiving_closes_a_session_if_so_configured() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.threadBindings.onArchive", "close").start_with_session();
    harness.wait_until_idle();
    harness.discord.archive_thread(thread);
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), ["closed"]);
}
