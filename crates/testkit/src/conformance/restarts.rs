//! Killing the gateway has no visible effect on a thread.

use super::steps::{assert_session_responds, list_plain_prompts, read_tokens, spawn_thread_in_turn};
use crate::agent::tokens;
use crate::harness::Harness;
use crate::platform::{Feature, MessageDraft, Platform, PlatformFault, TestUser};

pub fn a_kill_during_a_turn_does_not_affect_the_thread(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "gate killed; stream 700; gate restarted; say ended");

    harness.kill_gateway();
    harness.agent.open_gate("killed");
    harness.agent.wait_for_gate("restarted");
    harness.start_gateway();
    harness.agent.open_gate("restarted");
    harness.wait_for_bot_text(&thread, "ended");
    assert_session_responds(harness, &thread);

    assert_eq!(read_tokens(harness, &thread), tokens(700));
    assert_eq!(
        (
            harness.count_occurrences(&thread, "begun"),
            harness.count_occurrences(&thread, "ended"),
            harness.count_occurrences(&thread, "ACP_")
        ),
        (1, 1, 0)
    );
    assert_eq!(harness.agent.prompts().len(), 2);
}

pub fn an_approval_survives_a_gateway_restart(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: ask make clean", "Approval needed");

    harness.kill_and_restart();
    harness.click_button(TestUser::Owner, &thread, "Allow");

    harness.wait_for_bot_text(&thread, "Outcome: allow.");
    assert_eq!(harness.agent.prompts().len(), 1);
}

pub fn missed_messages_run_once_and_in_order(harness: &Harness<impl Platform>) {
    assert_backfills(harness, || ());
}

pub fn undelivered_messages_are_backfilled_if_the_platform_has_history(harness: &Harness<impl Platform>) {
    if harness.supports(Feature::History) {
        return assert_backfills(harness, || harness.platform.inject(PlatformFault::DiscardMissedEvents));
    }
    let thread = harness.spawn_thread("");
    harness.kill_gateway();
    harness.send_message(&thread, "lost");
    harness.platform.inject(PlatformFault::DiscardMissedEvents);
    harness.start_gateway();
    assert_session_responds(harness, &thread);
    assert_eq!(list_plain_prompts(harness), ["carry on"]);
}

pub fn a_missed_cancel_applies_before_the_prompt_that_it_followed(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: say ready", "ready");

    harness.kill_gateway();
    harness.send_message(&thread, "a mistake");
    harness.send_message(&thread, "!acp cancel");
    harness.start_gateway();
    assert_session_responds(harness, &thread);

    assert_eq!(list_plain_prompts(harness), ["carry on"]);
}

#[track_caller]
fn assert_backfills(harness: &Harness<impl Platform>, before_restart: impl FnOnce()) {
    let (thread, direct) = (harness.spawn_thread(""), harness.platform.open_direct_chat(TestUser::Owner));
    harness.send_and_expect(&direct, "do: say ready", "ready");

    harness.kill_gateway();
    harness.send_message(&thread, "first");
    harness.platform.send(TestUser::Unauthorized, &thread, &MessageDraft::text("noise"));
    harness.send_message(&thread, "second");
    harness.send_message(&direct, "do: say in private");
    before_restart();
    harness.start_gateway();
    harness.wait_for_bot_text(&direct, "in private");
    assert_session_responds(harness, &thread);

    assert_eq!(list_plain_prompts(harness), ["first", "second", "carry on"]);
    assert_eq!(harness.count_occurrences(&thread, "You said"), 3);
}
