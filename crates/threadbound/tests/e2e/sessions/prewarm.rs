//! An agent starts before it is needed: while its thread is created, and while a user types.

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, Id, OWNER, Route, STRANGER};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness};

fn suspend_session(harness: &DiscordHarness, conversation: Id) {
    harness.send_and_expect(conversation, "do: remember plum; say noted", "noted");
    harness.wait_until_idle();
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    harness.start_gateway();
}

fn count_agent_starts(harness: &DiscordHarness) -> usize {
    harness.agent.calls("initialize").len()
}

#[test]
fn agent_starts_while_its_thread_is_being_created() {
    let harness = start_harness();
    let fault_rule = harness.discord.inject(FaultRule::on(Route::ThreadFromMessage, FaultKind::HoldRequest));
    let thread = harness.send_message(GENERAL, "/acp spawn scripted hello");
    wait_until("the agent has a session", || !harness.agent.calls("session/new").is_empty());
    assert!(harness.discord.inspect(|state| state.channel(thread).is_none()));
    harness.discord.release(fault_rule);
    harness.wait_for_bot_text(thread, "You said: hello");
}

#[test]
fn typing_resumes_a_session_silently_with_its_context() {
    let harness = start_harness();
    let dm = harness.discord.open_dm(OWNER);
    harness.send_and_expect(dm, "/acp spawn", "scripted");
    let count_loads = || harness.agent.calls("session/load").len();
    for conversation in [dm, harness.spawn_ready_session("")] {
        suspend_session(&harness, conversation);
        let (original_messages, load_count) = (harness.bot_message_texts(conversation), count_loads());
        harness.discord.start_typing(OWNER, conversation);
        wait_until("the agent has its context", || count_loads() > load_count);
        assert_eq!(harness.bot_message_texts(conversation), original_messages);
        let start_count = count_agent_starts(&harness);
        harness.send_and_expect(conversation, "do: recall", "I remember: plum.");
        assert_eq!(count_agent_starts(&harness), start_count);
    }
}

#[test]
fn typing_does_not_prewarm_for_an_unauthorized_user_or_evict_another_session() {
    let harness = create_harness();
    let suspended_thread = harness.configure("acp.maxConcurrentSessions", 1).start_with_session();
    suspend_session(&harness, suspended_thread);
    harness.discord.start_typing(STRANGER, suspended_thread);
    let other_thread = harness.spawn_ready_session("");
    harness.discord.start_typing(OWNER, suspended_thread);
    harness.assert_session_responds(other_thread);
    assert_eq!((count_agent_starts(&harness), harness.agent.calls("session/load").len()), (2, 0));
}

#[test]
fn prewarm_failure_is_not_reported() {
    let harness = create_harness();
    let thread = harness.start_with_session();
    suspend_session(&harness, thread);
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.discord.start_typing(OWNER, thread);
    wait_until("the agent has refused", || !harness.agent.calls("session/load").is_empty());
    harness.wait_for_agents_to_exit();
    harness.agent.disable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    assert_eq!(harness.count_occurrences(thread, "ACP_"), 0);
}
