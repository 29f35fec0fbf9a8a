//! Prompts that are queued behind a turn.

use super::steps::{assert_session_responds, list_plain_prompts, spawn_thread_in_turn};
use crate::harness::Harness;
use crate::platform::{ConversationId, Feature, MessageId, Platform, TestUser};

pub fn a_queued_message_has_a_reaction_until_its_turn(harness: &Harness<impl Platform>) {
    let (thread, message) = spawn_thread_with_queued_prompt(harness);
    harness.wait_until("it is marked", || harness.platform.has_queued_reaction(&thread, &message));

    harness.agent.open_gate("middle");

    harness.wait_until("it is no longer marked", || !harness.platform.has_queued_reaction(&thread, &message));
    harness.wait_for_bot_text(&thread, "You said: ");
    assert_eq!(list_plain_prompts(harness).len(), 1);
}

pub fn an_edited_message_runs_as_edited(harness: &Harness<impl Platform>) {
    let (thread, message) = spawn_thread_with_queued_prompt(harness);

    harness.platform.edit(&thread, &message, "second thoughts");
    harness.send_and_expect(&thread, "!acp queue", "second thoughts");

    assert_eq!(drain_queue_and_list_prompts(harness, &thread), ["second thoughts", "carry on"]);
}

pub fn a_deleted_message_does_not_run_if_deletions_are_reported(harness: &Harness<impl Platform>) {
    let (thread, message) = spawn_thread_with_queued_prompt(harness);

    harness.platform.delete(&thread, &message);
    if !harness.supports(Feature::Deletions) {
        return assert_eq!(drain_queue_and_list_prompts(harness, &thread), ["first thoughts", "carry on"]);
    }
    harness.wait_for_bot_text(&thread, "withdrawn");

    assert_eq!(drain_queue_and_list_prompts(harness, &thread), ["carry on"]);
}

pub fn the_queue_is_listed_and_its_button_drops_a_prompt(harness: &Harness<impl Platform>) {
    let (thread, _) = spawn_thread_with_queued_prompt(harness);

    harness.run_and_expect(&thread, "before it started", || harness.click_button(TestUser::Owner, &thread, "Drop 1"));

    assert_eq!(drain_queue_and_list_prompts(harness, &thread), ["carry on"]);
}

#[track_caller]
fn spawn_thread_with_queued_prompt(harness: &Harness<impl Platform>) -> (ConversationId, MessageId) {
    let thread = spawn_thread_in_turn(harness, "gate middle");
    let message = harness.send_message(&thread, "first thoughts");
    harness.send_and_expect(&thread, "!acp queue", "first thoughts");
    (thread, message)
}

#[track_caller]
fn drain_queue_and_list_prompts(harness: &Harness<impl Platform>, thread: &str) -> Vec<String> {
    harness.agent.open_gate("middle");
    assert_session_responds(harness, thread);
    list_plain_prompts(harness)
}
