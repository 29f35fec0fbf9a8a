//! Sharing a session between a thread and a terminal, and resuming an agent session that started elsewhere.

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};
use crate::scenarios::{send_as_colleague_and_expect, start_harness_with_colleague_session};

#[test]
fn a_terminal_joins_a_threads_session_and_both_sides_see_it() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: remember apple; say Noted.", "Noted.");
    harness.wait_until_idle();

    let chat = harness
        .run_cli_with_input(&["chat", "--session", &harness.get_session_key(thread)], "do: remember pear; recall\n");

    assert!(chat.status.success() && chat.stdout.contains("I remember: apple, pear."), "{chat:?}");
    harness.wait_for_bot_text(thread, "> do: remember pear; recall");
    harness.wait_for_bot_text(thread, "I remember: apple, pear.");
    harness.send_and_expect(thread, "do: recall", "apple, pear");
}

/// Returns two threads. The second one's session has stored the word `apple`, and the first one's agent can list it.
fn start_with_earlier_session() -> (DiscordHarness, Id, Id) {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::SessionListing);
    let (thread, earlier_thread) = (harness.start_with_session(), harness.spawn_ready_session(""));
    harness.send_and_expect(earlier_thread, "do: remember apple; say Noted.", "Noted.");
    (harness, thread, earlier_thread)
}

#[test]
fn earlier_session_is_selected_from_a_list_and_resumed_across_a_kill() {
    let (harness, thread, earlier_thread) = start_with_earlier_session();
    harness.send_and_expect(earlier_thread, "/acp close", "is closed");
    harness.send_and_expect(thread, "/acp resume", "**Earlier sessions**");

    harness.click(thread, "do: remember apple; say Noted.");
    harness.wait_for_bot_text(thread, "Your next message resumes");
    harness.kill_and_restart();

    harness.send_and_expect(thread, "do: recall", "I remember: apple.");
    assert_eq!(
        harness.count_occurrences(thread, "Noted."),
        1,
        "its past was replayed: {:#?}",
        harness.bot_message_texts(thread)
    );
}

#[test]
fn agent_session_in_use_by_another_session_cannot_be_resumed() {
    let (harness, thread, earlier_thread) = start_with_earlier_session();
    let list = harness.send_and_expect(thread, "/acp resume", "**Earlier sessions**").content;

    let rejection = harness.send_and_expect(
        thread,
        &format!("/acp resume {}", list.split('`').nth(1).unwrap()),
        "already uses that",
    );

    assert_contains_all(&rejection.content, &[&harness.get_session_key(earlier_thread)]);
}

#[test]
fn unknown_resume_id_reports_an_error_and_new_recovers() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp resume no-such-session", "Your next message");

    harness.send_and_expect(thread, "hello", "failed to resume its session");

    harness.send_and_expect(thread, "/new", "Context cleared");
    harness.assert_session_responds(thread);
}

#[test]
fn only_an_admin_sees_earlier_sessions_and_only_of_an_agent_that_lists_them() {
    let (harness, thread) = start_harness_with_colleague_session();

    send_as_colleague_and_expect(&harness, thread, "/acp resume", "Only an admin");
    harness.send_and_expect(thread, "/acp resume", "cannot access its earlier sessions");
}
