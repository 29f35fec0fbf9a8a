//! Prompts that are queued behind a turn, and steering that bypasses the queue.

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{COLLEAGUE, Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};
use crate::scenarios::send_as_colleague_and_expect;

/// Queues each of `prompts` behind a turn that is blocked at the gate `middle`.
fn queue_prompts<const N: usize>(harness: &DiscordHarness, thread: Id, prompts: [&str; N]) -> [Id; N] {
    harness.send_and_expect(thread, "do: say busy; gate middle", "busy");
    let messages = prompts.map(|prompt| harness.send_message(thread, prompt));
    harness.discord.wait_until(|state| messages.iter().all(|message| !state.message(*message).reactions.is_empty()));
    messages
}

fn drain_queued_prompts(harness: &DiscordHarness, thread: Id) -> Vec<String> {
    harness.agent.open_gate("middle");
    harness.assert_session_responds(thread);
    harness.agent.prompts().split_off(1)
}

#[test]
fn edits_deletions_and_drops_change_the_queue_across_a_kill() {
    let (harness, thread) = start_harness_with_session();
    let messages = queue_prompts(&harness, thread, ["one", "two", "three", "four"]);
    harness.discord.edit_message(messages[0], "one, reworded");
    harness.send_and_expect(thread, "/acp queue", "1. one, reworded");

    harness.kill_and_restart();
    harness.discord.delete_message(messages[1]);
    harness.wait_for_bot_text(thread, "A queued prompt was withdrawn");
    harness.send_and_expect(thread, "/acp queue drop 2", "before it started");

    assert_eq!(drain_queued_prompts(&harness, thread), ["one, reworded", "four", "carry on"]);
    harness
        .discord
        .wait_until(|state| [0, 2, 3].iter().all(|index| state.message(messages[*index]).reactions.is_empty()));
}

#[test]
fn non_admin_clears_only_their_own_prompts_and_an_invalid_index_drops_none() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.admins", [OWNER]).start_with_session();
    queue_prompts(&harness, thread, ["the owner's"]);
    harness.discord.send_message(COLLEAGUE, thread, "the guest's");

    harness.send_and_expect(thread, "/acp queue drop 3", "the queue has 2 prompts");
    send_as_colleague_and_expect(&harness, thread, "/acp queue drop 1", "ACP_POLICY_REFUSED");
    send_as_colleague_and_expect(&harness, thread, "/acp queue clear", "Dropped 1 queued prompt");

    assert_eq!(drain_queued_prompts(&harness, thread), ["the owner's", "carry on"]);
}

#[test]
fn steering_reaches_the_running_turn_and_leaves_the_queue_as_it_is() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::Steering);
    let thread = harness.start_with_session();
    queue_prompts(&harness, thread, ["later"]);

    harness.send_and_expect(thread, "/acp steer use the other file", "Steered: use the other file");

    assert_eq!(drain_queued_prompts(&harness, thread), ["later", "carry on"]);
    assert_eq!(harness.count_occurrences(thread, "Cancelled"), 0);
}
