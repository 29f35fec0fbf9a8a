//! A message whose lookup keeps failing blocks no cancel, and is not lost.

use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{File, MessageDraft, Platform, TestUser};
use threadbound_testkit::slack::{FaultKind, GENERAL, GROUP, STRANGER, Slack};

use super::{count_prompts_containing, create_harness, start_harness};

fn fail_repeatedly(harness: &Harness<Slack>, method: &'static str) {
    harness.platform.lock_state().faults.extend([(method, FaultKind::Reject("internal_error")); 1000]);
}

fn send_shared_file(harness: &Harness<Slack>, thread: &str) {
    harness.platform.lock_state().is_externally_shared = true;
    let file = File { name: "trace.txt".into(), media_type: "text/plain".into(), bytes: b"panicked".into() };
    harness.platform.send(TestUser::Owner, thread, &MessageDraft { file: Some(file), ..MessageDraft::text("look") });
}

#[test]
fn a_failing_file_lookup_blocks_no_cancel_and_is_reported() {
    let harness = start_harness();
    let (running_thread, thread) = (harness.spawn_thread(""), harness.spawn_thread(""));
    harness.send_and_expect(&running_thread, "do: say begun; hang", "begun");
    fail_repeatedly(&harness, "files.info");

    send_shared_file(&harness, &thread);
    harness.send_message(&running_thread, "!acp cancel");

    harness.wait_for_bot_text(&running_thread, "Cancelled");
    harness.wait_for_bot_text(&thread, "`file`");
    harness.wait_for_bot_text(&thread, "The message was not run");
}

#[test]
fn a_file_whose_first_lookup_fails_is_still_downloaded() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().faults.push(("files.info", FaultKind::Reject("internal_error")));

    send_shared_file(&harness, &thread);

    harness.wait_for_bot_text(&thread, "You said: look");
    assert_eq!(count_prompts_containing(&harness, "panicked"), 1);
}

#[test]
fn a_failing_group_lookup_blocks_no_cancel_and_its_events_run_later() {
    let harness = create_harness();
    harness.configure("channels.slack.allowRoles", [GROUP]).start_gateway();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: say begun; hang", "begun");
    fail_repeatedly(&harness, "usergroups.users.list");

    harness.platform.send(TestUser::Unauthorized, &thread, &MessageDraft::text("as a member"));
    harness.platform.lock_state().run_slash_command(STRANGER, GENERAL, "help");
    harness.send_message(&thread, "!acp cancel");

    harness.wait_for_bot_text(&thread, "Cancelled");
    assert_eq!(count_prompts_containing(&harness, "as a member"), 0);
    harness.platform.lock_state().faults.clear();
    harness.wait_for_bot_text(&thread, "as a member");
    harness.wait_for_bot_text(GENERAL, "acp spawn");
    assert_eq!(count_prompts_containing(&harness, "as a member"), 1);
}
