//! A queued prompt is edited or deleted during an outage, and the turn ahead of it ends during that outage too.

use super::steps::{assert_session_responds, list_plain_prompts, spawn_thread_in_turn};
use crate::harness::Harness;
use crate::platform::{Feature, Platform, PlatformFault};

pub fn a_prompt_that_was_edited_during_an_outage_runs_as_edited(harness: &Harness<impl Platform>) {
    let prompts = run_after_outage(harness, |thread, message| harness.platform.edit(thread, message, "edited"));
    assert_eq!(prompts, ["edited", "unchanged", "carry on"]);
}

pub fn a_prompt_that_was_deleted_during_an_outage_does_not_run_if_deletions_are_visible(
    harness: &Harness<impl Platform>,
) {
    let prompts = run_after_outage(harness, |thread, message| harness.platform.delete(thread, message));
    assert_eq!(prompts, ["original", "unchanged", "carry on"][usize::from(harness.supports(Feature::Deletions))..]);
}

/// Returns the prompts that reached the agent.
#[track_caller]
fn run_after_outage(harness: &Harness<impl Platform>, revise: impl FnOnce(&str, &str)) -> Vec<String> {
    let thread = spawn_thread_in_turn(harness, "gate middle");
    let message = harness.send_message(&thread, "original");
    harness.send_message(&thread, "unchanged");
    harness.send_and_expect(&thread, "!acp queue", "unchanged");

    harness.kill_gateway();
    revise(&thread, &message);
    if harness.supports(Feature::History) {
        harness.platform.inject(PlatformFault::DiscardMissedEvents);
    }
    harness.agent.open_gate("middle");
    harness.start_gateway();

    assert_session_responds(harness, &thread);
    list_plain_prompts(harness)
}
