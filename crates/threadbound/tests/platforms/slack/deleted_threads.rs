//! Slack posts a reply to a deleted thread in the channel. It does not stay there.

use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::Platform;
use threadbound_testkit::slack::{FaultKind, GENERAL, Slack};

use super::start_harness;

/// Makes the bot answer in a thread whose deletion it has not seen, with `faults` injected.
fn reply_to_deleted_thread(faults: &[(&'static str, FaultKind)]) -> Harness<Slack> {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "first", "You said: first");
    harness.send_message(&thread, "do: gate deleted; say too late");
    harness.agent.wait_for_gate("deleted");
    {
        let mut state = harness.platform.lock_state();
        state.sockets.muted = true;
        state.delete_thread(&thread);
        state.faults.extend(faults);
    }
    harness.agent.open_gate("deleted");
    harness
}

#[track_caller]
fn assert_reply_is_deleted(harness: &Harness<Slack>) {
    harness.wait_until("the reply is deleted", || {
        harness.platform.lock_state().calls.iter().any(|call| call.method == "chat.delete" && call.error.is_none())
    });
    harness.wait_until("the channel has no bot message", || harness.platform.read_bot_messages(GENERAL).is_empty());
}

#[test]
fn a_failed_deletion_is_retried() {
    assert_reply_is_deleted(&reply_to_deleted_thread(&[("chat.delete", FaultKind::Reject("internal_error")); 2]));
}

#[test]
fn a_reply_whose_response_was_lost_is_deleted() {
    assert_reply_is_deleted(&reply_to_deleted_thread(&[("chat.postMessage", FaultKind::DropResponse)]));
}

#[test]
fn a_deletion_that_a_crash_interrupts_is_finished_after_the_restart() {
    let harness = reply_to_deleted_thread(&[("chat.delete", FaultKind::Reject("internal_error")); 1000]);
    harness.wait_until("the deletion fails", || harness.platform.lock_state().count_calls("chat.delete") > 0);
    harness.kill_gateway();
    harness.platform.lock_state().faults.clear();
    harness.platform.lock_state().sockets.muted = false;
    harness.start_gateway();
    assert_reply_is_deleted(&harness);
}
