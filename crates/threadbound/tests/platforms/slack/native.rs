//! A thread's status, title and Stop button, and table blocks, each with its fallback.

use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::slack::{FaultKind, GROUP, OWNER, STRANGER, Slack};

use super::{create_harness, start_harness};

const TABLE_SCRIPT: &str = r"do: say Results:\n|Name|Time|\n|-|-:|\n|`<!here>`|12|\n|**b**||\nEnd";

#[track_caller]
fn wait_for_status(harness: &Harness<Slack>, thread: &str, expected: &str) {
    harness.wait_until(&format!("the status is {expected:?}"), || {
        harness.platform.lock_state().thread_statuses.get(thread).is_some_and(|status| status == expected)
    });
}

#[track_caller]
fn wait_for_title(harness: &Harness<Slack>, thread: &str, expected: &str) {
    harness.wait_until(&format!("the title contains {expected:?}"), || {
        harness.platform.lock_state().thread_titles.get(thread).is_some_and(|title| title.contains(expected))
    });
}

#[test]
fn a_thread_shows_its_title_and_status_and_only_its_owner_can_stop_it() {
    let harness = create_harness();
    harness.platform.lock_state().has_agent_sessions = true;
    harness.configure("channels.slack.allowRoles", [GROUP]).start_gateway();
    let thread = harness.spawn_thread("");
    wait_for_title(&harness, &thread, "scripted");

    harness.send_message(&thread, "do: title Fix the login; ask make; gate never");
    wait_for_title(&harness, &thread, "Fix the login");
    wait_for_status(&harness, &thread, "suspended");
    harness.click_button(TestUser::Owner, &thread, "Allow");
    wait_for_status(&harness, &thread, "processing");
    harness.run_and_expect(&thread, "belongs to another user", || {
        harness.platform.lock_state().press_native_stop(STRANGER, &thread)
    });
    harness.platform.lock_state().change_thread_title(OWNER, &thread, "Mine");
    harness.run_and_expect(&thread, "Cancelled", || harness.platform.lock_state().press_native_stop(OWNER, &thread));
    wait_for_status(&harness, &thread, "active");

    harness.send_message(&thread, "do: title Another; gate end");
    wait_for_status(&harness, &thread, "processing");
    harness.agent.open_gate("end");
    wait_for_status(&harness, &thread, "active");
    assert_eq!(harness.platform.lock_state().thread_titles[&thread], "Mine");
    assert_eq!(harness.platform.list_violations(), [""; 0]);
}

#[test]
fn rejected_native_features_fall_back_and_lose_no_text() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.wait_until("the title is rejected", || {
        harness.platform.lock_state().count_calls("agents.sessions.rename") == 1
    });

    harness.send_message(&thread, "do: gate end; say finished");
    wait_for_status(&harness, &thread, "is working…");
    harness.agent.open_gate("end");
    wait_for_status(&harness, &thread, "");
    assert_eq!(harness.platform.lock_state().count_calls("agents.sessions.setStatus"), 0);

    let message = harness.send_and_expect(&thread, TABLE_SCRIPT, "End");
    assert_eq!((message.text.as_str(), message.pings.len()), ("Results:\nName\tTime\n`<!here>`\t12\nb\t \nEnd", 0));
    harness.platform.lock_state().rejects_tables = true;
    let message = harness.send_and_expect(&thread, TABLE_SCRIPT, "End");
    assert!(message.text.contains("```") && message.text.contains("`<!here>` |   12"), "{}", message.text);

    harness
        .platform
        .lock_state()
        .faults
        .push(("files.getUploadURLExternal", FaultKind::Reject("file_uploads_disabled")));
    harness.send_and_expect(&thread, &format!("do: ask echo {} the-end", "y".repeat(5000)), "the-end");
    harness.click_button(TestUser::Owner, &thread, "Allow");
    harness.wait_for_bot_text(&thread, "Outcome: allow.");
    assert_eq!(harness.count_occurrences(&thread, "could not be delivered"), 0);
    assert_eq!(harness.platform.list_violations(), [""; 0]);
}
