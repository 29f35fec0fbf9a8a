//! Platform faults have no visible effect on a thread.

use std::time::Duration;

use super::steps::{assert_session_responds, list_plain_prompts, spawn_thread_in_turn};
use crate::harness::Harness;
use crate::platform::{Feature, Platform, PlatformFault};

pub fn a_post_whose_response_is_lost_appears_once(harness: &Harness<impl Platform>) {
    let thread = assert_answered_despite(harness, PlatformFault::DropResponse);

    let count_placeholders =
        || harness.platform.read_bot_messages(&thread).iter().filter(|message| message.text.trim() == "…").count();
    harness.wait_until("at most one placeholder remains, and none with deduplication", || {
        count_placeholders() <= usize::from(!harness.supports(Feature::Deduplication))
    });
}

pub fn a_rate_limited_post_is_retried_after_the_delay(harness: &Harness<impl Platform>) {
    assert_answered_despite(harness, PlatformFault::RateLimit(Duration::from_secs(1)));
}

pub fn a_dropped_connection_loses_nothing(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "gate middle; say ended");

    harness.platform.inject(PlatformFault::DropConnection);
    harness.send_message(&thread, "meanwhile");
    harness.agent.open_gate("middle");
    assert_session_responds(harness, &thread);

    assert_eq!(list_plain_prompts(harness), ["meanwhile", "carry on"]);
    assert_eq!(harness.count_occurrences(&thread, "begun ended"), 1);
}

#[track_caller]
fn assert_answered_despite(harness: &Harness<impl Platform>, fault: PlatformFault) -> String {
    let thread = harness.spawn_thread("");
    harness.platform.inject(fault);

    harness.send_and_expect(&thread, "only once", "You said: only once");
    assert_session_responds(harness, &thread);

    assert!(!harness.platform.has_pending_fault());
    assert_eq!(harness.count_occurrences(&thread, "only once"), 1, "{}", harness.platform.format_transcript());
    thread
}
